"""Background tasks, cron jobs and Telegram."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from workbench.workspace.settings.section import Section


class WorkerSettings(Section):
    concurrency: int = Field(default=4, ge=1, le=64)
    """Tasks that one worker runs at a time."""
    grace_seconds: NonNegativeFloat = 8
    """How long a worker that is told to stop lets a step finish."""
    fast_forward: bool = True
    """Whether a worker may fetch the commit that a task needs."""


class CronJob(Section):
    name: str
    schedule: str
    prompt: str
    profile: str | None = None
    model: str | None = None
    user: str | None = None
    topic: str | None = None
    enabled: bool = True


class CronSettings(Section):
    jobs: tuple[CronJob, ...] = ()
    timezone: str | None = None
    """An IANA name. Without it, the machine's own."""


class TelegramSettings(Section):
    allowed_users: tuple[PositiveInt, ...] = ()
    """Numeric ids, as a user name can pass to someone else."""
    token_env: str = "TELEGRAM_BOT_TOKEN"
    """The variable that holds the token."""
    api_url: str = "https://api.telegram.org"
    profile: str | None = None


class BackgroundSettings(Section):
    """Background tasks, cron jobs and Telegram."""

    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    cron: CronSettings = Field(default_factory=CronSettings)
    telegram: TelegramSettings | None = None
