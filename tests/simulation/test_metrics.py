"""The return, steps and error metrics of a sweep and of a single run, against independent counts."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run

from hillcar_tui import load, save, start, sweep
from hillcar_tui.core.episode import draw_rollout_samples, draw_start_samples
from hillcar_tui.simulation.analysis.metric_replay import MetricReplayer
from hillcar_tui.simulation.sweep_results import create_parameter_study

pytestmark = pytest.mark.usefixtures("interpreter_only")

EVALUATION_SWEEP_COMMAND = (
    "sweep --world random-walk --seeds 2 --episodes 3 --vary method=td,direct-evaluation"
)


def compute_reference_metrics(run, true_values):
    """Train `run` one episode at a time, and return each metric's value after each episode."""
    values_by_metric = {"return": [], "steps": [], "error": []}
    nonterminal_mask = run.world.legal_mask.any(axis=1)
    while not run.finished:
        episode = run.episode()
        errors = (run.tables.values - true_values)[nonterminal_mask]
        values_by_metric["return"].append(episode.total)
        values_by_metric["steps"].append(len(episode))
        values_by_metric["error"].append(np.sqrt(np.mean(errors**2)))
    return values_by_metric


def compute_curve_values(replayer, run):
    return replayer.compute_curve(run.copy()).curve.y.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["double-q", "n-step-sarsa", "actor-critic", "model-based", "td"])
def test_metric_curves_of_sweep_and_replay_match_the_per_episode_reference(method, monkeypatch):
    monkeypatch.setattr("hillcar_tui.simulation.sweep.JOB_SECONDS", 2e-3)
    settings = {"method": method, "episodes": 4, "steps": 12}
    planner = "policy-evaluation" if method == "td" else "value-iteration"
    true_values = create_trained_run("book", method=planner).tables.values
    run = start("book", seed=1, **settings)

    for metric, expected in compute_reference_metrics(run, true_values).items():
        (result,) = sweep({}, 2, world="book", measure=metric, **settings)

        assert result.curve.episodes.tolist() == [1, 2, 3, 4], metric
        assert result.outcomes[1].curves[metric].y == pytest.approx(expected), metric
        if metric != "return":
            assert compute_curve_values(MetricReplayer(run, metric), run) == pytest.approx(expected), metric


def test_sweep_curve_with_many_episodes_is_binned_and_preserves_the_mean():
    (result,) = sweep({}, 1, world="racing", episodes=503, steps=2)

    assert result.curve.episodes[[0, -2, -1]].tolist() == [3, 501, 503]
    assert result.averages == pytest.approx(result.exploring_return)
    assert result.compute_smoothed_curve(1).mean == pytest.approx(result.exploring_return)


def test_sweep_with_episodes_longer_than_the_initial_capacity_matches_the_single_run():
    settings = {"method": "monte-carlo", "episodes": 2, "steps": 700}
    run = create_trained_run("windy", seed=1, **settings)

    (result,) = sweep({}, 2, world="windy", measure="steps", **settings)

    assert result.curve.mean.max() > 256
    assert result.exploring_return[1] == run.create_snapshot().progress.curves["training"].y.mean()


@pytest.mark.parametrize("step_reward", [-1, -0.1])
def test_sweep_greedy_return_of_a_cyclic_policy_equals_the_simulated_return(step_reward):
    settings = {"episodes": 2, "steps": 301, "step_reward": step_reward}
    episodes = [create_trained_run("cliff", seed=seed, **settings).greedy() for seed in range(3)]

    (result,) = sweep({}, 3, world="cliff", **settings)

    assert max(map(len, episodes)) == 301
    assert result.greedy_return == [episode.total for episode in episodes]


def test_start_samples_with_the_same_seed_equal_the_last_rollout_samples():
    np.testing.assert_array_equal(draw_start_samples(3, 50), draw_rollout_samples(3, 50)[-1:])


def test_metric_replayer_after_timeline_truncation_discards_stale_samples():
    run = start("random-walk", method="td")
    replayer = MetricReplayer(run, "steps")
    run.drive("e3")
    run.drive("w3")
    assert compute_curve_values(replayer, run) == [3, 3]

    run.rewind(1)
    run.drive("e w4")

    assert compute_curve_values(replayer, run) == [3, 5]


def test_metric_replayer_on_a_loaded_truncated_run_counts_the_current_episodes():
    run = start("random-walk", method="td")
    run.drive("e3")
    run.drive("w3")
    run.rewind(1)
    run.drive("e w4")
    save(run, "run.npz")

    loaded_run = load("run.npz")

    assert MetricReplayer(loaded_run, "steps").compute_curve(loaded_run).curve.y.tolist() == [3, 5]


def test_sweep_of_evaluation_methods_writes_distinct_error_curves_to_json_and_csv(hillcar):
    output = hillcar.run_json(f"{EVALUATION_SWEEP_COMMAND} --csv rows.csv")

    td_curve, direct_curve = (row["curve"] for row in output["rows"])
    assert output["settings"]["measure"] == "error"
    assert td_curve["episodes"] == [1, 2, 3]
    assert td_curve["mean"] != direct_curve["mean"]
    csv_rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    final_td_errors = [float(row["error_3"]) for row in csv_rows[:2]]
    assert np.mean(final_td_errors) == pytest.approx(td_curve["mean"][-1])


def test_sweep_of_evaluation_methods_prints_the_last_error(hillcar):
    assert "last error" in hillcar(EVALUATION_SWEEP_COMMAND)


def test_parameter_study_of_two_settings_uses_the_one_with_more_values():
    vary = {"alpha": [0.5, 0.1, 0.9], "n": [1, 2]}
    results = sweep(vary, 2, world="random-walk", method="n-step-td", episodes=2)

    study = create_parameter_study(results)

    assert study.symbol == "α"
    assert study.values.tolist() == [0.1, 0.5, 0.9]
    assert [series.label for series in study.series] == ["n 1", "n 2"]
    assert study.series[1].mean[0] == pytest.approx(results[3].curve.mean.mean())


@pytest.mark.slow
def test_sweep_over_three_values_prints_and_plots_the_parameter_study(hillcar):
    output = hillcar(
        "sweep --world racing --seeds 1 --episodes 2 --steps 5 --vary alpha=0.1,0.2,0.3 --measure steps "
        "--plot a.svg"
    )

    assert "Mean steps against α" in output
    assert "Averaged over the episodes" in Path("a.svg").read_text("utf-8")


@pytest.mark.slow
def test_train_with_error_metric_prints_and_plots_the_error_curve(hillcar):
    output = hillcar("train --world random-walk --method td --episodes 3 --measure error --plot a.svg")

    assert "RMS error by episode" in output
    assert "root-mean-square error" in Path("a.svg").read_text("utf-8")


def test_solve_with_error_metric_reports_the_error_after_each_sweep(hillcar):
    output = hillcar.run_json("solve --world racing --gamma 0.5 --sweeps 2 --measure error")

    assert output["curve"]["mean"] == pytest.approx([1.5, 0.75])


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("sweep --world pacman-maze --measure error", "no true values"),
        ("train --world racing --gamma 1 --measure error", "infinite"),
        ("solve --world racing --measure steps", "plans from the model"),
        ("sweep --measure eror", "error"),
    ],
)
def test_command_with_unavailable_metric_reports_the_reason(hillcar, command, expected_message):
    assert expected_message in hillcar.run_expecting_error(command)
