"""Tests for a world, a rule or a Gymnasium module that imports a sibling module."""

import sys
from pathlib import Path

import gymnasium
import pytest
from support import create_trained_run

from hillcar_tui import start

pytestmark = pytest.mark.usefixtures("interpreter_only")

WORLD_SOURCE = """
from constants import REWARD
gamma = 0.5
start = 0
def actions(state): return ["go"]
def outcomes(state, action): yield 1, 0, REWARD
"""
GYM_MODULE_SOURCE = """
import gymnasium
from constants import REWARD
gymnasium.register(
    "Pond-v0",
    entry_point="gymnasium.envs.toy_text:FrozenLakeEnv",
    kwargs={"desc": ["SF", "HG"], "is_slippery": False, "reward_schedule": (REWARD, 0, 0)},
)
"""


@pytest.fixture(autouse=True)
def unregister_test_environment():
    yield
    gymnasium.registry.pop("Pond-v0", None)


def write_project(directory, file_name, source, reward):
    directory = Path(directory)
    directory.mkdir(exist_ok=True)
    (directory / "constants.py").write_text(f"REWARD = {reward}\n")
    (directory / file_name).write_text(source)
    return str(directory / file_name)


def solve_first_state(world, **settings):
    return create_trained_run(world, method="value-iteration", **settings).tables.values[0]


def test_python_world_edited_sibling_is_imported_again():
    assert solve_first_state(write_project("a", "world.py", WORLD_SOURCE, 1)) == pytest.approx(2)
    assert solve_first_state(write_project("a", "world.py", WORLD_SOURCE, 3)) == pytest.approx(6)


def test_python_world_same_module_name_in_two_directories_stays_separate():
    first_world = write_project("a", "world.py", WORLD_SOURCE, 1)
    second_world = write_project("b", "world.py", WORLD_SOURCE, 3)

    assert solve_first_state(first_world) == pytest.approx(2)
    assert solve_first_state(second_world) == pytest.approx(6)


def test_python_world_after_reading_restores_sys_path():
    expected_path = list(sys.path)

    start(write_project("a", "world.py", WORLD_SOURCE, 1))

    assert sys.path == expected_path


def test_python_world_printing_sibling_keeps_json_valid(hillcar):
    world = write_project("a", "world.py", WORLD_SOURCE, "1; print('hello')")

    assert hillcar.run_json(f"solve --world {world}")["values"]["0"] == pytest.approx(2)


@pytest.mark.parametrize("reward", ["1 / 0", "("])
def test_python_world_broken_sibling_reports_its_line(hillcar, reward):
    world = write_project("a", "world.py", WORLD_SOURCE, reward)

    assert "world.py, line 2, in constants.py, line 1" in hillcar.run_expecting_error(
        f"solve --world {world}"
    )


def test_rule_edited_sibling_is_imported_again():
    source = "from constants import REWARD\ndef update(q, a): return q[a] + REWARD\n"
    for reward in (1, 3):
        run = start(method=write_project("a", "rule.py", source, reward))

        run.act("back")

        assert run.tables.q.max() == reward


def test_gym_module_edited_sibling_is_imported_again():
    for reward in (1, 3):
        write_project(".", "envs.py", GYM_MODULE_SOURCE, reward)

        assert solve_first_state("gym:envs:Pond-v0", gamma=0.9) == pytest.approx(0.9 * reward)
