"""The update rules on hand-computed inputs, and the multi-step learners against the textbook's algorithms."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from support import create_trained_run, get_fingerprint, index_by_state_name

from hillcar_tui import BadInput, replay, start
from hillcar_tui.core.assignment.logged_updates import LoggedUpdates, LoggedUpdatesRun
from hillcar_tui.core.equations import TableEntry
from hillcar_tui.core.learning.actor_critic import update_actor, update_critic
from hillcar_tui.core.learning.approximate_q import approximate_q, update_weight
from hillcar_tui.core.learning.double_q import double_q
from hillcar_tui.core.learning.monte_carlo import monte_carlo
from hillcar_tui.core.learning.n_step import n_step
from hillcar_tui.core.learning.q_learning import q_learning
from hillcar_tui.core.learning.sarsa import expected_sarsa, sarsa
from hillcar_tui.core.learning.td import td
from hillcar_tui.core.recording import Recording

ALPHA = 0.3
BETA = 0.7
GAMMA = 0.9
INITIAL_VALUE = 0.25
SETTINGS = {"alpha": ALPHA, "gamma": GAMMA, "steps": 9, "initial": INITIAL_VALUE}
pytestmark = pytest.mark.usefixtures("interpreter_only")


def test_q_learning_with_unequal_next_values_uses_maximum():
    assert q_learning(q=[0, -0.5], a=1, r=-1, q_next=[0, 1], alpha=0.5, gamma=1).new == -0.25


def test_sarsa_with_non_greedy_next_action_uses_its_value():
    assert sarsa(q=[0, -0.5], a=1, r=-1, q_next=[0, 1], a_next=0, alpha=0.5, gamma=1).new == -0.75


def test_expected_sarsa_with_illegal_next_action_averages_legal_actions():
    update = expected_sarsa(
        q=[0, 0], a=0, r=1, q_next=[4, 8, -np.inf], odds_next=[3, 1, 0], alpha=0.5, gamma=0.5
    )

    assert update.new == 1.75


def test_double_q_with_disagreeing_tables_evaluates_with_other_table():
    update = double_q(
        q_rows=[[2, 0], [0, 0]],
        table_index=0,
        action=0,
        reward=1,
        next_q_rows=[[5, 1], [3, 9]],
        terminal=False,
        alpha=0.5,
        gamma=1,
    )

    assert update.new == 3


def test_td_with_zero_target_scales_value_by_one_minus_alpha():
    assert td(v=0.5, r=0, v_next=0, alpha=0.1, gamma=1).new == 0.45


def test_n_step_with_two_rewards_discounts_next_value_twice():
    assert n_step(old=0, rewards=[1, 2], next_value=8, alpha=0.5, gamma=0.5).new == 2


def test_monte_carlo_with_higher_return_increases_q_by_alpha_times_error():
    assert monte_carlo(q=[1, 0], a=0, g=5, alpha=0.25).new == 2


def test_update_critic_with_positive_td_error_adds_alpha_times_error():
    assert update_critic(v=1, r=2, v_next=4, alpha=0.5, gamma=0.5).new == 2.5


def test_update_actor_for_taken_action_increases_its_preference():
    assert update_actor(h=0, is_taken=True, probability=0.25, delta=2, beta=0.5) == 0.75


def test_approximate_q_with_overestimated_q_returns_negative_diff():
    assert approximate_q(q=[60, 280], a=1, r=250, q_next=[-20, 0], alpha=0.5, gamma=0.5).diff == -30


def test_update_weight_with_negative_diff_subtracts_scaled_feature():
    assert update_weight(w=-10, f=2, diff=-30, alpha=0.5) == -40


def iterate_episodes(run, episode_count=40):
    """Yield each episode's steps, and the name of the next action that was selected after each step."""
    for _ in range(episode_count):
        steps = []
        next_actions = []
        finished_count = run.episodes
        while run.episodes == finished_count:
            step = run.step()
            if step.chooser != "earlier":
                steps.append(step)
                next_actions.append(run.world.actions[run.process.export_state()["now.next.action"]])
        yield steps, next_actions


def compute_discounted_return(steps):
    return sum(GAMMA**k * step.reward for k, step in enumerate(steps))


