"""Reads safetensors files one tensor at a time, bfloat16 included, which numpy lacks."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    kind: str
    file: Path
    offset: int

    def read(self) -> NDArray[np.float32]:
        count = math.prod(self.shape)
        raw = np.fromfile(self.file, _STORED_AS[self.kind], count, offset=self.offset)
        if raw.size != count:
            raise ValueError(f"{self.file.name} is cut short")
        if self.kind == "BF16":
            # A bfloat16 is the upper half of a float32.
            raw = (raw.astype(np.uint32) << 16).view(np.float32)
        return raw.astype(np.float32, copy=False).reshape(self.shape)


def list_tensors(file: Path) -> list[Tensor]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if not 0 < length < file.stat().st_size:
            raise ValueError(f"{file.name} is not a safetensors file")
        header = json.loads(stream.read(length))
    header.pop("__metadata__", None)
    if strange := {entry["dtype"] for entry in header.values()} - _STORED_AS.keys():
        raise ValueError(f"its weights are stored as {', '.join(sorted(strange))}")
    start = 8 + length
    return [
        Tensor(name, tuple(entry["shape"]), entry["dtype"], file, start + entry["data_offsets"][0])
        for name, entry in header.items()
    ]
