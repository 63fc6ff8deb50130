"""Drives the real app with Pilot, and reads back what a person would see."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.events import Key

from workbench.tui.app import ReviewApp, shut_down


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        """The characters on the terminal, row by row."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def page(self):
        """The whole page of the selected item, with what is scrolled out of sight."""
        return text_of(self.app.pane.page.lines)

    @property
    def notices(self):
        return "\n".join(each.message for each in self.app._notifications)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    def type_ahead(self, *keys):
        """All at once, as a fast typist's keys come from a terminal."""
        for key in keys:
            self.app.post_message(Key(key, key))

    async def click(self, text):
        await self.see(text)
        y, row = next((y, row) for y, row in enumerate(self.screen.split("\n")) if text in row)
        await self.pilot.click(offset=(row.index(text), y))

    async def enter(self, text):
        """Replaces the text of the dialog's field, and submits it."""
        await self.until(lambda: hasattr(self.app.focused, "value"))
        self.app.focused.value = text
        await self.press("enter")

    async def until(self, condition, timeout=120):
        """The timeout only ends a test that has failed."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, (
                f"it never came true:\n{self.screen}\n{self.notices}"
            )
            await asyncio.sleep(0.02)
        return value

    async def see(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def told(self, text):
        await self.until(lambda: text in self.notices)

    async def settle(self):
        """Waits until no work is under way and the page is that of the selected item."""
        app_state = self.app.app_state
        await self.until(lambda: app_state.loaded and not app_state.jobs.running)
        await app_state.reload()
        await self.pilot.pause()
        await self.until(lambda: self.app.pane.is_drawn)
        await self.pilot.pause()

    async def select(self, key):
        self.app.pane.select(key)
        await self.settle()
        assert self.app.pane.rows.key == key


@asynccontextmanager
async def reviewing(workbench, size=(100, 40), **options):
    app = ReviewApp(workbench, **options)
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            driver = Driver(pilot)
            await driver.settle()
            yield driver
    finally:
        shut_down(app)


def text_of(lines):
    sides = ((line.gutter, line.text, line.beside or "") for line in lines)
    return "\n".join("".join(map(str, each)) for each in sides)
