"""The guided loop: make the calls that the goal needs, then have the model read off the answer."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict

from planner.errors import PlanError, StepError, Stopped
from planner.guided.facts import Fact, goal_facts
from planner.guided.inquiry import Attempt, Inquiry, Menu
from planner.guided.options import NO_TOOL, Option, is_calculator, menu_schema
from planner.guided.words import ASKS_FOR_VALUE, SEVERAL, mentions, order_in, stems
from planner.messages import Message, Reply, Request
from planner.plan import parse_plan
from planner.previews import escape_tags, preview, shown_notes
from planner.protocols import Json, Prompts, ToolInfo
from planner.references import as_text
from planner.replies import find_json
from planner.session import Result, Round, Session

_PREVIEW = 1500
_MOST_TOKENS = 1000


class Guide:
    def __init__(
        self,
        goal: str,
        session: Session,
        prompts: Prompts,
        history: Sequence[Message],
        images: Sequence[str],
    ) -> None:
        self._goal, self._session, self._prompts = goal, session, prompts
        self._history, self._images = history, tuple(images)
        self._given = dict(session.variables)
        self._briefing = session.decide("briefing", self._brief)
        tools = [ToolInfo(**fields) for fields in self._briefing["tools"]]
        self._inquiry = Inquiry(goal, tools, self._given)
        self._created: set[str] = set()

    def answer(self) -> Json:
        inquiry = self._inquiry
        while True:
            self._session.next_round()
            may_call = self._session.may_call_tools
            if may_call and (menu := inquiry.next_menu()):
                self._call(menu)
                continue
            if inquiry.obstacles:
                problems = " ".join(f"{a.result.step}: {a.problem}" for a in inquiry.obstacles)
                raise Stopped(f"The tools did not give what the goal needs. {problems}")
            last = inquiry.successes[-1] if inquiry.successes else None
            if last and self._is_the_point(last.option.tool):
                # A small model only talks round the value.
                return self._run_say(f"${last.result.variable}")
            if last and is_calculator(last.option.tool):
                figure = inquiry.facts[-1]
                if figure.asked and figure.is_number:
                    return self._say(figure)
            text = self._ask("answer", "reply").text.strip()
            # The model's own arithmetic is not to be trusted where a tool can do it.
            if may_call and self._invents_a_number(text) and (menu := inquiry.calculation()):
                self._call(menu)
                continue
            return self._say(self._stated(text))

    def _is_the_point(self, tool: ToolInfo) -> bool:
        """The tool was written for this goal, or the goal is nothing but an order to use it."""
        ordered = not tool.read_only and order_in(self._goal) & stems(tool.name)
        return tool.name in self._created or bool(ordered)

    def _brief(self) -> Json:
        briefing = self._session.toolbox.briefing(self._goal)
        return {
            "tools": [asdict(tool) for tool in briefing.tools],
            "instructions": [asdict(passage) for passage in briefing.instructions],
            "notes": [asdict(passage) for passage in shown_notes(briefing.notes)],
        }

    def _call(self, menu: Menu) -> None:
        only = menu.options[0]
        plain = only.tool.read_only and not only.free and not menu.optional
        chosen = (only, {}) if plain and len(menu.options) == 1 else self._choose(menu)
        if chosen is None:
            self._inquiry.decline(menu)
            return
        option, written = chosen
        outcome = self._run(option.step(written))
        refused = Result(option.tool.name, None, None, outcome.refusal, False)
        result = refused if outcome.refusal else outcome.results[0]
        self._inquiry.learn(option, written, result, menu.detour)
        if option.tool.creates_tool and result.error is None:
            created = self._session.decide("created", lambda: self._describe(written["name"]))
            self._take_up([ToolInfo(**fields) for fields in created])

    def _take_up(self, created: Sequence[ToolInfo]) -> None:
        # An instruction takes no arguments, and what it gives is no answer.
        self._created |= {tool.name for tool in created if tool.parameters.get("required")}
        # The words that asked for the tool, such as "write", must not set off another.
        harmless = [tool for tool in self._inquiry.tools if tool.read_only]
        self._inquiry.tools = [*harmless, *created]

    def _describe(self, name: str) -> list[Json]:
        with suppress(StepError):
            return [asdict(self._session.toolbox.describe(name))]
        return []

    def _choose(self, menu: Menu) -> tuple[Option, Mapping[str, Json]] | None:
        """None if the model declines, or names a call that was not on offer."""
        tools = {option.tool.name: option.tool for option in menu.options}
        schema = menu_schema(menu.options, menu.optional)
        none = NO_TOOL if menu.optional else None
        call = _object(self._ask("choose", "choice", schema, tools=tools.values(), none=none))
        written = call.get("arguments")
        if not isinstance(written, dict):
            return None
        for option in menu.options:
            same = all(written.get(name) == option.shown(name) for name in option.given)
            if same and option.tool.name == call.get("name"):
                return option, written
        return None

    def _invents_a_number(self, text: str) -> bool:
        results = (as_text(attempt.result.value) for attempt in self._inquiry.successes)
        known = " ".join([self._goal, *map(as_text, self._given.values()), *results])
        return any(f.is_number and not mentions(known, f.text) for f in goal_facts(text))

    def _stated(self, text: str) -> Fact | str:
        """The one result that `text` gives as the answer, where one value is what was asked."""
        if not text:
            raise Stopped("The model gave an empty answer.")
        wants_one = ASKS_FOR_VALUE.search(self._goal) and not SEVERAL.search(self._goal)
        if not wants_one or self._invents_a_number(text):
            return text
        results = [fact for fact in self._inquiry.facts if fact.reference and fact.is_short]
        named = [f for f in results if f.text and mentions(text, f.text)]
        named = [fact for fact in named if not mentions(self._goal, fact.text)]
        stated = {fact.text: fact for fact in [f for f in named if not f.used] or named}
        if len(stated) > 1:
            if all(fact.is_item for fact in stated.values()):
                return text
            schema = {"type": "object", "properties": {"answer": {"enum": list(stated)}}}
            reply = self._ask("pick", "pick", {**schema, "required": ["answer"]}, draft=text)
            return stated.get(str(_object(reply).get("answer")), text)
        return next(iter(stated.values()), text)

    def _say(self, answer: Fact | str) -> Json:
        value: Json
        if isinstance(answer, str):
            # Through a variable, as the model's words are not to be read for references.
            self._session.variables["answer"] = answer
            value = "$answer" if "$" in answer else answer
        elif isinstance(answer.value, float) and answer.value.is_integer():
            value = int(answer.value)
        else:
            value = answer.reference or answer.text
        return self._run_say(value)

    def _run_say(self, value: Json) -> Json:
        return self._run({"type": "say", "value": value}).results[0].value

    def _run(self, step: Json) -> Round:
        return self._session.attempt(lambda: parse_plan(step))

    def _ask(self, template: str, record: str, schema: Json = None, **more: object) -> Reply:
        def request() -> Request:
            attempts = self._inquiry.attempts
            facts = [_line(attempt) for attempt in self._inquiry.successes]
            given = {name: preview(value, _PREVIEW) for name, value in self._given.items()}
            values = {**self._briefing, "goal": self._goal, "facts": facts, "given": given, **more}
            values["failures"] = [] if schema else [_line(a) for a in attempts if _matters(a)]
            system = self._prompts.render(f"planner/guided/{template}.j2", **values)
            user = self._prompts.render("planner/guided/question.j2", **values)
            asked = Message.user(user.strip(), self._images)
            messages = [Message.system(system.strip()), *self._history, asked]
            return Request(messages, schema, temperature=0, max_tokens=_MOST_TOKENS)

        reply = self._session.reply(request, record)
        if reply.truncated:
            raise Stopped("The model's reply was cut off. Ask for less, or use a larger model.")
        return reply


def _matters(attempt: Attempt) -> bool:
    """A failed action has to show in the answer; a wrong guess at a lookup would only mislead."""
    return attempt.result.error is not None and not attempt.option.tool.read_only


def _line(attempt: Attempt) -> dict[str, Json]:
    """One result, in the plain words that a small model reads best."""
    option, result = attempt.option, attempt.result
    value = result.value if result.error is None else result.error
    fields = value if isinstance(value, dict) and len(value) <= 12 else {"": value}
    room = _PREVIEW // max(1, len(fields))
    texts = {key: preview(item, room) for key, item in fields.items()}
    return {
        "tool": option.tool.name,
        "arguments": [escape_tags(str(option.shown(name))) for name in option.given],
        "variable": result.variable if len(preview(value, room)) > 200 else None,
        "fields": {escape_tags(key): escape_tags(text.strip('"')) for key, text in texts.items()},
        "untrusted": result.untrusted,
    }


def _object(reply: Reply) -> Mapping[str, Json]:
    with suppress(PlanError):
        if isinstance(found := find_json(reply.text), dict):
            return found
    return {}
