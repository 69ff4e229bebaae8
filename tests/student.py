"""Simulates students' solutions to the assignment, in every valid interpretation and with every known bug.

It shares no code with hillcar. It is compiled, because Python takes half a second to train one table.
"""

import itertools
import math
from typing import NamedTuple

import numba
import numpy as np

DISCRETIZATIONS = ("ceil", "round", "argmin", "int", "floor division", "digitize - 1", "digitize")
DYNAMICS_MODES = ("free", "snapped", "exact start", "looked up again")
INTERPRETATIONS = list(itertools.product(DISCRETIZATIONS, DYNAMICS_MODES, ("real", "grid"), (20, 19)))
BUGS = (
    "none", "no-discount", "discounted-reward", "missing-brackets", "alpha-swapped", "max-of-old-state",
    "min-for-max", "argmax-for-max", "argmax-for-max/from 1", "no-max", "sarsa", "reward-of-old-state",
    "wrong-action-updated", "wrong-action-updated/read too", "softmax-flipped", "table-reset",
    "state-not-reset", "too-few-episodes/100", "too-few-episodes/1000",
)  # fmt: skip
EPISODE_COUNTS_BY_BUG = {"table-reset": 1, "too-few-episodes/100": 100, "too-few-episodes/1000": 1000}

# The compiled functions take indices into the tuples above, because strings are slow to compile.
CEIL, ROUND, ARGMIN, INT, FLOOR_DIVISION, DIGITIZE_MINUS_ONE, DIGITIZE = range(len(DISCRETIZATIONS))
CONTINUOUS, SNAPPED, SNAPPED_EXACT_START, SNAPPED_SECOND_LOOKUP = range(len(DYNAMICS_MODES))
NO_DISCOUNT = BUGS.index("no-discount")
DISCOUNTED_REWARD = BUGS.index("discounted-reward")
MISSING_BRACKETS = BUGS.index("missing-brackets")
ALPHA_SWAPPED = BUGS.index("alpha-swapped")
MAX_OF_OLD_STATE = BUGS.index("max-of-old-state")
MIN_FOR_MAX = BUGS.index("min-for-max")
ARGMAX_FOR_MAX = BUGS.index("argmax-for-max")
ONE_BASED_ARGMAX = BUGS.index("argmax-for-max/from 1")
NO_MAX = BUGS.index("no-max")
SARSA = BUGS.index("sarsa")
REWARD_OF_OLD_STATE = BUGS.index("reward-of-old-state")
WRONG_ACTION_WRITTEN = BUGS.index("wrong-action-updated")
WRONG_ACTION_READ_AND_WRITTEN = BUGS.index("wrong-action-updated/read too")
SOFTMAX_FLIPPED = BUGS.index("softmax-flipped")
STATE_NOT_RESET = BUGS.index("state-not-reset")


class TrainingConfig(NamedTuple):
    discretization: int
    dynamics: int
    has_grid_reward: bool
    step_count: int
    bug: int
    alpha: float
    gamma: float
    friction: float
    epsilon: float
    """NaN selects softmax exploration."""
    temperature: float
    alpha_decay: float
    explore_decay: float


