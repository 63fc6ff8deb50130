"""The files of one conversation: its turns, the turns under way, and its last reset."""

import json
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from workbench.chat.turns import SCHEMA_VERSION, Turn, upgrade_turn, version_of
from workbench.workspace.disk import atomic_write, listing, move, read_stored


class _Reset(BaseModel):
    version: int = 1
    at: AwareDatetime


class History:
    """Each file is written atomically under a unique name, so writers need no lock."""

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder, self._notify = folder, notify
        self._turns = folder / "turns"
        self._warned = False

    def upgrade_all(self) -> None:
        """Upgrades every older turn, and moves unreadable files to quarantine."""
        for path in self._files():
            self._read(path)

    def add(self, turn: Turn) -> None:
        """Adding a turn again replaces it."""
        at = turn.created_at.astimezone(UTC)
        self._write(self._turns / f"{at:%Y/%m/%d/%H%M%S-%f}-{turn.id}.json", turn)

    def latest(self) -> Iterator[Turn]:
        """The turns since the last reset, newest first."""
        reset_at = self.last_reset()
        for path in self._files():
            if turn := self._read(path):
                if turn.created_at < reset_at:
                    return
                yield turn

    def last_reset(self) -> datetime:
        stored = read_stored(self._folder / "began.json", _Reset)
        return stored.at if stored else datetime.min.replace(tzinfo=UTC)

    def reset(self) -> None:
        self._write(self._folder / "began.json", _Reset(at=datetime.now(UTC)))

    def open(self, run_id: str) -> None:
        """Remembers a run whose turn is still to be added."""
        (self._folder / "open").mkdir(parents=True, exist_ok=True)
        (self._folder / "open" / run_id).touch()

    def open_runs(self) -> list[str]:
        return listing(self._folder / "open")

    def close(self, run_id: str) -> bool:
        """True for the one caller that closed it."""
        try:
            (self._folder / "open" / run_id).unlink()
        except FileNotFoundError:
            return False
        return True

    def _files(self) -> Iterator[Path]:
        for day in sorted(self._turns.glob("*/*/*"), reverse=True):
            yield from sorted(day.glob("*.json"), reverse=True)

    def _read(self, path: Path) -> Turn | None:
        try:
            data = json.loads(path.read_bytes())
            if (version := version_of(data)) > SCHEMA_VERSION:
                self._warn_newer(path, version)
                return None
            day = "-".join(path.parts[-4:-1])
            turn = upgrade_turn({"id": path.stem, "created_at": f"{day}T00:00:00Z", **data})
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError):
            self._quarantine(path)
            return None
        if version < SCHEMA_VERSION:
            self._write(path, turn)
        return turn

    def _warn_newer(self, path: Path, version: int) -> None:
        if not self._warned:
            self._notify(
                f"{path} has schema_version {version}, and this Workbench reads up to "
                f"{SCHEMA_VERSION}. Such turns are left alone. Upgrade to use them."
            )
        self._warned = True

    def _quarantine(self, path: Path) -> None:
        target = self._folder / "quarantine" / path.relative_to(self._turns)
        if target.exists():
            target = target.with_stem(f"{target.stem}-{uuid.uuid4().hex[:8]}")
        with suppress(FileNotFoundError):
            move(path, target)
            self._notify(f"A turn of the history cannot be read. It was moved to {target}")

    def _write(self, path: Path, document: BaseModel) -> None:
        text = json.dumps(
            document.model_dump(), ensure_ascii=False, indent=1, default=datetime.isoformat
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        # Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape.
        atomic_write(path, f"{text}\n".encode(errors="backslashreplace"), self._folder)
