"""The manual's commands reproduce the textbook's figures. The expected values were computed independently."""

import numpy as np
import pytest
from support import read_figure_command


def compute_figure_curves(hillcar, figure_name):
    """Run the manual's command for `figure_name`, and return the mean curves [row, episode]."""
    output = hillcar.run_json(" ".join(read_figure_command(figure_name)))
    return np.array([row["curve"]["mean"] for row in output["rows"]])


@pytest.mark.slow
def test_td_on_the_random_walk_matches_the_textbook_errors(hillcar):
    errors = compute_figure_curves(hillcar, "6.2")

    assert errors[:, 24] == pytest.approx([0.109, 0.054, 0.053], abs=0.015)
    assert errors[:, 99] == pytest.approx([0.036, 0.055, 0.070], abs=0.015)


@pytest.mark.slow
def test_n_step_td_on_the_long_walk_matches_the_textbook_minima(hillcar):
    vary_argument = read_figure_command("7.2")[-1]
    alphas = np.array(vary_argument.removeprefix("alpha=").split(","), float)

    mean_errors = compute_figure_curves(hillcar, "7.2").mean(axis=1)

    errors_by_n = mean_errors.reshape(6, -1)[:5]
    assert errors_by_n.min(axis=1) == pytest.approx([0.344, 0.274, 0.259, 0.275, 0.312], abs=0.015)
    assert alphas[errors_by_n.argmin(axis=1)].tolist() == [0.8, 0.6, 0.4, 0.25, 0.15]


def test_q_learning_and_sarsa_on_the_cliff_match_the_textbook_returns(hillcar):
    returns = compute_figure_curves(hillcar, "6.6")

    assert returns.mean(axis=1) == pytest.approx([-56, -36], abs=1.5)


@pytest.mark.slow
def test_dyna_q_in_the_maze_converges_in_the_textbook_episode_counts(hillcar):
    step_counts = compute_figure_curves(hillcar, "8.2")

    first_short_episodes = (step_counts < 25).argmax(axis=1) + 1
    assert first_short_episodes.tolist() == [pytest.approx(25, abs=3), pytest.approx(6, abs=1), 3]
