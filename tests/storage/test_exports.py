"""Exported tables and episodes."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from support import create_trained_run

pytestmark = pytest.mark.usefixtures("interpreter_only")


def read_mat_q_table(file_name):
    return loadmat(file_name)["Q"]


def read_csv_q_table(file_name):
    return np.loadtxt(file_name, delimiter=",", skiprows=1)[:, 4:].reshape(6, 4, 2)


@pytest.mark.parametrize(
    ("file_name", "read_q_table"),
    [("q.csv", read_csv_q_table), ("q.npy", np.load), ("q.mat", read_mat_q_table)],
)
def test_table_export_in_each_format_equals_the_q_table(hillcar, file_name, read_q_table):
    expected_q = create_trained_run(episodes=30, bins="6x4").tables.q.reshape(6, 4, 2)

    hillcar(f"train --episodes 30 --bins 6x4 --table {file_name} --json")

    np.testing.assert_array_equal(read_q_table(file_name), expected_q)


def test_csv_export_with_formula_as_state_name_escapes_it(hillcar):
    Path("grid.toml").write_text('grid = "S =cmd() 1"')

    hillcar("solve --world grid.toml --table q.csv --csv run.csv")

    assert "'=cmd()" in Path("q.csv").read_text()
    assert "'=cmd()" in Path("run.csv").read_text()


@pytest.mark.parametrize(
    ("world", "script"), [("book", "north2 east"), ("pacman", "up down left"), ("pacman-maze", "left3")]
)
def test_episode_export_when_replayed_gives_the_same_q_values(hillcar, world, script):
    expected_q = hillcar.run_json(f"drive {script} --world {world} --csv moves.csv")["q"]

    assert hillcar.run_json(f"replay moves.csv --world {world}")["q"] == expected_q
