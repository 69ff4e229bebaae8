"""For a given seed, a user's rule gives the same run or the same error, compiled or interpreted."""

import os
import subprocess
import sys
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from support import create_trained_run

from hillcar_tui import BadInput, start
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.jit import code_cache, dispatch
from hillcar_tui.jit.compilation_unit import CompilationUnit
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import inline_kernel
from hillcar_tui.jit.inlining.targets import NUMBA_TARGET

Q_LEARNING_EXPRESSION = "q[a] + alpha * (r + gamma * max(q_next) - q[a])"
PARAMETERS = "q, a, r, q_next, alpha, gamma, visits, terminal"


def write_rule(body, preamble="", parameters=PARAMETERS):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    Path("rule.py").write_text(f"{preamble}\ndef update({parameters}):\n{lines}")
    return "rule.py"


def train_rule_with_compile_threshold(monkeypatch, method, *, compile_threshold, world="hill"):
    """Return the Q-table's bytes or the error's message, and whether machine code ran."""
    monkeypatch.setattr(dispatch, "_machine_code", {})
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", compile_threshold)
    run = start(world, method=method, episodes=100)
    try:
        run.train()
        outcome = run.tables.q.tobytes()
    except BadInput as error:
        outcome = str(error)
    return outcome, run.process.tick_seconds == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "is_compilable"),
    [
        ("return q[a] + visits ** -1 * (r + gamma * max(q_next) - q[a])", True),
        ("return q[a] + alpha * r / (visits - 30)", True),
        ("return q[a] + alpha * (r + gamma * max(q_next) * ~terminal - q[a])", False),
        ("return q[a] + max(0.01, 1 / 2 ** visits) * (r + gamma * max(q_next) - q[a])", False),
    ],
)
def test_user_rule_with_compiler_enabled_matches_interpreter(monkeypatch, body, is_compilable):
    method = write_rule(body)
    expected_outcome, _ = train_rule_with_compile_threshold(
        monkeypatch, method, compile_threshold=float("inf")
    )

    outcome, is_compiled = train_rule_with_compile_threshold(monkeypatch, method, compile_threshold=0)

    assert outcome == expected_outcome
    assert is_compiled == is_compilable


def test_unbound_variable_with_compiler_enabled_raises_unbound_local_error(monkeypatch, caplog):
    monkeypatch.setattr("hillcar_tui.common.errors.logger.handlers", [])
    method = write_rule("if not terminal:\n    target = r\nreturn target")

    message, _ = train_rule_with_compile_threshold(monkeypatch, method, compile_threshold=0, world="book")

    assert "rule.py, line 5: UnboundLocalError" in message
    assert "rule.py, line 5: hillcar does not compile the variable target" in caplog.text


@pytest.mark.usefixtures("interpreter_only")
@pytest.mark.parametrize(
    "parameters",
    [
        "*, q, a, r, q_next, alpha, gamma",
        "q, a, r, /, q_next, *, alpha, gamma",
        "q, unused=3, a=0, r=0, /, q_next=None, other=4, alpha=0, gamma=0",
    ],
)
def test_user_rule_with_any_parameter_kinds_matches_builtin_q_learning(parameters):
    method = write_rule(f"return {Q_LEARNING_EXPRESSION}", parameters=parameters)

    run = create_trained_run(method=method, episodes=20)

    assert run.tables.q == pytest.approx(create_trained_run(episodes=20).tables.q)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated lazily from Python 3.14")
def test_annotation_imported_only_for_type_checking_is_ignored(monkeypatch):
    preamble = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from numpy.typing import NDArray"
    method = write_rule("return r", preamble, parameters="q: NDArray, r: float")

    _, is_compiled = train_rule_with_compile_threshold(monkeypatch, method, compile_threshold=0)

    assert is_compiled


CONSTANT_SOURCES = [
    ("from enum import IntEnum\nclass Bonus(IntEnum):\n    SIZE = {0}", "Bonus.SIZE.value"),
    ("from collections import namedtuple\nPAIR = namedtuple('Pair', 'x y')({0}, 0)", "PAIR.x"),
    ("def get_bonus(*, size={0}):\n    return size", "get_bonus()"),
    ("def close_over(size):\n    return lambda: size\nget_bonus = close_over({0})", "get_bonus()"),
    ("class Config:\n    size = {0}", "Config.size"),
    ("import numpy as np\nTABLE = np.array([{0}.0, {0}.0])", "TABLE[a]"),
    ("CONFIG = dict(size={0})", "CONFIG['size']"),
    ("import constants", "constants.get_size()"),
]


