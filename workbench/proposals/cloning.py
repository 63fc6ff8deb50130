"""Fetches the files of a git repository that holds skills."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import InputError
from workbench.workspace.display import one_line

TIMEOUT_SECONDS = 300

_URL = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")
_WEB_PAGE = re.compile(r"(https?://.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*)")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


@dataclass(frozen=True)
class Remote:
    url: str
    ref: str | None = None
    folder: str = ""

    @classmethod
    def parse(cls, source: str, ref: str | None = None) -> "Remote | None":
        """Takes `URL`, `URL#folder`, or the address of a folder's page on a git host."""
        if not _URL.fullmatch(source):
            return None
        url, _, folder = source.partition("#")
        if page := _WEB_PAGE.fullmatch(url):
            return cls(page[1], ref or page[2], page[3])
        return cls(url, ref, folder)

    @property
    def shown(self) -> str:
        return _CREDENTIALS.sub("", self.url)

    def fetch(self, scratch: Path) -> tuple[Path, str]:
        """A checkout that is named after the repository, and its commit."""
        name = re.split("[/:]", self.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        checkout = scratch / (name.strip(".") or "skill")
        checkout.mkdir()
        self._git(checkout, "init", "--quiet", "--template=")
        self._git(checkout, "fetch", "--quiet", "--depth=1", "--", self.url, self.ref or "HEAD")
        self._git(checkout, "checkout", "--quiet", "FETCH_HEAD")
        return checkout, self._git(checkout, "rev-parse", "HEAD")

    def _git(self, checkout: Path, *args: str) -> str:
        # Inside a hook these would point git at the user's own repository.
        outer = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        env = {name: value for name, value in os.environ.items() if name not in outer}
        plain = ("-c", "core.autocrlf=false", "-c", f"core.hooksPath={os.devnull}")
        try:
            done = subprocess.run(
                ["git", *plain, *args],
                cwd=checkout,
                env={**env, "GIT_TERMINAL_PROMPT": "0"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            said = f"it took over {TIMEOUT_SECONDS} s."
        except FileNotFoundError:
            said = "git was not found."
        else:
            if not done.returncode:
                return done.stdout.decode().strip()
            said = _CREDENTIALS.sub("", done.stderr.decode(errors="replace").split("\n\n")[0])
        raise InputError(
            f"Cannot fetch {self.shown}: {one_line(said, 400)}\n"
            "Check the address, or clone it yourself and import the folder."
        )
