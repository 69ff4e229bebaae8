"""`hillcar check` on Q-tables. The tables come from a solution that shares no code with hillcar."""

import itertools
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from student import BUGS, INTERPRETATIONS, sample_other_settings, train_student_table
from support import compute_reference_cell, compute_reference_step, create_trained_run

from hillcar_tui import start
from hillcar_tui.checking.q_table import reference_data, training
from hillcar_tui.checking.q_table.axis_orders import SubmittedQTable, list_layouts
from hillcar_tui.checking.q_table.checker import check_table
from hillcar_tui.checking.q_table.faulty_learner import PROGRAM_VARIANTS, ProgramVariant
from hillcar_tui.checking.q_table.residuals import excludes_discounted_reward
from hillcar_tui.checking.readers.reader import SubmissionReader
from hillcar_tui.core.assignment.faulty_rules import MISTAKES
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS, Interpretation, InterpretedCar
from hillcar_tui.core.settings import Settings
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.storage.exports import write_table

ASSIGNMENT_SETTINGS = {"alpha": 0.1, "gamma": 0.95, "temperature": 1, "episodes": 10_000, "steps": 20}
SHORT_RUN_SETTINGS = {"episodes": 25, "steps": 8, "alpha": 0.5, "gamma": 0.6}
GRID_CELLS = list(itertools.product(range(20), range(20)))


def check_q_table(q, **settings):
    return check_table(SubmittedQTable(q), RunConfig.from_overrides(HILL, settings))


def get_mistake_name(bug):
    """Return the key in MISTAKES for one of BUGS, which may have a variant after a slash."""
    return bug.partition("/")[0]


def simulate_greedy_episode(q, get_cell):
    """Return the return and the goal step of the greedy policy of `q`, computed without hillcar."""
    x = -0.5
    xdot = 0.0
    positions = []
    for _ in range(20):
        back_value, forward_value = q[get_cell(x, xdot)]
        u = 1 if forward_value >= back_value else -1
        x, xdot = compute_reference_step(x, xdot, u)
        positions.append(x)
    goal_step = positions.index(0.5) + 1 if 0.5 in positions else None
    return sum(positions), goal_step


@pytest.mark.slow
def test_check_table_correct_tables_under_valid_interpretations_pass():
    verdicts = [
        check_q_table(train_student_table(*interpretation, seed=seed)).verdict
        for seed, interpretation in enumerate(INTERPRETATIONS[::9])
    ]

    assert verdicts.count("right") >= len(verdicts) - 1
    assert "wrong" not in verdicts


@pytest.mark.parametrize("bug", BUGS[1:])
def test_check_table_known_mistake_with_settings_given_is_identified(bug):
    interpretation = INTERPRETATIONS[5 * BUGS.index(bug)]

    finding = check_q_table(train_student_table(*interpretation, bug), **ASSIGNMENT_SETTINGS)

    assert finding.verdict == "wrong"
    assert finding.mistake == get_mistake_name(bug)


@pytest.mark.parametrize(
    "bug", ["missing-brackets", "max-of-old-state", "min-for-max", "argmax-for-max", "no-max", "sarsa"]
)
def test_check_table_mistake_without_an_equivalent_setting_is_identified_without_options(bug):
    finding = check_q_table(train_student_table(bug=bug))

    assert finding.verdict == "wrong"
    assert finding.mistake == bug


@pytest.mark.parametrize(
    ("bug", "equivalent_settings", "option"),
    [
        ("no-discount", {"gamma": 1.0}, "--gamma 0.95"),
        ("alpha-swapped", {"alpha": 0.9}, "--alpha 0.1"),
        ("too-few-episodes/1000", {"episodes": 1000}, "--episodes 10000"),
        ("table-reset", {"episodes": 1}, "--episodes 10000"),
    ],
)
def test_check_table_mistake_equivalent_to_a_setting_is_unrecognised(bug, equivalent_settings, option):
    q = train_student_table(bug=bug)
    assert q == pytest.approx(train_student_table(**equivalent_settings))

    finding = check_q_table(q)

    assert finding.verdict == "unrecognised"
    assert finding.mistake is None
    assert get_mistake_name(bug) in finding.cause
    assert option in finding.lines[1]


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({"alpha": 0.5}, "--alpha 0.5"),
        ({"gamma": 0.99}, "--gamma 0.9"),
        ({"episodes": 450}, "--episodes 400"),
        ({"initial": 20}, "--initial 20"),
    ],
)
def test_check_table_other_setting_names_that_setting(settings, expected_text):
    finding = check_q_table(train_student_table("ceil", "snapped", "grid", **settings))

    assert finding.verdict == "unrecognised"
    assert expected_text in " ".join(finding.lines[:2])


