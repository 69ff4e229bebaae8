"""Cancellation of a sweep, and sweeps over different kinds of method."""

from hillcar_tui import sweep


def test_sweep_after_cancellation_returns_the_completed_results():
    results = sweep({"episodes": [100, 10**9]}, 2, progress=lambda fraction, completed: bool(completed))

    assert [result.varied_settings for result in results] == [{"episodes": 100}]


def test_sweep_over_a_learner_and_a_planner_reports_every_seed_of_both(hillcar):
    output = hillcar.run_json(
        "sweep --world cliff --seeds 3 --vary method=q-learning,value-iteration --csv rows.csv"
    )

    assert [row["greedy_return"] for row in output["rows"]] == [[-13] * 3] * 2
    assert [row["goal_step"] for row in output["rows"]] == [[13] * 3] * 2
    assert [row["settings"]["method"] for row in output["rows"]] == ["q-learning", "value-iteration"]
