"""Shows what is about to happen, and waits for `y`."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.dialog import Dialog
from workbench.tui.jobs import explained, in_thread
from workbench.tui.text.ink import BAD, FAINT
from workbench.tui.text.lines import Line, prose
from workbench.tui.widgets.page import Page


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", show=False),
        Binding("n,q", "cancel", show=False),
    ]

    def __init__(
        self,
        title: str,
        verb: str,
        describe: Callable[[], Sequence[Line]],
        confirmed: Callable[[], object],
    ) -> None:
        """`describe` runs in a thread. If it raises, there is nothing to confirm."""
        super().__init__(title)
        self._verb, self._describe, self._confirmed = verb, describe, confirmed
        self._page = Page([prose("Preparing…", FAINT)])
        self._described = self._agreed = False

    def body(self) -> Iterable[Widget]:
        return [self._page]

    def buttons(self) -> Iterable[tuple[str, str, str]]:
        return [("y", self._verb, "confirm"), ("n", "Cancel", "cancel")]

    def on_mount(self) -> None:
        self.run_worker(self._load())

    def action_confirm(self) -> None:
        """A `y` that comes early counts once the description has been made."""
        self._agreed = True
        if self._described and self.is_active:
            self._described = False
            self._confirmed()
            self.end(True)

    async def _load(self) -> None:
        try:
            lines = await in_thread(self._describe)
        except Exception as error:
            self.query_one("#confirm").display = False
            await self._page.show([prose(explained(error), BAD)])
            return
        await self._page.show(lines)
        self._described = True
        if self._agreed:
            self.action_confirm()
