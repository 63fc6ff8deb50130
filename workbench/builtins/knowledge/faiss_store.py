"""FAISS indexes in files: a JSON line with a checksum, then FAISS's own format."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import faiss
import numpy as np

from workbench.builtins.knowledge.index import IndexUnavailableError
from workbench.builtins.knowledge.log import file_stamp
from workbench.workspace.disk import atomic_write


class FaissStore:
    name = "faiss"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._indexes: dict[str, _FaissIndex] = {}

    def index(self, name: str) -> "_FaissIndex":
        return self._indexes.setdefault(name, _FaissIndex(self._folder / f"{name}.faiss"))

    def clear(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        self._indexes.clear()


class _FaissIndex:
    """Flat, so search is exact."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._space = ""
        self._index: Any = None
        self._loaded: object = None

    def open(self, space: str, width: int) -> set[int]:
        if (wanted := (file_stamp(self._file), space, width)) != self._loaded:
            self._space, self._index = space, faiss.IndexIDMap(faiss.IndexFlatIP(width))
            with suppress(OSError, RuntimeError):
                header, _, body = self._file.read_bytes().partition(b"\n")
                # Checked first, because FAISS trusts the sizes in a damaged file.
                if header == self._header(body):
                    self._index = faiss.deserialize_index(np.frombuffer(body, np.uint8))
            self._loaded = wanted
        return set(faiss.vector_to_array(self._index.id_map).tolist())

    def add(self, ids: Sequence[int], vectors: Any) -> None:
        self._index.add_with_ids(vectors, np.array(ids, np.int64))

    def remove(self, ids: Sequence[int]) -> None:
        self._index.remove_ids(np.array(ids, np.int64))

    def save(self) -> None:
        body = faiss.serialize_index(self._index).tobytes()
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            atomic_write(self._file, self._header(body) + b"\n" + body, self._file.parent)
        except OSError as error:
            raise IndexUnavailableError(f"{self._file}: {error.strerror}.") from error
        self._loaded = file_stamp(self._file), self._space, self._index.d

    def nearest(self, vector: Any, count: int) -> dict[int, float]:
        cosines, ids = self._index.search(vector[None], count)
        found = zip(ids[0].tolist(), cosines[0].tolist(), strict=True)
        return {id_: cosine for id_, cosine in found if id_ >= 0}

    def _header(self, body: bytes) -> bytes:
        fields = {"version": 1, "embedder": self._space, "width": self._index.d}
        return json.dumps({**fields, "sha256": hashlib.sha256(body).hexdigest()}).encode()
