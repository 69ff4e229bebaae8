"""Leaving an inspection, the exported episode, and the run as the quiz displays it."""

from pathlib import Path

import pytest
from support import create_trained_run, get_fingerprint
from user import SMALL_SIZE, async_test, run_app

from hillcar_tui import start
from hillcar_tui.practice.next_question import find_next_question

pytestmark = pytest.mark.usefixtures("fast_animations")


def list_option_labels(user):
    return [option.prompt.plain for option in user.app.screen.options]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        "i f escape",
        "i f f i",
        "i enter up escape",
        "r home escape",
        "r up up r",
        "r up i f escape escape",
        "r home y escape",
        "i f w escape",
    ],
)
@async_test
async def test_inspection_closed_with_escape_restores_the_tick_and_the_greedy_episode(keys):
    async with run_app(start(episodes=30), SMALL_SIZE) as user:
        await user.press_keys("f")
        expected_fingerprint = get_fingerprint(user.active_run)

        await user.press_keys(*keys.split())

        assert user.active_run.tick == 30 * 20
        assert get_fingerprint(user.active_run) == expected_fingerprint
        assert user.app.presenter.snapshot.greedy_episode is not None
        assert user.app.main_screen.mode_switcher.active_mode.id == "drive"


@async_test
async def test_inspect_mode_entered_from_rewind_returns_to_the_rewound_tick():
    async with run_app(start(episodes=30), SMALL_SIZE) as user:
        await user.press_keys("f")
        await user.press_keys("r", "up")

        await user.press_keys("i", "f", "escape")

        assert user.active_run.tick == 29 * 20
        assert user.app.main_screen.mode_switcher.active_mode.id == "rewind"


@pytest.mark.parametrize("close_key", ["b", "escape"])
@async_test
async def test_first_action_comparison_when_closed_displays_the_manual_episode_again(close_key):
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("right", "right", "b")
        assert user.app.presenter.snapshot.first_action_results

        await user.press_keys(close_key)

        assert len(user.app.main_screen.build_view_model().episode) == 2


@async_test
async def test_first_action_comparison_after_training_explains_why_the_car_reverses():
    async with run_app(create_trained_run(), SMALL_SIZE) as user:
        await user.press_keys("b")

        # In the assignment's equations, 4 steps back and then forward reach a minimum x of -0.79.
        user.assert_displayed("It backs up to x = −0.79", "The extra move costs")


@async_test
async def test_first_action_comparison_with_forward_preferred_omits_the_reason_for_reversing():
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("left", "b")

        user.assert_displayed("Each first move")
        assert "backs up" not in user.screen_text


@async_test
async def test_rewind_mode_closed_with_enter_stays_at_the_rewound_tick():
    async with run_app(start(episodes=30), SMALL_SIZE) as user:
        await user.press_keys("f")
        await user.press_keys("r", "up", "enter")

        assert user.active_run.tick == 29 * 20


@async_test
async def test_export_menu_after_training_and_a_manual_step_offers_the_greedy_run_first():
    async with run_app(create_trained_run(), SMALL_SIZE) as user:
        await user.press_keys("right", "E")

        first_label, second_label, *_ = list_option_labels(user)

        assert "The greedy run after 10,000 episodes" in first_label
        assert "Episode 10,001 (1 step)" in second_label


@pytest.mark.parametrize(("menu_index", "expected_actions"), [(2, 3), (3, 20)])
@async_test
async def test_export_menu_before_training_writes_the_selected_episode(menu_index, expected_actions):
    async with run_app(size=SMALL_SIZE) as user:
        await user.press_keys("left", "left", "right", "E", *["down"] * menu_index, "enter", "enter")

    _header, *rows = Path("episode.csv").read_text().splitlines()
    assert len(rows) == expected_actions + 1  # The start state has a row too.


@async_test
async def test_quiz_mode_after_a_step_displays_the_questions_move_with_the_old_value():
    async with run_app() as user:
        await user.press_keys("right", "k")
        view_model = user.app.main_screen.build_view_model()
        next_run = user.active_run.copy()
        step = next_run.step()

        user.assert_displayed(f"s = {step.state}, a = {step.action}", f"◆ Q({step.state}, {step.action}) =")
        assert view_model.episode.states.tolist() == next_run.path.states.tolist()
        assert view_model.run_snapshot.tables.q.tolist() == user.active_run.tables.q.tolist()


def test_monte_carlo_question_about_the_last_step_gives_its_reward():
    run = start(method="monte-carlo")
    run.advance_ticks(39)  # The episode's 20 steps, and 19 of its 20 updates.
    question, tick_offset = find_next_question(run)
    run.advance_ticks(tick_offset + 1)

    assert "step 20" in question.known_value_lines[0]
    assert f"{abs(run.path.rewards[-1]):.4f}" in question.known_value_lines[-1]
