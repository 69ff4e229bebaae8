"""User-defined worlds from a table, the matrices P and R, a Python module or an in-memory object."""

import random
import types
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from support import create_trained_run, index_by_state_name

from hillcar_tui import BadInput, load, save, start, sweep

pytestmark = pytest.mark.usefixtures("interpreter_only")

# The forest management example of MDPtoolbox.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1.0, 0, 0]] * 3])
R = np.array([[0.0, 0], [0, 1], [4, 2]])
FOREST_VALUES = {"0": 26.244, "1": 29.484, "2": 33.484}
RACING_CSV = """\
s;A;s';T(s,a,s');R(s,a,s')
cool;Slow;cool;1;1
cool;Fast;cool;1/2;2
cool;fast;warm;50%;2
warm;slow;cool;0,5;1
warm;slow;warm;½;1
warm;fast;overheated;100 %;−10
"""
BINOMIAL_SOURCE = """\
HEADS, FLIPS = 1 / 2, 3
ALPHA = 2.0
TAILS = 1 - HEADS
GAMMA = 1
start = (0, 0)
def actions(state):
    return ["flip"] if sum(state) < FLIPS else []
def outcomes(state, action):
    yield HEADS, (state[0] + 1, state[1]), ALPHA
    yield TAILS, (state[0], state[1] + 1), 0
"""
EXECUTION_MARKER = Path("executed")


def write_file(file_name, text):
    Path(file_name).write_text(text)
    return file_name


def solve_values(world, **settings):
    return index_by_state_name(create_trained_run(world, method="value-iteration", **settings))


def test_table_world_with_mixed_number_formats_is_solved(hillcar):
    write_file("exam.csv", RACING_CSV)

    result = hillcar.run_json("solve --world exam.csv --gamma 0.5")

    assert result["values"] == pytest.approx({"cool": 3.5, "warm": 2.5, "overheated": 0})
    assert result["policy"] == {"cool": "Fast", "warm": "Slow"}
    assert "3 states, 2 actions; start cool; terminal state overheated" in hillcar.stderr


def test_table_world_with_start_option_in_another_case_starts_in_that_state(hillcar):
    write_file("exam.csv", RACING_CSV)

    result = hillcar.run_json("drive fast --world exam.csv --start WARM")

    assert result["episode"]["states"] == ["warm", "overheated"]


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("50%", "40%", "line 3: state cool, action Fast: the probabilities sum to 0.9"),
        ("50%", "half", "line 4: probability must be a number"),
        ("50%", "1/0", "line 4: probability must be a number"),
        ("100 %", "-1", "line 7: state warm, action Fast: -1 is not a probability"),
        ("warm;fast", "Warm;fast", "differ only in case"),
        ("−10", "", "line 7: reward must be a number"),
        ("s;A;s'", "s;A;z", "the column next_state is missing"),
    ],
)
def test_table_world_with_invalid_cell_reports_the_cause(hillcar, original, replacement, expected_message):
    write_file("exam.csv", RACING_CSV.replace(original, replacement))

    assert expected_message in hillcar.run_expecting_error("solve --world exam.csv")


FOREST_OUTCOME_REWARDS = np.repeat(R.T[:, :, None], 3, axis=2)
FOREST_SPARSE_MATRICES = [sparse.csc_array(matrix) for matrix in P]
FOREST_ROWS = [
    (state, action, next_state, P[action, state, next_state], R[state, action])
    for state, action, next_state in np.ndindex(3, 2, 3)
]


def get_forest_outcomes(state, action):
    return [(P[action, state, next_state], next_state, R[state, action]) for next_state in range(3)]


FOREST_OBJECTS = {
    "arrays": (P, R),
    "nested-lists": (P.tolist(), R.tolist()),
    "sparse-matrices": (FOREST_SPARSE_MATRICES, R),
    "named-arrays": {"P": P, "R": R},
    "tuple-rows": FOREST_ROWS,
    "dict-rows": [dict(zip(("s", "a", "s'", "p", "r"), row, strict=True)) for row in FOREST_ROWS],
    "functions": types.SimpleNamespace(start=0, actions=lambda state: range(2), outcomes=get_forest_outcomes),
}


@pytest.mark.parametrize("object_format", FOREST_OBJECTS)
def test_in_memory_world_in_each_format_gives_the_optimal_values(object_format):
    assert solve_values(FOREST_OBJECTS[object_format], gamma=0.9) == pytest.approx(FOREST_VALUES)


