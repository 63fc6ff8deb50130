"""Keeps what is known so far, and narrows down the calls that are worth making next."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planner.guided.facts import Fact, goal_facts, result_facts
from planner.guided.options import Option, is_calculator, options, vocabulary
from planner.guided.words import ARITHMETIC, SEVERAL, listed, mentions, phrases, stems
from planner.protocols import Json, ToolInfo
from planner.references import as_text
from planner.session import Result

_MOST_CALLS = 14
_MOST_FAILURES = 6


@dataclass(frozen=True)
class Menu:
    options: Sequence[Option]
    optional: bool = False
    """The model may decline them all."""
    detour: bool = False
    """The goal does not ask for this call, which may lead to one that it does."""


@dataclass(frozen=True)
class Attempt:
    option: Option
    result: Result

    @property
    def problem(self) -> str | None:
        """Many lookups report a miss with null, or with an `error` field, and do not raise."""
        value = self.result.value
        if self.result.error is not None or not self.option.tool.read_only:
            return self.result.error
        if isinstance(value, dict) and value.get("error"):
            return as_text(value["error"])
        return "It found nothing." if value is None else None


class Inquiry:
    def __init__(self, goal: str, tools: Sequence[ToolInfo], variables: Mapping[str, Json]) -> None:
        self.goal = goal
        self.tools = list(tools)
        self.attempts: list[Attempt] = []
        self._known = frozenset[str]().union(*(vocabulary(t) for t in tools if t.read_only))
        # A capital does not make a value of a word that the tools use themselves, such as a unit.
        self.facts = [f for f in goal_facts(goal) if not f.guessed or stems(f.text) - self._known]
        wording = goal
        for fact in self.facts:
            wording = wording if fact.guessed else wording.replace(fact.text, " ")
        self._words = stems(wording)
        self._open = set(self._words)
        """The goal's words that no result accounts for yet."""
        self._guesses = [Fact(text, set(), guessed=True) for text in phrases(goal, self._known)]
        self._declined: set[str] = set()
        for name, value in variables.items():
            self.facts += result_facts(value, f"${name}", name)

    @property
    def successes(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.problem is None]

    @property
    def needs_tools(self) -> bool:
        """The goal is plainly about what the tools know, so the model cannot answer alone."""
        return self._has_code() or any(self._words & stems(tool.name) for tool in self.tools)

    @property
    def obstacles(self) -> list[Attempt]:
        """The failures without which any answer would be made up."""
        if not self.successes:
            return self.attempts if self.needs_tools else []
        failed = [a for a in self.attempts if a.problem is not None and a.option.is_link]
        return [attempt for attempt in failed if self._open & stems(attempt.option.tool.name)]

    def learn(
        self, option: Option, written: Mapping[str, Json], result: Result, detour: bool
    ) -> None:
        self.attempts.append(Attempt(option, result))
        if self.attempts[-1].problem is not None:
            return
        self._open -= vocabulary(option.tool)
        for fact in self.facts:
            fact.used |= any(mentions(as_text(written.get(n, "")), fact.text) for n in option.free)
        for name, fact in option.given.items():
            if fact in self._guesses:
                self._adopt(fact)
            fact.used = True
            fact.labels.update([stems(name)] if stems(name) else [])
        for fact in result_facts(result.value, f"${result.variable}", option.tool.name):
            fact.asked = not detour and fact.reference == f"${result.variable}"
            self._open -= set().union(*fact.labels)
            self.facts.append(fact)

    def _adopt(self, guess: Fact) -> None:
        """A guess that a tool took is a value, and so is a word that is listed with it."""
        self._open -= stems(guess.text)
        self.facts += [
            guess,
            *(other for other in self._guesses if listed(self.goal, guess.text, other.text)),
        ]
        self._guesses = []

    def decline(self, menu: Menu) -> None:
        self._declined.update(option.tool.name for option in menu.options)

    def next_menu(self) -> Menu | None:
        """None when it is time to answer."""
        failures = len(self.attempts) - len(self.successes)
        if len(self.attempts) >= _MOST_CALLS or failures >= _MOST_FAILURES:
            return None
        lookups = self._options([t for t in self.tools if not is_calculator(t)], self.facts)
        links = [option for option in lookups if option.is_link and option.tool.read_only]
        # Among equals, a tool that gives a record is the likelier to lead somewhere.
        links.sort(key=lambda link: not _gives_record(link.tool))
        if menu := self._asked_for(lookups, links):
            return menu
        if not self.successes:
            return None if self._declined else self._opening()
        if links and self._open and not self._has_answer(links):
            return Menu(links[:1], detour=True)
        return self._left_over(lookups) or (self.calculation() if self._must_combine() else None)

    def calculation(self) -> Menu | None:
        """The sums that can be done on numbers not yet used, those in the goal first."""
        numbers = [fact for fact in self.facts if fact.is_number and not fact.used]
        found = self._options(list(filter(is_calculator, self.tools)), numbers)
        for group in (self._unused_literals(), [fact for fact in numbers if fact.asked]):
            found = _taking(found, group) or found
        safe = all(option.tool.read_only for option in found)
        return Menu(found, optional=not safe) if found else None

    def _options(self, tools: Sequence[ToolInfo], facts: Sequence[Fact]) -> list[Option]:
        """No call is offered twice, whether it failed or not."""
        tried = {attempt.option.key for attempt in self.attempts}
        found = {
            option.key: option
            for tool in tools
            if tool.name not in self._declined and self._may_offer(tool)
            for option in options(tool, facts, self.goal)
            if option.key not in tried and (not option.free or self._is_named(tool))
        }
        return list(found.values())

    def _may_offer(self, tool: ToolInfo) -> bool:
        return not tool.creates_tool or stems("tool") <= self._words

    def _is_named(self, tool: ToolInfo) -> bool:
        """A tool that takes free text takes anything, so the goal has to point at it."""
        return self._relevance(tool) > 1

    def _relevance(self, tool: ToolInfo) -> int:
        return len(self._open & stems(tool.name)) + len(self._open & vocabulary(tool))

    def _asked_for(self, lookups: Sequence[Option], links: Sequence[Option]) -> Menu | None:
        """Toward a tool that speaks of a word in the goal that is still open."""
        if wanted := [link for link in links if self._relevance(link.tool)]:
            return Menu([max(wanted, key=lambda link: self._relevance(link.tool))])
        if not self.successes:
            return None
        # A value that bears the name of one tool's parameter is no guess for another's.
        taken = {fact for link in links for fact in link.given.values()}
        taken |= {fact for fact in self.facts if fact.used}
        guesses = [o for o in lookups if o.is_link or taken.isdisjoint(o.given.values())]
        guesses = [o for o in guesses if o.tool.read_only or self._is_named(o.tool)]
        if relevant := self._most_relevant(guesses):
            return Menu(relevant, optional=not all(option.tool.read_only for option in relevant))
        return self._bridge(links, [option for option in guesses if option.tool.read_only])

    def _bridge(self, links: Sequence[Option], guesses: Sequence[Option]) -> Menu | None:
        """A call that may give what a wanted tool still lacks."""
        lookups = (tool for tool in self.tools if tool.read_only and not is_calculator(tool))
        wanted = [tool for tool in lookups if self._relevance(tool)]
        lacking = stems(" ".join(n for t in wanted for n in t.parameters.get("required", ())))
        for found in (links, guesses):
            if promising := [option for option in found if lacking & vocabulary(option.tool)]:
                return Menu(promising[:1] if found is links else promising, detour=True)
        return Menu(links[:1], detour=True) if wanted and links else None

    def _most_relevant(self, found: Sequence[Option]) -> list[Option]:
        best = max((self._relevance(option.tool) for option in found), default=0)
        return [option for option in found if 2 * self._relevance(option.tool) > best]

    def _first_calls(self) -> list[Option]:
        """Until a call has succeeded, an ordinary word may be the value that it needs."""
        found = self._options(self.tools, self.facts)
        if not any(option.given for option in self._most_relevant(found)) and not self._has_code():
            guesses = self._options(self.tools, [*self.facts, *self._guesses])
            found = guesses if self._words & self._known else found
        failures = Counter(attempt.option.tool.name for attempt in self.attempts)
        found = [option for option in found if failures[option.tool.name] < _MOST_FAILURES // 2]
        # A small model picks the right value more often than the right tool.
        picked = [fact for attempt in self.attempts for fact in attempt.option.given.values()]
        again = [o for o in _taking(found, picked) if o.tool.read_only and _gives_record(o.tool)]
        if relevant := self._most_relevant(found):
            return relevant + [option for option in again if option not in relevant]
        # With nothing in the goal to go on, a harmless call is tried first.
        found = [option for option in _taking(found, picked) or found if option.given]
        harmless = [option for option in found if option.tool.read_only]
        return harmless or (found if self.needs_tools else [])

    def _opening(self) -> Menu | None:
        found = self._first_calls()
        sure = self.needs_tools or all(
            o.tool.read_only and (is_calculator(o.tool) or self._relevance(o.tool)) for o in found
        )
        # The model is never left with nothing to choose but a call that could change something.
        sure = sure and any(option.tool.read_only for option in found)
        # Where the wording singles out no tool, the model's pick is too often just the first one,
        # so its rivals are called as well and the model chooses by their results.
        scores = {o.tool.name: self._relevance(o.tool) for o in found if not is_calculator(o.tool)}
        tie = list(scores.values()).count(max(scores.values(), default=0)) > 1
        return Menu(found, optional=not sure, detour=tie) if found else None

    def _has_code(self) -> bool:
        return any(not (fact.guessed or fact.is_number or fact.reference) for fact in self.facts)

    def _has_answer(self, links: Sequence[Option]) -> bool:
        """Some result is what the goal asks for, and leads nowhere further."""
        leads = {fact for link in links for fact in link.given.values()}
        return any(
            fact.asked or any(label <= self._words for label in fact.labels)
            for fact in self.facts
            if fact.reference and not fact.used and fact not in leads
        )

    def _unused_literals(self) -> list[Fact]:
        seen = [as_text(attempt.result.value) for attempt in self.successes]
        seen += [tool.description for tool in self.tools]
        return [
            fact
            for fact in self.facts
            if not (fact.reference or fact.used or fact.value == 1)
            and (fact.is_number or not any(mentions(text, fact.text) for text in seen))
        ]

    def _left_over(self, lookups: Sequence[Option]) -> Menu | None:
        """A second value of a kind is most likely meant for the tool that took the first."""
        served = {attempt.option.tool.name for attempt in self.successes}
        again = [o for o in lookups if o.tool.read_only and o.tool.name in served and not o.free]
        found = _taking(again, self._unused_literals())
        return Menu(found) if found else None

    def _must_combine(self) -> bool:
        if any(fact.is_number for fact in self._unused_literals()):
            return True
        asked = [fact for fact in self.facts if fact.asked and fact.is_number and not fact.used]
        done = any(is_calculator(attempt.option.tool) for attempt in self.successes)
        if any(stems(word) <= self._open for word in ARITHMETIC.findall(self.goal)):
            return len(asked) > 1 or not done
        return len(asked) > 1 and not SEVERAL.search(self.goal)


def _gives_record(tool: ToolInfo) -> bool:
    return (tool.returns or {}).get("type") == "object"


def _taking(found: Sequence[Option], facts: Sequence[Fact]) -> list[Option]:
    return [option for option in found if any(fact in facts for fact in option.given.values())]
