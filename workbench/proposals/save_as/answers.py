"""Keeps the model's answer as a template only if nothing in its words rests on the old results."""

import re
from collections.abc import Collection

from planner.protocols import Json
from planner.steps import If, Speak, Step, walk
from workbench.proposals.save_as.literals import Literals, Place, fill, residue
from workbench.proposals.save_as.rewriting import (
    each_leaf,
    leaves,
    names_read,
    throughout,
    with_inputs,
)
from workbench.proposals.save_as.sources import Source, is_same

_WORD = re.compile(r"[^\W\d_]{4,}|\w*\d[\w.,]*\w|\d")
_VERDICT = re.compile(
    r"(?i)\b(yes|no|not|none|true|false|than|more|less|most|least|\w{2,}est)\b|n['\u2019]t\b"
)


class Answer:
    def __init__(self, literals: Literals, place: Place, results: Collection[str]) -> None:
        self._literals, self._place, self._results = literals, place, set(results)
        self._doubted = False

    def recomputed(self, last: Step) -> Step | None:
        """The run's last step with references for what it copied, or None if that is not enough."""
        step = throughout(last, self._traced)
        assert step is not None
        made = {each.out for each in walk([step]) if each.out}
        if self._doubted or not names_read([step]) & (self._results | made):
            return None
        said = (each.value for each in walk([step]) if isinstance(each, Speak))
        frozen = (self._is_frozen(leaf, isinstance(step, If)) for v in said for leaf in leaves(v))
        return None if self._place.results and any(frozen) else step

    def _traced(self, step: Step) -> Step:
        return with_inputs(step, lambda v, _: self._value(v)) if step.type == "say" else step

    def _value(self, value: Json) -> Json:
        if path := self._source(value, alone=True):
            return f"${path}"
        sources = [*self._literals.inputs(), *self._place.results]
        return each_leaf(value, lambda leaf: self._leaf(leaf, sources))

    def _leaf(self, leaf: Json, sources: list[Source]) -> Json:
        return f"${path}" if (path := self._source(leaf)) else fill(leaf, sources, self._source)

    def _source(self, value: Json, alone: bool = False) -> str | None:
        copies, inputs = (
            [each for each in sources if is_same(value, each.value, as_numbers=True)]
            for sources in (self._place.results, self._literals.inputs())
        )
        plain = [each for each in copies if not each.chosen]
        if alone and plain and plain[0].path == plain[0].variable:
            return plain[0].path
        # A result often repeats what it was asked, as text. Equal numbers may be chance.
        echoed = inputs and isinstance(inputs[0].value, str) and not alone
        if inputs and (echoed or not plain):
            return None if alone and not isinstance(value, str) else inputs[0].path
        if plain:
            self._doubted |= len(plain) + len(inputs) > 1 and not _is_telling(value)
            return plain[0].path
        return None

    def _is_frozen(self, leaf: Json, branches: bool) -> bool:
        """Whether what is left holds a figure, a word of a result, or a judgement on one."""
        if not isinstance(leaf, str):
            return not branches
        text = residue(leaf)
        words = _words(text) - _words(self._literals.goal)
        texts = [each.value for each in self._place.results if isinstance(each.value, str)]
        chosen = [each.value for each in self._place.results if each.chosen]
        return (
            any(re.search(r"\d", word) for word in words)
            or not words.isdisjoint(_words(" ".join(texts)))
            or any(isinstance(each, str) and len(each) > 1 and each in text for each in chosen)
            or (not branches and _VERDICT.search(text) is not None)
        )


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _is_telling(value: Json) -> bool:
    """A long text that two results share is one fact, passed on. A short one may be chance."""
    return isinstance(value, dict | list) or (isinstance(value, str) and len(value) > 12)