@pytest.mark.parametrize("file_name", ["named.npz", "positional.npz", "dense.mat", "cell_array.mat"])
def test_matrix_file_in_each_format_gives_the_optimal_values(file_name):
    matlab_rewards = FOREST_OUTCOME_REWARDS.transpose(1, 2, 0)
    np.savez("named.npz", P=P, R=R)
    np.savez("positional.npz", P, FOREST_OUTCOME_REWARDS)
    savemat("dense.mat", {"P": P.transpose(1, 2, 0), "R": matlab_rewards, "discount": 0.9})
    savemat("cell_array.mat", {"P": np.fromiter(FOREST_SPARSE_MATRICES, object), "R": R})

    assert solve_values(file_name, gamma=0.9) == pytest.approx(FOREST_VALUES)


@pytest.mark.parametrize("file_name", ["world.npz", "world.mat"])
@pytest.mark.parametrize(("state_count", "action_count"), [(3, 3), (2, 2), (4, 1), (5, 3), (2, 4)])
def test_policy_evaluation_on_random_matrices_equals_the_linear_solution(
    state_count, action_count, file_name
):
    generator = np.random.default_rng(0)
    transitions = generator.dirichlet(np.ones(state_count), (action_count, state_count))
    rewards = generator.normal(size=(state_count, action_count))
    expected = np.linalg.solve(np.eye(state_count) - 0.9 * transitions.mean(axis=0), rewards.mean(axis=1))
    np.savez("world.npz", P=transitions, R=rewards)
    savemat("world.mat", {"P": transitions.transpose(1, 2, 0), "R": rewards})
    needs_explicit_axes = file_name == "world.npz" and state_count == action_count

    axes = "ass" if needs_explicit_axes else "auto"
    run = create_trained_run(file_name, method="policy-evaluation", axes=axes)

    assert run.tables.values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"P": P * 0.9, "R": R}, "state 0, action 0: the probabilities sum to 0.9"),
        ({"P": P * [[[1], [1], [0]]], "R": R}, "state 2, action 0: the probabilities sum to 0"),
        ({"P": P, "R": R.T}, "R is 2 × 3, and must be 3 × 2"),
        ({"P": P[:, :2], "R": R}, "R is"),
        ({"P": P}, "needs the variables P and R"),
        ({"P": P, "R": R * np.nan}, "a reward must be a number"),
        ({"P": np.array([{}]), "R": R}, "not a .npz file that can be read"),
    ],
)
def test_matrix_file_with_invalid_arrays_reports_the_cause(hillcar, arrays, expected_message):
    np.savez("world.npz", **arrays)

    assert expected_message in hillcar.run_expecting_error("solve --world world.npz")


@pytest.fixture
def python_world_file():
    return write_file("binomial.py", BINOMIAL_SOURCE)


def test_python_world_with_set_option_overrides_its_parameters(hillcar, python_world_file):
    expected_settings = {"heads": 0.25, "flips": 4, "ALPHA": 10, "gamma": 1}

    result = hillcar.run_json(
        f"solve --world {python_world_file} --set heads=1/4 --set ALPHA=10 --set Flips=4"
    )

    assert result["values"]["0,0"] == pytest.approx(4 * 10 / 4)
    assert len(result["values"]) == 15
    assert {key: result["settings"][key] for key in expected_settings} == expected_settings


def test_sweep_over_python_world_parameter_rebuilds_the_world(hillcar, python_world_file):
    result = hillcar.run_json(
        f"sweep --world {python_world_file} --seeds 1 --episodes 2 --set heads=1 --vary flips=2,5"
    )

    assert [row["settings"]["flips"] for row in result["rows"]] == [2, 5]
    assert [row["greedy_return"] for row in result["rows"]] == [[4], [10]]


def test_variant_with_python_world_parameter_keeps_alpha_distinct_from_upper_case_alpha(python_world_file):
    run = start(python_world_file, alpha=0.5).variant(heads=1)

    assert run.act("flip").update.new == 1


def test_set_option_with_misspelled_parameter_suggests_the_closest_name(hillcar, python_world_file):
    assert "did you mean 'heads'" in hillcar.run_expecting_error(
        f"solve --world {python_world_file} --set head=1"
    )


def test_noise_option_in_world_without_that_parameter_is_rejected(hillcar):
    assert "no noise to set" in hillcar.run_expecting_error("train --noise 0")


def test_grid_world_with_parameter_options_applies_the_values(hillcar):
    result = hillcar.run_json("solve --world book --noise 0 --step-reward -0.1")

    assert result["values"]["2,0"] == pytest.approx(0.5)


def test_gym_world_with_set_option_passes_the_keywords(hillcar):
    result = hillcar.run_json(
        "solve --world gym:FrozenLake-v1 --set is_slippery=false --set map_name=8x8 --gamma 0.9"
    )

    assert result["values"]["0"] == pytest.approx(0.9**13)