@pytest.mark.slow
def test_check_table_random_other_settings_is_never_wrong():
    rng = np.random.default_rng(21)
    for seed in range(60):
        discretization, dynamics, reward, steps = INTERPRETATIONS[rng.integers(len(INTERPRETATIONS))]
        settings = {"steps": steps} | sample_other_settings(rng)

        finding = check_q_table(train_student_table(discretization, dynamics, reward, seed=seed, **settings))

        assert finding.verdict != "wrong", settings


def test_check_table_larger_gamma_with_only_negative_values_is_not_wrong():
    for seed in range(10):
        q = train_student_table(
            "digitize - 1", "exact start", seed=seed, epsilon=0.2, gamma=0.988, episodes=17_000
        )
        assert q.max() <= 0

        assert check_q_table(q).verdict == "unrecognised", seed


def test_check_table_zero_gamma_is_not_wrong():
    q = train_student_table("ceil", "snapped", "grid", gamma=0.0)

    assert check_q_table(q).verdict == "unrecognised"


def test_check_table_value_above_the_bound_reports_the_minimum_gamma():
    q = train_student_table()
    q[0, 0, 0] = 12.5  # The highest reward is 0.5, and 0.5 / (1 − 0.96) = 12.5.

    finding = check_q_table(q)

    assert finding.verdict == "unrecognised"
    assert finding.details["deciding_settings"] == ["gamma"]
    assert "--gamma of 0.96 or more" in finding.lines[1]


def test_check_table_one_of_several_deciding_settings_given_requests_the_others():
    finding = check_q_table(train_student_table(bug="alpha-swapped"), alpha=0.1, steps=20)

    assert finding.verdict == "unrecognised"
    assert finding.details["deciding_settings"] == ["gamma", "temperature", "episodes"]


@pytest.mark.parametrize(("bug", "expected"), [("none", True), ("discounted-reward", False)])
def test_excludes_discounted_reward_snapped_dynamics_detects_the_update_rule(bug, expected):
    q = train_student_table("ceil", "snapped", "grid", bug=bug, episodes=20_000)
    interpretation = Interpretation(dynamics="snapped to the grid", has_grid_reward=True)

    assert excludes_discounted_reward(q, Settings(), interpretation) is expected


@pytest.mark.slow
def test_check_table_discounted_reward_with_snapped_dynamics_never_passes():
    for seed in range(30):
        q = train_student_table("int", "exact start", "grid", bug="discounted-reward", seed=seed)

        assert check_q_table(q).verdict != "right", seed


def test_check_table_flipped_softmax_with_reversed_actions_reports_both_mistakes():
    finding = check_q_table(train_student_table(bug="softmax-flipped")[..., ::-1])

    assert finding.mistake == "wrong-action-updated"
    assert "softmax-flipped" in finding.lines[1]


def test_program_variants_cover_every_known_mistake():
    assert {variant.mistake for variant in PROGRAM_VARIANTS} - {None} == set(MISTAKES)


def test_student_bugs_cover_every_known_mistake():
    assert {get_mistake_name(bug) for bug in BUGS[1:]} == set(MISTAKES)


def test_check_table_equal_bins_runs_the_greedy_episode_under_that_interpretation():
    def get_bin_indices(x, xdot):
        return min(int((x + 1.5) * 10), 19), min(int((xdot + 5) * 2), 19)

    q = train_student_table("int")
    expected_return, expected_goal_step = simulate_greedy_episode(q, get_bin_indices)

    finding = check_q_table(q)

    assert finding.details["reading"].startswith("equal bins")
    assert finding.episode.total == pytest.approx(expected_return)
    assert finding.episode.goal_step == expected_goal_step
    assert finding.lines[0].startswith("Your table is right")
    assert f"your greedy run has J = −{-expected_return:.4f}" in " ".join(finding.lines)


def test_check_table_snapped_dynamics_is_right_with_the_grid_baselines():
    finding = check_q_table(train_student_table("ceil", "snapped", "grid"))

    assert finding.verdict == "right"
    assert finding.config.settings.dynamics == "grid"
    assert "grid dynamics" in finding.details["reading"]
    assert finding.details["best_return"] == pytest.approx(-0.842105, abs=1e-6)
    assert finding.details["usual_return"] == pytest.approx(-1.7895, abs=1e-4)


