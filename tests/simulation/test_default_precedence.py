"""The precedence of a method's defaults and the settings in a world file."""

from pathlib import Path

import pytest
from support import create_trained_run

from hillcar_tui import load, save, start

pytestmark = pytest.mark.usefixtures("interpreter_only")

TABLE = "state,action,next_state,reward\nhome,rest,home,4\n"
WORLD_FILES = {
    "world.csv": "# gamma = 0.5\n" + TABLE,
    "world.toml": 'gamma = 0.5\ngrid = "S . 1"\n',
    "world.py": "gamma = 0.5\nstart = 0\nactions = lambda s: [0]\noutcomes = lambda s, a: [(1, 0, 4)]\n",
}


@pytest.fixture(params=WORLD_FILES)
def world_file(request):
    Path(request.param).write_text(WORLD_FILES[request.param])
    return request.param


def test_finite_horizon_with_gamma_in_file_uses_it(world_file):
    assert start(world_file, method="finite-horizon").settings.gamma == 0.5


def test_finite_horizon_with_gamma_in_file_and_keyword_uses_the_keyword(world_file):
    assert start(world_file, method="finite-horizon", gamma=0.25).settings.gamma == 0.25


def test_finite_horizon_after_save_and_load_uses_gamma_from_file(world_file):
    save(start(world_file), "run.npz")

    assert load("run.npz").variant(method="finite-horizon").settings.gamma == 0.5


@pytest.mark.parametrize(("comment", "expected"), [("# gamma = 0.5\n", 4 + 2 + 1), ("", 4 + 4 + 4)])
def test_finite_horizon_value_is_discounted_only_if_the_file_gives_gamma(comment, expected):
    Path("world.csv").write_text(comment + TABLE)

    run = create_trained_run("world.csv", method="finite-horizon", steps=3)

    assert run.tables.values == pytest.approx([expected])


@pytest.mark.parametrize("world", ["book", "discount", "robot", "car-rental", "gym:FrozenLake-v1"])
def test_finite_horizon_in_built_in_world_is_undiscounted(world):
    assert start(world, method="finite-horizon").settings.gamma == 1
