"""Matrix worlds in the conventions of pymdptoolbox, MDPtoolbox for MATLAB and R, and QuantEcon."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from support import create_trained_run

from hillcar_tui import BadInput, load, save, start, sweep
from hillcar_tui.loaders.world_registry import open_world
from hillcar_tui.session.reload import reload_world
from hillcar_tui.session.session import Session

pytestmark = pytest.mark.usefixtures("interpreter_only")

# Action a leads to state a. The reward for staying is 1 in state 0, and 3 in state 1.
SWITCH_P = np.array([[[1.0, 0], [1, 0]], [[0, 1], [0, 1]]])
SWITCH_R = np.array([[1.0, 0], [0, 3]])
TRANSPOSITIONS = {"ass": (0, 1, 2), "sas": (1, 0, 2), "ssa": (1, 2, 0)}
SHAPES = [(2, 2), (3, 3), (4, 1), (5, 3), (2, 4)]


def create_random_mdp(state_count, action_count):
    """Return P[a, s, s'] and R[a, s, s']."""
    rng = np.random.default_rng([state_count, action_count])
    transitions = rng.dirichlet(np.ones(state_count), (action_count, state_count))
    return transitions, rng.normal(size=transitions.shape)


def get_pair_rewards(transitions, rewards):
    return (transitions * rewards).sum(axis=2).T


def compute_values(transitions, pair_rewards, gamma=0.5, steps=60, terminal_rewards=0):
    values = np.zeros(len(pair_rewards)) + terminal_rewards
    for _ in range(steps):
        values = (pair_rewards + gamma * (transitions @ values).T).max(axis=1)
    return values


def solve_world(world, method="value-iteration", **settings):
    return create_trained_run(world, method=method, **settings).tables.values


def create_cell_array(matrices):
    return np.fromiter(map(sparse.csc_array, matrices), object)


@pytest.mark.parametrize("axes", TRANSPOSITIONS)
@pytest.mark.parametrize(("state_count", "action_count"), SHAPES)
def test_dense_matrices_with_explicit_axes_give_optimal_values(axes, state_count, action_count):
    transitions, rewards = create_random_mdp(state_count, action_count)
    world = (transitions.transpose(TRANSPOSITIONS[axes]), rewards.transpose(TRANSPOSITIONS[axes]))

    values = solve_world(world, axes=axes, gamma=0.5)

    assert values == pytest.approx(compute_values(transitions, get_pair_rewards(transitions, rewards)))


@pytest.mark.parametrize("axes", TRANSPOSITIONS)
@pytest.mark.parametrize("file_name", ["world.npz", "world.mat"])
def test_axis_order_with_distinct_lengths_is_inferred(axes, file_name):
    transitions, rewards = create_random_mdp(3, 2)
    pair_rewards = get_pair_rewards(transitions, rewards)
    variables = {"P": transitions.transpose(TRANSPOSITIONS[axes]), "R": pair_rewards, "discount": 0.5}
    np.savez("world.npz", **variables)
    savemat("world.mat", variables)

    assert solve_world(file_name) == pytest.approx(compute_values(transitions, pair_rewards))


def test_axis_inference_on_random_deterministic_mdps_is_correct_or_raises():
    rng = np.random.default_rng(0)
    accepted_count = 0
    for axes in [*TRANSPOSITIONS] * 20:
        transitions = np.eye(3)[rng.integers(3, size=(3, 3))]
        pair_rewards = rng.normal(size=(3, 3))
        try:
            values = solve_world((transitions.transpose(TRANSPOSITIONS[axes]), pair_rewards), gamma=0.5)
        except BadInput as error:
            assert f"--axes {axes}" in str(error)
        else:
            accepted_count += 1
            assert values == pytest.approx(compute_values(transitions, pair_rewards))
    assert accepted_count > 10


@pytest.fixture
def ambiguous_file():
    np.savez("square.npz", P=SWITCH_P.transpose(1, 0, 2), R=SWITCH_R, discount=0.5)
    return "square.npz"


@pytest.mark.parametrize("command", ["solve", "train", "solve --start 1", "sweep --seeds 1"])
def test_ambiguous_axes_without_option_are_rejected(hillcar, ambiguous_file, command):
    message = hillcar.run_expecting_error(f"{command} --world {ambiguous_file}")

    assert "--axes ass (A × S × S) or --axes sas (S × A × S)" in message


def test_ambiguous_axes_with_option_use_that_order(hillcar, ambiguous_file):
    result = hillcar.run_json(f"solve --world {ambiguous_file} --axes sas")

    assert result["values"] == pytest.approx({"0": 3, "1": 6})
    assert "P is S × A × S" in hillcar.stderr


def test_axes_after_save_and_load_are_preserved(ambiguous_file):
    save(start(ambiguous_file, axes="sas"), "run.npz")

    run = load("run.npz").variant(method="value-iteration", start="1")
    run.train()

    assert run.settings["axes"] == "sas"
    assert run.tables.values == pytest.approx([3, 6])


def test_axes_after_file_reload_are_preserved(ambiguous_file):
    session = Session(start(ambiguous_file, axes="sas", method="value-iteration"))
    np.savez(ambiguous_file, P=SWITCH_P.transpose(1, 0, 2), R=2 * SWITCH_R, discount=0.5)

    reload_world(session, open_world(ambiguous_file))
    session.active_run.train()

    assert session.active_run.tables.values == pytest.approx([6, 12])


def test_sweep_with_axes_keyword_uses_that_order(ambiguous_file):
    (row,) = sweep(seeds=1, world=ambiguous_file, axes="sas", method="value-iteration", steps=3)

    assert row.greedy_return == [0 + 3 + 3]


def test_axes_that_contradict_the_shape_are_rejected():
    with pytest.raises(BadInput, match="P is 2 × 3 × 3, and --axes sas means S × A × S"):
        start(create_random_mdp(3, 2), axes="sas")


def test_axes_with_a_list_of_sparse_matrices_are_rejected():
    with pytest.raises(BadInput, match="this world has no axes to set"):
        start((list(map(sparse.csr_array, SWITCH_P)), SWITCH_R), axes="sas")


def test_variant_after_the_caller_changes_its_arrays_uses_the_original_values():
    rewards = SWITCH_R.copy()
    original_run = start((SWITCH_P, rewards), axes="ass", method="value-iteration", gamma=0.5)
    rewards[:] = 0

    run = original_run.variant(start="1")
    run.train()

    assert run.tables.values == pytest.approx([3, 6])


def test_beta_in_unit_interval_sets_gamma():
    np.savez("world.npz", P=SWITCH_P, R=SWITCH_R, beta=0.25)

    assert solve_world("world.npz") == pytest.approx([4 / 3, 4])


def test_conflicting_discounts_are_rejected():
    with pytest.raises(BadInput, match=r"gamma = 0\.5 and beta = 0\.9 both set gamma"):
        start({"P": SWITCH_P, "R": SWITCH_R, "gamma": 0.5, "beta": 0.9})


def test_summary_with_other_variables_names_each_one():
    extra_variables = {"Q": SWITCH_R, "p": 0.1, "epsilon": 0.01, "beta": 7, "N": 2, "options": {"title": "x"}}
    savemat("world.mat", {"P": SWITCH_P.transpose(1, 2, 0), "R": SWITCH_R, **extra_variables})

    run = start("world.mat", start="1")

    assert run.config.summary.endswith("unused variables: Q, p, epsilon, beta, N, options.title.")
    assert run.world.settings == {}


def create_quantecon_mdp():
    """Return P[a, s, s'] and R[s, a], with as many actions as states and two illegal actions."""
    transitions, rewards = create_random_mdp(3, 3)
    pair_rewards = get_pair_rewards(transitions, rewards)
    pair_rewards[[0, 2], [1, 0]] = -np.inf
    return transitions, pair_rewards


@pytest.mark.parametrize("illegal_row", [0, 1, 1 / 3, np.nan])
def test_quantecon_product_form_ignores_rows_of_illegal_actions(illegal_row):
    transitions, pair_rewards = create_quantecon_mdp()
    q = transitions.transpose(1, 0, 2).copy()
    q[pair_rewards == -np.inf] = illegal_row
    np.savez("world.npz", Q=q, R=pair_rewards, beta=0.5)

    assert solve_world("world.npz") == pytest.approx(compute_values(transitions, pair_rewards))


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("first_index", [0, 1])
def test_quantecon_pair_form_in_any_row_order_gives_optimal_values(matrix_type, first_index):
    transitions, pair_rewards = create_quantecon_mdp()
    states, actions = np.argwhere(pair_rewards > -np.inf)[::-1].T
    world = {
        "Q": matrix_type(transitions[actions, states]),
        "R": pair_rewards[states, actions],
        "s_indices": states + first_index,
        "a_indices": actions + first_index,
        "beta": 0.5,
    }

    assert solve_world(world) == pytest.approx(compute_values(transitions, pair_rewards))


@pytest.mark.parametrize(
    ("indices", "expected_pattern"),
    [
        ({"s_indices": [0, 0], "a_indices": [1, 1]}, "state 0, action 1: .* twice"),
        ({"s_indices": [0, 5], "a_indices": [0, 0]}, "s_indices holds 5"),
        ({"s_indices": [0, 1], "a_indices": [0, 0.5]}, "a_indices must hold non-negative integers"),
        ({"s_indices": [0, 1], "a_indices": [0, 10**9]}, "limit of 500 actions"),
        ({"s_indices": [0, 1]}, "needs both"),
    ],
)
def test_quantecon_pair_form_with_invalid_indices_is_rejected(indices, expected_pattern):
    with pytest.raises(BadInput, match=expected_pattern):
        start({"Q": np.eye(2), "R": [1, 2], **indices})


@pytest.mark.parametrize(("state_count", "action_count"), SHAPES)
@pytest.mark.parametrize("container", ["cell", "struct", "named list"])
def test_matlab_containers_with_outcome_rewards_give_optimal_values(container, state_count, action_count):
    transitions, rewards = create_random_mdp(state_count, action_count)
    matlab_rewards = rewards.transpose(1, 2, 0)
    named_list = {f"action{action}": matrix for action, matrix in enumerate(transitions)}
    variables = {
        "cell": {"P": create_cell_array(transitions), "R": matlab_rewards, "discount": 0.5},
        "struct": {"mdp": {"P": transitions.transpose(1, 2, 0), "R": matlab_rewards, "discount": 0.5}},
        "named list": {"P": named_list, "R": create_cell_array(rewards), "discount": 0.5},
    }
    savemat("world.mat", variables[container])

    expected = compute_values(transitions, get_pair_rewards(transitions, rewards))
    assert solve_world("world.mat") == pytest.approx(expected)


def test_two_structs_with_matrices_are_rejected():
    struct = {"P": SWITCH_P, "R": SWITCH_R}
    savemat("world.mat", {"first": struct, "second": struct})

    with pytest.raises(BadInput, match=r"P could be first\.P or second\.P"):
        start("world.mat")


@pytest.fixture
def terminal_reward_file():
    savemat("final.mat", {"P": SWITCH_P.transpose(1, 2, 0), "R": SWITCH_R, "h": [50, 0]})
    return "final.mat"


def test_finite_horizon_with_terminal_rewards_includes_them(terminal_reward_file):
    assert solve_world(terminal_reward_file, "finite-horizon", steps=2) == pytest.approx([52, 53])


def test_terminal_rewards_after_save_and_load_are_preserved(terminal_reward_file):
    save(start(terminal_reward_file), "run.npz")

    run = load("run.npz").variant(method="finite-horizon", steps=2)
    run.train()

    assert run.tables.values == pytest.approx([52, 53])


def test_optimal_return_with_terminal_rewards_excludes_them(terminal_reward_file):
    run = create_trained_run(terminal_reward_file, method="exhaustive", steps=2)

    assert run.greedy().total == 0 + 3
    assert "h is the terminal reward, which only finite-horizon uses" in run.config.summary


def test_finite_horizon_with_mdptoolbox_arguments_uses_all_of_them():
    transitions, rewards = create_random_mdp(3, 2)
    world = {"P": transitions, "R": rewards, "discount": 0.8, "N": 4, "h": [5, -2, 1]}

    expected = compute_values(transitions, get_pair_rewards(transitions, rewards), 0.8, 4, [5, -2, 1])
    assert solve_world(world, "finite-horizon") == pytest.approx(expected)


def test_zero_row_without_reward_is_an_illegal_action():
    transitions = np.array([[[1, 0], [0, 0]], [[0, 1], [0, 1]]])

    run = create_trained_run((transitions, SWITCH_R), method="value-iteration", gamma=0.5)

    assert run.tables.values == pytest.approx([3, 6])
    assert run.world.legal_mask.tolist() == [[True, True], [False, True]]
    assert "read as illegal actions: 1" in run.config.summary


def test_infinite_reward_on_one_outcome_makes_the_action_illegal():
    transitions, rewards = create_random_mdp(3, 2)
    rewards[1, 0, 2] = -np.inf

    assert start((transitions, rewards)).world.legal_mask[0].tolist() == [True, False]


@pytest.mark.parametrize(
    ("changes", "expected_pattern"),
    [
        ({"P": SWITCH_P * [[[1], [1]], [[1], [0]]]}, "state 1, action 1: .* sum to 0, but the reward is 3"),
        ({"R": [0, -np.inf]}, "state 1 can be reached, and every action in it has the reward -inf"),
        ({"R": [0, np.inf]}, "state 1, action 0: a reward must be a number"),
        ({"P": SWITCH_P * np.nan}, "nan is not a probability"),
        ({"R": SWITCH_R * 1j}, "R must be a rectangular array of real numbers"),
        ({"R": [[1, 2], [3]]}, "R must be a rectangular array of real numbers"),
        ({"h": [0, np.nan]}, "state 1: the terminal reward h must be a number"),
        ({"discount": np.nan}, "discount sets gamma"),
        ({"discount": np.array([0.5, 0.9])}, "discount sets gamma"),
    ],
)
def test_matrix_world_with_ambiguous_or_non_finite_value_is_rejected(changes, expected_pattern):
    with pytest.raises(BadInput, match=expected_pattern):
        start({"P": SWITCH_P, "R": SWITCH_R} | changes, axes="ass")


def test_training_with_absorbing_first_state_learns_every_value():
    np.savez("chain.npz", P=[[[1, 0, 0], [1, 0, 0], [0, 1, 0]]], R=[[0], [-1], [-1]], discount=1)

    run = create_trained_run("chain.npz", steps=5)

    assert run.tables.values == pytest.approx([0, -1, -2])
    assert "start 1 | 2" in run.config.summary