@pytest.mark.slow
def test_compiled_rule_after_editing_its_constants_uses_new_values(monkeypatch):
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", 0)
    definitions = []
    terms = []
    for index, (definition, term) in enumerate(CONSTANT_SOURCES):
        function_name = f"get_bonus_{index}"
        definitions.append(definition.replace("get_bonus", function_name))
        terms.append(term.replace("get_bonus", function_name))
    preamble_template = "\n".join(definitions)

    for size in (5, 7):
        Path("constants.py").write_text(f"SIZE = {size}\ndef get_size():\n    return SIZE\n")
        method = write_rule(f"return {' + '.join(terms)}", preamble_template.format(size))

        run = create_trained_run(method=method, episodes=5)

        assert run.process.tick_seconds == 0
        assert run.tables.q.max() == size * len(terms)


def test_user_rule_after_editing_vectorized_helper_uses_new_helper(monkeypatch):
    monkeypatch.setattr(dispatch, "COMPILE_THRESHOLD", 0)
    for size in (5, 7):
        preamble = f"from numba import vectorize\n@vectorize\ndef get_bonus(r):\n    return {size} + 0 * r"

        run = create_trained_run(method=write_rule("return get_bonus(r)", preamble), episodes=5)

        assert run.tables.q.max() == size


@pytest.mark.parametrize(
    ("preamble", "body", "expected_cause"),
    [
        ("import random", "return random.random()", "draws random numbers (random.random)"),
        ("from random import gauss", "return gauss(0, 1)", "draws random numbers (gauss)"),
        ("import numpy as np", "return np.random.rand()", "draws random numbers (np.random.rand)"),
        ("import numpy as np\nrng = np.random.default_rng(0)", "return rng.random()", "random numbers (rng)"),
        ("from numpy.random import rand\ndef noise(): return rand()", "return noise()", "numbers (rand)"),
        ("", "import numpy as np\nreturn np.random.rand()", "draws random numbers (numpy.random)"),
        ("import os", "return os.urandom(1)[0]", "draws random numbers (urandom)"),
        ("from time import time", "return time() % 1", "reads the clock (time)"),
        ("count = 0", "global count\ncount += 1\nreturn count", "keeps state between updates (count)"),
        ("import itertools\nsteps = itertools.count()", "return next(steps)", "between updates (steps)"),
        ("errors = []", "errors.append(r)\nreturn len(errors)", "uses errors, which changed"),
        ("import numpy as np\nE = np.zeros(2)", "E[a] += 1\nreturn E[a]", "uses E, which changed"),
        ("def count(n=[0]):\n n[0] += 1\n return n[0]", "return count()", "uses n, which changed"),
        ("class C:\n n = 0\nc = C()", "c.n += 1\nreturn c.n", "uses c, which changed"),
        ("", "update.n = getattr(update, 'n', 0) + 1\nreturn update.n", "which changed"),
    ],
)
@pytest.mark.parametrize("command", ["train", "sweep --seeds 2"])
@pytest.mark.usefixtures("interpreter_only")
def test_command_with_random_or_stateful_rule_reports_cause(hillcar, command, preamble, body, expected_cause):
    message = hillcar.run_expecting_error(f"{command} --episodes 5 --method {write_rule(body, preamble)}")

    assert expected_cause in message


@pytest.mark.usefixtures("interpreter_only")
@pytest.mark.parametrize(
    ("preamble", "body"),
    [
        ("import random\nrandom.seed(0)", "return 2"),
        ("from functools import cache\n@cache\ndef get_size(n): return 2", "return get_size(visits)"),
        (
            "import logging, sys\nlog = logging.getLogger('rule')",
            "log.debug(r)\nprint(file=sys.stderr)\nreturn 2",
        ),
        ("import dataclasses\n@dataclasses.dataclass\nclass C:\n x: int", "return C(2).x"),
        ("import enum\nclass E(enum.Enum):\n X = 2", "return E(2).value"),
        ("from scipy.special import softmax", "return 2 * softmax([r])[0]"),
        ("import numpy as np\nnp.seterr(all='warn')", "return min(2, 1 / (q[a] - q[a]))"),
    ],
)
def test_deterministic_rule_with_library_globals_is_accepted(preamble, body):
    with np.errstate():  # Restores the settings that the rule's np.seterr changes.
        run = create_trained_run(method=write_rule(body, preamble), episodes=5)

    assert run.tables.q.max() == 2


