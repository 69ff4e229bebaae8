"""The longer random walk of Sutton and Barto, Reinforcement Learning: An Introduction, example 7.1."""

LENGTH = 19

gamma = 1
episodes = 100
steps = 10_000
start = (LENGTH + 1) // 2
goal = LENGTH + 1


def actions(state: int) -> list[str]:
    return ["left", "right"] if 0 < state < goal else []


def outcomes(state: int, action: str) -> list[tuple[float, int, float]]:
    next_state = state + 1 if action == "right" else state - 1
    reward = {0: -1, goal: 1}.get(next_state, 0)
    return [(1, next_state, reward)]
