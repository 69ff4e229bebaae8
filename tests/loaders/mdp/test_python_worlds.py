"""A Python world's settings, unused names and size limits."""

import types
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run, index_by_state_name

from hillcar_tui import BadInput, start
from hillcar_tui.loaders.world_registry import BUILTIN_DIRECTORY

pytestmark = pytest.mark.usefixtures("interpreter_only")

SELF_LOOP_TEMPLATE = """
start = 0
def actions(state): return ["go"]
def outcomes(state, action): yield 1, 0, {reward}
"""
"""With a reward of r, V = r / (1 - γ)."""


def write_self_loop_world(header, reward="1"):
    Path("loop.py").write_text(header + SELF_LOOP_TEMPLATE.format(reward=reward), encoding="utf-8")
    return "loop.py"


def solve_start_value(world, **settings):
    return index_by_state_name(create_trained_run(world, method="value-iteration", **settings))["0"]


@pytest.mark.parametrize(
    "header",
    [
        "discount = 0.5",
        "γ = 0.5",
        "Gamma = 0.5",
        "discount_factor = 0.5",
        "DISCOUNT_FACTOR = 0.5",
        "beta = 0.5",
        "GAMMA = 0.5\ngamma = GAMMA",
        "import numpy as np\ngamma = np.float32(0.5)",
        "import numpy as np\ngamma = np.array(0.5)",
        "from fractions import Fraction\ngamma = Fraction(1, 2)",
        "from math import gamma\ndiscount = 0.5",
        "discount = 0.5\ndef main(): print(discount)\nif __name__ == '__main__': main()",
    ],
)
def test_read_python_discount_alias_sets_gamma(header):
    assert solve_start_value(write_self_loop_world(header)) == pytest.approx(2)
    assert "unused" not in start("loop.py").config.summary


def test_read_python_numpy_integer_sets_steps():
    assert start(write_self_loop_world("import numpy as np\nsteps = np.int64(7)")).settings.steps == 7


def test_read_python_beta_read_by_the_model_does_not_set_gamma():
    assert solve_start_value(write_self_loop_world("beta = 0.5", reward="beta")) == pytest.approx(
        0.5 / (1 - 0.9)
    )


def test_read_python_discount_read_by_the_model_is_overridden_by_gamma():
    assert solve_start_value(
        write_self_loop_world("discount = 0.25\ngamma = 0.5", reward="discount")
    ) == pytest.approx(0.5)


def test_read_python_gamma_derived_from_a_parameter_is_recomputed():
    world = write_self_loop_world("HORIZON = 2\ngamma = 1 - 1 / HORIZON")

    assert solve_start_value(world, horizon=4) == pytest.approx(4)


@pytest.mark.parametrize(
    ("header", "reward", "expected_message"),
    [
        ("discount = 0.5", "1 - discount", "could be γ or a value of the model"),
        ("discount = 0.5\ngamma = 0.9", "1", "both set gamma"),
        ("gamma = [0.5]", "1", "gamma must be a number"),
        ("gamma = float('nan')", "1", "gamma must be a number"),
        ("", "float('nan')", "a reward must be a number"),
    ],
)
def test_read_python_ambiguous_or_invalid_value_is_rejected(hillcar, header, reward, expected_message):
    assert expected_message in hillcar.run_expecting_error(
        f"solve --world {write_self_loop_world(header, reward)}"
    )


def test_python_world_nan_start_probability_is_rejected():
    world = {
        "start": {0: np.nan},
        "actions": lambda state: ["go"],
        "outcomes": lambda state, action: [(1, 0, 1)],
    }

    with pytest.raises(BadInput, match="start must be nonnegative and sum to 1"):
        start(world)


def test_read_python_unused_names_are_listed_without_helpers():
    header = """
import math
from math import pi
SCALE = 2
TABLE = [SCALE]
gama = 0.5
ALPHA = 0.3
goal = "nowhere"
policy = {0: "go"}
_scratch = 1
WIDTH = 3
for index in range(2): pass
def get_payment(): return TABLE[0]
def is_terminal(state): return True
def draw(): print(WIDTH)
"""
    summary = start(write_self_loop_world(header, reward="get_payment()")).config.summary

    assert summary.endswith("unused variables: gama, ALPHA, goal, policy, is_terminal.")


@pytest.mark.parametrize("name", ["blackjack", "gambler", "long_walk", "windy"])
def test_read_python_builtin_file_has_no_unused_names(name):
    assert "unused" not in start(BUILTIN_DIRECTORY / f"{name}.py").config.summary


def test_python_world_object_attributes_set_gamma_and_report_unused():
    world = types.SimpleNamespace(
        start=0,
        actions=lambda state: ["go"],
        outcomes=lambda state, action: [(1, 0, 1)],
        discount=np.float32(0.5),
        terminal_states=[0],
        title="loop",
    )

    assert solve_start_value(world) == pytest.approx(2)
    assert start(world).config.summary.endswith("unused variable: terminal_states.")


@pytest.mark.parametrize(
    ("first_state", "next_state"),
    [("()", "state + (0,)"), ("()", "(state,)"), ("'a'", "state * 10"), ("1", "state * 10**50")],
)
def test_read_python_unbounded_state_size_is_rejected(first_state, next_state):
    Path("growing.py").write_text(
        f"start = {first_state}\n"
        "def actions(state): return ['go']\n"
        f"def outcomes(state, action): yield 1, {next_state}, 0\n"
    )

    with pytest.raises(BadInput, match="check that the set of states is finite"):
        start("growing.py")


def test_read_python_infinite_states_iterator_is_rejected(hillcar, monkeypatch):
    monkeypatch.setattr("hillcar_tui.loaders.mdp.validation.MAX_STATES", 2000)
    world = write_self_loop_world("import itertools\nstates = itertools.count()")

    assert "limit of 2,000 states" in hillcar.run_expecting_error(f"solve --world {world}")
