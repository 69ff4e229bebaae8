"""Runs the app in the test's process, and sends it input through Textual's Pilot."""

import asyncio
import functools
from contextlib import asynccontextmanager

from textual import events

from hillcar_tui import Simulation
from hillcar_tui.session.session import Session
from hillcar_tui.ui.app import HillcarApp
from hillcar_tui.views.primitives.terminal_style import TerminalStyle
from hillcar_tui.views.primitives.themes import load_themes

SMALL_SIZE = (80, 24)
LARGE_SIZE = (120, 40)
TIMEOUT_SECONDS = 60


def async_test(test):
    """Decorate an async test so that it runs in its own event loop."""

    @functools.wraps(test)
    def run_test(*arguments, **options):
        asyncio.run(test(*arguments, **options))

    return run_test


class SimulatedUser:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def active_run(self):
        return self.app.worker.session.active_run

    @property
    def screen_lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen_text(self):
        return "\n".join(self.screen_lines)

    @property
    def header_line(self):
        return self.screen_lines[0]

    def assert_displayed(self, *expected_texts):
        screen_text = self.screen_text
        for text in expected_texts:
            assert text in screen_text, f"{text!r} is not displayed:\n{screen_text}"

    async def wait_until(self, condition, poll_interval=0.01):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while not condition():
                await asyncio.sleep(poll_interval)

    async def wait_until_idle(self):
        """Wait until two consecutive polls find no pending input, job, frame or background computation."""
        app = self.app
        idle_poll_count = 0
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while idle_poll_count < 2:
                await self.pilot.pause(0.005)
                if app.is_screen_current and app.background_cache.is_idle and app.presenter.is_warmed_up:
                    idle_poll_count += 1
                else:
                    idle_poll_count = 0

    async def wait_until_input_dispatched(self):
        app = self.app
        await asyncio.sleep(0.001)
        await self.wait_until(
            lambda: not app.message_queue_size and app.input_queue.is_idle, poll_interval=0.001
        )

    async def send_keys(self, *keys):
        """Post `keys` without waiting for their effect."""
        for key in keys:
            character = key if len(key) == 1 else None
            self.app.post_message(events.Key(key, character))
        await self.pilot.pause(0)

    async def press_keys(self, *keys):
        await self.send_keys(*keys)
        await self.wait_until_idle()

    async def submit_text(self, text):
        self.app.screen.query_one("Input").value = text
        await self.press_keys("enter")

    async def select_option(self, prefix):
        option_list = self.app.screen.query_one("OptionList")
        labels = [option.prompt.plain for option in option_list.options]
        option_list.highlighted = next(
            index for index, label in enumerate(labels) if label.startswith(prefix)
        )
        await self.press_keys("enter")

    async def run_command(self, query):
        """Open the command menu, and run the first command that matches `query`."""
        await self.press_keys("colon", *query, "enter")

    async def click_text(self, text, x_offset=0):
        """Click `x_offset` columns after the start of `text`, in the last row that contains it."""
        lines = self.screen_lines
        y = max(index for index, line in enumerate(lines) if text in line)
        await self.pilot.click(offset=(lines[y].index(text) + x_offset, y))
        await self.wait_until_idle()


@asynccontextmanager
async def run_app(run=None, size=LARGE_SIZE, terminal_style=None):
    """Start the app on `run`, and yield a `SimulatedUser` once it is idle."""
    themes, _ = load_themes()
    app = HillcarApp(
        session=Session(run or Simulation()),
        themes=themes,
        theme_name="dark",
        terminal_style=terminal_style or TerminalStyle(colour_depth="256"),
    )
    async with app.run_test(size=size) as pilot:
        user = SimulatedUser(pilot)
        await user.wait_until_idle()
        yield user
