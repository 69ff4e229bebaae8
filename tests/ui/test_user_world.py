"""Grid and file-based worlds in the app: their parameters, manual policies and reloading."""

from pathlib import Path

import pytest
from support import index_by_state_name
from user import SMALL_SIZE, async_test, run_app

from hillcar_tui import start

pytestmark = pytest.mark.usefixtures("fast_animations", "interpreter_only")


@async_test
async def test_what_if_with_zero_noise_gives_a_plan_that_crosses_the_bridge():
    async with run_app(start("bridge", method="value-iteration"), SMALL_SIZE) as user:
        await user.press_keys("y")
        user.assert_displayed("▸noise", "Following the policy")

        await user.press_keys(*["left"] * 6, "enter")

        assert user.active_run.settings["noise"] == 0
        assert user.active_run.greedy().total == 10


@async_test
async def test_settings_menu_with_a_fraction_for_a_world_parameter_applies_it():
    async with run_app(start("bridge", method="value-iteration"), SMALL_SIZE) as user:
        await user.press_keys("s")
        await user.select_option("step_reward")
        await user.submit_text("-1/2")

        user.assert_displayed("step reward −0.5")


@pytest.mark.slow
@async_test
async def test_manual_policy_after_editing_cells_is_evaluated_and_then_improved():
    async with run_app(start("book", noise=0, gamma=0.9), SMALL_SIZE) as user:
        await user.run_command("set a policy")
        await user.press_keys("shift+right", "a", "shift+up", "up", "space", "space", "backspace")
        assert "policy" in user.header_line
        assert user.active_run.settings.method == "q-learning"

        await user.press_keys("shift+up", "enter", "f")
        values = index_by_state_name(user.active_run)
        assert values["2,0"] == pytest.approx(-0.4 * (1 - 0.9**5) + 0.9**5)
        assert values["2,1"] == pytest.approx(-0.4)

        await user.run_command("set a policy")
        await user.press_keys("I", "f")
        assert user.active_run.settings.method == "policy-iteration"
        assert index_by_state_name(user.active_run)["2,1"] > 0


def write_world_file(probability, reward):
    Path("world.csv").write_text(f"s,a,s',p,r\nA,go,B,{probability},{reward}\n")


async def wait_for_reload_notice(user, expected_text):
    await user.wait_until(lambda: expected_text in user.screen_text)
    await user.wait_until_idle()


@pytest.mark.slow
@async_test
async def test_world_reload_after_an_invalid_and_a_valid_edit_preserves_the_previous_run():
    write_world_file(probability=1, reward=3)
    async with run_app(start("world.csv", alpha=1), SMALL_SIZE) as user:
        await user.run_command("take an action")
        await user.select_option("go")

        write_world_file(probability=0.55, reward=3)
        await wait_for_reload_notice(user, "sum to 0.55")
        assert index_by_state_name(user.active_run)["A"] == 3

        write_world_file(probability=1, reward=700)
        await wait_for_reload_notice(user, "opened again")
        await user.press_keys("1")
        assert index_by_state_name(user.active_run)["A"] == 700

        await user.run_command("previous")
        assert index_by_state_name(user.active_run)["A"] == 3
