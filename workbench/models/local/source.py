"""Finds the files that a `local/` name stands for, on this machine or on the hub."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import ModelError
from workbench.models import hub

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM3-3B:Q4_0"
PACKAGES = ("xllamacpp", "gguf", "huggingface_hub")

_PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")
_NEEDED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_OPTIONAL = ("chat_template.jinja", "chat_template.json")
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.\w+$)")
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?")


@dataclass(frozen=True)
class Source:
    folder: Path
    weights: tuple[Path, ...]
    quantisation: str | None = None

    @property
    def is_gguf(self) -> bool:
        return self.weights[0].suffix == ".gguf"


def find_on_disk(name: str, root: Path) -> Source | None:
    """None for a hub model that has yet to be downloaded."""
    place, quantisation = _split(name)
    for path in (Path(place).expanduser().absolute(), root / place):
        if path.is_file() and path.suffix == ".gguf":
            return Source(path.parent, (path,))
        if path.is_dir():
            return _source(path, _pick(place, _files_in(path), quantisation), quantisation)
    repository, file = _hub_name(place)
    if not (folder := hub.cached_snapshot(repository)):
        return None
    try:
        return _source(folder, _pick(place, _files_in(folder), file or quantisation), quantisation)
    except ModelError:
        return None


def fetch(name: str, root: Path, token: str | None, notify: Callable[[str], None]) -> Source:
    if source := find_on_disk(name, root):
        return source
    place, quantisation = _split(name)
    repository, file = _hub_name(place)
    names = _pick(place, hub.list_files(repository, token, timeout=15), file or quantisation)
    size = hub.total_size(repository, names, token)
    notify(f"Downloading {repository} ({size / 1e9:.2f} GB). This happens once.")
    return _source(hub.download(repository, names, token), names, quantisation)


def _split(name: str) -> tuple[str, str | None]:
    if match := re.fullmatch(r"(.+):(\w+)", name):
        return match[1], match[2].upper()
    return name, None


def _hub_name(place: str) -> tuple[str, str | None]:
    match = _HUB_NAME.fullmatch(place)
    if not match or match[1].endswith(".gguf"):
        raise ModelError(
            f"{place} is not a .gguf file, a folder or a hub repository. "
            "Write local/OWNER/REPOSITORY, local/./FOLDER or local//ABSOLUTE/FILE.gguf."
        )
    return match[1], match[2]


def _files_in(folder: Path) -> list[str]:
    paths = [*folder.glob("*"), *folder.glob("*/*.gguf")]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _source(folder: Path, names: Sequence[str], quantisation: str | None) -> Source:
    weights = [folder / name for name in names if name.endswith((".gguf", ".safetensors"))]
    return Source(folder, tuple(weights), quantisation)


def _pick(place: str, names: Sequence[str], wanted: str | None) -> list[str]:
    """The files of one model. Weights come last, so that having them means having the rest."""
    ggufs = sorted(n for n in names if n.endswith(".gguf") and "mmproj" not in n.lower())
    if ggufs:
        for mark in [wanted] if wanted else [*_PREFERRED, "gguf"]:
            whole_word = re.compile(rf"(?<![^-./]){re.escape(mark)}(?![^-.])", re.IGNORECASE)
            if chosen := next(filter(whole_word.search, ggufs), None):
                return _all_parts(place, chosen, ggufs)
        raise ModelError(f"{place} has no {wanted}. Choose from: {', '.join(ggufs)}")
    weights = sorted(n for n in names if re.fullmatch(r"model[^/]*\.safetensors", n))
    if not weights:
        raise ModelError(f"{place} holds neither a .gguf file nor model.safetensors.")
    if missing := [name for name in _NEEDED if name not in names]:
        raise ModelError(f"{place} lacks {', '.join(missing)}. Use a GGUF build of the model.")
    optional = [name for name in _OPTIONAL if name in names]
    return [*_NEEDED, *optional, *_all_parts(place, weights[0], weights)]


def _all_parts(place: str, one: str, names: Sequence[str]) -> list[str]:
    if not (match := _PART.search(one)):
        return [one]
    count = int(match[1])
    parts = [_PART.sub(f"-{number:05}-of-{count:05}", one) for number in range(1, count + 1)]
    if missing := [part for part in parts if part not in names]:
        raise ModelError(f"{place} lacks {missing[0]}. Fetch the whole model.")
    return parts
