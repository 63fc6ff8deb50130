"""Starts the cron jobs of the settings as tasks."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterError, croniter

from workbench.background.tasks import Tasks
from workbench.errors import InputError
from workbench.runs.profiles import Profiles
from workbench.runs.records import RunRequest
from workbench.runs.scope import namespace
from workbench.workspace.settings.sections import CronJob, CronSettings


class Cron:
    """Uses local wall-clock time, so a daily job fires once when daylight saving changes."""

    def __init__(
        self,
        settings: CronSettings,
        profiles: Profiles,
        tasks: Tasks,
        notify: Callable[[str], None],
        defaults: RunRequest,
        now: float,
    ) -> None:
        """Raises InputError for a job that could never run."""
        self._profiles, self._tasks = profiles, tasks
        self._notify, self._defaults = notify, defaults
        self._zone = _zone(settings.timezone)
        self.upcoming: dict[CronJob, datetime] = {}
        for job in settings.jobs:
            try:
                if job.enabled:
                    self._check(job)
                    self.upcoming[job] = _after(job, self._wall_clock(now))
            except InputError as error:
                raise InputError(f"The cron job '{job.name}' in workbench.yaml: {error}") from None

    def fire(self, now: float) -> None:
        """Starts each job that is due. After a long sleep, only for the last time missed."""
        time = self._wall_clock(now)
        for job, due in self.upcoming.items():
            if due > time:
                continue
            following = _after(job, time)
            last = croniter(job.schedule, following, second_at_beginning=True).get_prev(datetime)
            try:
                self._start(job, last)
            except InputError as error:
                self._notify(f"The cron job '{job.name}' could not start: {error}")
            self.upcoming[job] = following

    def _start(self, job: CronJob, due: datetime) -> None:
        defaults = self._defaults
        request = replace(
            defaults,
            goal=job.prompt,
            profile=job.profile,
            model=job.model or defaults.model,
            user=job.user or defaults.user,
            topic=job.topic or defaults.topic,
            job=job.name,
        )
        # Every server computes the same id, and the journal ignores a duplicate.
        firing = hashlib.sha256(ascii((job.name, due.isoformat())).encode()).hexdigest()
        self._tasks.start(request, task := f"task_{firing[:12]}")
        self._notify(f"The cron job '{job.name}' of {due} is {task}.")

    def _check(self, job: CronJob) -> None:
        if any(other.name == job.name for other in self.upcoming):
            raise InputError("Another job has that name. Give each its own.")
        if not job.prompt.strip():
            raise InputError("Its prompt is empty. Say what you want done.")
        namespace(job.user, job.topic)
        if job.profile is not None:
            self._profiles.allowlist(job.profile)

    def _wall_clock(self, now: float) -> datetime:
        return datetime.fromtimestamp(int(now), self._zone).replace(tzinfo=None)


def _after(job: CronJob, time: datetime) -> datetime:
    try:
        return croniter(job.schedule, time, second_at_beginning=True).get_next(datetime)
    except (CroniterError, ValueError):
        raise InputError(
            f"'{job.schedule}' is not a schedule that ever comes. Give the minute, hour, day, "
            'month and weekday, as in "0 9 * * 1-5".'
        ) from None


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"cron.timezone in workbench.yaml is '{name}', and there is no such zone. "
            "Give a name such as Europe/Berlin or UTC."
        ) from None
