"""Finds tools for a query, and chooses those that a prompt offers."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from planner.names import canonical
from workbench.catalog.ranking import Match, Ranking
from workbench.catalog.registry import Catalog
from workbench.catalog.relevance import Judge, implied_words
from workbench.catalog.spec import Embedder, Tool
from workbench.errors import InputError
from workbench.workspace.settings.schema import GROUPS, BudgetSettings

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
        self._builtins = catalog.builtins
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
        self,
        goal: str,
        *,
        allowed: frozenset[str] | None = None,
        requested: Sequence[str] = (),
        live: Sequence[Tool] | None = None,
    ) -> list[Tool]:
        """The tools for a prompt, in an order that does not depend on the goal.

        Pinned instructions come on top of `max_tools`, as a prompt shows them as text.
        `live` saves listing the catalog again.
        """
        live = self._live() if live is None else live
        names = None if allowed is None else set(map(self._key, allowed))
        usable = {canonical(tool.name): tool for tool in live}
        usable = {key: tool for key, tool in usable.items() if names is None or key in names}
        pinned = [key for key, tool in usable.items() if tool.spec and tool.spec.pinned]
        texts = [usable.pop(key) for key in pinned if usable[key].type == "instruction"]
        always = [key for key, each in self._builtins.items() if each.always]
        # The latest request wins when there is no room for all.
        wanted = dict.fromkeys(map(self._key, [*always, *reversed(requested), *pinned]))
        chosen = [usable.pop(key) for key in wanted if key in usable][: self._budget.max_tools]
        if usable and (spare := self._budget.max_tools - len(chosen)):
            # A short allowlist is itself a judgement of what is relevant.
            picked = names is not None and len(names) <= self._budget.max_tools
            implied = implied_words(goal)
            ranked = self._rank(goal, live, implied)
            matches = [match for match in ranked if canonical(match.tool.name) in usable]
            chosen += self._by_priority(Judge(goal, implied, ranked), matches, picked)[:spare]
        groups = list(self._places)
        return sorted(
            [*chosen, *texts], key=lambda t: (groups.index(self._group(t)), canonical(t.name))
        )

    def _by_priority(self, judge: Judge, matches: list[Match], picked: bool) -> list[Tool]:
        """The relevant tools of each group in turn; then the user's own, however they rank."""
        members: dict[str, list[Match]] = {group: [] for group in self._places}
        for match in matches:
            members[self._group(match.tool)].append(match)
        relevant: list[Tool] = []
        others: list[Tool] = []
        for group, places in self._places.items():
            candidates = [
                (match.tool, relevance)
                for match in members[group]
                if (relevance := judge.relevance(match)) or picked or match.tool.source != "builtin"
            ]
            if group != "mcp":
                # A few places must not go to lookalikes of the built-in that the goal asks for.
                candidates.sort(key=lambda candidate: -candidate[1])
            for tool, relevance in candidates[:places]:
                (relevant if relevance else others).append(tool)
        return [*relevant, *others]

    def _key(self, name: str) -> str:
        builtin = self._builtins.get(canonical(name))
        return canonical(builtin.name if builtin else name)

    def _group(self, tool: Tool) -> str:
        return self._builtins[canonical(tool.name)].group if tool.source == "builtin" else "mcp"

    def _live(self) -> list[Tool]:
        return [tool for tool in self._catalog.tools() if tool.state == "live"]

    def _rank(self, query: str, tools: Sequence[Tool], implied: str = "") -> list[Match]:
        served = self._served()
        with self._lock:
            return self._ranking.rank(query, tools, served, implied)
