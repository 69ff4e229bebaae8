"""`hillcar watch` gives the verdict "wrong" only on conclusive evidence."""

from pathlib import Path

import homework
import pytest

CORRIDOR_SCRIPT = """\
import random
import numpy as np
random.seed(0)
q = {table}
for episode in range(100):
    state = 0
    for step in range(30):
        action = random.randrange({action_count})
        next_state = min(max(state + (1 if action == 1 else -1), 0), 19)
        reward = {reward}
        q[state][action] += {alpha} * (reward + max(q[next_state]) - q[state][action])
        state = next_state
"""
NUMBA_SCRIPT = """\
import numba
from numba import njit as compile_function
@compile_function
def fill(array, value): array[0, 0] = value
def increment(array, value): array[0, 0] += value
scratch = __import__("numpy").zeros((2, 2))
fill(scratch, 1.0)
numba.njit(increment)(scratch, 1.0)
assert scratch[0, 0] == 2
"""


def write_script_with_policy(policy):
    script = homework.generate_script(episodes=300)
    Path("homework.py").write_text(script.replace("a = choose(here)", f"a = {policy}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "action_count", "reward", "alpha"),
    [
        ("np.zeros((20, 4))", 4, "float(next_state == 19)", 0.5),
        ("np.zeros((20, 2))", 2, "0.0", 0.1),
        ("np.zeros((400, 2))", 2, "-1", 1),
        ("np.zeros((20, 2), int)", 2, "-1", 0.1),
        ("[[0.0] * 6 for _ in range(20)]", 6, "-1", 0.9),
    ],
)
def test_watch_other_world_is_unrecognised(hillcar, table, action_count, reward, alpha):
    script = CORRIDOR_SCRIPT.format(table=table, action_count=action_count, reward=reward, alpha=alpha)
    Path("corridor.py").write_text(script)

    result = hillcar.run_json("watch corridor.py", code=1)

    assert result["verdict"] == "unrecognised"
    assert result["mistake"] is None
    assert result["first_wrong_step"] is None
    assert "corridor.py is not the hill" in result["lines"][0]


@pytest.mark.slow
def test_watch_other_world_with_results_array_reports_world_mismatch(hillcar):
    script = CORRIDOR_SCRIPT.format(table="np.zeros((20, 4))", action_count=4, reward="-1", alpha=0.5)
    results = "results = np.zeros((2, 60), int)\nfor episode in range(60): results[0, episode] = episode % 3"
    Path("corridor.py").write_text(script + results)

    assert "is not the hill" in hillcar.run_json("watch corridor.py", code=1)["lines"][0]


@pytest.mark.parametrize(("shape", "exit_code"), [((20, 20, 2), 1), ((200, 4), 2)])
def test_watch_final_table_of_other_world_is_not_wrong(hillcar, shape, exit_code):
    Path("other.py").write_text(f"import numpy as np\nQ = np.arange(800.0).reshape({shape})")

    result = hillcar.run_json("watch other.py", code=exit_code)

    assert result["verdict"] != "wrong"
    assert "the hill" in " ".join(result["lines"])


def test_watch_numba_in_a_comment_is_traced(hillcar):
    homework.write_script(imports="# TODO: try numba later", episodes=30)

    assert hillcar.run_json("watch homework.py")["updates"] == 600


@pytest.mark.slow
def test_watch_script_with_compiled_helpers_is_traced(hillcar):
    homework.write_script(imports=NUMBA_SCRIPT, episodes=30)

    assert hillcar.run_json("watch homework.py --timeout 120")["updates"] == 600


@pytest.mark.parametrize("policy", ["0", "1"])
def test_watch_constant_policy_is_unrecognised(hillcar, policy):
    write_script_with_policy(policy)

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["verdict"] == "unrecognised"
    assert result["mistake"] is None
    assert "one action only" in result["cause"]


def test_watch_biased_random_policy_is_unrecognised(hillcar):
    write_script_with_policy("int(random.random() < 0.8)")

    assert hillcar.run_json("watch homework.py", code=1)["verdict"] == "unrecognised"


def test_watch_epsilon_greedy_on_minimum_q_reports_flipped_softmax(hillcar):
    write_script_with_policy("random.randrange(2) if random.random() < 0.2 else here.index(min(here))")

    assert hillcar.run_json("watch homework.py", code=1)["mistake"] == "softmax-flipped"


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"table": "array", "create_table": "Q = np.full((20, 20, 2), 0)"},
        {"update": f"int({homework.CORRECT_UPDATE})"},
    ],
)
def test_watch_integer_table_is_wrong(hillcar, options):
    result = hillcar.run_json(f"watch {homework.write_script(episodes=30, **options)}", code=1)

    assert result["verdict"] == "wrong"
    assert "whole numbers" in result["cause"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"reward": "float(x2 >= 0.5)"},
        {"reward": "-1", "alpha": 1, "gamma": 1},
        {"reward": "x2 + 10 * (x2 >= 0.5)", "steps": 40, "stop_condition": "x >= 0.5"},
        {"steps": 100_000, "stop_condition": "x >= 0.5", "episodes": 20},
        {"episodes": 1, "reward": "3 * x2"},
    ],
    ids=["sparse reward", "integer values", "goal bonus", "no step limit", "one episode"],
)
def test_watch_correct_update_on_a_changed_task_is_unrecognised(hillcar, options):
    assert hillcar.run_json(f"watch {homework.write_script(**options)}", code=1)["verdict"] == "unrecognised"


def test_watch_eof_error_from_a_file_is_reported_as_an_exception(hillcar):
    homework.write_script(after="import pickle; pickle.loads(b'')", episodes=30)

    result = hillcar.run_json("watch homework.py", code=1)

    assert result["verdict"] == "unrecognised"
    assert "EOFError" in result["error"]
