"""Tools, model replies and processes that the tests of unattended work share."""

import threading
from contextlib import contextmanager

from tests.support import wait_until, write_tool
from tests.support.model_server import text_of
from workbench import Workbench

# It leaves a line for each call, and then holds on for as long as the file `hold` is there.
MARK = """
import time
from pathlib import Path

def tool(text: str) -> str:
    with open("marks.txt", "a") as marks:
        marks.write(text + "\\n")
    while Path("hold").exists():
        time.sleep(0.01)
    return "marked:" + text
"""


def say(value):
    return {"type": "say", "value": value}


def write_mark(parent):
    return write_tool(parent, "mark", MARK, permissions={"files": "write"}, timeout=120)


def marks(workspace):
    file = workspace / "work/marks.txt"
    return file.read_text().split() if file.exists() else []


def mark_then_answer(request):
    return say("finished") if "marked:" in text_of(request) else {"type": "mark", "text": "once"}


def status(wb, task):
    return wb.call("get_task_status", {"task_id": task})["status"]


def result(wb, task):
    return wb.call("get_task_result", {"task_id": task, "wait": 120})


def spawn(wb, task="Do it", **options):
    return wb.call("spawn_agent", {"task": task, **options})["task_id"]


class Daemon:
    """A long-lived command, with what it has said so far."""

    def __init__(self, process):
        self.process, self.log = process, ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def says(self, text):
        wait_until(lambda: text in self.log or not self._reader.is_alive(), timeout=180)
        assert text in self.log, self.log

    def end(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        self.process.wait(120)
        self._reader.join()
        return self.process.returncode

    def _read(self):
        for line in self.process.stderr:
            self.log += line


@contextmanager
def daemon(cli, *arguments, **options):
    with cli.start(*arguments, **options) as process:
        running = Daemon(process)
        try:
            yield running
        finally:
            process.kill()
            running.end()


@contextmanager
def in_thread(command, root, ready):
    """`work` or `serve` in this process, once it has said `ready`. Gives what it says."""
    said, stop = [], threading.Event()
    with Workbench(root, notify=said.append) as wb:
        thread = threading.Thread(target=command, args=(wb, stop))
        thread.start()
        try:
            wait_until(lambda: any(line.startswith(ready) for line in said))
            yield said
        finally:
            stop.set()
            thread.join()
