"""Gate: warns when a live or staged tool seems to do the same job."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

from planner.names import canonical
from workbench.catalog.lexical import terms
from workbench.catalog.spec import ToolSpec
from workbench.gates.analysis.callees import staged_specs
from workbench.gates.analysis.sources import line_of
from workbench.gates.context import GateContext
from workbench.gates.report import UNREADABLE, Finding, Verdict, judge

THRESHOLD = 0.56
BUILTIN_THRESHOLD = 0.7
"""A built-in is described in words such as list, status and send, which many tools need."""
NAME_WEIGHT = 1.5
APART = 0.72
"""Scales the score of tools such as `csv-total` and `csv-average`, alike in all but their point."""
MOST = 3

_DIGIT = re.compile(r"(?<![^\W_])\d(?![^\W_])")
_FILLER = """every given specified named tool use using return get fetch retrieve look lookup
compute calculate give take value input result provide"""
_SAME = (
    "sum total add adder addition summation",
    "average mean avg",
    "count counter tally many number",
    "multiply product multiplication times",
    "column field",
    "row record",
    "file document doc",
    "folder directory dir",
    "text string str",
    "search find query grep",
    "delete remove erase",
    "create make generate build",
    "convert transform turn conversion",
    "check validate verify test whether",
    "sort rank",
    "summarize summarise summary",
    "price cost",
    "stock inventory",
    "customer client",
    "shipping delivery",
    "image picture photo",
    "url link",
    "email mail",
    "write save store",
    "read load",
    "largest biggest maximum max highest",
    "smallest minimum min lowest",
    "unique distinct deduplicate dedupe",
    "merge join combine concatenate",
)
"""Words that tool descriptions use for one idea."""


def similar_tools(
    name: str,
    description: str,
    specs: Iterable[ToolSpec],
    is_builtin: Callable[[str], bool] = lambda _: False,
) -> list[ToolSpec]:
    """The few of `specs` that most resemble this tool, closest first; never its own namesake."""
    mine, wording = _bag(name, description), _words(description)
    others = [(spec, _bag(spec.name, spec.description)) for spec in specs]
    spread = Counter(word for _, bag in others for word in bag)
    # The constants keep a small catalog from treating every shared word as a common one.
    rarity = {it: math.log((len(others) + 100) / (spread[it] + 3)) for it in (*spread, *mine)}

    def weighed(bag: dict[str, float]) -> dict[str, float]:
        return {word: weight * rarity[word] for word, weight in bag.items()}

    vector = weighed(mine)
    scored = []
    for spec, bag in others:
        if not mine.keys().isdisjoint(bag) and canonical(spec.name) != canonical(name):
            score = _cosine(vector, weighed(bag))
            if _stands_apart(name, bag) and _stands_apart(spec.name, mine):
                score *= APART
            if len(wording) > 1 and bag.keys() >= set(wording):
                score = 1.0 if _words(spec.description) == wording else score
            least = BUILTIN_THRESHOLD if is_builtin(spec.name) else THRESHOLD
            if score >= least and not _reversed(name, spec.name):
                scored.append((score, spec))
    scored.sort(key=lambda pair: (-pair[0], pair[1].name))
    return [spec for _, spec in scored[:MOST]]


def _cosine(first: dict[str, float], second: dict[str, float]) -> float:
    shared = sum(weight * second.get(term, 0) for term, weight in first.items())
    return shared / (math.hypot(*first.values()) * math.hypot(*second.values()))


def _stands_apart(name: str, other: dict[str, float]) -> bool:
    return any(word not in other for word in _words(name))


def _reversed(first: str, second: str) -> bool:
    """`csv-to-json` and `json-to-csv` have the same words and opposite jobs."""
    halves = canonical(first).split("-to-")
    return len(halves) == 2 and halves[::-1] == canonical(second).split("-to-")


def _bag(name: str, description: str) -> dict[str, float]:
    return dict.fromkeys(_words(description), 1.0) | dict.fromkeys(_words(name), NAME_WEIGHT)


def _words(text: str) -> tuple[str, ...]:
    """A lone digit counts, as it is all that tells `phase-1` from `phase-2`."""
    return tuple(filter(None, map(_idea, (*terms(text), *_DIGIT.findall(text)))))


@lru_cache(maxsize=50_000)
def _idea(term: str) -> str:
    """The one word that stands for a stem and its synonyms. Nothing, for filler."""
    ideas = _ideas()
    doer = term[:-2] if term.endswith("er") and len(term) > 6 and term not in ideas else term
    return ideas.get(doer, doer)


@cache
def _ideas() -> dict[str, str]:
    same = {term: terms(group)[0] for group in _SAME for term in terms(group)}
    return same | dict.fromkeys(terms(_FILLER), "")


def check(context: GateContext) -> Verdict:
    if not (spec := context.new.spec):
        return UNREADABLE
    catalog = context.services.catalog
    live = {canonical(it.name): it.spec for it in catalog.tools() if it.spec}
    staged = {canonical(it.name): it for it in context.once(staged_specs)}
    similar = similar_tools(spec.name, spec.description, (staged | live).values(), catalog.reserved)
    line = line_of(context.new.folder / spec.skill_file, "description")
    return judge(
        Finding(
            message=f"The {'live' if canonical(other.name) in live else 'staged'} tool "
            f"{other.name} seems to do the same job: {other.description[:200].rstrip('.')}.",
            file=spec.skill_file,
            line=line,
            fix=f"Use or improve {other.name}, or say in the description how this tool differs.",
            severity="warning",
        )
        for other in similar
    )
