"""The main screens, as pictures. Accept a change with: pytest tests/tui --snapshot-update"""

import functools
import re

import pytest
import pytest_textual_snapshot

from tests.tui import scene
from tests.tui.driver import Driver
from tests.tui.screenshot import IMAGE, self_contained
from workbench import Workbench
from workbench.display import literal
from workbench.sandbox.sandbox import probe
from workbench.tui.app import ReviewApp
from workbench.tui.text import styles

pytestmark = pytest.mark.skipif(not probe()[0].confined, reason="the gates would be waiting")

SMALL, LARGE = (80, 24), (160, 50)
SCREENS = {
    "overview": (SMALL, "dark", ""),
    "diff": (LARGE, "dark", "j"),
    "findings": (LARGE, "light", "j j"),
    "skill": (SMALL, "light", "j right right"),
    "tests": (SMALL, "dark", "j right right right"),
    "replay": (SMALL, "dark", "j left"),
    "promote": (SMALL, "dark", "p"),
    "try": (SMALL, "dark", "t"),
    "help": (SMALL, "dark", "question_mark"),
    "tools": (SMALL, "dark", "2 slash c s v - enter"),
    "history": (SMALL, "dark", "3"),
    "runs": (SMALL, "light", "4"),
}
LOADED = {"promote": "Workbench-Digest", "try": "Work files"}
VARYING = {
    r"\b[0-9a-f]{7,40}\b": lambda found: "0" * len(found[0]),
    r"\b[\d.]+ m?s\b": "1 ms",
    r"in [\d.]+s": "in 0.01s",
    r"\d{4}-\d\d-\d\d \d\d:\d\d": "2000-01-01 00:00",
    r"(?<= of )\d+$": "many",
}


class Photographed(ReviewApp):
    def export_screenshot(self, **options):
        return self_contained(super().export_screenshot(**options))


def masked(text):
    for pattern, fixed in VARYING.items():
        text = re.sub(pattern, fixed, str(text))
    return literal(text)


@functools.cache
def shared_scene(base):
    return scene.made_in(base / "scene")


@pytest.fixture
def compare(snap_compare, monkeypatch):
    monkeypatch.setattr(styles, "literal", masked)
    monkeypatch.setattr(styles, "now", lambda: 60.0)
    # A column is measured before its text is masked.
    monkeypatch.setattr("workbench.tui.tools.duration", lambda _: "1 ms")
    # The plugin still sets this under the name that syrupy 4 read.
    monkeypatch.setattr(pytest_textual_snapshot.SVGImageExtension, "file_extension", "svg")

    def compare(root, size, theme, keys, loaded=""):
        async def prepare(pilot):
            ui = Driver(pilot)
            for key in keys.split():
                await ui.settle()
                await ui.press(key)
            await ui.see(loaded)
            await ui.settle()
            for field in ui.app.screen.query("Input"):
                field.cursor_blink = False

        monkeypatch.setenv("TEXTUAL_THEME", f"workbench-{theme}")
        with Workbench(root, watch=False) as workbench:
            return snap_compare(Photographed(workbench), terminal_size=size, run_before=prepare)

    return compare


@pytest.mark.parametrize("name", SCREENS)
def test_screen(compare, tmp_path_factory, name):
    assert compare(
        shared_scene(tmp_path_factory.getbasetemp()), *SCREENS[name], LOADED.get(name, "")
    )


def test_empty_queue(compare, workspace):
    assert compare(workspace, SMALL, "dark", "")


def test_the_picture_in_the_readme_loads_nothing_from_outside():
    assert re.findall(r"https?://[^\"]+", IMAGE.read_text()) == ["http://www.w3.org/2000/svg"]
