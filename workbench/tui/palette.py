"""The command palette: every action that applies now, and a jump to any proposal or tool."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.command import Hit, Hits, Provider
from textual.fuzzy import FuzzySearch

from workbench.tui.state import ShowItem
from workbench.tui.text.styles import FAINT, concat
from workbench.tui.widgets.pane import Pane

_MAX_HITS = 30


def commands(
    app: App[None], panes: Sequence[Pane[Any]], pane: Pane[Any]
) -> Iterator[SystemCommand]:
    """Textual reads these as markup, so none of them holds outside text."""
    own = [each for each in pane.actions() if pane.check_action(each.action, ())]
    entries = [
        *((it.description, it.tooltip, it.key, it.action, pane) for it in own),
        ("Filter", "Narrow the list down", "/", "filter", pane),
        ("New goal", "Type a goal and watch it run", "n", "goal", app),
        *((it.TITLE, "Go there", n + 1, f"pane({n})", app) for n, it in enumerate(panes)),
        ("Light or dark", "Switch between the two", "T", "toggle_dark", app),
        ("Theme", "Choose from all themes", "", "change_theme", app),
        ("Help", "Every key", "?", "help", app),
        ("Quit", "A run in progress can be resumed later", "q", "quit", app),
    ]
    for title, does, key, action, owner in entries:
        help_text = f"{does} ({key})" if key else does
        yield SystemCommand(title, help_text, partial(app.run_action, action, owner))


class JumpProvider(Provider):
    """Textual's own matcher reads a candidate as markup, so names are matched here."""

    async def search(self, query: str) -> Hits:
        state = self.screen.query_one(Pane).app_state.workspace
        places = [(each.proposal.name, "queue", each.key) for each in state.queue]
        places += [(tool.name, "tools", tool.name) for tool in state.tools]
        found = [each for each in places if query.strip().casefold() in each[0].casefold()]
        for name, pane, key in found[:_MAX_HITS]:
            label = concat(name, (f"  in {pane.title()}", FAINT))
            score = FuzzySearch().match(query, name)[0] / 2
            yield Hit(score, label, partial(self.app.post_message, ShowItem(pane, key)))
