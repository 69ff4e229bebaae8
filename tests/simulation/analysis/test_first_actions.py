"""The comparison of the first actions, each followed by the greedy policy."""

import numpy as np
import pytest
from support import compute_reference_cell, compute_reference_step, create_trained_run, get_fingerprint
from user import LARGE_SIZE, SMALL_SIZE, async_test, run_app
from viewer import HeadlessViewer

from hillcar_tui import start
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.simulation.analysis.first_actions import compare_first_actions


def compute_reference_return(q, first_control):
    state = (-0.5, 0)
    control = first_control
    total_reward = 0
    for _ in range(20):
        state = compute_reference_step(*state, control)
        total_reward += state[0]
        q_back, q_forward = q.reshape(20, 20, 2)[compute_reference_cell(*state)]
        control = -1 if q_back > q_forward else 1
    return total_reward


def test_comparison_on_trained_hill_matches_reference_returns_and_preserves_the_run():
    run = create_trained_run()
    expected_fingerprint = get_fingerprint(run)

    back, forward = compare_first_actions(run)

    assert (back.action, forward.action) == (0, 1)
    assert back.episode.total == pytest.approx(compute_reference_return(run.tables.q, -1))
    assert forward.episode.total == pytest.approx(compute_reference_return(run.tables.q, 1))
    assert get_fingerprint(run) == expected_fingerprint


def test_comparison_on_solved_cliff_matches_textbook_returns():
    results = compare_first_actions(create_trained_run("cliff", method="value-iteration"))

    # The shortest path has 13 steps. A move into a wall adds one, and the cliff costs 100.
    assert [result.episode.total for result in results] == [-13, -14, -14, -113]


def test_comparison_with_finite_horizon_has_returns_equal_to_q():
    run = create_trained_run(method="finite-horizon", dynamics="grid", bins="60x40")

    results = compare_first_actions(run)

    assert [result.episode.total for result in results] == pytest.approx([result.q for result in results])


def test_comparison_with_tile_coding_follows_the_greedy_policy_of_the_learner(monkeypatch):
    run = create_trained_run(method="approximate-q", episodes=100)
    greedy, other = compare_first_actions(run)
    monkeypatch.setattr(run, "greedy", lambda: other.episode)  # Makes the greedy action an alternative.

    _, replayed = compare_first_actions(run)

    assert np.array_equal(replayed.episode.actions, greedy.episode.actions)


@pytest.mark.parametrize(
    ("world", "settings", "expected_message"),
    [
        ("hill", {}, "Train with t"),
        ("book", {}, "random"),
        ("hill", {"method": "td"}, "fixed policy"),
        ("hill", {"method": "exhaustive"}, "no Q"),
    ],
)
def test_comparison_where_it_does_not_apply_raises_the_reason(world, settings, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        compare_first_actions(start(world, **settings))


def test_comparison_after_next_step_is_no_longer_displayed():
    viewer = HeadlessViewer(create_trained_run(episodes=50))
    viewer.session.toggle_first_action_comparison()
    assert "forward first" in viewer.text

    viewer.session.take_step()

    assert "forward first" not in viewer.text


@pytest.mark.parametrize("size", [SMALL_SIZE, LARGE_SIZE])
@async_test
async def test_key_b_after_training_toggles_both_trails_with_their_returns(size):
    run = create_trained_run()
    back_return = format_number(compute_reference_return(run.tables.q, -1), 2)
    forward_return = format_number(compute_reference_return(run.tables.q, 1), 2)
    async with run_app(run, size=size) as user:
        await user.press_keys("b")
        user.assert_displayed(f"back first {back_return}", f"forward first {forward_return}")

        await user.press_keys("b")
        assert "forward first" not in user.screen_text