def test_check_table_one_based_indices_is_right():
    q = np.pad(train_student_table("digitize - 1"), ((1, 0), (1, 0), (0, 0)))

    assert check_q_table(q).ok


def test_check_table_one_hot_policy_is_unrecognised():
    q = train_student_table()
    one_hot_policy = (q == q.max(axis=2, keepdims=True)).astype(float)

    finding = check_q_table(one_hot_policy)

    assert finding.verdict == "unrecognised"
    assert finding.mistake is None


@pytest.mark.parametrize(
    "options",
    [
        {"discretization": "digitize", "dynamics": "snapped", "friction": 0.01},
        {"friction": 0.01},
        {"gamma": 0.9},
        {"alpha": 0.5},
    ],
)
def test_check_table_other_physics_or_settings_is_unrecognised(options):
    finding = check_q_table(train_student_table(**options))

    assert finding.verdict == "unrecognised"
    assert finding.mistake is None


def test_check_table_episodes_above_the_training_limit_reports_the_limit():
    assert "too long" in check_q_table(train_student_table(), episodes=10**8).cause


def test_check_table_all_zeros_is_wrong():
    finding = check_q_table(np.zeros((50, 50, 2)), gamma=0.95)

    assert finding.verdict == "wrong"
    assert "nothing was learned" in finding.cause


def test_check_table_negated_values_is_wrong():
    finding = check_q_table(-train_student_table(), gamma=0.95)

    assert finding.verdict == "wrong"
    assert "wrong sign" in finding.cause


@pytest.mark.parametrize(
    ("value", "expected_cause"), [(np.nan, "NaN"), (np.inf, "without limit"), (10.5, "between −30 and 10")]
)
def test_check_table_entry_outside_the_bounds_is_wrong(value, expected_cause):
    q = train_student_table()
    q[0, 0, 0] = value

    finding = check_q_table(q, gamma=0.95)

    assert finding.verdict == "wrong"
    assert expected_cause in finding.cause


@pytest.mark.slow
def test_check_table_non_default_settings_trains_a_reference_that_classifies_tables(
    interpreter_only, monkeypatch
):
    monkeypatch.setattr("hillcar_tui.checking.q_table.reference_training.SEED_COUNT", 8)
    monkeypatch.setattr("hillcar_tui.checking.q_table.reference_training.ALTERNATIVE_SEED_COUNT", 4)
    correct_q = train_student_table("digitize - 1", shape=(16, 12), **SHORT_RUN_SETTINGS)
    faulty_q = train_student_table(
        "digitize - 1", bug="argmax-for-max/from 1", shape=(16, 12), **SHORT_RUN_SETTINGS
    )

    # The two checks share the trained reference, which is cached in the process.
    correct_finding = check_q_table(correct_q, **SHORT_RUN_SETTINGS)
    faulty_finding = check_q_table(faulty_q, temperature=1, **SHORT_RUN_SETTINGS)

    assert correct_finding.verdict == "right"
    assert correct_finding.config.settings.bins == "16x12"
    assert correct_finding.details["reading"].startswith("digitize − 1")
    assert faulty_finding.mistake == "argmax-for-max"


def test_check_table_other_method_uses_that_method_as_the_reference(interpreter_only):
    settings = {"method": "sarsa", "episodes": 20, "steps": 10, "reward": "abs(xdot)", "bins": "5x2"}
    q = create_trained_run(**settings).tables.q.reshape(5, 2, 2)

    finding = check_q_table(q, **settings)

    assert finding.ok
    assert "SARSA" in finding.lines[0]


@pytest.mark.parametrize("dynamics", ["real", "grid"])
def test_train_tables_correct_variant_with_default_interpretation_equals_train(interpreter_only, dynamics):
    settings = Settings(episodes=100, dynamics=dynamics)
    interpretation_index = training.get_default_interpretation_index(settings)
    expected_run = create_trained_run(episodes=100, dynamics=dynamics, seed=training.FIRST_SEED)

    (q,) = training.train_tables(settings, interpretation_index, variant_index=0, seeds=[0])

    assert q == pytest.approx(expected_run.tables.q)


