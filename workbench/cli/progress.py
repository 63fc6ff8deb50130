"""Shows a run as it works: each step, its time and the tokens used, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from workbench.cli.console import note
from workbench.display import as_text, duration, literal, one_line

if TYPE_CHECKING:
    from workbench.results import Event, Progress, StepRecord


_STREAMED_LINES = 12


@contextmanager
def live_progress() -> Iterator["Progress"]:
    """On a terminal, a spinner names the current step, and a reply shows as it is written."""
    if not sys.stderr.isatty():
        yield _print
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from workbench.results import StreamedReplies

    console, replies, spinner = Console(stderr=True), StreamedReplies(), Spinner("dots")
    status = Live(spinner, console=console, transient=True, refresh_per_second=10)

    def show(event: "Event") -> None:
        if written := replies.feed(event):
            lines = Text(literal(written.strip()), style="dim").wrap(console, console.width)
            status.update(Group(spinner, *lines[-min(_STREAMED_LINES, console.height - 2) :]))
        elif event.kind == "waiting":
            spinner.update(text=Text(one_line(event.text), style="yellow"))
        elif event.kind != "text":
            status.update(spinner)
            status.stop()
            _print(event)
            if (step := event.step) and event.kind == "started" and step.kind != "check":
                doing = "the model is thinking" if step.kind == "reply" else describe_call(step)
                spinner.update(text=Text(doing, style="dim"))
                status.start()

    try:
        yield show
    finally:
        status.stop()


def nested_only(progress: "Progress") -> "Progress":
    """For a direct call, whose own outcome is the command's result."""
    return lambda event: None if event.step and event.step.path == "0" else progress(event)


def describe_call(step: "StepRecord") -> str:
    args = " ".join(
        f"{key}={one_line(as_text(value), 30)}" for key, value in (step.args or {}).items()
    )
    return one_line(f"{step.type} {args}", 70)


def describe_outcome(step: "StepRecord") -> str:
    if step.state == "done":
        return one_line(as_text(step.value), 80)
    return one_line(step.error or {"skipped": "skipped"}.get(step.state, "not finished"), 300)


def _print(event: "Event") -> None:
    step = event.step
    if event.kind == "parked":
        note(event.text, colour="yellow")
    elif event.kind == "note":
        note(f"  · {event.text}")
    elif event.kind != "finished" or step is None:
        return
    elif step.kind == "reply":
        note(f"  · model replied  ({duration(step.seconds)}, {event.tokens:,} tokens so far)")
    elif step.kind == "check":
        refused = isinstance(step.value, dict) and step.value.get("error")
        if refused and step.path != "check":
            note(f"  ✗ refused: {one_line(refused, 300)}", colour="red")
    else:
        took = f"  ({duration(step.seconds)})" if step.kind == "call" else ""
        line = f"  {'✓' if step.ok else '✗'} {describe_call(step)} → {describe_outcome(step)}{took}"
        note(line, colour=None if step.ok else "red")
