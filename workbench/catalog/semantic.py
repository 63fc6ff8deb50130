"""Embedding search: one vector for each tool, from its description and its past goals."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workbench.models.embedder import Embedder

_BATCH = 64
_MAX_VECTORS = 200_000
_PAST_WEIGHT = 0.5
"""Each past goal counts half as much as the description."""
_MAX_PAST_WEIGHT = 2.5
"""The cap on their total weight."""


class VectorIndex:
    def __init__(self, embedder: Embedder, cache: Path) -> None:
        self.embedder = embedder
        self._store = cache / "tool-vectors-1.sqlite"
        self._vectors: dict[str, tuple[Sequence[str], Any]] = {}
        self._matrix: Any = None
        self._last_query: tuple[str, Any] | None = None

    def similarities(self, query: str, texts: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """Each tool's cosine with the query. Its texts are its description, then past goals."""
        if self._last_query is None or self._last_query[0] != query:
            self._last_query = query, np.asarray(self.embedder.embed([query])[0], np.float32)
        target = self._last_query[1]
        known = self._vectors
        stale = {key: each for key, each in texts.items() if known.get(key, [None])[0] != each}
        if stale or known.keys() != texts.keys():
            found = self._embed([text for each in stale.values() for text in each], len(target))
            known |= {key: (each, _blend([found[t] for t in each])) for key, each in stale.items()}
            self._vectors = {key: known[key] for key in texts}
            self._matrix = np.stack([vector for _, vector in self._vectors.values()])
        return dict(zip(self._vectors, (self._matrix @ target).tolist(), strict=True))

    def _embed(self, texts: Sequence[str], size: int) -> dict[str, Any]:
        """Vectors by text. They are stored under the digest of the model's name and the text."""
        digests = {
            text: hashlib.sha256(f"{self.embedder.id}\0{text}".encode(errors="replace")).digest()
            for text in texts
        }
        found = self._load(digests, size)
        # Texts of like length need less padding in a batch.
        missing = sorted(digests.keys() - found.keys(), key=lambda text: (len(text), text))
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            found |= zip(batch, np.asarray(self.embedder.embed(batch), np.float32), strict=True)
            self._save([(digests[text], found[text].tobytes()) for text in batch])
        return found

    def _load(self, digests: Mapping[str, bytes], size: int) -> dict[str, Any]:
        found = {}
        try:
            with contextlib.closing(self._open()) as store:
                for text, digest in digests.items():
                    rows = store.execute("SELECT vector FROM vectors WHERE digest = ?", [digest])
                    for (data,) in rows:
                        vector = np.frombuffer(data, np.float32) if len(data) == 4 * size else None
                        if vector is not None and abs(vector @ vector - 1) < 0.01:
                            found[text] = vector
        except (sqlite3.OperationalError, OSError):
            pass  # Busy or read-only: the vectors are made again.
        except sqlite3.DatabaseError:
            self._store.unlink(missing_ok=True)
        return found

    def _save(self, rows: list[tuple[bytes, bytes]]) -> None:
        with contextlib.suppress(sqlite3.Error, OSError), contextlib.closing(self._open()) as store:
            store.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
            newest = "(SELECT max(rowid) FROM vectors)"
            store.execute(f"DELETE FROM vectors WHERE rowid < {newest} - {_MAX_VECTORS}")
            store.commit()

    def _open(self) -> sqlite3.Connection:
        self._store.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(self._store)
        try:
            store.execute("PRAGMA synchronous = OFF")
            store.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector)")
        except sqlite3.Error:
            store.close()
            raise
        return store


def _blend(vectors: Sequence[Any]) -> Any:
    own, *past = vectors
    if past:
        own = own + min(_PAST_WEIGHT * len(past), _MAX_PAST_WEIGHT) * np.mean(past, axis=0)
    return own / (np.linalg.norm(own) or 1)