@pytest.mark.parametrize("bug", [bug for bug in BUGS if not re.search("sarsa|table-reset|too", bug)])
def test_train_tables_each_variant_with_the_same_samples_equals_the_student_table(interpreter_only, bug):
    # hillcar uses the first sample of each episode for the start state.
    uniform_samples = np.random.default_rng(training.FIRST_SEED).random((5, 21))[:, 1:].copy()
    expected_q = train_student_table("digitize", "snapped", "grid", bug=bug, uniform_samples=uniform_samples)
    interpretation = Interpretation("digitize", "up", "snapped to the grid", has_grid_reward=True)
    variant_indices = [
        index
        for index, variant in enumerate(PROGRAM_VARIANTS)
        if (variant.mistake or "none") == get_mistake_name(bug)
    ]
    variant_index = variant_indices[1] if "/" in bug else variant_indices[0]

    (q,) = training.train_tables(
        Settings(episodes=5), VALID_INTERPRETATIONS.index(interpretation), variant_index, seeds=[0]
    )

    assert q == pytest.approx(expected_q.reshape(-1, 2), abs=1e-6)


@pytest.fixture(scope="module")
def bundled_distributions():
    """The bundled distributions, keyed by (interpretation index, variant index)."""
    return {
        (distribution.interpretation_index, distribution.variant_index): distribution
        for distribution in reference_data.load_bundled_reference().reference_set.distributions
    }


def test_bundled_reference_covers_every_interpretation_and_convergent_variant(bundled_distributions):
    expected_keys = itertools.product(range(len(VALID_INTERPRETATIONS)), training.CONVERGENT_VARIANT_INDICES)

    assert set(bundled_distributions) == set(expected_keys)


def test_train_distributions_short_variant_reproduces_the_bundled_data(
    interpreter_only, bundled_distributions
):
    """A variant of 100 episodes retrains quickly. The benchmark covers the longer ones."""
    interpretation_index = len(VALID_INTERPRETATIONS) - 1
    variant_index = PROGRAM_VARIANTS.index(ProgramVariant("too-few-episodes", episode_fraction=0.01))
    bundled = bundled_distributions[interpretation_index, variant_index]

    ((retrained, _),) = reference_data.train_distributions(interpretation_index, variant_index)

    for field_name in bundled._fields:
        assert np.allclose(getattr(bundled, field_name), getattr(retrained, field_name)), field_name


def test_bundled_baseline_default_interpretation_has_the_known_median_return():
    baseline = reference_data.load_bundled_reference().baselines[0]

    assert baseline.median_return == pytest.approx(-1.9494, abs=1e-4)


def test_bundled_optimal_actions_every_interpretation_reach_the_maximum_baseline_return(interpreter_only):
    reference = reference_data.load_bundled_reference()
    for index, interpretation in enumerate(VALID_INTERPRETATIONS):
        world = InterpretedCar(Settings(), interpretation)

        episode = training.run_action_sequence(world, reference.optimal_actions[index])

        assert episode.total >= reference.baselines[index].max_return - 1e-9, interpretation


def test_check_default_settings_does_not_import_numba():
    np.save("q.npy", train_student_table())
    script = "import sys, hillcar_tui.cli.main as m; sys.exit(m.main(sys.argv[1:]) or 'numba' in sys.modules)"

    process = subprocess.run([sys.executable, "-c", script, "check", "q.npy"], check=False)

    assert process.returncode == 0


@pytest.fixture(scope="module")
def correct_q():
    return train_student_table("ceil")


def write_csv(path, header, rows):
    lines = [",".join(map(str, row)) for row in rows]
    Path(path).write_text("\n".join([header, *lines]))


