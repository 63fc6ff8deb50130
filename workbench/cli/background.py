"""Commands for background work: tasks, worker and serve."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from workbench.cli.console import emit, note, open_workbench, table
from workbench.cli.run import Model
from workbench.display import as_text

app = typer.Typer()


@app.command()
def tasks(
    status: Annotated[
        Literal["all", "running", "waiting", "completed", "failed", "cancelled"],
        typer.Option("--status", help="Only the tasks with this status."),
    ] = "all",
    limit: Annotated[
        int, typer.Option("-n", "--limit", min=1, max=10**6, help="How many to list.")
    ] = 50,
) -> None:
    """List background tasks and cron firings."""
    with open_workbench() as wb:
        listed = wb.commands.tasks(status=status, limit=limit)
    emit(listed, lambda: _list(listed))


@app.command()
def worker(
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once no task is due.")
    ] = False,
) -> None:
    """Work on background tasks, alongside any other workers."""
    with _stop_signal() as stop, open_workbench(watch=True) as wb:
        left = wb.commands.work(stop, until_idle=until_idle)
    document = {"ok": True, "unfinished": [task.id for task in left]}
    summary = (
        f"Stopped. Unfinished tasks: {len(left)}. See: workbench tasks" if left else "Stopped."
    )
    emit(document, lambda: note(summary), 3 if until_idle and left else 0)


@app.command()
def serve(model: Model = None) -> None:
    """Stay up: resume parked runs, work on tasks, fire cron jobs and talk on Telegram."""
    with _stop_signal() as stop, open_workbench(model=model, watch=True) as wb:
        wb.commands.serve(stop)
    emit({"ok": True}, lambda: note("Stopped."))


@contextmanager
def _stop_signal() -> Iterator[threading.Event]:
    """Set by the first SIGTERM or Ctrl+C. A further Ctrl+C ends the steps under way."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        # One request to stop may bring two SIGTERMs: to the process, and then to its group.
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        # The main thread may have been interrupted while it held the event's own lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _list(listed: list[dict[str, Any]]) -> None:
    if not listed:
        note("No tasks to show. An agent starts one with spawn_agent or delegate.")
        return
    rows = [
        (
            task["task_id"],
            f"{datetime.fromisoformat(task['created_at']).astimezone():%Y-%m-%d %H:%M}",
            task["status"],
            _summary(task),
        )
        for task in listed
    ]
    table(("ID", "STARTED", "STATUS", "TASK"), rows)
    for task in listed:
        if task["detail"]:
            named = task["detail"].startswith("Run ")
            note(task["detail"] if named else f"{task['task_id']}: {task['detail']}")


def _summary(task: dict[str, Any]) -> str:
    outcome = as_text(task["result"]) if task["status"] == "completed" else task["error"]
    return f"{task['job'] or task['description'][:60]}{f' → {outcome}' if outcome else ''}"
