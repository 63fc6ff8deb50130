"""Finds tools for a query, and chooses those that a prompt offers."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from planner.names import canonical
from workbench.catalog.lexical import terms
from workbench.catalog.ranking import Match, Ranking
from workbench.catalog.registry import Catalog
from workbench.catalog.relevance import is_relevant
from workbench.catalog.spec import Embedder, Tool
from workbench.errors import InputError
from workbench.settings.budget import GROUPS, BudgetSettings

_UNRELATED = 0.1
"""The cosine under which a tool that shares no word with a query is not a result."""


class Finder:
    def __init__(
        self,
        catalog: Catalog,
        settings: BudgetSettings,
        cache: Path,
        embedder: Callable[[], Embedder | None],
        served: Callable[[], Mapping[str, Sequence[str]]],
    ) -> None:
        self._catalog = catalog
        self._budget = settings
        self._served = served
        self._ranking = Ranking(cache, embedder)
        self._lock = threading.Lock()
        self._builtins = {canonical(each.name): each for each in catalog.builtins}
        order = dict.fromkeys((*settings.group_priority, *GROUPS))
        self._places: dict[str, int] = {group: settings.places_of(group) for group in order}

    def search(self, query: str, k: int = 5) -> list[Tool]:
        """Up to `k` live tools, the best first."""
        if k < 0:
            raise InputError(f"A search cannot give {k} results. Ask for 0 or more.")
        return [
            match.tool
            for match in self._rank(query, self._live())
            if match.words
            or (match.meaning or 0) >= _UNRELATED
            or canonical(match.tool.name) == canonical(query)
        ][:k]

    def offer(
        self, goal: str, *, allowed: frozenset[str] | None = None, requested: Sequence[str] = ()
    ) -> list[Tool]:
        """The tools for a prompt, in an order that does not depend on the goal.

        Pinned instructions come on top of `max_tools`, as a prompt shows them as text.
        """
        live = self._live()
        names = None if allowed is None else set(map(canonical, allowed))
        usable = {canonical(tool.name): tool for tool in live}
        usable = {key: tool for key, tool in usable.items() if names is None or key in names}
        pinned = [usable.pop(key) for key, t in list(usable.items()) if t.spec and t.spec.pinned]
        always = [key for key, each in self._builtins.items() if each.always]
        # The latest request wins when there is no room for all.
        wanted = dict.fromkeys([*always, *map(canonical, reversed(requested))])
        chosen = [usable.pop(key) for key in wanted if key in usable][: self._budget.max_tools]
        spare = self._budget.max_tools - len(chosen)
        # A short allowlist is itself a judgement of what is relevant.
        picked = names is not None and len(names) <= self._budget.max_tools
        if (picked or all(t.source != "builtin" for t in usable.values())) and self._fit(
            list(usable.values()), spare
        ):
            chosen += usable.values()
        else:
            matches = [m for m in self._rank(goal, live) if canonical(m.tool.name) in usable]
            chosen += self._fill(goal, matches, spare, picked)
        groups = list(self._places)
        return sorted(
            [*chosen, *pinned], key=lambda t: (groups.index(self._group(t)), canonical(t.name))
        )

    def _fill(self, goal: str, matches: list[Match], spare: int, picked: bool) -> list[Tool]:
        """Relevant tools by group priority; then the user's own, however they rank."""
        members: dict[str, list[Match]] = {group: [] for group in self._places}
        for match in matches:
            members[self._group(match.tool)].append(match)
        goal_terms = set(terms(goal))
        relevant: list[Tool] = []
        others: list[Tool] = []
        for group, places in self._places.items():
            own = [m for m in members[group] if picked or m.tool.source != "builtin"][:places]
            candidates = [m for m in members[group] if m.tool.source == "builtin"] + own
            candidates.sort(key=lambda match: -match.score)
            best = {m.tool.name: m.tool for m in candidates if is_relevant(m, goal, goal_terms)}
            relevant += list(best.values())[:places]
            rest = [match.tool for match in own if match.tool.name not in best]
            others += rest[: max(0, places - len(best))]
        return [*relevant, *others][:spare]

    def _fit(self, tools: list[Tool], spare: int) -> bool:
        sizes = Counter(map(self._group, tools))
        return len(tools) <= spare and all(n <= self._places[g] for g, n in sizes.items())

    def _group(self, tool: Tool) -> str:
        return self._builtins[canonical(tool.name)].group if tool.source == "builtin" else "mcp"

    def _live(self) -> list[Tool]:
        return [tool for tool in self._catalog.tools() if tool.state == "live"]

    def _rank(self, query: str, tools: Sequence[Tool]) -> list[Match]:
        served = self._served()
        with self._lock:
            return self._ranking.rank(query, tools, served)
