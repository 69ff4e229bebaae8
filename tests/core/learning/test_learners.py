"""Each learner against an independent implementation on dictionaries, given the same transitions."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import BadInput, start

ALPHA = 0.3
GAMMA = 0.9
EPSILON = 0.4
LAMBDA = 0.7
SETTINGS = {"alpha": ALPHA, "gamma": GAMMA, "epsilon": EPSILON, "steps": 12}
pytestmark = pytest.mark.usefixtures("interpreter_only")


def iterate_steps(run, step_count=400):
    for _ in range(step_count):
        yield run.step()


def get_legal_actions(run):
    """Map each state name to the names of its legal actions. The terminal state, None, has none."""
    legal_actions = {None: []}
    for state, legal_mask in index_by_state_name(run, run.world.legal_mask).items():
        legal_actions[state] = [run.world.actions[index] for index in np.flatnonzero(legal_mask)]
    return legal_actions


def get_next_action(run):
    """Return the name of the action that an on-policy learner has selected for its next step."""
    return run.world.actions[run.process.export_state()["now.next.action"]]


def assert_q_equals(run, expected_q):
    rows = index_by_state_name(run, run.tables.q)
    actual_q = {(state, action): rows[state][run.world.actions.index(action)] for state, action in expected_q}
    assert any(expected_q.values())
    assert actual_q == pytest.approx(dict(expected_q), abs=1e-6)


def sample_first_actions(run):
    return {run.world.actions[run.greedy(trial).actions[0]] for trial in range(30)}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["q-learning", "approximate-q", "sarsa", "expected-sarsa"])
def test_one_step_learner_in_grid_world_matches_reference_q(method):
    run = start("book", method=method, initial=0.5, **SETTINGS)
    legal_actions = get_legal_actions(run)
    expected_q = defaultdict(lambda: 0.5)
    expected_action = None

    for step in iterate_steps(run):
        assert expected_action in (None, step.action)
        expected_action = None
        q_next = [expected_q[step.next_state, action] for action in legal_actions[step.next_state]]
        next_value = max(q_next, default=0)
        if q_next and method == "sarsa":
            next_value = expected_q[step.next_state, get_next_action(run)]
            if not run.create_snapshot().progress.is_episode_over:
                expected_action = get_next_action(run)
        if q_next and method == "expected-sarsa":
            next_value = EPSILON * np.mean(q_next) + (1 - EPSILON) * next_value
        pair = (step.state, step.action)
        expected_q[pair] += ALPHA * (step.reward + GAMMA * next_value - expected_q[pair])

    assert_q_equals(run, expected_q)


@pytest.mark.parametrize("method", ["sarsa-lambda", "q-lambda"])
def test_eligibility_traces_in_grid_world_match_backward_view(method):
    run = start("book", method=method, lambda_=LAMBDA, **SETTINGS)
    legal_actions = get_legal_actions(run)
    expected_q = defaultdict(float)
    traces = {}

    def get_max_q(state):
        return max((expected_q[state, action] for action in legal_actions[state]), default=0)

    for step in iterate_steps(run):
        is_first_step = len(run.path) == 1
        is_exploratory = expected_q[step.state, step.action] < get_max_q(step.state)
        if is_first_step or (method == "q-lambda" and is_exploratory):
            traces.clear()
        next_value = get_max_q(step.next_state)
        if legal_actions[step.next_state] and method == "sarsa-lambda":
            next_value = expected_q[step.next_state, get_next_action(run)]
        td_error = step.reward + GAMMA * next_value - expected_q[step.state, step.action]
        traces[step.state, step.action] = 1
        for pair in traces:
            expected_q[pair] += ALPHA * td_error * traces[pair]
            traces[pair] *= GAMMA * LAMBDA

    assert_q_equals(run, expected_q)


def test_double_q_in_grid_world_evaluates_greedy_action_with_other_table():
    run = start("book", method="double-q", **SETTINGS)
    legal_actions = get_legal_actions(run)
    tables = (defaultdict(float), defaultdict(float))
    table_indices = []

    for step in iterate_steps(run):
        table_index = int(step.update.table_index)
        table_indices.append(table_index)
        updated_table = tables[table_index]
        next_value = 0
        if next_actions := legal_actions[step.next_state]:
            # The order is reversed because a tie goes to the last action.
            best_action = max(
                reversed(next_actions), key=lambda action: updated_table[step.next_state, action]
            )
            next_value = tables[1 - table_index][step.next_state, best_action]
        pair = (step.state, step.action)
        updated_table[pair] += ALPHA * (step.reward + GAMMA * next_value - updated_table[pair])

    assert 0.4 < np.mean(table_indices) < 0.6
    mean_q = {pair: (tables[0][pair] + tables[1][pair]) / 2 for pair in {*tables[0], *tables[1]}}
    assert_q_equals(run, mean_q)


def test_dyna_q_with_many_planning_steps_converges_on_observed_transitions():
    run = start("random-walk", method="dyna-q", alpha=1, gamma=0.5, planning=60)

    for _ in range(2):
        run.drive("east3")

    values = index_by_state_name(run)
    assert [values[state] for state in "CDE"] == [0.25, 0.5, 1]


def test_model_based_learner_after_training_stores_outcome_frequencies():
    run = start("book", method="model-based", **SETTINGS)

    outcome_counts = Counter((step.state, step.action, step.next_state) for step in iterate_steps(run))

    visit_counts = Counter((state, action) for state, action, _ in outcome_counts.elements())
    state_names = [*map(run.world.cell_name, range(run.world.state_count)), None]
    assert len(run.tables.model) == len(outcome_counts)
    for state, action, next_state, count, probability, _ in run.tables.model.tolist():
        pair = (state_names[state], run.world.actions[action])
        assert count == outcome_counts[*pair, state_names[next_state]]
        assert probability == pytest.approx(count / visit_counts[pair])


@pytest.mark.parametrize("bins", ["2x2", "3x40", "40x3", "9x9"])
@pytest.mark.parametrize("world", ["hill", "classic-car"])
def test_max_outcome_count_of_car_bounds_sampled_outcomes(world, bins):
    rng = np.random.default_rng(0)
    car = start(world, bins=bins, dt=0.2).world
    states = np.column_stack([rng.uniform(axis.low, axis.high, 3000) for axis in car.grid])

    outcomes = set()
    for state in states:
        for action in car.actions:
            next_state = car.next_state(*state, action)
            outcomes.add((car.to_cell(*state), action, car.to_cell(*next_state)))

    assert len(outcomes) <= car.max_outcome_count


def test_direct_evaluation_by_default_counts_only_first_visit():
    run = start("random-walk", method="direct-evaluation", gamma=0.5)

    run.drive("east west east3")

    assert index_by_state_name(run)["C"] == 0.5**4


def test_approximate_q_with_tile_coding_changes_q_by_alpha_times_td_error():
    run = start(method="approximate-q", alpha=0.25, initial=2)

    first_update = run.act("back").update
    run.new_episode()
    second_update = run.act("back").update

    assert first_update.old == pytest.approx(2)
    assert second_update.old == pytest.approx(2 + 0.25 * (-0.5 + 0.95 * 2 - 2))


def test_decay_after_three_episodes_scales_alpha_and_epsilon_three_times():
    run = create_trained_run("book", episodes=3, alpha=0.8, alpha_decay=0.5, epsilon=0.8, explore_decay=0.25)

    step = run.step()

    assert step.update.alpha == 0.1
    assert min(step.probabilities.values()) == pytest.approx(0.8 / 64 / 4)


@pytest.mark.parametrize(
    ("settings", "expected_actions"),
    [
        ({}, {"north", "south", "west", "east"}),
        ({"policy": "west"}, {"west"}),
        ({"policy": "optimal"}, {"north"}),
    ],
)
def test_fixed_policy_with_builtin_name_selects_its_actions(settings, expected_actions):
    assert sample_first_actions(start("book", method="td", **settings)) == expected_actions


def test_fixed_policy_named_greedy_inherits_actions_of_previous_run():
    previous_run = start("book")
    for action in ("north", "east", "west"):  # Each then has a lower Q than the untried south.
        previous_run.drive(action)

    run = previous_run.variant(method="td", policy="greedy")

    assert sample_first_actions(run) == {"south"}


def test_fixed_policy_with_misspelled_name_suggests_correct_name():
    with pytest.raises(BadInput, match="optimal"):
        start("book", method="td", policy="optimum")


def test_train_command_with_diverging_values_reports_divergence(hillcar):
    assert "diverged" in hillcar.run_expecting_error("train --world pacman --alpha 1")


@pytest.mark.parametrize(("axis", "tile_width"), [(0, 2), (1, 10)])
@pytest.mark.parametrize("tiling_count", [3, 6, 8, 9, 15, 16])
def test_tile_coding_along_each_axis_gives_every_tiling_a_distinct_offset(tiling_count, axis, tile_width):
    car = start(method="approximate-q", bins="2x2", tilings=tiling_count).world

    encodings = set()
    for tile_fraction in (np.arange(tiling_count) + 0.5) / tiling_count:
        state = np.array([-1.5, -5.0])
        state[axis] += tile_fraction * tile_width
        weight_indices = np.zeros((2, tiling_count), int)
        car.physics.write_features(state, weight_indices, np.zeros((2, tiling_count)), np.zeros(2))
        encodings.add(weight_indices.tobytes())

    assert len(encodings) == tiling_count
