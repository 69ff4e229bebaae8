"""User-defined reward expressions."""

import itertools
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest
from support import compute_reference_step, create_trained_run, get_fingerprint

from hillcar_tui import BadInput, load, save, start
from hillcar_tui.core.expressions import parse_formula
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.jit import dispatch
from hillcar_tui.simulation.analysis.optimal_values import find_optimal_episode

MATH_FUNCTION_NAMES = ("sqrt", "exp", "log", "sin", "cos", "tanh")
MATH_NAMESPACE = {name: getattr(math, name) for name in (*MATH_FUNCTION_NAMES, "pi")}
OPERATORS = ("+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==")


def generate_expression(rng, depth):
    """Return a random expression, nested at most `depth` deep, that is valid in Python and as a formula."""
    if depth == 0:
        return rng.choice(["x", "xdot", "u", "2", "0.5", "pi"])
    left = generate_expression(rng, depth - 1)
    right = generate_expression(rng, rng.randrange(depth))
    binary_operation = f"({left}{rng.choice(OPERATORS)}{right})"
    variadic_call = f"{rng.choice(['min', 'max'])}({left},{right},1)"
    unary_call = f"{rng.choice(['abs', *MATH_FUNCTION_NAMES])}({left})"
    return rng.choice([binary_operation, variadic_call, f"(-{left})", binary_operation, unary_call])