def test_sweep_over_grid_noise_returns_a_result_for_each_value():
    results = sweep({"noise": [0, 0.2]}, 1, world="bridge", method="value-iteration")

    assert [result.label for result in results] == ["noise 0.0", "noise 0.2"]
    assert results[0].greedy_return == [10]


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("start =", "begin =", "start is not defined"),
        ("(0, 0)", "(0, 0", "binomial.py, line 5: SyntaxError"),
        (
            "ALPHA\n",
            "1 / state[1]\n",
            "binomial.py, line 9: ZeroDivisionError: division by zero, in state 0,0, action flip",
        ),
        ("1 - HEADS", "0.4", "state 0,0, action flip: the probabilities sum to 0.9"),
        ("1), 0", "1)", "(probability, next state, reward) triples"),
        ("(state[0], state[1] + 1)", "[0, 1]", "a number, a string or a tuple"),
        ("< FLIPS", "< 1e9", "more than the limit of 2,000 states"),
        ("(0, 0)", "(9, 9)", "no state has an action"),
    ],
)
def test_python_world_with_invalid_code_reports_the_cause(
    hillcar, monkeypatch, original, replacement, expected_message
):
    monkeypatch.setattr("hillcar_tui.loaders.mdp.validation.MAX_STATES", 2000)
    write_file("binomial.py", BINOMIAL_SOURCE.replace(original, replacement))

    assert expected_message in hillcar.run_expecting_error("solve --world binomial.py")


@pytest.fixture
def saved_python_run():
    """Save run.npz from a Python world that creates EXECUTION_MARKER whenever it is executed."""
    write_file("binomial.py", f"{BINOMIAL_SOURCE}open('{EXECUTION_MARKER}', 'w').close()")
    run = create_trained_run("binomial.py", heads=0.9, episodes=5)
    save(run, "run.npz")
    EXECUTION_MARKER.unlink()
    return run


def test_loaded_python_world_when_trained_matches_the_original_without_executing_code(saved_python_run):
    loaded_run = load("run.npz")

    for run in (saved_python_run, loaded_run):
        run.rewind(2)
        run.train(9)

    np.testing.assert_array_equal(loaded_run.tables.q, saved_python_run.tables.q)
    assert loaded_run.settings["heads"] == 0.9
    assert not EXECUTION_MARKER.exists()


def test_loaded_python_world_with_new_start_state_is_rebuilt_without_executing_code(saved_python_run):
    run = load("run.npz").variant(start="1,1")

    assert run.world.start_cell == saved_python_run.world.state_names.index("1,1")
    assert not EXECUTION_MARKER.exists()


@pytest.mark.usefixtures("saved_python_run")
def test_loaded_python_world_with_new_parameter_value_raises_without_executing_code():
    run = load("run.npz")

    with pytest.raises(BadInput, match="open that world again"):
        run.variant(heads=0.1)
    assert not EXECUTION_MARKER.exists()


@pytest.mark.parametrize(("world", "overrides"), [("bridge", {"noise": 0}), ("long-walk", {"length": 5})])
def test_loaded_builtin_world_with_new_parameter_value_is_rebuilt(world, overrides):
    expected_rewards = start(world, **overrides).world.model.rewards
    save(start(world), "run.npz")

    run = load("run.npz").variant(**overrides)

    np.testing.assert_array_equal(run.world.model.rewards, expected_rewards)


def test_drive_with_numeric_action_names_parses_them_as_actions(hillcar):
    episode = hillcar.run_json("drive 25 5*2 --world gambler --set p=1")["episode"]

    assert episode["states"] == ["50", "75", "80", "85"]


def test_check_with_update_log_from_matrix_world_accepts_it(hillcar):
    generator = random.Random(0)
    q = np.zeros((3, 2))
    state = 0
    rows = ["s,a,r,s',q_new"]
    for _ in range(100):
        action = generator.randrange(2)
        (next_state,) = generator.choices(range(3), P[action, state])
        reward = R[state, action]
        q[state, action] += 0.1 * (reward + 0.9 * q[next_state].max() - q[state, action])
        rows.append(f"{state},{action},{reward},{next_state},{q[state, action]}")
        state = next_state
    write_file("log.csv", "\n".join(rows))
    np.savez("forest.npz", P=P, R=R)

    assert hillcar.run_json("check log.csv --world forest.npz")["ok"]


@pytest.mark.parametrize("world", [(1, 2), [1, 2], ([], [])])
def test_in_memory_world_in_unsupported_format_raises(world):
    with pytest.raises(BadInput, match="your world"):
        start(world)
