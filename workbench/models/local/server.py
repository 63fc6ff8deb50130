"""One llama.cpp server in a child process, which keeps its noise and its crashes away from us."""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from workbench.errors import ModelError

_MOST_THREADS = 8
"""Writing is bound by memory, and more threads than this only wait for each other."""


class Server:
    def __init__(self, file: Path, context: int) -> None:
        """Returns once the model has loaded."""
        self.key = secrets.token_urlsafe(24)
        options = {"file": str(file), "key": self.key, "context": context, "threads": _threads()}
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("serve.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Threads that spin while they wait slow to a crawl once anything else wants a core.
                env={"GOMP_SPINCOUNT": "2000", **os.environ},
                # Ctrl-C in a chat stops a turn; it should not unload the model as well.
                start_new_session=True,
            )
            try:
                self.address = self._greet(json.dumps(options))
            except BaseException:
                self.close()
                raise
            if not self.address:
                self.close()
                log.seek(0)
                cause = _cause(log.read())
                advice = (
                    "Install OpenMP's library (libgomp1 on Debian)."
                    if "libgomp" in cause
                    else "Check that the file is whole and that it fits in memory."
                )
                raise ModelError(f"llama.cpp cannot load {file}: {cause}. {advice}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _greet(self, options: str) -> str:
        assert self._process.stdin and self._process.stdout
        # The key goes down a pipe because arguments are visible to every user of the machine.
        with suppress(BrokenPipeError):
            self._process.stdin.write(options + "\n")
            self._process.stdin.flush()
        return str(self._process.stdout.readline()).strip()


def _threads() -> int:
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return usable if usable <= 4 else min(max(4, usable // 2), _MOST_THREADS)


def _cause(log: bytes) -> str:
    lines = re.sub(r"\x1b\[[\d;]*m", "", log.decode(errors="replace")).strip().splitlines()
    if not lines:
        return "it ended without a word"
    line = next((line for line in lines if "error loading model" in line), lines[-1])
    return re.sub(r"^.*error loading model[^:]*: ", "", line)[:200].rstrip(". ")
