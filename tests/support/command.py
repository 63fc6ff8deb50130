"""Runs the `workbench` command, in this process for speed or in one of its own."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from workbench.cli.app import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    def __init__(self, workspace):
        self._prefix = ["-C", str(workspace)]

    def __call__(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err):
            status = main([*self._prefix, *map(str, arguments)])
        return Outcome(status, out.getvalue(), err.getvalue())

    def argv(self, *arguments):
        return [sys.executable, "-m", "workbench", *self._prefix, *map(str, arguments)]

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(self.argv(*arguments), text=True, **{**pipes, **options})

    def process(self, *arguments, **options):
        return finish(self.start(*arguments, **options))


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return Outcome(process.returncode, out, err)
