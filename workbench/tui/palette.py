"""The command palette: every action that applies now, and a way to any proposal or tool."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.command import Hit, Hits, Provider
from textual.fuzzy import FuzzySearch

from workbench.tui.desk import Visit
from workbench.tui.text.ink import FAINT, joined
from workbench.tui.widgets.area import Area

_MOST_PLACES = 30


def commands(
    app: App[None], areas: Sequence[Area[Any]], area: Area[Any]
) -> Iterator[SystemCommand]:
    """Textual reads these as markup, so none of them holds outside text."""
    own = [each for each in area.actions() if area.check_action(each.action, ())]
    entries = [
        *((it.description, it.tooltip, it.key, it.action, area) for it in own),
        ("Filter", "Narrow the list down", "/", "filter", area),
        ("New goal", "Type a goal and watch it run", "n", "goal", app),
        *((it.TITLE, "Go there", n + 1, f"area({n})", app) for n, it in enumerate(areas)),
        ("Light or dark", "Switch between the two", "T", "toggle_dark", app),
        ("Theme", "Choose from all themes", "", "change_theme", app),
        ("Help", "Every key", "?", "help", app),
        ("Quit", "A run in progress can be resumed later", "q", "quit", app),
    ]
    for title, does, key, action, owner in entries:
        help_text = f"{does} ({key})" if key else does
        yield SystemCommand(title, help_text, partial(app.run_action, action, owner))


class Places(Provider):
    """Textual's own matcher reads a candidate as markup, so names are matched here."""

    async def search(self, query: str) -> Hits:
        state = self.screen.query_one(Area).desk.state
        places = [(each.proposal.name, "queue", each.key) for each in state.queue]
        places += [(tool.name, "tools", tool.name) for tool in state.tools]
        found = [each for each in places if query.strip().casefold() in each[0].casefold()]
        for name, area, key in found[:_MOST_PLACES]:
            label = joined(name, (f"  in {area.title()}", FAINT))
            score = FuzzySearch().match(query, name)[0] / 2
            yield Hit(score, label, partial(self.app.post_message, Visit(area, key)))
