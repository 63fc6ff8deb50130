"""Runs the UI on this terminal, and winds its work down afterwards."""

import logging

from workbench.api import Workbench
from workbench.runs.records import Run
from workbench.tui.app import ReviewApp


class _Notices(logging.Handler):
    """A warning that was printed would be lost behind the UI."""

    def __init__(self, app: ReviewApp) -> None:
        super().__init__(logging.WARNING)
        self._app = app

    def emit(self, record: logging.LogRecord) -> None:
        self._app.desk.tell(record.getMessage(), "warning")


def review(workbench: Workbench, *, until: str | None = None) -> list[Run]:
    """Returns the runs that were under way at the end. The workbench can run no more after it."""
    app = ReviewApp(workbench, until=until)
    workbench.parts.notify = app.desk.tell
    logger, notices = logging.getLogger("workbench"), _Notices(app)
    logger.addHandler(notices)
    try:
        app.run()
    finally:
        logger.removeHandler(notices)
        left = wind_down(app)
    if app.return_code:
        raise SystemExit(app.return_code)
    return left


def wind_down(app: ReviewApp) -> list[Run]:
    workbench, followed = app.desk.workbench, app.runs.under_way()
    workbench.parts.runner.close()
    app.desk.jobs.close()
    return [run for run in map(workbench.get_run, followed) if not run.finished]
