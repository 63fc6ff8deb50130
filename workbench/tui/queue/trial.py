"""The dialog in which a proposal is called with arguments of one's own."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from workbench.api import Workbench
from workbench.display import duration
from workbench.results import Json, Proposal, Trial
from workbench.tui.dialogs import Dialog
from workbench.tui.state import describe_error, in_thread
from workbench.tui.text.lines import BLANK, Line, fact, heading, parameter_lines, prose
from workbench.tui.text.styles import BAD, FAINT, badge, concat, plain, pretty
from workbench.tui.widgets import Page

_SHOWN_FILES = 20
_BLANKS = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class TrialDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "keep", show=False),
        Binding("pagedown", "scroll_result(10)", show=False, priority=True),
        Binding("pageup", "scroll_result(-10)", show=False, priority=True),
        Binding("down", "scroll_result(1)", show=False, priority=True),
        Binding("up", "scroll_result(-1)", show=False, priority=True),
    ]

    def __init__(
        self, proposal: Proposal, workbench: Workbench, keep: Callable[[Trial], object]
    ) -> None:
        super().__init__(f"Try {proposal.name}")
        self._proposal, self._workbench, self._keep = proposal, workbench, keep
        schema = proposal.spec.parameters if proposal.spec else {}
        self._input = Input(json.dumps(_blank_arguments(schema)), select_on_focus=False)
        self._guide = parameter_lines(schema)
        self._page = Page(self._guide)
        self._trial: Trial | None = None

    def body(self) -> Iterable[Widget]:
        return [self._input, self._page]

    def buttons(self) -> Iterable[tuple[str, str, str]]:
        return [("enter", "Run", "confirm"), ("^s", "Keep as a test", "keep"), *super().buttons()]

    def on_mount(self) -> None:
        self._input.border_title = "Arguments, as JSON"
        self.query_one("#keep").disabled = True
        if (blank := self._input.value.find('""')) >= 0:
            self.call_after_refresh(setattr, self._input, "cursor_position", blank + 1)
        self.run_worker(self._introduce())

    def on_input_submitted(self) -> None:
        self.action_confirm()

    def action_confirm(self) -> None:
        self.run_worker(self._run(self._input.value), exclusive=True)

    def action_scroll_result(self, rows: int) -> None:
        self._page.scroll_relative(y=rows, animate=False)

    def action_keep(self) -> None:
        if self._trial and self._trial.keepable and self.is_active:
            self.end(None)
            self._keep(self._trial)

    async def _introduce(self) -> None:
        names = await in_thread(lambda: self._workbench.dashboard.work_files(_SHOWN_FILES))
        note = "It runs in the sandbox, on a scratch copy of the work files."
        self._guide = [*self._guide, fact("Work files", ", ".join(names) or "none", FAINT)]
        await self._page.show([*self._guide, BLANK, prose(note, FAINT)])

    async def _run(self, typed: str) -> None:
        self._trial, self.query_one("#keep").disabled = None, True
        await self._page.show([prose("Running…", FAINT)])
        try:
            args = self._workbench.commands.parse_arguments(typed, "The arguments")
            trial = await in_thread(
                lambda: self._workbench.dashboard.run_trial(self._proposal, args)
            )
        except Exception as error:
            await self._page.show([prose(describe_error(error), BAD), BLANK, *self._guide])
            return
        self._trial, self.query_one("#keep").disabled = trial, not trial.keepable
        await self._page.show([*_outcome(trial), BLANK, *self._guide])


def _blank_arguments(schema: Mapping[str, Json]) -> dict[str, Json]:
    """An empty value for each required parameter, to be filled in."""
    known = schema.get("properties", {})
    kinds = {name: known.get(name, {}).get("type") for name in schema.get("required", ())}
    return {name: _BLANKS.get(str(kind), "") for name, kind in kinds.items()}


def _outcome(trial: Trial) -> list[Line]:
    failed = trial.error is not None
    title = concat(badge("failed", "Failed") if failed else badge("done", "Returned"))
    lines = [heading(title, duration(trial.seconds))]
    lines.append(prose(plain(trial.error, BAD) if failed else plain(pretty(trial.value))))
    if trial.changed:
        lines.append(fact("Changed", f"{', '.join(trial.changed)} (in the copy only)"))
    if trial.keepable and trial.inputs:
        lines.append(prose(f"A kept test holds a copy of: {', '.join(trial.inputs)}", FAINT))
    return lines
