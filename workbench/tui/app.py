"""The review UI's frame: four areas under a bar, kept up to date."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.events import Event, Key
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from workbench.api import Workbench
from workbench.tui import themes
from workbench.tui.desk import Desk, Visit
from workbench.tui.dialogs.dialog import Dialog
from workbench.tui.dialogs.help import Help
from workbench.tui.history.area import HistoryArea
from workbench.tui.palette import Places, commands
from workbench.tui.queue.area import QueueArea
from workbench.tui.runs.area import RunsArea
from workbench.tui.state import State
from workbench.tui.text.ink import KEY, joined, plain
from workbench.tui.tools.area import ToolsArea
from workbench.tui.widgets.area import Area
from workbench.tui.widgets.status import Status
from workbench.tui.widgets.tabs import Tabs


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""


class ReviewApp(App[None]):
    TITLE = "workbench review"
    CSS_PATH = Path(__file__).with_name("review.tcss")
    COMMANDS = App.COMMANDS | {Places}
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(index + 1), f"area({index})", show=False) for index in range(4)),
        Binding("n", "goal", show=False),
        Binding("T", "toggle_dark", show=False),
        Binding("ctrl+p", "command_palette", show=False, priority=True),
        Binding("colon", "command_palette", "Commands"),
        Binding("question_mark", "help", "Help"),
        Binding("q,ctrl+c", "quit", "Quit"),
    ]

    def __init__(self, workbench: Workbench, *, until: str | None = None) -> None:
        """With `until`, the app ends once that proposal is decided, and leaves its runs parked."""
        super().__init__()
        self.desk = desk = Desk(self, workbench)
        self.runs = RunsArea(desk, spared=until)
        self.areas: list[Area[Any]] = [
            QueueArea(desk),
            ToolsArea(desk),
            HistoryArea(desk),
            self.runs,
        ]
        self.area = self.areas[0]
        self._until, self._bar = until, Tabs()
        self._theme_file = workbench.parts.workspace.state / "cache" / "review.json"
        for theme in (themes.DARK, themes.LIGHT):
            self.register_theme(theme)
        self.theme = themes.remembered(self._theme_file, self.available_themes)

    def get_default_screen(self) -> Screen[None]:
        return MainScreen(id="_default")

    def compose(self) -> ComposeResult:
        with Horizontal(id="bar"):
            yield self._bar
            yield Static(plain(self.desk.workbench.parts.workspace.root.name), id="place")
        yield from self.areas
        hint = Content()
        if self._until:
            hint = joined("A run waits for this tool. Read it, then press ", ("p", KEY), " and ")
            hint += joined(("y", KEY), " to promote it.")
        yield Status(self.desk, hint)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.desk.listeners += [self._update, self.runs.resume_ready]
        self.theme_changed_signal.subscribe(self, lambda it: themes.remember(self._theme_file, it))
        self.action_area(0)
        self.run_worker(self.desk.keep_fresh())

    async def on_event(self, event: Event) -> None:
        """Acts on each key before it looks at the next.

        Textual sends keys that arrive together to the widget that had the focus at first, so the
        text after a quick `r` or `/` would be lost, or taken for more commands.
        """
        fresh = isinstance(event, Key) and not event.is_forwarded
        if fresh and isinstance(self.screen, MainScreen) and not isinstance(self.focused, Input):
            assert isinstance(event, Key)
            await self.area.prepare_for(event.key)
            bound = self.screen.active_bindings.get(event.key)
            if bound and await self.run_action(bound.binding.action, bound.node):
                if isinstance(dialog := self.screen_stack[-1], Dialog):
                    await dialog.opened.wait()
                return
        await super().on_event(event)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        own = ("area", "goal", "help", "command_palette")
        return action not in own or isinstance(self.screen, MainScreen)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return commands(self, self.areas, self.area) if isinstance(screen, MainScreen) else ()

    def action_area(self, index: int) -> None:
        self.area = self.areas[index]
        for area in self.areas:
            area.display = area is self.area
        self._update(self.desk.state, loaded=self.desk.loaded)
        self.area.take_focus()

    def action_goal(self) -> None:
        self.runs.action_goal()

    def action_help(self) -> None:
        ordered = sorted(self.areas, key=lambda area: area is not self.area)
        self.push_screen(Help({area.TITLE: area.actions() for area in ordered}))

    def action_toggle_dark(self) -> None:
        self.theme = (themes.LIGHT if self.current_theme.dark else themes.DARK).name

    def on_tabs_chosen(self, event: Tabs.Chosen) -> None:
        self.action_area(event.index)

    def on_visit(self, event: Visit) -> None:
        self.action_area([area.id for area in self.areas].index(event.area))
        self.area.select(event.key)

    def _update(self, state: State, *, loaded: bool = True) -> None:
        waiting = sum(not run.finished for run in state.runs)
        counts = (len(state.queue), sum(tool.state != "live" for tool in state.tools), 0, waiting)
        labels = [
            joined((number, KEY), f" {area.TITLE}", f" ({count})" if count else "")
            for number, (area, count) in enumerate(zip(self.areas, counts, strict=True), 1)
        ]
        self._bar.show(labels, self.areas.index(self.area))
        if not loaded:
            return
        self.area.update(state)
        staged = (each.proposal.name for each in state.queue if not each.promoted)
        if self._until and self._until not in staged and not self.desk.jobs.committing:
            self.exit()
