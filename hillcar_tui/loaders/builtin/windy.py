"""The windy grid of Sutton and Barto, Reinforcement Learning: An Introduction, example 6.5."""

WIND = 1  # A multiplier for COLUMN_WINDS, which are the book's values.
COLUMN_WINDS = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)

gamma = 1
alpha = 0.5
episodes = 200
steps = 10_000
note = "The wind of the column that you leave pushes you up: 0 0 0 1 1 1 2 2 1 0."
start = (3, 0)
goal = (3, 7)
states = [(row, column) for row in range(7) for column in range(10)]
ACTION_OFFSETS = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
State = tuple[int, int]


def actions(state: State) -> list[str]:
    return [] if state == goal else list(ACTION_OFFSETS)


def outcomes(state: State, action: str) -> list[tuple[float, State, float]]:
    row, column = state
    row_offset, column_offset = ACTION_OFFSETS[action]
    wind_offset = round(WIND * COLUMN_WINDS[column])
    next_row = min(max(row + row_offset - wind_offset, 0), 6)
    next_column = min(max(column + column_offset, 0), 9)
    return [(1, (next_row, next_column), -1)]
