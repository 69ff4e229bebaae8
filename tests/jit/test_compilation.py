"""Tests for when a kernel is compiled, and for the location and invalidation of its cached machine code."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest

from hillcar_tui.core.action_selection import argmax
from hillcar_tui.jit import code_cache, dispatch
from hillcar_tui.jit.compilation_unit import CompilationUnit
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import inline_kernel
from hillcar_tui.jit.inlining.targets import NUMBA_TARGET
from hillcar_tui.jit.primitives import compile_lambda

RULE_TEMPLATE = """
import numpy as np
from hillcar_tui import Simulation
from hillcar_tui.core import methods
from hillcar_tui.jit import dispatch
from hillcar_tui.core.learning.one_step import Update, one_step
from hillcar_tui.core.learning.q_learning import explain

BONUS = {bonus}

def get_bonus():
    return BONUS

def update_with_bonus(q, a, r, q_next, alpha, gamma):
    new = get_bonus() + 0 * {next_value_source}
    return Update(q[a], alpha, r, gamma, 0.0, new, new)

methods.CUSTOM = one_step("Custom", update_with_bonus, explain)
methods.METHODS["custom"] = "methods:CUSTOM", ""
dispatch.COMPILE_THRESHOLD = 0
run = Simulation(method="custom", episodes=5)
run.train()
print(run.tables.q.max(), not run.process.tick_seconds)
"""


def create_subprocess_environment():
    return os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())}


def run_rule_script(bonus, next_value_source):
    """Train with RULE_TEMPLATE in a subprocess. It prints the maximum Q and whether it was compiled."""
    Path("rule.py").write_text(RULE_TEMPLATE.format(bonus=bonus, next_value_source=next_value_source))
    command = [sys.executable, "rule.py"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=create_subprocess_environment(), check=True
    )
    return result.stdout.strip(), result.stderr


def is_numba_imported_by(command_line):
    """Run hillcar with `command_line` in a subprocess, and return whether it imported numba."""
    script = "import sys, hillcar_tui.cli.main as m; m.main(sys.argv[1:]); sys.exit('numba' in sys.modules)"
    command = [sys.executable, "-c", script, *command_line.split()]
    result = subprocess.run(command, capture_output=True, env=create_subprocess_environment())
    assert not result.stderr
    return bool(result.returncode)


def get_cache_modification_times():
    return {path: path.stat().st_mtime_ns for path in Path("cache").rglob("*")}


def double_first_item(row):
    return 2 * row[0]


@pytest.mark.slow
def test_code_cache_edited_global_constant_recompiles_rule():
    assert run_rule_script(bonus=1.5, next_value_source="max(q_next)") == ("1.5 True", "")
    assert run_rule_script(bonus=2.5, next_value_source="max(q_next)") == ("2.5 True", "")


@pytest.mark.slow
def test_compile_kernel_unsupported_rule_is_interpreted_with_one_line_warning():
    stdout, stderr = run_rule_script(bonus=1.5, next_value_source="float(np.max(q_next, axis=0, initial=0))")

    assert stdout == "1.5 False"
    assert stderr == "numba cannot compile line 15 of rule.py, so it is interpreted, which is slower.\n"


@pytest.mark.slow
def test_train_short_job_does_not_import_numba():
    assert not is_numba_imported_by("train --world cliff --method sarsa --episodes 100")


@pytest.mark.slow
def test_prepare_followed_by_long_jobs_leaves_cache_unchanged():
    assert is_numba_imported_by("prepare --world cliff --method sarsa")
    expected_times = get_cache_modification_times()

    for command_line in (
        "train --world cliff --method sarsa --alpha 0.2 --episodes 100000",
        "train --world cliff --method sarsa --alpha 1/n --explore softmax --episodes 9000",
        "sweep --world cliff --method sarsa --seeds 30",
    ):
        assert is_numba_imported_by(command_line), command_line

    assert get_cache_modification_times() == expected_times


def test_prepare_misspelled_world_suggests_closest_name(hillcar, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")

    assert "did you mean 'cliff'" in hillcar.run_expecting_error("prepare --world clif")


def test_code_cache_read_only_shared_directory_is_read_and_writes_go_to_user_cache(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "shared")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    code_cache.write_entry("shared-entry", b"shared data")
    original_write_bytes = Path.write_bytes

    def write_bytes_unless_shared(path, data):
        if "shared" in path.parts:  # File permissions would not restrict root.
            raise PermissionError(path)
        return original_write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_bytes_unless_shared)

    code_cache.write_entry("user-entry", b"user data")

    assert list(code_cache.read_entries("shared-entry")) == [b"shared data"]
    assert list(code_cache.read_entries("user-entry")) == [b"user data"]
    assert [path.name for path in Path.home().rglob("*.nbc")] == ["user-entry.nbc"]


def test_compilation_unit_after_mark_hot_is_known_hot_in_new_instance(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    arguments = (np.ones(1),)
    first_unit = CompilationUnit(double_first_item, arguments)

    first_unit.mark_hot()

    assert not first_unit.is_known_hot
    assert CompilationUnit(double_first_item, arguments).is_known_hot


@pytest.mark.parametrize(("slowdown", "should_compile"), [(1, False), (2, False), (10, True)])
def test_dispatch_slow_interpreter_compiles_only_beyond_machine_slowdown(
    monkeypatch, slowdown, should_compile
):
    """The estimates are 1.5 s for interpreting all 100 calls, and 2 s for compiling."""
    seconds_per_call = 0.015
    compile_kernel = Mock()
    unit = Mock(is_known_hot=False, estimated_compile_seconds=2)
    monkeypatch.setattr(dispatch, "time", Mock(thread_time=count(0, seconds_per_call * slowdown).__next__))
    monkeypatch.setattr(dispatch, "_get_compilation_unit", lambda *_: unit)
    monkeypatch.setattr(dispatch, "_compile_kernel", compile_kernel)
    monkeypatch.setattr(dispatch, "_background_mode", Event())
    kernel = compile_lambda("lambda row: 2 * row[0]", {})

    for remaining_calls in range(100, 0, -1):
        dispatch.get_compiled_kernel(kernel, np.ones(1), remaining_seconds=seconds_per_call * remaining_calls)
        assert dispatch.execute_kernel(kernel, np.ones(1), estimated_seconds=seconds_per_call) == 2

    assert compile_kernel.called == should_compile


def test_load_or_compile_kernel_while_lock_is_held_compiles_in_subprocess(monkeypatch):
    from hillcar_tui.jit import numba_backend

    def acquire_held_lock(blocking):
        assert not blocking, "load_or_compile_kernel waited for _compile_lock"
        return False

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").absolute()))
    monkeypatch.setattr(numba_backend, "_compile_lock", Mock(acquire=acquire_held_lock))
    arguments = (np.array([1.0, 3.0, 2.0]),)
    inlined_kernel = inline_kernel(argmax, arguments, NUMBA_TARGET)

    compiled_kernel = numba_backend.load_or_compile_kernel(
        inlined_kernel, KernelDependencies(inlined_kernel), "argmax", arguments, is_subprocess_allowed=True
    )

    assert compiled_kernel(arguments) == 1