@pytest.mark.usefixtures("interpreter_only")
def test_rule_closure_changed_during_run_stops_only_that_run():
    bonus = 1

    def update(r):
        return bonus

    run = create_trained_run(method=update, episodes=5)
    bonus = 2

    with pytest.raises(BadInput, match="uses bonus, which changed"):
        run.train(10)
    assert create_trained_run(method=update, episodes=5).tables.q.max() == 2


def test_user_rule_returning_huge_integer_reports_overflow(hillcar):
    method = write_rule("return 10 ** 5000")

    assert "OverflowError" in hillcar.run_expecting_error(f"train --episodes 1 --method {method}")


KERNEL_SCRIPT = """
import numpy as np
from hillcar_tui.core.action_selection import argmax
from hillcar_tui.jit.compilation_unit import CompilationUnit
arguments = (np.array([1.0, 3.0, 2.0]),)
assert CompilationUnit(argmax, arguments).compile_kernel(arguments, False)(arguments) == 1
"""


def count_cache_entries_after_compiling(**environment_variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())} | environment_variables
    subprocess.run([sys.executable, "-c", KERNEL_SCRIPT], env=environment, check=True)
    return len(list(Path("cache").rglob("*.nbc")))


@pytest.mark.slow
def test_cache_key_with_numba_settings_changes_only_if_they_affect_code():
    assert count_cache_entries_after_compiling() == 1
    assert count_cache_entries_after_compiling(NUMBA_NUM_THREADS="1") == 1
    assert count_cache_entries_after_compiling(NUMBA_BOUNDSCHECK="1") == 2
    assert count_cache_entries_after_compiling(NUMBA_OPT="1") == 3


def test_cache_entry_that_fails_to_load_is_recompiled(monkeypatch):
    monkeypatch.setattr(code_cache, "read_entries", lambda name: iter([b"not a pickle"]))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    arguments = (np.array([1.0, 3.0, 2.0]),)

    compiled_argmax = CompilationUnit(argmax, arguments).compile_kernel(arguments, is_blocking=False)

    assert compiled_argmax(arguments) == 1


@pytest.mark.usefixtures("interpreter_only")
def test_printing_rule_after_stderr_is_redirected_continues_training():
    method = write_rule("print(r, file=sys.stderr)\nreturn 2", preamble="import sys")
    run = create_trained_run(method=method, episodes=1)

    with redirect_stderr(StringIO()):
        run.train(2)

    assert run.episodes > 1


@pytest.mark.parametrize(
    ("template", "expression"),
    [
        ("from enum import IntEnum\nclass Bonus(IntEnum):\n    SIZE = {0}", "Bonus.SIZE.value"),
        ("from collections import namedtuple\nPAIR = namedtuple('Pair', {1})(1, 2)", "PAIR.x"),
        ("from numba import vectorize\n@vectorize\ndef add(x):\n    return x + {0}", "add(row[0])"),
        ("def get_bonus(*, size={0}):\n    return size", "get_bonus()"),
    ],
)
def test_cache_key_of_external_kernel_changes_when_dependency_is_edited(template, expression):
    def compute_key(*values):
        namespace = {"__name__": __name__}
        exec(f"{template.format(*values)}\ndef kernel(row):\n    return {expression}", namespace)
        inlined_kernel = inline_kernel(namespace["kernel"], (np.ones(1),), NUMBA_TARGET)
        return code_cache.compute_digest(KernelDependencies(inlined_kernel).cache_key_items)

    assert compute_key(5, ["x", "y"]) == compute_key(5, ["x", "y"])
    assert compute_key(5, ["x", "y"]) != compute_key(7, ["y", "x"])
