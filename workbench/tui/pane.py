"""What every pane has: a list that can be filtered, and the pages of the item under the cursor."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Input

from workbench.results import WorkspaceState
from workbench.tui.state import AppState, describe_error, in_thread
from workbench.tui.text import styles
from workbench.tui.text.lines import Line, prose
from workbench.tui.widgets import Cells, Page, Rows, TabBar

T = TypeVar("T")
_MAX_KEY_DELAY_SECONDS = 2.0
_LOADING_AFTER_SECONDS = 0.2


@dataclass(frozen=True)
class PageSource(Generic[T]):
    """What a page is made from. It is drawn again when any of this changes."""

    key: str | None
    view: int
    item: T | None
    minute: int

    @property
    def place(self) -> tuple[str | None, int]:
        return self.key, self.view


class Pane(Container, Generic[T]):
    """A subclass says what its items are and how they are shown, and adds its own actions."""

    TITLE: ClassVar[str]
    HEADERS: ClassVar[tuple[str, ...]]
    FLEXIBLE: ClassVar[int] = 1
    VIEWS: ClassVar[tuple[str, ...]] = ()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", show=False),
        Binding("right,l,right_square_bracket", "turn(1)", show=False),
        Binding("left,h,left_square_bracket", "turn(-1)", show=False),
        Binding("pagedown,space,J", "scroll_page(1)", show=False),
        Binding("pageup,K", "scroll_page(-1)", show=False),
        Binding("enter", "zoom", show=False),
        Binding("escape", "back", show=False),
    ]

    def __init__(self, app_state: AppState) -> None:
        super().__init__(id=self.TITLE.lower())
        self.app_state, self.workbench = app_state, app_state.workbench
        self.dashboard = self.workbench.dashboard
        self.rows, self.page = Rows(self.HEADERS, self.FLEXIBLE), Page([prose("Loading…")])
        self.filter = Input(placeholder="Filter", compact=True, classes="filter")
        self._tabs = TabBar()
        self._list = Vertical(self.filter, self.rows, classes="list")
        self._detail = Vertical(self._tabs, self.page, classes="detail")
        self.items: dict[str, T] = {}
        self._minute = self._view = 0
        self._viewed: str | None = None
        self._drawn: PageSource[T] | None = None
        self._drawn_event = asyncio.Event()
        self._drawn_event.set()

    def items_of(self, state: WorkspaceState) -> dict[str, T]:
        """By a key that stays the same while an item changes."""
        raise NotImplementedError

    def cells(self, item: T) -> Cells:
        raise NotImplementedError

    def title(self, item: T) -> Content:
        raise NotImplementedError

    def lines(self, item: T, view: str) -> Sequence[Line]:
        """Called in a thread, so it may read the disk."""
        raise NotImplementedError

    def empty(self) -> Sequence[Line]:
        raise NotImplementedError

    def keywords(self, item: T) -> str:
        """What the filter matches besides the item's row."""
        return ""

    def view_label(self, item: T, view: str) -> Content:
        return styles.plain(view)

    def item_changed(self, before: T, after: T) -> None:
        """Called when the item on screen has changed."""

    def advice(self, item: T) -> str:
        """What to say when a key does not apply to the item."""
        return "That key does not apply here. Press ? for help."

    def applies_to(self, action: str, item: T) -> bool:
        """Whether one of the subclass's actions applies to the item."""
        return True

    @property
    def shown(self) -> T | None:
        """The item whose page is on screen. Actions take this, never a newer one."""
        return self._drawn.item if self._drawn and self._drawn.key == self.rows.key else None

    @property
    def is_drawn(self) -> bool:
        return self._drawn is not None and self._drawn_event.is_set()

    @property
    def item(self) -> T:
        assert self.shown is not None, "check_action lets no action run without an item"
        return self.shown

    def actions(self) -> list[Binding]:
        """The subclass's own keys, for the help and the palette."""
        return [each for each in self.BINDINGS if isinstance(each, Binding) and each.tooltip]

    def compose(self) -> ComposeResult:
        self.filter.display = self._tabs.display = False
        yield self._list
        yield self._detail

    def update(self, state: WorkspaceState) -> None:
        items, minute = self.items_of(state), int(styles.now() // 60)
        if list(items.items()) != list(self.items.items()) or minute != self._minute:
            self.items, self._minute = items, minute
            self._refresh_list()

    def select(self, key: str) -> None:
        self.filter.value = ""
        self._refresh_list()
        self.rows.select(key)

    def take_focus(self) -> None:
        listed = self.items and not self.has_class("-zoomed")
        self.screen.set_focus(self.rows if listed else self.page)
        self._update_hints()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "back":
            return self.has_class("-zoomed") or self.filter.display or self._page_focused
        if action == "filter":
            return bool(self.items)
        if hasattr(Pane, f"action_{action}"):
            return True
        return self.shown is not None and self.applies_to(action, self.shown)

    async def prepare_for(self, key: str) -> None:
        """Delays an action's key until the page that it would act on is on screen."""
        if bindings := [each for each in self.actions() if each.key == key]:
            self._draw()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drawn_event.wait(), _MAX_KEY_DELAY_SECONDS)
            applies = any(self.check_action(each.action, ()) for each in bindings)
            if self.shown is not None and not applies:
                self.app_state.notify(self.advice(self.shown), "warning")

    def action_filter(self) -> None:
        self.remove_class("-zoomed")
        self.filter.display = True
        self.screen.set_focus(self.filter)

    def action_turn(self, by: int) -> None:
        self._viewed = self.rows.key
        self._view = (self._view + by) % max(len(self.VIEWS), 1)
        self._draw()

    def action_scroll_page(self, by: int) -> None:
        self.page.scroll_relative(y=by * max(self.page.size.height - 2, 1), animate=False)

    def action_zoom(self) -> None:
        self.toggle_class("-zoomed")
        self.take_focus()

    def action_back(self) -> None:
        if not (self.has_class("-zoomed") or self._page_focused):
            self.filter.value, self.filter.display = "", False
        self.remove_class("-zoomed")
        self.take_focus()

    def on_input_changed(self) -> None:
        self._refresh_list()

    def on_input_submitted(self) -> None:
        self.filter.display = bool(self.filter.value)
        self.take_focus()

    def on_rows_moved(self) -> None:
        self._draw()

    def on_rows_opened(self) -> None:
        self.action_zoom()

    def on_tab_bar_chosen(self, event: TabBar.Chosen) -> None:
        event.stop()
        self.action_turn(event.index - self._view)

    @property
    def _page_focused(self) -> bool:
        return self.page.has_focus and bool(self.items)

    def _refresh_list(self) -> None:
        words = self.filter.value.casefold().split()
        rows = {key: self.cells(item) for key, item in self.items.items()}
        if words:
            rows = {key: cells for key, cells in rows.items() if self._matches(key, cells, words)}
        count = f"{len(rows)} of {len(self.items)}" if words else len(rows)
        self._list.border_title = styles.concat(self.TITLE, (f" {count}", styles.FAINT))
        self._list.border_subtitle = styles.concat(("/", styles.KEY), (" filter", styles.FAINT))
        was_empty = self.has_class("-empty") or (self._drawn is None and self.page.has_focus)
        self.set_class(not self.items, "-empty")
        self.rows.show(rows)
        if self.display and was_empty != (not self.items):
            self.remove_class("-zoomed")
            self.take_focus()

    def _matches(self, key: str, cells: Cells, words: list[str]) -> bool:
        text = " ".join([*(text for text, _ in cells), self.keywords(self.items[key])]).casefold()
        return all(word in text for word in words)

    def _draw(self) -> None:
        if self._minute and self._drawn_event.is_set():
            self._drawn_event.clear()
            self.run_worker(self._redraw())

    async def _redraw(self) -> None:
        """Draws one page at a time, so that a held-down key skips the pages in between."""
        while (wanted := self._wanted_source()) != self._drawn:
            was, rendering = self._drawn, asyncio.ensure_future(self._render_lines(wanted))
            same = was is not None and was.key == wanted.key
            while not (await asyncio.wait([rendering], timeout=_LOADING_AFTER_SECONDS))[0]:
                if self._wanted_source().place != wanted.place:
                    break
                if self._drawn and self._drawn.place != wanted.place:
                    await self._clear(wanted)
            if not rendering.done():
                rendering.cancel()
                continue
            keep_place = self._drawn is not None and self._drawn.place == wanted.place
            await self.page.show(rendering.result(), keep_place=keep_place)
            self._drawn = wanted
            self._update_titles(wanted.item)
            if same and was and was.item is not None and wanted.item is not None:
                self.item_changed(was.item, wanted.item)
            self.app_state.update_footer(tuple(self._enabled_actions()))
        self._drawn_event.set()

    def _wanted_source(self) -> PageSource[T]:
        if (key := self.rows.key) != self._viewed:
            self._viewed, self._view = key, 0
        if key is None:
            return PageSource(None, self._view, None, bool(self.items))
        return PageSource(key, self._view, self.items.get(key), self._minute)

    async def _clear(self, wanted: PageSource[T]) -> None:
        """Replaces the previous item's page while a slow one loads."""
        self._drawn = None
        self._update_titles(wanted.item)
        await self.page.show([prose("Loading…", styles.FAINT)])

    def _enabled_actions(self) -> list[object]:
        actions = (binding.action for _, binding in self._bindings)
        return [self.id, *(self.check_action(action.partition("(")[0], ()) for action in actions)]

    async def _render_lines(self, wanted: PageSource[T]) -> Sequence[Line]:
        item, view = wanted.item, wanted.view
        if item is None:
            nothing = styles.concat(
                "Nothing matches the filter.  ", styles.keys(("esc", "clears it"))
            )
            return [prose(nothing)] if self.items else self.empty()
        try:
            return await in_thread(lambda: self.lines(item, self.VIEWS[view] if self.VIEWS else ""))
        except Exception as error:
            return [prose(describe_error(error), styles.BAD)]

    def _update_titles(self, item: T | None) -> None:
        self._detail.border_title = styles.plain(self.TITLE) if item is None else self.title(item)
        self._tabs.display = item is not None and bool(self.VIEWS)
        if item is not None and self.VIEWS:
            self._tabs.show([self.view_label(item, view) for view in self.VIEWS], self._view)
        self._update_hints()

    def _update_hints(self) -> None:
        size = ("esc", "back") if self.has_class("-zoomed") else ("enter", "zoom")
        hints = styles.keys(*[("←→", "view")] * bool(self.VIEWS), ("space", "scroll"), size)
        self._detail.border_subtitle = hints.stylize_before(styles.FAINT) if self.items else None
