"""The interface of vector stores, and syncing an index with the log."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from workbench.errors import WorkbenchError
from workbench.models.embedder import Embedder

IndexProgress = Callable[[int, int], None]
"""Told how many passages have been embedded, and how many there are to embed."""

_BATCH = 32
_SAVE_SECONDS = 20


class IndexUnavailableError(WorkbenchError):
    """Nothing is lost: the log can still be searched by its words."""


class PassageIndex(Protocol):
    """Vectors by id, and no text."""

    def open(self, space: str, width: int) -> set[int]:
        """The ids that it holds. One that is damaged, or made by another embedder, starts empty."""

    def add(self, ids: Sequence[int], vectors: Any) -> None: ...
    def remove(self, ids: Sequence[int]) -> None: ...
    def save(self) -> None: ...

    def nearest(self, vector: Any, count: int) -> dict[int, float]:
        """Cosines by id."""


class VectorStore(Protocol):
    """Holds indexes by name."""

    name: str

    def index(self, name: str) -> PassageIndex: ...

    def clear(self) -> None:
        """Drops every index."""

    def close(self) -> None: ...


def sync_index(
    index: PassageIndex,
    contents: Mapping[int, str],
    embedder: Embedder,
    width: int,
    progress: IndexProgress,
) -> None:
    """Compares ids and keeps no marker, so the next call repairs a crash or a race."""
    held = index.open(embedder.id, width)
    # Texts of like length need less padding in a batch.
    missing = sorted(contents.keys() - held, key=lambda id_: len(contents[id_]))
    if stale := list(held - contents.keys()):
        index.remove(stale)
    saved = time.monotonic()
    try:
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            index.add(batch, embedder.embed([contents[id_] for id_ in batch]))
            progress(start + len(batch), len(missing))
            if time.monotonic() - saved > _SAVE_SECONDS:
                index.save()
                saved = time.monotonic()
    finally:
        if stale or missing:
            index.save()
