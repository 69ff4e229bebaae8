"""The rewind, what-if and inspect modes."""

import pytest
from support import create_trained_run, get_fingerprint
from user import async_test, run_app

pytestmark = pytest.mark.usefixtures("fast_animations")


@async_test
async def test_rewind_mode_with_keys_clicks_and_a_prompt_seeks_and_returns_to_the_same_run():
    run = create_trained_run()
    expected_fingerprint = get_fingerprint(run)
    async with run_app(run) as user:
        await user.press_keys("r", "pageup")
        await user.press_keys("up")
        await user.press_keys("left", "left")
        assert "episode 9,499/10,000  step 18/20" in user.header_line

        await user.click_text("episode 0 ", x_offset=10)
        assert user.active_run.tick == 0

        await user.press_keys("j")
        await user.submit_text("120 7")
        assert user.active_run.tick == 119 * 20 + 7

        await user.press_keys("end")
        assert get_fingerprint(user.active_run) == expected_fingerprint


@async_test
async def test_what_if_mode_with_a_pinned_run_displays_both_and_preserves_the_active_run():
    expected_return = create_trained_run(alpha=0.2).greedy().total
    async with run_app() as user:
        await user.press_keys("left", "y")
        await user.press_keys("p", "right")
        user.assert_displayed(f"J = {expected_return:.4f}".replace("-", "−"), "Pinned (α 0.1)")

        await user.press_keys("escape")
        assert user.active_run.tick == 1
        user.assert_displayed("step 1/20")


@async_test
async def test_inspect_mode_on_a_clicked_cell_describes_it_and_seeks_its_last_update():
    async with run_app() as user:
        await user.press_keys("left", "left", "left", "left")

        await user.click_text("S·")  # The start marker is in cell 9,9.
        user.assert_displayed("9,9", "−0.605 to −0.5", "−0.526 to 0", "Q −0.05", "visits 1", "→ 9,8")

        await user.press_keys("enter")
        assert user.active_run.tick == 1
        assert "rewind" in user.header_line


@async_test
async def test_timeline_clicked_in_the_drive_mode_rewinds_to_that_episode():
    async with run_app() as user:
        await user.press_keys("e", "e", "e")

        await user.click_text("episode 0 ", x_offset=len("episode 0 "))

        assert "rewind" in user.header_line
        assert user.active_run.episodes == 0