def get_table_entries(run):
    """Return V by state name, or Q by (state name, action name) if the method has Q."""
    if run.tables.q is None:
        return index_by_state_name(run)
    entries = {}
    for state, row in index_by_state_name(run, run.tables.q).items():
        for action, q in zip(run.world.actions, row, strict=True):
            entries[state, action] = q
    return entries


def assert_entries_equal(run, expected_entries):
    entries = get_table_entries(run)
    assert len(expected_entries) > 4
    assert {key: entries[key] for key in expected_entries} == pytest.approx(dict(expected_entries))


def get_cell_names(run, entries):
    return [run.world.cell_name(entry.cell) for entry in entries]


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [ALPHA, "1/n"])
@pytest.mark.parametrize("n", [1, 3, 20])
@pytest.mark.parametrize("method", ["n-step-sarsa", "n-step-td"])
def test_n_step_learner_in_grid_world_matches_reference_values(method, n, alpha):
    run = start("book", method=method, n=n, epsilon=0.8, **SETTINGS | {"alpha": alpha})
    expected_values = defaultdict(lambda: INITIAL_VALUE)
    update_counts = Counter()

    def get_key(state, action):
        return state if method == "n-step-td" else (state, action)

    for steps, next_actions in iterate_episodes(run):
        for step_index, step in enumerate(steps):
            window = steps[step_index : step_index + n]
            target = compute_discounted_return(window)
            if window[-1].next_state is not None:
                next_key = get_key(window[-1].next_state, next_actions[step_index + len(window) - 1])
                target += GAMMA ** len(window) * expected_values[next_key]
            key = get_key(step.state, step.action)
            update_counts[key] += 1
            learning_rate = 1 / update_counts[key] if alpha == "1/n" else alpha
            expected_values[key] += learning_rate * (target - expected_values[key])

    assert_entries_equal(run, expected_values)


@pytest.mark.parametrize(
    ("n_step_method", "one_step_method"), [("n-step-sarsa", "sarsa"), ("n-step-td", "td")]
)
def test_n_step_learner_with_n_of_one_equals_one_step_learner(n_step_method, one_step_method):
    n_step_run = create_trained_run("cliff", method=n_step_method, n=1, episodes=15)
    one_step_run = create_trained_run("cliff", method=one_step_method, n=1, episodes=15)

    assert n_step_run.tables.values.tolist() == one_step_run.tables.values.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("method", ["monte-carlo", "direct-evaluation"])
def test_monte_carlo_learner_with_sample_average_stores_mean_return(method, visits):
    run = start("book", method=method, visits=visits, epsilon=0.8, **SETTINGS | {"alpha": "1/n"})
    returns_by_key = defaultdict(list)

    for steps, _ in iterate_episodes(run):
        visited_keys = set()
        for step_index, step in enumerate(steps):
            key = (step.state, step.action) if method == "monte-carlo" else step.state
            if visits == "every" or key not in visited_keys:
                returns_by_key[key].append(compute_discounted_return(steps[step_index:]))
            visited_keys.add(key)

    assert_entries_equal(run, {key: np.mean(returns) for key, returns in returns_by_key.items()})


@pytest.mark.parametrize("unused_settings", [{}, {"explore_decay": 0.5}])
def test_actor_critic_with_any_exploration_decay_matches_reference_values_and_policy(unused_settings):
    run = start("book", **SETTINGS | unused_settings).variant(method="actor-critic", beta=BETA)
    expected_values = defaultdict(lambda: INITIAL_VALUE)
    preferences = defaultdict(float)

    def compute_policy(state, actions):
        weights = {action: math.exp(preferences[state, action]) for action in actions}
        return {action: weight / sum(weights.values()) for action, weight in weights.items()}

    for steps, _ in iterate_episodes(run):
        for step in steps:
            policy = compute_policy(step.state, step.probabilities)
            assert step.probabilities == pytest.approx(policy)
            next_value = 0 if step.next_state is None else expected_values[step.next_state]
            td_error = step.reward + GAMMA * next_value - expected_values[step.state]
            expected_values[step.state] += ALPHA * td_error
            for action, probability in policy.items():
                indicator = int(action == step.action)
                preferences[step.state, action] += BETA * td_error * (indicator - probability)

    assert_entries_equal(run, expected_values)
    expected_start_policy = compute_policy("2,0", run.world.actions[:4])
    actual_start_policy = index_by_state_name(run, run.tables.probabilities)["2,0"][:4]
    assert actual_start_policy == pytest.approx(list(expected_start_policy.values()))
    assert run.tables.q is None


