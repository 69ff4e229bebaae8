"""The app during shutdown, with a blocked worker, and under random input."""

import asyncio
import random
import threading
from contextlib import asynccontextmanager

import pytest
from textual import events
from user import SMALL_SIZE, async_test, run_app

from hillcar_tui import start
from hillcar_tui.session.session import Session
from hillcar_tui.ui.compare_screen import CompareScreen
from hillcar_tui.ui.dialogs import prompt_for_text
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

pytestmark = pytest.mark.usefixtures("fast_animations")

FUZZ_KEYS = [
    *"upentfgavVbzryic15jhlIkC",
    *["left", "right", "up", "down", "space", "enter", "escape"] * 3,
    *["home", "end", "pageup", "backspace", "tab"],
]
FUZZ_DIALOG_KEYS = ["s", "E", "question_mark", "colon"]
FUZZ_COMMANDS = ["restart", "previous", "redo", "play", "set a policy", "compare"]
FUZZ_WORLDS = ["hill", "book", "water-park", "pacman", "cliff", "classic-car", "random-walk"]
FUZZ_METHODS = [
    "q-learning",
    "td",
    "model-based",
    "approximate-q",
    "value-iteration",
    "policy-iteration",
    "finite-horizon",
]


@async_test
async def test_prompt_dismissed_while_the_app_quits_does_not_call_its_callback():
    submitted_texts = []
    async with run_app(size=SMALL_SIZE) as user:
        prompt_for_text(user.app.main_screen.context, "Title", "", submitted_texts.append)
        await user.wait_until_idle()

        user.app.screen.dismiss_if_active("text")
        await user.app.action_quit()

    assert submitted_texts == []


@async_test
async def test_compare_prompt_dismissed_after_quit_exits_0():
    async with run_app(size=SMALL_SIZE) as user:
        user.app.push_screen(CompareScreen(user.app.main_screen.context, user.active_run.config, "seeds=0"))
        await user.wait_until_idle()
        await user.press_keys("c")

        await user.app.action_quit()
        await asyncio.sleep(0.05)  # The prompt's result must arrive after shutdown has begun.
        user.app.screen.dismiss_if_active("seeds=0")

    assert user.app.return_code == 0


@asynccontextmanager
async def block_worker(user):
    """Block the session worker until the context exits."""
    release_event = threading.Event()
    user.app.worker.submit_job(lambda session: release_event.wait(60))
    try:
        async with asyncio.timeout(30):
            yield
    finally:
        release_event.set()


@pytest.mark.parametrize("quit_key", ["q", "ctrl+c"])
@async_test
async def test_quit_key_queued_behind_a_deferred_key_exits(quit_key, monkeypatch):
    monkeypatch.setattr("hillcar_tui.ui.terminal.input_queue.REACTION_SECONDS", 0)
    monkeypatch.setattr("hillcar_tui.ui.terminal.input_queue.QUIT_TIMEOUT_SECONDS", 0.05)
    async with run_app(size=SMALL_SIZE) as user, block_worker(user):
        await user.send_keys("i")
        await user.send_keys(quit_key)

        await user.wait_until(lambda: user.app.return_code is not None)
        assert user.app.return_code == 0


async def send_keys_with_blocked_worker(user, keys):
    async with block_worker(user):
        await user.send_keys(*keys)
        await user.wait_until_input_dispatched()


@pytest.mark.slow
@async_test
async def test_keys_with_a_blocked_worker_queue_every_step_and_coalesce_what_if_changes(monkeypatch):
    trained_overrides = []
    monkeypatch.setattr(
        "hillcar_tui.session.what_if.train_variant",
        lambda session, overrides: trained_overrides.append(overrides),
    )
    async with run_app(size=SMALL_SIZE) as user:
        await send_keys_with_blocked_worker(user, ["right"] * 200)
        await user.press_keys("y")
        await send_keys_with_blocked_worker(user, ["right", "right", "right", "left"])
        await user.press_keys("y")

        assert user.active_run.tick == 200
        assert trained_overrides == [{}, {"alpha": 0.3}]


def open_random_run(app, rng):
    run = start(
        rng.choice(FUZZ_WORLDS), method=rng.choice(FUZZ_METHODS), episodes=5, steps=8, bins="6x6", gamma=0.5
    )
    app.main_screen.action_set_mode("drive")
    app.worker.submit_job(Session.replace_run, run)


def click_random_cell(user, rng):
    """Click a random cell, unless its row has the quit button."""
    x = rng.randrange(user.app.size.width)
    y = rng.randrange(user.app.size.height)
    row_text = "".join(user.screen_lines[y : y + 1])  # The row may not exist during a resize.
    if "quit" not in row_text.lower():
        event = events.MouseDown(
            widget=None,
            x=x,
            y=y,
            delta_x=0,
            delta_y=0,
            button=1,
            shift=False,
            meta=False,
            ctrl=False,
            screen_x=x,
            screen_y=y,
        )
        user.app.post_message(event)


async def send_random_input(user, rng):
    app = user.app
    uniform_sample = rng.random()
    if uniform_sample < 0.02:
        open_random_run(app, rng)
    elif uniform_sample < 0.035:
        await user.pilot.resize_terminal(rng.randint(1, 150), rng.randint(1, 50))
    elif uniform_sample < 0.15:
        click_random_cell(user, rng)
    elif uniform_sample < 0.16:
        await user.send_keys(rng.choice(FUZZ_DIALOG_KEYS), "down", "escape")
    elif len(app.screen_stack) > 1:
        app.post_message(events.Key("escape", None))
    elif uniform_sample < 0.19:
        await user.send_keys("colon", *rng.choice(FUZZ_COMMANDS), "enter")
    else:
        app.post_message(events.Key(rng.choice(FUZZ_KEYS), None))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "terminal_style"),
    [(0, TerminalStyle(colour_depth="256")), (1, TerminalStyle(colour_depth="none", is_ascii=True))],
)
@async_test
async def test_app_with_random_keys_clicks_and_resizes_keeps_running(
    seed, terminal_style, interpreter_only, monkeypatch
):
    monkeypatch.setattr("hillcar_tui.ui.presenter.find_optimal_episode", lambda config: None)
    monkeypatch.setattr("hillcar_tui.ui.compare_screen.DEFAULT_SEED_COUNT", 1)
    monkeypatch.setattr("hillcar_tui.simulation.sweep.INITIAL_BATCH_TICKS", 50)
    rng = random.Random(seed)
    async with run_app(start(episodes=5, bins="6x6"), terminal_style=terminal_style) as user:
        for input_index in range(1100):
            await send_random_input(user, rng)
            if input_index % 4 == 0:
                await user.wait_until_input_dispatched()
            assert user.app.is_running

        await user.wait_until_input_dispatched()
        user.app.worker.submit_job(Session.pause_animation)
        await user.wait_until_idle()
        assert user.app.return_code is None
