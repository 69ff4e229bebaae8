"""The gambler of Sutton and Barto, Reinforcement Learning: An Introduction, example 4.3."""

P = 0.4  # The probability of winning a stake.
TARGET = 100

gamma = 1
parts = ("capital",)
start = TARGET // 2
goal = TARGET


def actions(capital: int) -> range:
    return range(1, min(capital, TARGET - capital) + 1)


def outcomes(capital: int, stake: int) -> list[tuple[float, int, float]]:
    win_reward = 1 if capital + stake == TARGET else 0
    return [(P, capital + stake, win_reward), (1 - P, capital - stake, 0)]
