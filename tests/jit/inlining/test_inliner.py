"""Tests that an inlined kernel has the same results and side effects as the original."""

import importlib.util
import random
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from hillcar_tui import start
from hillcar_tui.core.methods import METHODS, get_method
from hillcar_tui.core.metrics import compute_episodes_per_point
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import inline_kernel
from hillcar_tui.jit.inlining.targets import NUMBA_TARGET, PYTHON_TARGET
from hillcar_tui.jit.interpreter import interpret_kernel

PACKAGE_MODULE_NAME = "hillcar_tui.generated"
USER_MODULE_NAME = "user_module"
PRELUDE = """
from typing import NamedTuple
ON, OFF = True, False

class Pair(NamedTuple):
    left: int
    right: int

    def compute_difference(self, scale=1):
        return (self.left - self.right) * scale

    @property
    def first(self):
        return self.left

def mutate_row(row):
    row[0] = (row[0] * 3 + 1) % 7
    return row[0]
"""
# In each template, "@" is a placeholder for a random expression.
LEAF_EXPRESSIONS = ["row[0]", "row[1]", "mutate_row(row)", "2", "-1", "ON", "OFF"]
EXPRESSION_TEMPLATES = [
    "(@ + @)",
    "(@ - @)",
    "(@ * @ % 11)",
    "(-@)",
    "(not @)",
    "(@ < @)",
    "(@ <= @ < x)",
    "max(@, @)",
    "(@ and @)",
    "(@ or @ or @)",
    "(@ if @ else @)",
    "row[@ % 3]",
    "max(row)",
    "sum(row)",
    "abs(@)",
    "Pair(@, @).compute_difference(scale=@)",
    "Pair(@, right=@).first",
    "(@, @)[1]",
    "(@, @)[@ % 2]",
    "(Pair(@, @) if @ else Pair(y, x)).compute_difference()",
]
SIMPLE_STATEMENT_TEMPLATES = [
    "x = @",
    "y += @",
    "x, y = y, @",
    "row[@ % 3] = @",
    "row[@ % 3] -= @",
    "x = row[2] = @",
    "@",
]
COMPOUND_STATEMENT_TEMPLATES = ["if @:", "if @:", "for n in range(2):", "for n in range(@ % 3):", "while"]
LEARNER_NAMES = [name for name in METHODS if not get_method(name).needs_model]


class KernelArgument(NamedTuple):
    value: int


