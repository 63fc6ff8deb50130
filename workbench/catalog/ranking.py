"""Scores tools against a query, by words and, where there is an embedder, by meaning."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from planner.names import canonical
from workbench.catalog.lexical import Lexicon, spaced, terms
from workbench.catalog.spec import Embedder, Tool
from workbench.errors import ModelError

if TYPE_CHECKING:
    from workbench.catalog.semantic import Meanings

_log = logging.getLogger(__name__)

_WORDS_SHARE = 0.2
_PAST_GOALS = 20
_MAX_TEXT = 2000
_RETRY_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Match:
    tool: Tool
    score: float
    words: float
    """Its BM25 score, which is zero if it shares no word with the query."""
    meaning: float | None
    """Its cosine with the query, where there are embeddings."""
    past: Sequence[str]
    """The goals that it has served."""


class Ranking:
    """Not thread-safe. Its indexes follow the tools that it is given, one change at a time."""

    def __init__(self, cache: Path, embedder: Callable[[], Embedder | None]) -> None:
        self._cache = cache
        self._embedder = embedder
        self._lexicon = Lexicon()
        self._meanings: Meanings | None = None
        self._indexed: dict[str, object] = {}
        self._texts: dict[str, Sequence[str]] = {}
        self._retry_at = 0.0

    def rank(
        self, query: str, tools: Sequence[Tool], served: Mapping[str, Sequence[str]], implied: str
    ) -> list[Match]:
        """Every tool, the best first, and by name among equals.

        `implied` adds words to the query, and leaves its meaning as it is.
        """
        by_key = {canonical(tool.name): tool for tool in tools}
        self._index(by_key, {canonical(name): goals for name, goals in served.items()})
        words = self._lexicon.scores(f"{query} {implied}")
        meanings = self._similarities(query[:_MAX_TEXT]) if by_key and query.strip() else {}
        by_words = _standardised([words.get(key, 0) for key in by_key])
        by_meaning = _standardised([meanings.get(key, 0) for key in by_key])
        matches = []
        for (key, tool), lexical, semantic in zip(
            by_key.items(), by_words, by_meaning, strict=True
        ):
            score = _WORDS_SHARE * lexical + (1 - _WORDS_SHARE) * semantic
            score = math.inf if key == canonical(query) else score
            past = self._texts[key][1:]
            matches.append(Match(tool, score, words.get(key, 0), meanings.get(key), past))
        return sorted(matches, key=lambda match: (-match.score, match.tool.name))

    def _index(self, tools: Mapping[str, Tool], served: Mapping[str, Sequence[str]]) -> None:
        for key in self._indexed.keys() - tools.keys():
            self._lexicon.remove(key)
            del self._indexed[key], self._texts[key]
        for key, tool in tools.items():
            goals = tuple(served.get(key, ())[-_PAST_GOALS:])
            state = tool.name, tool.digest, tool.description, goals
            if self._indexed.get(key) != state:
                self._indexed[key] = state
                texts = f"{spaced(tool.name)}: {tool.description}", *goals
                self._texts[key] = tuple(text[:_MAX_TEXT] for text in texts)
                self._lexicon.put(key, _counts(tool, self._texts[key]))

    def _similarities(self, query: str) -> dict[str, float]:
        if time.monotonic() < self._retry_at:
            return {}
        try:
            if (embedder := self._embedder()) is None:
                return {}
            if self._meanings is None or self._meanings.embedder.id != embedder.id:
                from workbench.catalog.semantic import Meanings

                self._meanings = Meanings(embedder, self._cache)
            return self._meanings.similarities(query, self._texts)
        except ModelError as error:
            # Asking again for every prompt would make each wait for the same failure.
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log.warning("Tools are ranked by their words alone: %s", error)
            return {}


def _counts(tool: Tool, texts: Sequence[str]) -> Counter[str]:
    """The name counts twice, as it is also in the first text."""
    keywords = tool.spec.keywords if tool.spec else ()
    parameters = tool.parameters.get("properties", ())
    return Counter(terms(" ".join([tool.name, *texts, *keywords, *parameters])))


def _standardised(scores: Sequence[float]) -> list[float]:
    mean = sum(scores) / (len(scores) or 1)
    spread = math.sqrt(sum((score - mean) ** 2 for score in scores) / (len(scores) or 1))
    return [(score - mean) / spread if spread else 0 for score in scores]