@numba.njit(_nrt=False)
def find_cell_index(value, points, discretization):
    """Return the index of `value` on the axis `points`, by the method `DISCRETIZATIONS[discretization]`."""
    point_count = len(points)
    low = points[0]
    high = points[-1]
    if discretization == CEIL:
        return math.ceil((value - low) / (high - low) * (point_count - 1) - 0.5)
    if discretization == ROUND:
        return round((value - low) / (high - low) * (point_count - 1))
    if discretization == INT:
        return min(int((value - low) / (high - low) * point_count), point_count - 1)
    if discretization == FLOOR_DIVISION:
        return min(int((value - low) // ((high - low) / point_count)), point_count - 1)
    if discretization == ARGMIN:
        nearest_index = 0
        for index in range(point_count):
            if abs(points[index] - value) < abs(points[nearest_index] - value):
                nearest_index = index
        return nearest_index

    lower_point_count = 0
    for index in range(point_count):
        if points[index] <= value:
            lower_point_count += 1
    if discretization == DIGITIZE_MINUS_ONE:
        return lower_point_count - 1
    return min(lower_point_count, point_count - 1)


@numba.njit(_nrt=False)
def select_next_value(back_q, forward_q, action, next_action, bug):
    """Return the term that stands for max Q(s′,·) in a program with `bug`."""
    if bug == MIN_FOR_MAX:
        return min(back_q, forward_q)
    if bug == ARGMAX_FOR_MAX:
        return 1.0 if forward_q > back_q else 0.0
    if bug == ONE_BASED_ARGMAX:
        return 2.0 if forward_q > back_q else 1.0
    if bug == NO_MAX:
        return forward_q if action else back_q
    if bug == SARSA:
        return forward_q if next_action else back_q
    return max(back_q, forward_q)


@numba.njit(_nrt=False)
def compute_new_q(old_q, reward, next_value, alpha, gamma, bug):
    """Return the updated Q(s,a) in a program with `bug`."""
    if bug == NO_DISCOUNT:
        return (1 - alpha) * old_q + alpha * (reward + next_value)
    if bug == DISCOUNTED_REWARD:
        return (1 - alpha) * old_q + alpha * (gamma * (reward + next_value))
    if bug == MISSING_BRACKETS:
        return (1 - alpha) * old_q + (alpha * reward + gamma * next_value)
    if bug == ALPHA_SWAPPED:
        alpha = 1 - alpha
    return (1 - alpha) * old_q + alpha * (reward + gamma * next_value)


@numba.njit(_nrt=False, error_model="numpy")
def run_training_loop(q, x_points, xdot_points, cell_x, cell_xdot, uniform_samples, config):
    """Train `q` in place. `cell_x` and `cell_xdot` hold the values that represent each cell."""
    bug = config.bug
    alpha = config.alpha
    epsilon = config.epsilon
    temperature = config.temperature
    x = xdot = 0.0
    i = j = 0
    for episode in range(len(uniform_samples)):
        if episode == 0 or bug != STATE_NOT_RESET:
            x = -0.5
            xdot = 0.0
            i = find_cell_index(x, x_points, config.discretization)
            j = find_cell_index(xdot, xdot_points, config.discretization)
            if config.dynamics in (SNAPPED, SNAPPED_SECOND_LOOKUP):
                x = cell_x[i]
                xdot = cell_xdot[j]
            if config.dynamics == SNAPPED_SECOND_LOOKUP:
                i = find_cell_index(x, x_points, config.discretization)
                j = find_cell_index(xdot, xdot_points, config.discretization)

        next_action = 0
        for step in range(config.step_count):
            advantage = q[i, j, 1] - q[i, j, 0]
            if math.isnan(epsilon):
                forward_probability = 1 / (1 + math.exp(-advantage / temperature))
            elif advantage > 0:
                forward_probability = epsilon / 2 + (1 - epsilon)
            else:
                forward_probability = epsilon / 2
            if bug == SOFTMAX_FLIPPED:
                forward_probability = 1 - forward_probability
            action = int(uniform_samples[episode, step] < forward_probability)
            if bug == SARSA and step > 0:
                action = next_action

            previous_reward = cell_x[i] if config.has_grid_reward else x
            u = 2 * action - 1
            acceleration = -3 * 9.8 * math.cos(3 * x) + u * 0.2 / 0.02 - config.friction * xdot
            x = min(max(x + 0.05 * xdot, -1.5), 0.5)
            xdot = min(max(xdot + 0.05 * acceleration, -5.0), 5.0)
            next_i = find_cell_index(x, x_points, config.discretization)
            next_j = find_cell_index(xdot, xdot_points, config.discretization)
            reward = cell_x[next_i] if config.has_grid_reward else x
            if bug == REWARD_OF_OLD_STATE:
                reward = previous_reward
            if config.dynamics != CONTINUOUS:
                x = cell_x[next_i]
                xdot = cell_xdot[next_j]
            if config.dynamics == SNAPPED_SECOND_LOOKUP:
                next_i = find_cell_index(x, x_points, config.discretization)
                next_j = find_cell_index(xdot, xdot_points, config.discretization)

            back_q = q[i, j, 0] if bug == MAX_OF_OLD_STATE else q[next_i, next_j, 0]
            forward_q = q[i, j, 1] if bug == MAX_OF_OLD_STATE else q[next_i, next_j, 1]
            if bug == SARSA:
                next_action = int(uniform_samples[episode, step + 1] < 1 / (1 + math.exp(back_q - forward_q)))
            next_value = select_next_value(back_q, forward_q, action, next_action, bug)
            read_action = 1 - action if bug == WRONG_ACTION_READ_AND_WRITTEN else action
            written_action = 1 - action if bug == WRONG_ACTION_WRITTEN else read_action
            old_q = q[i, j, read_action]
            q[i, j, written_action] = compute_new_q(old_q, reward, next_value, alpha, config.gamma, bug)
            i = next_i
            j = next_j

        alpha *= config.alpha_decay
        epsilon *= config.explore_decay
        temperature *= config.explore_decay


def compute_cell_values(points, discretization):
    """Return the value that represents each cell: its bin's center for equal bins, and else its point."""
    if discretization in ("int", "floor division"):
        return points[0] + (np.arange(len(points)) + 0.5) * (points[-1] - points[0]) / len(points)
    return points


def train_student_table(
    discretization="argmin",
    dynamics="free",
    reward="real",
    steps=20,
    bug="none",
    seed=0,
    *,
    shape=(20, 20),
    episodes=10_000,
    alpha=0.1,
    gamma=0.95,
    friction=0.5,
    uniform_samples=None,
    epsilon=None,
    temperature=1.0,
    initial=0.0,
    alpha_decay=1.0,
    explore_decay=1.0,
):
    """Return Q[x, ẋ, u], with u = −1 first. Exploration is ε-greedy if `epsilon` is set, and else softmax."""
    if uniform_samples is None:
        episode_count = EPISODE_COUNTS_BY_BUG.get(bug, episodes)
        uniform_samples = np.random.RandomState(seed).rand(episode_count, steps + 1)
    # Converting to float gives every call the same numba signature, so the loop is compiled once.
    config = TrainingConfig(
        discretization=DISCRETIZATIONS.index(discretization),
        dynamics=DYNAMICS_MODES.index(dynamics),
        has_grid_reward=reward == "grid",
        step_count=steps,
        bug=BUGS.index(bug),
        alpha=float(alpha),
        gamma=float(gamma),
        friction=float(friction),
        epsilon=math.nan if epsilon is None else float(epsilon),
        temperature=float(temperature),
        alpha_decay=float(alpha_decay),
        explore_decay=float(explore_decay),
    )
    x_points = np.linspace(-1.5, 0.5, shape[0])
    xdot_points = np.linspace(-5, 5, shape[1])
    cell_x = compute_cell_values(x_points, discretization)
    cell_xdot = compute_cell_values(xdot_points, discretization)
    q = np.full((*shape, 2), float(initial))
    run_training_loop(q, x_points, xdot_points, cell_x, cell_xdot, uniform_samples, config)
    return q


class SettingDistribution(NamedTuple):
    selection_weight: float
    low: float
    high: float


SETTING_DISTRIBUTIONS = {
    "alpha": SettingDistribution(selection_weight=3, low=0.01, high=1.0),
    "gamma": SettingDistribution(selection_weight=3, low=0.001, high=0.5),
    "episodes": SettingDistribution(selection_weight=3, low=100, high=50_000),
    "steps": SettingDistribution(selection_weight=1, low=10, high=200),
    "epsilon": SettingDistribution(selection_weight=2, low=0.01, high=1.0),
    "temperature": SettingDistribution(selection_weight=1, low=0.1, high=10.0),
    "initial": SettingDistribution(selection_weight=0.5, low=1.0, high=20.0),
    "alpha_decay": SettingDistribution(selection_weight=0.5, low=0.0001, high=0.001),
    "explore_decay": SettingDistribution(selection_weight=0.5, low=0.0001, high=0.001),
}
"""For γ and the decays, the bounds apply to 1 − value. For Q₀ they apply to |value|."""


def sample_other_settings(rng):
    """Draw keywords for `train_student_table` that change one to three settings, each log-uniformly."""
    weights = np.array([distribution.selection_weight for distribution in SETTING_DISTRIBUTIONS.values()])
    setting_count = rng.choice([1, 1, 2, 3])
    names = rng.choice(list(SETTING_DISTRIBUTIONS), setting_count, replace=False, p=weights / weights.sum())
    settings = {}
    for name in names.tolist():
        distribution = SETTING_DISTRIBUTIONS[name]
        value = math.exp(rng.uniform(*np.log([distribution.low, distribution.high])))
        if name in ("episodes", "steps"):
            value = round(value)
        elif name in ("gamma", "alpha_decay", "explore_decay"):
            value = 1 - value
        elif name == "initial":
            value *= rng.choice([-1, 1])
        settings[name] = value
    return settings