def test_n_step_explanation_before_n_rewards_has_no_updated_entry():
    run = start("random-walk", method="n-step-td", n=2, initial=0.5)

    run.act("east")

    assert run.create_snapshot().explanation.updated_entry is None


def test_n_step_explanation_after_n_rewards_lists_updated_and_read_entries():
    run = start("random-walk", method="n-step-td", n=2, initial=0.5)

    run.act("east")
    run.act("east")

    explanation = run.create_snapshot().explanation
    assert run.world.cell_name(explanation.updated_entry.cell) == "C"
    assert get_cell_names(run, explanation.read_entries) == ["E"]


@pytest.fixture
def run_with_pending_updates():
    """A Monte Carlo run that has reached the terminal state, and has four pending updates."""
    run = start("random-walk", method="monte-carlo", alpha=0.5, gamma=0.5)
    for action in ("east", "west", "east", "east", "east"):
        run.act(action)
    return run


def test_monte_carlo_at_terminal_state_defers_all_updates(run_with_pending_updates):
    assert run_with_pending_updates.episodes == 0
    assert not run_with_pending_updates.tables.values.any()


def test_monte_carlo_with_pending_updates_applies_one_per_step(run_with_pending_updates):
    run = run_with_pending_updates

    steps = [run.step() for _ in range(4)]

    assert [step.state for step in steps] == ["C", "D", "D", "E"]
    assert [step.update.new for step in steps] == [1 / 32, 1 / 16, 1 / 4, 1 / 2]
    assert run.episodes == 1
    assert run.create_snapshot().explanation.updated_entry == TableEntry(5, 3)


def test_undo_of_deferred_update_reverts_it_until_redo(run_with_pending_updates):
    run = run_with_pending_updates
    for _ in range(4):
        run.step()
    expected_fingerprint = get_fingerprint(run)

    run.undo()
    assert index_by_state_name(run)["E"] == 0

    run.redo()
    assert get_fingerprint(run) == expected_fingerprint


def test_one_step_learner_with_sample_average_stores_mean_reward():
    run = replay("four-episodes", alpha="1/n", gamma=0)

    run.train()

    assert index_by_state_name(run) == {"A": -10, "B": -1, "C": -1, "D": 10, "E": -1}


def test_approximate_q_with_sample_average_is_rejected():
    with pytest.raises(BadInput, match="weights"):
        start("pacman", alpha="1/n")


def test_trace_explanation_after_episode_end_lists_no_other_entries():
    run = start(method="sarsa-lambda")

    run.drive("b3")

    assert get_cell_names(run, run.create_snapshot().explanation.other_updated_entries) == []


def test_trace_explanation_after_third_step_lists_earlier_entries():
    run = start(method="sarsa-lambda")
    run.drive("b3")

    run.undo()

    assert get_cell_names(run, run.create_snapshot().explanation.other_updated_entries) == ["9,8", "9,9"]


def test_logged_sarsa_run_with_unknown_next_action_explains_latest_update():
    problem = start(method="sarsa", alpha=0.5).process.problem
    zeros = np.zeros(1, int)
    recording = Recording(
        states=np.array([[-0.5, 0.0]]),
        state_indices=zeros,
        actions=zeros,
        rewards=np.array([-3.0]),
        next_state_indices=zeros,
        terminal_mask=np.array([False]),
        episode_end_mask=np.array([False]),
    )
    logged_updates = LoggedUpdates(
        title="script",
        is_running=True,
        cells=zeros,
        next_cells=zeros,
        new_values=zeros,
        tolerances=zeros,
        source_indices=zeros,
        reset_mask=zeros,
    )
    process = LoggedUpdatesRun(logged_updates, problem._replace(recording=recording))

    process.advance_ticks(1)

    assert process.explain_last_update().step.update.new == -1.5
