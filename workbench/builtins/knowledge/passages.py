"""Splits text into passages, and keeps those of the log in a BM25 index."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath

from planner.protocols import Json
from workbench.builtins.knowledge.log import DocumentRecord, KnowledgeEntry, digest
from workbench.catalog.lexical import BM25Index, terms

_BREAKS = tuple(
    map(re.compile, (r"\n[ \t]*\n", r"(?<=[.!?])\s|(?<=[\u3002\uff01\uff1f])", r"\n", r"\s"))
)
"""Between paragraphs, sentences, lines and words."""

DOCUMENTS = "documents"


def split(text: str, size: int) -> Iterator[str]:
    """A cut within a paragraph overlaps a little, so that a sentence is not lost at the cut."""
    start = 0
    while len(text) - start > size:
        end, kind = _last_break(text, start + size // 3, start + size)
        if passage := text[start:end].strip():
            yield passage
        overlap = _BREAKS[-1].search(text, end - size // 8, end) if kind else None
        start = overlap.end() if overlap else end
    if passage := text[start:].strip():
        yield passage


def _last_break(text: str, earliest: int, latest: int) -> tuple[int, int]:
    for kind, pattern in enumerate(_BREAKS):
        if found := list(pattern.finditer(text, earliest, latest)):
            return found[-1].start(), kind
    return latest, len(_BREAKS)


def notes_index(owner: str) -> str:
    return f"notes-{digest(owner)}"


@dataclass(frozen=True, slots=True)
class SearchablePassage:
    index: str
    """The name of its index, which decides who may see it."""
    content: str
    """What is embedded: the text, with its heading or tags."""
    id: int
    """A hash of the content, so a passage that only moved keeps its vector."""
    label: str
    """Further words by which it is found."""
    result: Mapping[str, Json]


class PassageTable:
    """Not thread-safe. `sync` updates only the entries that changed."""

    def __init__(self, size: int) -> None:
        self.by_key: dict[str, SearchablePassage] = {}
        self._size = size
        self._made: dict[str, tuple[KnowledgeEntry, list[str]]] = {}
        self._bm25 = BM25Index()
        self._counted: set[str] = set()

    def sync(self, entries: Mapping[str, KnowledgeEntry]) -> None:
        for name, (entry, keys) in list(self._made.items()):
            if entries.get(name) is not entry:
                del self._made[name]
                self._counted.difference_update(keys)
                for key in keys:
                    del self.by_key[key]
                    self._bm25.remove(key)
        for name, entry in entries.items():
            if name not in self._made:
                made = {f"{name} {n}": each for n, each in enumerate(self._passages(entry))}
                self.by_key |= made
                self._made[name] = entry, list(made)

    def contents(self, index: str) -> dict[int, str]:
        return {each.id: each.content for each in self.by_key.values() if each.index == index}

    def scores(self, question: str) -> dict[str, float]:
        """BM25 by key, for the passages that share a word with the question."""
        for key in self.by_key.keys() - self._counted:
            passage = self.by_key[key]
            self._bm25.put(key, Counter(terms(f"{passage.label} {passage.content}")))
            self._counted.add(key)
        return self._bm25.scores(question)

    def _passages(self, entry: KnowledgeEntry) -> Iterator[SearchablePassage]:
        origin: dict[str, Json]
        if isinstance(entry, DocumentRecord):
            label = PurePath(entry.path).stem
            for piece in entry.passages:
                place = {"heading": piece.heading, "page": piece.page, "note": entry.notice}
                origin = {"source": entry.path, "kind": "document"}
                origin |= {name: value for name, value in place.items() if value}
                yield _passage(DOCUMENTS, piece.heading, piece.text, label, origin)
        else:
            index = notes_index(entry.owner)
            origin = {"source": entry.source, "kind": "note", "tags": entry.tags, "saved": entry.at}
            for text in split(entry.content, self._size):
                yield _passage(index, ", ".join(entry.tags), text, entry.source, origin)


def _passage(
    index: str, above: str, text: str, label: str, origin: Mapping[str, Json]
) -> SearchablePassage:
    content = f"{above}\n{text}".strip()
    # FAISS takes signed 64-bit ids.
    return SearchablePassage(
        index, content, int(digest(content), 16) >> 1, label, {**origin, "text": text}
    )
