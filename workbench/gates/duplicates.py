"""Gate: warns when a live or staged tool seems to do the same job.

Tools are compared by the cosine of their word stems. A stem weighs more the rarer it is in the
catalog, and more in a name than in a description.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable

from planner.names import canonical
from workbench.catalog.lexical import terms
from workbench.catalog.spec import ToolSpec
from workbench.gates.analysis.callees import staged_specs
from workbench.gates.analysis.sources import line_of
from workbench.gates.context import GateContext
from workbench.gates.report import UNREADABLE, Finding, Verdict, judge

THRESHOLD = 0.78
"""High, as `csv-total` and `csv-average` share every word but one."""
SAME_NAME_THRESHOLD = 0.47
"""Applies when one tool has all the words of the other's name."""
BUILTIN_THRESHOLD = 0.7
"""A built-in is described in words such as list, status and send, which many tools need."""
NAME_WEIGHT = 1.5
MAX_SIMILAR = 3

_DIGIT = re.compile(r"(?<![^\W_])\d(?![^\W_])")


def check(context: GateContext) -> Verdict:
    if not (spec := context.new.spec):
        return UNREADABLE
    catalog = context.services.catalog
    live = {canonical(it.name): it.spec for it in catalog.tools() if it.spec}
    staged = {canonical(it.name): it for it in context.once(staged_specs)}
    similar = similar_tools(
        spec.name, spec.description, (staged | live).values(), catalog.is_reserved
    )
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


def similar_tools(
    name: str,
    description: str,
    specs: Iterable[ToolSpec],
    is_builtin: Callable[[str], bool] = lambda _: False,
) -> list[ToolSpec]:
    """The few of `specs` that most resemble this tool, closest first. Its own name is skipped."""
    mine, wording = _bag(name, description), _stems(description)
    others = [(spec, _bag(spec.name, spec.description)) for spec in specs]
    counts = Counter(stem for _, bag in others for stem in bag)
    # The constants keep a small catalog from treating every shared word as a common one.
    rarity = {it: math.log((len(others) + 100) / (counts[it] + 3)) for it in (*counts, *mine)}

    def weigh(bag: dict[str, float]) -> dict[str, float]:
        return {stem: weight * rarity[stem] for stem, weight in bag.items()}

    vector, scored = weigh(mine), []
    for spec, bag in others:
        if mine.keys().isdisjoint(bag) or canonical(spec.name) == canonical(name):
            continue
        same_wording = len(wording) > 1 and _stems(spec.description) == wording
        score = 1.0 if same_wording else _cosine(vector, weigh(bag))
        named = _spells_out(bag, name) or _spells_out(mine, spec.name)
        threshold = SAME_NAME_THRESHOLD if named else THRESHOLD
        if is_builtin(spec.name):
            threshold = max(threshold, BUILTIN_THRESHOLD)
        if score >= threshold and not _are_inverses(name, spec.name):
            scored.append((score, spec))
    scored.sort(key=lambda pair: (-pair[0], pair[1].name))
    return [spec for _, spec in scored[:MAX_SIMILAR]]


def _cosine(first: dict[str, float], second: dict[str, float]) -> float:
    shared = sum(weight * second.get(stem, 0) for stem, weight in first.items())
    return shared / (math.hypot(*first.values()) * math.hypot(*second.values()))


def _spells_out(bag: dict[str, float], name: str) -> bool:
    """A name of one word is too little: `get-order` mentions the customer of `get-customer`."""
    stems = set(_stems(name))
    return len(stems) > 1 and bag.keys() >= stems


def _are_inverses(first: str, second: str) -> bool:
    """`csv-to-json` and `json-to-csv` have the same words and opposite jobs."""
    halves = canonical(first).split("-to-")
    return len(halves) == 2 and halves[::-1] == canonical(second).split("-to-")


def _bag(name: str, description: str) -> dict[str, float]:
    return dict.fromkeys(_stems(description), 1.0) | dict.fromkeys(_stems(name), NAME_WEIGHT)


def _stems(text: str) -> list[str]:
    """A lone digit counts, as it is all that tells `phase-1` from `phase-2`."""
    return [*terms(text), *_DIGIT.findall(text)]
