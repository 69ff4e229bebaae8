"""The command menu, the menus and the compare screen."""

from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run
from user import SMALL_SIZE, async_test, run_app

from hillcar_tui import load, start

pytestmark = pytest.mark.usefixtures("fast_animations")


async def select_menu_option(user, menu_key, option_prefix, text=None):
    """Open a menu, select an option, and submit `text` if that option opens a prompt."""
    await user.press_keys(menu_key)
    await user.select_option(option_prefix)
    if text is not None:
        await user.submit_text(text)


@pytest.mark.slow
@async_test
async def test_command_menu_scripted_drives_reach_the_goal_at_the_expected_steps():
    goal_step_by_title = {"10 forward, 1 back, then forward": 24, "4 back, then forward": 15}
    async with run_app() as user:
        for title, goal_step in goal_step_by_title.items():
            await user.run_command(title)

            user.assert_displayed(f"goal at step {goal_step}")


@async_test
async def test_settings_menu_with_an_invalid_value_shows_an_error_and_preserves_the_run():
    async with run_app() as user:
        await user.press_keys("right")

        await select_menu_option(user, "s", "mass", text="0")

        user.assert_displayed("mass must be")
        assert user.active_run.tick == 1


@async_test
async def test_settings_menu_with_new_bins_starts_a_new_run():
    async with run_app() as user:
        await user.press_keys("right")

        await select_menu_option(user, "s", "bins", text="8x9")

        assert user.active_run.world.state_count == 72
        user.assert_displayed("The run before is kept")


@pytest.mark.slow
@async_test
async def test_world_menu_with_explicit_planner_keeps_it_unless_the_world_is_too_large():
    async with run_app(start(bins="8x9")) as user:
        user.app.worker.session.explicit_method = "policy-iteration"
        await select_menu_option(user, "m", "policy-iteration")

        await select_menu_option(user, "w", "water-park")
        await user.press_keys("e", "space")
        user.assert_displayed("ladder", "slide", "improve", "Improve C")

        await select_menu_option(user, "w", "pacman-maze")
        user.assert_displayed("2^93 states, too many")
        assert user.active_run.settings.method == "approximate-q"


@async_test
async def test_settings_menu_opened_from_what_if_lists_the_active_runs_values():
    async with run_app(start(episodes=5), size=SMALL_SIZE) as user:
        await user.press_keys("y", "right")

        await user.press_keys("s")

        names_and_values = [option.prompt.plain.split()[:2] for option in user.app.screen.options]
        assert ["alpha", "0.1"] in names_and_values


@async_test
async def test_compare_screen_with_two_varied_settings_displays_and_exports_every_run():
    async with run_app(start(episodes=200), size=SMALL_SIZE) as user:
        await user.run_command("compare")
        await user.select_option("other")
        await user.submit_text("alpha=0.1,0.9 gamma=0.5,0.9 seeds=3")
        await user.wait_until(lambda: not user.app.screen.is_sweep_running)

        await user.press_keys("E")
        await user.submit_text("rows.csv")

        user.assert_displayed("α 0.9, γ 0.5", "success", "Mean greedy return", "95% band")
        assert len(Path("rows.csv").read_text().splitlines()) == 1 + 2 * 2 * 3


@pytest.mark.slow
@async_test
async def test_export_menu_with_each_kind_writes_a_non_empty_file():
    file_name_by_option = {
        "Save": "a.npz",
        "Export the episode": "a.csv",
        "Export the figure": "a.svg",
        "Export the table": "a.mat",
    }
    async with run_app() as user:
        await user.press_keys("left", "left", "right")
        for option_prefix, file_name in file_name_by_option.items():
            await select_menu_option(user, "E", option_prefix, text=file_name)

            assert Path(file_name).stat().st_size > 0, file_name


@pytest.mark.slow
@async_test
async def test_export_menu_with_overwriting_declined_preserves_the_file():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("left", "left", "right")
        await select_menu_option(user, "E", "Save", text="a.npz")
        await user.press_keys("right")

        await select_menu_option(user, "E", "Save", text="a.npz")
        await user.select_option("Keep it")

        assert load("a.npz").tick == 3


@pytest.mark.slow
@async_test
async def test_file_menu_with_exported_files_checks_replays_and_loads_them():
    async with run_app() as user:
        await user.press_keys("left", "left", "right")
        await select_menu_option(user, "E", "Save", text="a.npz")
        await select_menu_option(user, "E", "Export the episode", text="a.csv")
        await user.press_keys("right")

        await select_menu_option(user, "o", "Check", text="a.csv")
        user.assert_displayed("Right: all 3")

        await select_menu_option(user, "o", "Replay", text="four-episodes")
        user.assert_displayed("12 transitions")

        await select_menu_option(user, "o", "Load", text="a.npz")
        user.assert_displayed("step 3/20")


@async_test
async def test_file_menu_checking_a_table_displays_it_with_the_reference_greedy_episode():
    np.save("submitted.npy", create_trained_run(seed=1).tables.q)
    reference_goal_step = create_trained_run().greedy().goal_step
    async with run_app(size=SMALL_SIZE) as user:
        await select_menu_option(user, "o", "Check", text="submitted.npy")

        user.assert_displayed("Your table is right", "Yours: Q")
        assert f"goal at step {reference_goal_step}" in user.screen_lines[1]
