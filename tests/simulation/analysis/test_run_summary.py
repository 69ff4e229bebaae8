"""The text summary of a greedy episode."""

import pytest
from support import create_trained_run

from hillcar_tui.simulation.analysis.optimal_values import find_optimal_episode
from hillcar_tui.simulation.analysis.run_summary import summarize_run


@pytest.mark.parametrize(
    ("settings", "expected_phrases"),
    [
        (
            {"seed": 1},
            ["Optimal in 20 steps: J = −1.8338, goal at step 15", "a gap of", "policy last changed"],
        ),
        ({"dynamics": "grid"}, ["goal not reached", "parks at x = 0.395"]),
        ({"force": 0.02}, ["The best episode does not reach the goal either"]),
        ({"episodes": 1}, ["never tried"]),
        ({"method": "value-iteration", "bins": "20x20"}, ["gridded car"]),
        ({"method": "value-iteration", "gamma": 1, "bins": "20x20"}, ["values are infinite"]),
    ],
)
def test_summary_of_a_suboptimal_run_states_the_cause(settings, expected_phrases):
    run = create_trained_run(**settings)

    lines = summarize_run(run.create_snapshot(), run.greedy(), find_optimal_episode(run.config))

    for phrase in expected_phrases:
        assert phrase in " ".join(lines)
