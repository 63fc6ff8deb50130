"""Tokenizing, stemming and an incremental BM25 index."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from Stemmer import Stemmer

_K1 = 1.2
_B = 0.75

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about all also am an and any are as at be been but by can could did do does each for
        from get had has have he her his how i if in into is it its just me more most much my no not
        of on one or our out please she should so some such than that the their them then there
        these they this those to up us very was we were what when where which while who why will
        with would you your""",
    )
)
_CASE_CHANGE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
# Chinese and Japanese put no spaces between words, so pairs of characters stand in for them.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]{{2,}})")


def split_name(name: str) -> str:
    """`csv-total` and `CsvTotal` as words."""
    return re.sub(r"[-_]+", " ", _CASE_CHANGE.sub(" ", name))


def terms(text: str) -> list[str]:
    """The stems of its words, without stop words."""
    text = _CASE_CHANGE.sub(" ", text).casefold()
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    words = (pair or word for pair, word in _WORD.findall(text))
    return [stem(word) for word in words if word not in _STOP_WORDS]


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """The English Snowball stem of a lower-case word."""
    # A stemmer holds the word that it works on, so threads cannot share one.
    return str(Stemmer("english").stemWord(word))


class BM25Index:
    def __init__(self) -> None:
        self._postings: dict[str, dict[str, float]] = {}
        self._documents: dict[str, tuple[str, ...]] = {}
        self._lengths: dict[str, float] = {}

    def put(self, key: str, counts: Mapping[str, float]) -> None:
        self.remove(key)
        self._documents[key] = tuple(counts)
        self._lengths[key] = sum(counts.values())
        for term, count in counts.items():
            self._postings.setdefault(term, {})[key] = count

    def remove(self, key: str) -> None:
        self._lengths.pop(key, None)
        for term in self._documents.pop(key, ()):
            del self._postings[term][key]
            if not self._postings[term]:
                del self._postings[term]

    def scores(self, query: str) -> dict[str, float]:
        """A score above zero for each document that shares a term with the query."""
        total = len(self._lengths)
        mean_length = sum(self._lengths.values()) / (total or 1)
        scores: dict[str, float] = {}
        for term in dict.fromkeys(terms(query)):
            postings = self._postings.get(term, {})
            idf = math.log(1 + (total - len(postings) + 0.5) / (len(postings) + 0.5))
            for key, count in postings.items():
                length = 1 - _B + _B * self._lengths[key] / mean_length
                weight = count * (_K1 + 1) / (count + _K1 * length)
                scores[key] = scores.get(key, 0) + idf * weight
        return scores
