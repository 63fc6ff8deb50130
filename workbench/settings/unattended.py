"""Background tasks, cron jobs and Telegram."""

from workbench.settings.section import Section


class UnattendedSettings(Section):
    """Background tasks, cron jobs and Telegram."""
