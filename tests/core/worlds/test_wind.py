"""Tests that a wind is inferred from a grid's transitions, and from nothing else."""

import numpy as np
import pytest

from hillcar_tui import load, save, start

ACTION_OFFSETS = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
ROW_COUNT = 5


def create_windy_world(winds, teleport_origin=None):
    """Return a world with `winds`, in which every move from `teleport_origin` leads to the square 0,0."""

    def list_outcomes(state, action):
        if state == teleport_origin:
            return [(1, (0, 0), -1)]
        row, column = state
        row_offset, column_offset = ACTION_OFFSETS[action]
        next_row = min(max(row + row_offset - winds[column], 0), ROW_COUNT - 1)
        next_column = min(max(column + column_offset, 0), len(winds) - 1)
        return [(1, (next_row, next_column), -1)]

    return {
        "start": (0, 0),
        "states": [(row, column) for row in range(ROW_COUNT) for column in range(len(winds))],
        "actions": lambda state: list(ACTION_OFFSETS),
        "outcomes": list_outcomes,
    }


def get_winds(run):
    return tuple(run.world.get_layout(run.world.start_state).column_winds)


def test_column_winds_in_windy_equal_the_textbook():
    assert get_winds(start("windy")) == (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)


def test_column_winds_with_zero_multiplier_are_empty():
    assert get_winds(start("windy", wind=0)) == ()


@pytest.mark.parametrize("seed", range(5))
def test_column_winds_in_user_world_equal_its_random_winds(seed):
    winds = (0, 0, 1, *np.random.default_rng(seed).integers(-2, 3, size=3).tolist())

    assert get_winds(start(create_windy_world(winds))) == winds


def test_column_winds_with_teleport_are_empty():
    world = create_windy_world((0, 0, 0, 0), teleport_origin=(3, 1))

    assert get_winds(start(world)) == ()


def test_column_winds_after_save_and_load_are_unchanged():
    save(start("windy"), "windy.npz")

    assert get_winds(load("windy.npz")) == (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
