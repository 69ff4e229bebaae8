"""Four of the textbook's figures, computed in the usual way: Python loops over NumPy tables."""

import numpy as np

ACTION_OFFSETS = ((-1, 0), (1, 0), (0, -1), (0, 1))
CLIFF_START = (3, 0)
CLIFF_GOAL = (3, 11)
MAZE_START = (2, 0)
MAZE_GOAL = (0, 8)
MAZE_WALLS = [(1, 2), (2, 2), (3, 2), (4, 5), (0, 7), (1, 7), (2, 7)]


def choose_epsilon_greedy(values, epsilon=0.1):
    if np.random.binomial(1, epsilon):
        return np.random.choice(len(values))
    return np.random.choice([action for action, value in enumerate(values) if value == np.max(values)])


def apply_grid_action(state, action, row_count, column_count):
    row_offset, column_offset = ACTION_OFFSETS[action]
    row = min(max(state[0] + row_offset, 0), row_count - 1)
    column = min(max(state[1] + column_offset, 0), column_count - 1)
    return row, column


def sample_walk_step():
    return 1 if np.random.binomial(1, 0.5) else -1


def compute_rms_error(values, true_values):
    return np.sqrt(np.mean((values - true_values) ** 2))


def compute_random_walk_errors(run_count=100):
    true_values = np.arange(1, 6) / 6
    errors = np.zeros((3, 100))
    for series, alpha in enumerate((0.05, 0.1, 0.15)):
        for _ in range(run_count):
            values = np.array([0, *[0.5] * 5, 0])
            for episode in range(100):
                state = 3
                while 0 < state < 6:
                    next_state = state + sample_walk_step()
                    reward = 1 if next_state == 6 else 0
                    values[state] += alpha * (reward + values[next_state] - values[state])
                    state = next_state
                errors[series, episode] += compute_rms_error(values[1:6], true_values)
    return errors / run_count


def run_cliff_episode(q, use_sarsa):
    episode_return = 0
    state = CLIFF_START
    action = choose_epsilon_greedy(q[state])
    while state != CLIFF_GOAL:
        next_state = apply_grid_action(state, action, 4, 12)
        reward = -1
        if next_state[0] == 3 and 0 < next_state[1] < 11:
            next_state = CLIFF_START
            reward = -100
        if use_sarsa:
            next_action = choose_epsilon_greedy(q[next_state])
            q[state][action] += 0.5 * (reward + q[next_state][next_action] - q[state][action])
        else:
            q[state][action] += 0.5 * (reward + np.max(q[next_state]) - q[state][action])
            next_action = choose_epsilon_greedy(q[next_state])
        state = next_state
        action = next_action
        episode_return += reward
    return episode_return


def compute_cliff_returns(run_count=50):
    returns = np.zeros((2, 500))
    for series, use_sarsa in enumerate((False, True)):
        for _ in range(run_count):
            q = np.zeros((4, 12, 4))
            for episode in range(500):
                returns[series, episode] += run_cliff_episode(q, use_sarsa)
    return returns / run_count


def run_n_step_episode(values, n, alpha):
    states = [10]
    rewards = [0]
    terminal_time = np.inf
    time = 0
    while time - n < terminal_time - 1:
        time += 1
        if time < terminal_time:
            states.append(states[-1] + sample_walk_step())
            rewards.append({0: -1, 20: 1}.get(states[-1], 0))
            if states[-1] in (0, 20):
                terminal_time = time
        update_time = time - n
        if update_time >= 0:
            target = sum(rewards[update_time + 1 : int(min(terminal_time, time)) + 1])
            if time < terminal_time:
                target += values[states[time]]
            values[states[update_time]] += alpha * (target - values[states[update_time]])


def compute_long_walk_errors(run_count=100):
    true_values = np.arange(-9, 10) / 10
    alphas = (0.05, 0.1, 0.15, 0.2, 0.25, *np.arange(3, 11) / 10)
    errors = np.zeros((6, len(alphas)))
    for exponent, alpha_index in np.ndindex(errors.shape):
        for _ in range(run_count):
            values = np.zeros(21)
            for _ in range(10):
                run_n_step_episode(values, 2**exponent, alphas[alpha_index])
                errors[exponent, alpha_index] += compute_rms_error(values[1:20], true_values)
    return errors / (10 * run_count)


def run_dyna_episode(q, model, planning_steps):
    step_count = 0
    state = MAZE_START
    while state != MAZE_GOAL:
        action = choose_epsilon_greedy(q[state])
        next_state = apply_grid_action(state, action, 6, 9)
        if next_state in MAZE_WALLS:
            next_state = state
        model[state, action] = next_state
        known_pairs = list(model)
        sampled_pairs = [known_pairs[np.random.choice(len(known_pairs))] for _ in range(planning_steps)]
        for s, a in [(state, action), *sampled_pairs]:
            reward = 1 if model[s, a] == MAZE_GOAL else 0
            q[s][a] += 0.1 * (reward + 0.95 * np.max(q[model[s, a]]) - q[s][a])
        state = next_state
        step_count += 1
    return step_count


def compute_dyna_maze_steps(run_count=30):
    step_counts = np.zeros((3, 50))
    for series, planning_steps in enumerate((0, 5, 50)):
        for _ in range(run_count):
            q = np.zeros((6, 9, 4))
            model = {}
            for episode in range(50):
                step_counts[series, episode] += run_dyna_episode(q, model, planning_steps)
    return step_counts / run_count