def test_formula_with_random_expressions_matches_python_eval():
    rng = random.Random(0)
    defined_count = 0

    for _ in range(3000):
        expression = generate_expression(rng, depth=3)
        variables = {name: rng.uniform(-2, 2) for name in ("x", "xdot", "u")}
        actual = parse_formula(expression, list(variables)).compute_value(*variables.values())
        if math.isnan(actual):
            continue  # A formula may be undefined where Python gives a complex or a huge value.
        assert actual == eval(expression, MATH_NAMESPACE | variables), expression
        defined_count += 1

    assert defined_count > 2500


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("__import__('os').getcwd()", "is none of"),
        ("x.real", "is none of"),
        ("v", "'v' is none of x, xdot, u"),
        ("2x", "write each product with"),
        ("", "syntax is invalid"),
        ("1/x", "no finite value at x = 0"),
        ("log(xdot)", "no finite value"),
        ("9^9^9^9", "no finite value"),
        ("x+" * 200 + "x", "longer than"),
        ("1+(" * 7 + "x" + ")" * 7, "nested too deeply"),
    ],
)
def test_start_invalid_reward_expression_raises_with_cause(expression, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        start(reward=expression)


def test_act_with_unicode_reward_expression_returns_its_value(interpreter_only):
    run = start(reward="x − 0.1·abs(ẋ) + u/4", steps=9)

    assert run.act("back").reward == pytest.approx(-0.5 - 0.0603984 - 0.25)


def test_optimal_episode_with_custom_reward_matches_brute_force(interpreter_only):
    def compute_return(controls):
        x = -0.5
        xdot = 0.0
        total_reward = 0.0
        for u in controls:
            x, xdot = compute_reference_step(x, xdot, u)
            total_reward += 10 * xdot**2 + u / 4
        return total_reward

    expected_return = max(map(compute_return, itertools.product((-1, 1), repeat=9)))
    run = start(reward="x − 0.1·abs(ẋ) + u/4", steps=9).variant(reward="10*xdot^2 + u/4")

    assert find_optimal_episode(run.config).total_reward == pytest.approx(expected_return)


def test_value_iteration_with_constant_reward_matches_geometric_series(interpreter_only):
    run = create_trained_run(method="value-iteration", bins="5x5", gamma=0.5, reward=3)

    assert run.tables.values == pytest.approx(6)


@pytest.mark.parametrize(("settings", "expected_reward"), [({}, -1), ({"reward": "u - 1"}, -2)])
def test_classic_car_act_returns_configured_reward(interpreter_only, settings, expected_reward):
    assert start("classic-car", **settings).act("back").reward == expected_reward


@pytest.mark.slow
def test_train_with_expression_equivalent_to_default_gives_same_q_table():
    run = create_trained_run(reward="1*x + 0*sqrt(abs(xdot))")

    assert np.array_equal(run.tables.q, create_trained_run().tables.q)


def test_save_and_load_with_custom_reward_preserves_expression(interpreter_only):
    expression = "1*x + 0*sqrt(abs(xdot))"
    save(create_trained_run(reward=expression, episodes=5), "run.npz")

    assert load("run.npz").settings.reward == expression


def test_drive_command_with_leading_minus_in_reward_applies_expression(hillcar, interpreter_only):
    assert hillcar.run_json("drive b --reward -abs(u)")["episode"]["rewards"] == [-1]


def test_sweep_command_with_comma_inside_reward_keeps_expression_intact(hillcar, interpreter_only):
    rows = hillcar.run_json("sweep --seeds 1 --episodes 1 --vary reward=min(1,2),3")["rows"]

    assert [row["greedy_return"] for row in rows] == [[20], [60]]


def test_reward_adjacent_value_from_custom_expression_is_first_step_value():
    assert SETTINGS["reward"].get_adjacent_value("2*x", 1) == "x"


PARTIALLY_UNDEFINED_REWARD = "sqrt(abs(x+0.425)-0.02)"
"""It is undefined for x in (-0.445, -0.405), which contains none of the states that validation samples."""


def parse_reported_x(message):
    return float(re.search(r"no finite value at x = (\S+),", message)[1].replace("−", "-"))


@pytest.mark.parametrize(
    "command",
    [
        "train",
        "train --json",
        "train --method approximate-q",
        "drive f3",
        "sweep --seeds 2 --episodes 50",
        "solve",
        "solve --method exhaustive --steps 6",
    ],
)
def test_command_undefined_reward_reports_x(hillcar, interpreter_only, command):
    message = hillcar.run_expecting_error(f"{command} --reward {PARTIALLY_UNDEFINED_REWARD}")

    assert -0.445 < parse_reported_x(message) < -0.405


@pytest.mark.slow
def test_train_undefined_reward_compiled_matches_interpreted(interpreter_only, monkeypatch):
    with pytest.raises(BadInput) as interpreted_error:
        create_trained_run(reward=PARTIALLY_UNDEFINED_REWARD)
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", 0)

    with pytest.raises(BadInput) as compiled_error:
        create_trained_run(reward=PARTIALLY_UNDEFINED_REWARD)

    assert str(compiled_error.value) == str(interpreted_error.value)
    assert dispatch._machine_code
    assert all(dispatch._machine_code.values())


def test_act_undefined_reward_leaves_the_run_unchanged(interpreter_only):
    run = start(reward=PARTIALLY_UNDEFINED_REWARD)
    run.act("forward")
    run.act("forward")
    expected_fingerprint = get_fingerprint(run)

    with pytest.raises(BadInput, match="no finite value"):
        run.act("forward")

    assert get_fingerprint(run) == expected_fingerprint


def test_train_undefined_reward_keeps_the_existing_save_file(hillcar, interpreter_only):
    hillcar("train --episodes 2 --save run.npz")
    expected_bytes = Path("run.npz").read_bytes()

    hillcar.run_expecting_error(f"train --reward {PARTIALLY_UNDEFINED_REWARD} --save run.npz")

    assert Path("run.npz").read_bytes() == expected_bytes


def test_train_undefined_reward_saves_the_completed_episodes(hillcar, interpreter_only):
    # The reward is undefined only near x = 0.213, which the car reaches after it has learned to climb.
    reward = "x+0*sqrt(abs(x-0.213)-0.001)"

    message = hillcar.run_expecting_error(f"train --reward {reward} --save run.npz")

    saved_run = load("run.partial.npz")
    assert "run.partial.npz" in message
    assert not Path("run.npz").exists()
    with pytest.raises(BadInput, match="no finite value"):
        saved_run.step()
    expected_run = start()
    expected_run.advance_ticks(saved_run.tick)
    assert saved_run.tables.q.tolist() == expected_run.tables.q.tolist()