def import_source(source, module_name=PACKAGE_MODULE_NAME):
    """Import PRELUDE and `source` as `module_name`. Each file has a new path, as linecache caches by path."""
    file_count = len(list(Path().iterdir()))
    path = Path(f"generated{file_count}.py").absolute()
    path.write_text(PRELUDE + source)
    spec = importlib.util.spec_from_file_location(module_name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class KernelGenerator:
    """Generates random functions of (x, y, row) with side effects, which expose any reordering."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.function_names = []

    def generate_expression(self, variables, depth):
        if not depth or self.rng.random() < 0.15:
            return self.rng.choice([*variables, *variables, *LEAF_EXPRESSIONS])
        templates = [
            *EXPRESSION_TEMPLATES,
            *(f"{name}(@, @, row)" for name in self.function_names * 3),
            *(f"{name}(*(@, @), row)" for name in self.function_names),
        ]
        return self.expand_template(self.rng.choice(templates), variables, depth - 1)

    def expand_template(self, template, variables, depth=2):
        return re.sub("@", lambda _: self.generate_expression(variables, depth), template)

    def generate_block(self, outer_variables, depth, is_in_loop=False):
        """Return the indented lines of a block, with compound statements nested up to `depth` levels."""
        variables = list(outer_variables)
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            new_variable = self.rng.choice("abc")
            templates = [
                *SIMPLE_STATEMENT_TEMPLATES,
                f"{new_variable} = @",
                f"{new_variable} = x",
                f"p = Pair(x, @); x += 1; {new_variable} = p.compute_difference()",
            ]
            if depth > 0:
                templates += COMPOUND_STATEMENT_TEMPLATES
            line = self.expand_template(self.rng.choice(templates), variables)
            if line.startswith(("if", "for", "while")):
                lines += self.generate_compound_statement(line, variables, depth, is_in_loop)
                continue
            lines.append(line)
            if f"{new_variable} = " in line:
                variables.append(new_variable)

        exit_templates = ["", "", "", "return @"]
        if is_in_loop:
            exit_templates += ["break", "continue"]
        lines.append(self.expand_template(self.rng.choice(exit_templates), variables))
        return [f" {line}" for line in lines if line]

    def generate_compound_statement(self, header, variables, depth, is_in_loop):
        if header == "while":
            counter = f"k{depth}"
            header = self.expand_template(f"while {counter} < 3 and @:", variables)
            body = self.generate_block(variables, depth - 1, is_in_loop=True)
            return [f"{counter} = 0", header, f" {counter} += 1", *body]
        if header.startswith("for"):
            return [header, *self.generate_block([*variables, "n"], depth - 1, is_in_loop=True)]
        lines = [header, *self.generate_block(variables, depth - 1, is_in_loop)]
        else_block = self.generate_block(variables, depth - 1, is_in_loop)
        if self.rng.randint(0, 1):
            lines += ["else:", *else_block]
        return lines

    def generate_module(self):
        """Return the source of three functions, each of which may call the earlier ones."""
        lines = []
        for name in ("inner", "middle", "kernel"):
            lines += [f"def {name}(x, y, row):", *self.generate_block("xy", depth=2), " return x - 2 * y"]
            self.function_names.append(name)
        return "\n".join(lines) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 60, 20))
def test_inline_kernel_random_kernel_preserves_results_and_side_effects(first_seed):
    for seed in range(first_seed, first_seed + 20):
        kernel = import_source(KernelGenerator(seed).generate_module()).kernel
        target = NUMBA_TARGET if seed % 2 else PYTHON_TARGET

        inlined_kernel = inline_kernel(kernel, (0, 0, np.zeros(3, int)), target)

        assert KernelDependencies(inlined_kernel).is_self_contained, seed
        inlined_function = inlined_kernel.create_function()
        for x, y, *row in np.random.default_rng(seed).integers(-3, 4, (12, 5)).tolist():
            actual_row = list(row)
            expected_row = list(row)
            actual_result = inlined_function(*inlined_kernel.select_arguments((x, y, actual_row)))
            assert actual_result == kernel(x, y, expected_row), seed
            assert actual_row == expected_row, seed


def interpret_inlined_kernel(kernel, *arguments):
    inlined_kernel = inline_kernel(kernel, arguments, PYTHON_TARGET)
    assert KernelDependencies(inlined_kernel).is_self_contained, (
        "a call is not inlined, which slows compilation"
    )
    selected_arguments = inlined_kernel.select_arguments(arguments)
    interpret_kernel(inlined_kernel.create_function(), *selected_arguments, estimated_seconds=1)


def run_training_loops(world, method, execute_kernel):
    """Run the batch loop and then the single-agent loop with `execute_kernel`, and return the final state."""
    process = start(world, method=method, steps=15).config.create_process([3, 4])
    loop_config = process._loop_config._replace(target_episode=process.target_episode_count)
    agents = process._storage.create_agents(loop_config, 5000)
    loop = process.learner.loop
    episodes_per_point = compute_episodes_per_point(process.target_episode_count)
    execute_kernel(loop.advance_batch, agents, 60, 30, process._episode_totals, episodes_per_point)
    execute_kernel(loop.advance_agent, agents.get_agent(1), 60, 30)
    return {name: array.tobytes() for name, array in process.export_state().items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "method"),
    [
        *(("book", method) for method in LEARNER_NAMES),
        ("hill", "sarsa"),
        ("gambler", "expected-sarsa"),
        ("classic-car", "approximate-q"),
        ("pacman-maze", "approximate-q"),
    ],
)
def test_inline_kernel_training_loop_inlines_every_call_and_preserves_state(world, method):
    expected_state = run_training_loops(world, method, interpret_kernel)

    assert run_training_loops(world, method, interpret_inlined_kernel) == expected_state


def count_inlined_lines(world):
    process = start(world, method="expected-sarsa").process
    arguments = (process._create_agent(), 1, 4)
    inlined_kernel = inline_kernel(process.learner.loop.advance_agent, arguments, NUMBA_TARGET)
    return inlined_kernel.source.count("\n")


def test_inline_kernel_many_actions_does_not_increase_line_count():
    assert count_inlined_lines("gambler") <= count_inlined_lines("cliff") < 500


@pytest.mark.parametrize(
    "helper_source",
    [
        "def helper(pair): return sum([n for n in pair])",
        "def helper(pair): return helper(Pair(pair.left - 1, pair.right + 1)) if pair.left else pair.right",
        "def helper(*pairs): return pairs[0].left + pairs[0].right",
        "def helper(pair):\n for n in pair: pass\n else: return n + pair.left",
        "def helper(pair):\n p = pair if pair.left else (0, 0)\n return p[0] + p[1]",
        "def helper(pair): return pair.left + pair.right if pair.left else pair.misspelt",
        "helper = lambda pair: pair.left + pair.right",
    ],
)
def test_inline_kernel_unsupported_function_remains_a_call(helper_source):
    kernel = import_source(f"{helper_source}\ndef kernel(x): return helper(Pair(x, 2)) + 1").kernel

    inlined_kernel = inline_kernel(kernel, (0,), PYTHON_TARGET)

    assert inlined_kernel.create_function()(3) == 6
    assert not KernelDependencies(inlined_kernel).is_self_contained


def test_inline_kernel_user_function_error_preserves_line_number():
    kernel = import_source("def kernel(argument): return 1 // argument.value", USER_MODULE_NAME).kernel
    inlined_kernel = inline_kernel(kernel, (KernelArgument(1),), PYTHON_TARGET)

    with pytest.raises(ZeroDivisionError) as exception_info:
        inlined_kernel.create_function()(*inlined_kernel.select_arguments((KernelArgument(0),)))

    assert exception_info.traceback[-1].lineno + 1 == kernel.__code__.co_firstlineno


def test_inline_kernel_source_edited_after_import_uses_imported_code():
    module = import_source("def kernel(x): return x + 1")
    Path(module.__file__).write_text(PRELUDE + "def kernel(x): return x - 1")

    inlined_function = inline_kernel(module.kernel, (0,), PYTHON_TARGET).create_function()

    assert inlined_function(5) == 6


def compute_cache_key(source, module_name):
    inlined_kernel = inline_kernel(import_source(source, module_name).kernel, (0,), NUMBA_TARGET)
    return repr(KernelDependencies(inlined_kernel).cache_key_items)


@pytest.mark.parametrize("module_name", [PACKAGE_MODULE_NAME, USER_MODULE_NAME])
def test_kernel_dependencies_cache_key_changes_only_with_source_edit(module_name):
    source = "import numpy\nROW = numpy.array([1, 2])\nSTEP = 3\ndef kernel(x): return ROW[x] + STEP + abs(x)"
    edits = [("1, 2", "1, 4"), ("= 3", "= 4"), ("+ STEP", "- STEP"), ("abs", "int")]

    original_key = compute_cache_key(source, module_name)
    edited_keys = [compute_cache_key(source.replace(old, new), module_name) for old, new in edits]

    assert len({original_key, *edited_keys}) == 1 + len(edits)
    assert compute_cache_key(source, module_name) == original_key