TABLE_WRITERS = {
    "exported.csv": lambda path, q: write_table(
        Path(path), HILL, Tables.from_q(q.reshape(-1, 2), HILL.legal_mask)
    ),
    "plain.npy": lambda path, q: np.save(path, q),
    "action-first.npy": lambda path, q: np.save(path, q.transpose(2, 0, 1)),
    "transposed.npy": lambda path, q: np.save(path, q.transpose(1, 0, 2)),
    "reversed.npy": lambda path, q: np.save(path, q[..., ::-1]),
    "matlab.mat": lambda path, q: savemat(path, {"V": q, "alpha": 0.1, "log": np.ones((30, 2))}),
    "permuted-reversed.npy": lambda path, q: np.save(path, q.transpose(1, 2, 0)[:, ::-1].round(2)),
    "wide.csv": lambda path, q: np.savetxt(path, np.hstack([q[..., 0], q[..., 1]]), delimiter=";"),
    "index-header.csv": lambda path, q: write_csv(path, "0,1", (q[cell] for cell in GRID_CELLS)),
    "signed-header.csv": lambda path, q: write_csv(path, "1,-1", (q[cell][::-1] for cell in GRID_CELLS)),
    "named-header.csv": lambda path, q: write_csv(
        path, ",forward,back,note", ((index, *q[cell][::-1], "ok") for index, cell in enumerate(GRID_CELLS))
    ),
    "coordinates.csv": lambda path, q: write_csv(
        path, "xdot,x,Q_back,Q_forward", ((j / 2 - 5, i / 10 - 1.5, *q[i, j]) for i, j in GRID_CELLS[::-1])
    ),
    "long.csv": lambda path, q: write_csv(
        path, "x,xdot,u,Q", ((*cell, u, q[cell][int(u > 0)]) for u in (1, -1) for cell in GRID_CELLS)
    ),
}


@pytest.mark.parametrize(
    ("path", "expected_axis_order"),
    [
        ("exported.csv", "[x, ẋ, u]"),
        ("plain.npy", "[x, ẋ, u]"),
        ("matlab.mat", "[x, ẋ, u]"),
        ("coordinates.csv", "[x, ẋ, u]"),
        ("long.csv", "[x, ẋ, u]"),
        ("index-header.csv", "for each u, with u = −1 first"),
        ("signed-header.csv", "for each u, with u = −1 first"),
        ("named-header.csv", "for each u, with u = −1 first"),
        ("action-first.npy", "[u, x, ẋ]"),
        ("transposed.npy", "[ẋ, x, u]"),
        ("wide.csv", "side by side"),
        ("permuted-reversed.npy", "[ẋ, u, x], with u = +1 first"),
        ("reversed.npy", "u = +1 first"),
    ],
)
def test_check_correct_table_in_any_layout_infers_the_axis_order(
    hillcar, correct_q, path, expected_axis_order
):
    TABLE_WRITERS[path](path, correct_q)
    expected_return, _ = simulate_greedy_episode(correct_q, compute_reference_cell)

    result = hillcar.run_json(f"check {path}")

    assert expected_axis_order in result["axis_order"]
    assert result["episode"]["return"] == pytest.approx(expected_return)
    assert result["best_return"] == pytest.approx(-1.833775, abs=1e-6)


def test_check_table_with_swapped_action_labels_reports_the_swap(hillcar, correct_q):
    write_csv("swapped.csv", "back,forward", (correct_q[cell][::-1] for cell in GRID_CELLS))

    assert "actions swapped" in hillcar.run_json("check swapped.csv", code=1)["cause"]


def test_check_array_without_an_action_axis_reports_its_shape(hillcar):
    np.save("array.npy", np.zeros((7, 5, 3)))

    assert "7 × 5 × 3" in hillcar.run_expecting_error("check array.npy")


@pytest.mark.parametrize("bins", ["2x2", "2x5", "5x2", "3x3", "7x14", "31x9"])
@pytest.mark.parametrize("file_name", ["q.csv", "q.npy", "q.mat"])
def test_list_layouts_exported_table_with_any_bins_round_trips(interpreter_only, bins, file_name):
    run = create_trained_run(episodes=10, bins=bins)
    write_table(Path(file_name), run.world, run.tables)
    contents = SubmissionReader(Path(file_name), start().config, is_world_explicit=False).read_contents()

    layout = list_layouts(contents.artifacts[0].candidates[0].submission, bins=(20, 20))[0]

    assert layout.bins == run.settings.grid_shape
    np.testing.assert_array_equal(layout.q.reshape(-1, 2), run.tables.q)


@pytest.mark.parametrize(("file_name", "bins"), [("v.csv", "10x20"), ("v.mat", "10x20"), ("v.npy", "20x20")])
def test_check_state_value_table_is_rejected(hillcar, file_name, bins):
    run = create_trained_run(bins=bins, episodes=1)
    write_table(Path(file_name), run.world, replace(run.tables, q=None))

    assert "one value for each cell" in hillcar.run_expecting_error(f"check {file_name}")


@pytest.mark.slow
def test_check_classic_car_table_with_three_actions_is_rejected(hillcar):
    hillcar("train --world classic-car --episodes 1 --table q.csv --json")

    assert "coast" in hillcar.run_expecting_error("check q.csv")
