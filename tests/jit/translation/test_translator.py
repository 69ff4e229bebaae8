"""A rule's machine code returns what Python returns, and fails where Python raises an exception."""

import random

import numpy as np
import pytest
from rule_generator import RULE_HEADER, generate_arguments, generate_rule

from hillcar_tui.core.learning.user_rule_learner import USER_RULE_PARAMETERS, UserRuleAdapter
from hillcar_tui.jit import code_cache
from hillcar_tui.jit.inlining.dependencies import KernelDependencies
from hillcar_tui.jit.inlining.inliner import inline_kernel
from hillcar_tui.jit.inlining.targets import NUMBA_TARGET
from hillcar_tui.jit.numba_backend import load_or_compile_kernel
from hillcar_tui.jit.primitives import compile_lambda
from hillcar_tui.jit.translation.source import find_definition
from hillcar_tui.jit.translation.values import TranslationError

TYPICAL_RULES = [
    "return (1 - alpha) * q[a] + alpha * (r + gamma * max(q_next))",
    "q[a] += alpha * (r + gamma * q_next.max() * (1 - terminal) - q[a])\nreturn q[a]",
    "best = np.argmax(q_next)\nreturn q[a] + alpha * (r + gamma * q_next[best] * (not terminal) - q[a])",
    "future = 0 if terminal else np.max(q_next)\nreturn q[a] + (r + gamma * future - q[a]) / visits",
    """if terminal:
 target = r
else:
 target = r + gamma * q_next[a_next]
return q[a] + alpha * (target - q[a])""",
    "return q[a] + visits ** -1 * (r + gamma * max(q_next) - q[a])",
    "return q[a] + max(0.01, 1 / (1 + visits) ** 0.7) * (r + gamma * np.amax(q_next) - q[a])",
    "return q[a] + (r + 1 / math.sqrt(visits) + gamma * max(q_next) - q[a]) / np.log(visits + 1)",
    "return q[a] + alpha * np.clip(r + gamma * (0.9 * max(q_next) + 0.1 * np.mean(q_next)) - q[a], -1, 1)",
    "return q[a] + alpha * (r + gamma * (0.9 * max(q_next) + 0.1 * sum(q_next) / len(q_next)) - q[a])",
    """n = len(q_next)
p = np.ones(n) * 0.1 / n
p[np.argmax(q_next)] += 0.9
return q[a] + alpha * (r + gamma * np.dot(p, q_next) - q[a])""",
    """p = np.exp((q_next - q_next.max()) / 0.5)
p /= p.sum()
return q[a] + alpha * (r + gamma * (p @ q_next) - q[a])""",
    """weights = [math.exp(value - max(q_next)) for value in q_next]
expected = sum(weight * value for weight, value in zip(weights, q_next)) / sum(weights)
return q[a] + alpha * (r + gamma * expected - q[a])""",
    """greedy = [b for b in range(len(q_next)) if q_next[b] == max(q_next)]
expected = 0
for b, value in enumerate(q_next):
 if value == -float("inf"):
  continue
 expected += (0.1 / len(q_next) + (0.9 / len(greedy) if b in greedy else 0)) * value
return q[a] + alpha * (r + gamma * expected - q[a])""",
    """is_best = q_next == np.max(q_next)
p = np.full(q_next.shape, 0.1 / q_next.size)
p[is_best] += 0.9 / np.sum(is_best)
return q[a] + alpha * (r + gamma * np.sum(p * q_next) - q[a])""",
]
EDGE_CASES = [
    "return 1 / r",
    "return (visits % 2 + 1922) ** -1",  # With glibc, 1923 ** -1 differs from 1 / 1923.
    "return min(1, 1 / q[a])",
    "return min(1, 1 / max(0.0, q[a]))",
    "return min(1, math.exp(r))",
    "return max(0, math.log(r))",
    "return min(1, r ** -3)",
    "return q[visits]",
    "return q[-visits]",
    "return max(r, q[a] - q[a], 1)",
    "return np.argmax(q - q_next)",
    "return sum([r, alpha, gamma, -r])",
    "return max([value for value in q if value > 1])",
    "alias = q\nalias *= 2\nreturn q[a]",
]


def create_source(body):
    return RULE_HEADER + "".join(f" {line}\n" for line in body.splitlines())


def load_rule(source):
    namespace = {}
    exec(compile(source, "rule.py", "exec"), namespace)
    return namespace["update"]


def create_kernel_arguments(arguments):
    q, a, r, q_next, *other_arguments = arguments
    rows = np.array([(q, q_next)], dtype=[("q", float, len(q)), ("q_next", float, len(q))])
    return (rows[0], a, r, *other_arguments)


def inline_rules(sources, action_count):
    """Return one kernel that returns the result of each rule, since one compilation is faster than many."""
    calls = {
        f"call_{index}": UserRuleAdapter(load_rule(source), source) for index, source in enumerate(sources)
    }
    parameters = ", ".join(name for name in USER_RULE_PARAMETERS if not name.startswith("q"))
    arguments = ", ".join(f"rows.{name}" if name.startswith("q") else name for name in USER_RULE_PARAMETERS)
    results = "".join(f"{name}({arguments}), " for name in calls)
    kernel = compile_lambda(f"lambda rows, {parameters}: ({results})", calls)
    return inline_kernel(
        kernel, create_kernel_arguments(generate_arguments(random.Random(0), action_count)), NUMBA_TARGET
    )


def is_translatable(source, action_count):
    try:
        inline_rules([source], action_count)
    except TranslationError:
        return False
    return True


def evaluate_rule_in_python(function, arguments):
    copies = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
    try:
        with np.errstate(all="ignore"):
            return float(function(*copies))
    except Exception:
        return np.nan


def assert_machine_code_matches_python(sources, action_count, sample_count):
    rng = random.Random(0)
    samples = [generate_arguments(rng, action_count) for _ in range(sample_count)]
    inlined_kernel = inline_rules(sources, action_count)
    dependencies = KernelDependencies(inlined_kernel)
    name = f"rules-{code_cache.compute_digest(dependencies.cache_key_items)}"
    run_kernel = load_or_compile_kernel(
        inlined_kernel, dependencies, name, create_kernel_arguments(samples[0]), is_subprocess_allowed=False
    )
    functions = [load_rule(source) for source in sources]
    for arguments in samples:
        results = run_kernel(create_kernel_arguments(arguments))
        for source, function, actual in zip(sources, functions, results, strict=True):
            expected = evaluate_rule_in_python(function, arguments)
            assert (actual + 0.0).hex() == (expected + 0.0).hex(), f"{source}{arguments}"


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))


@pytest.mark.slow
def test_translate_rule_generated_rules_match_python():
    rng = random.Random(0)
    sources = [source for source in (generate_rule(rng) for _ in range(50)) if is_translatable(source, 3)]

    assert len(sources) >= 20
    for start in range(0, len(sources), 10):
        assert_machine_code_matches_python(sources[start : start + 10], action_count=3, sample_count=200)


@pytest.mark.slow
@pytest.mark.parametrize("bodies", [TYPICAL_RULES, EDGE_CASES], ids=["typical", "edge-cases"])
def test_translate_rule_handwritten_rules_match_python(bodies):
    assert_machine_code_matches_python([*map(create_source, bodies)], action_count=4, sample_count=2000)


def test_translate_rule_many_actions_matches_python():
    sources = [*map(create_source, TYPICAL_RULES[:1] + TYPICAL_RULES[3:5])]

    assert_machine_code_matches_python(sources, action_count=500, sample_count=20)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return 1 / 2 ** visits", "integer power"),
        ("return visits * visits * visits", r"exceed 2\*\*53"),
        ("return r * ~terminal", "~terminal"),
        ("return (q[a] > 0) + (r > 0)", r"operator \+"),
        ("return abs(r ** 0.5)", "complex"),
        ("if terminal:\n x = r\nreturn x", "unassigned"),
        ("return round(r, 2)", "round"),
        ("return 1 / np.max(q)", "-0.0"),
        ("print(r)\nreturn r", "print"),
        ("while r > 0:\n r -= 1\nreturn r", "while"),
        ("return update(q, a, r, q_next, a_next, terminal, visits, alpha, gamma)", "recursion"),
        ("for i in range(9999):\n for j in range(9999):\n  pass\nreturn r", "too long"),
    ],
)
def test_translate_rule_unsupported_construct_raises_translation_error(body, reason):
    with pytest.raises(TranslationError, match=reason):
        inline_rules([create_source(body)], action_count=2)


def test_find_definition_edited_source_raises_translation_error():
    function = load_rule(create_source("return r"))

    with pytest.raises(TranslationError, match="source is not available"):
        find_definition(function, create_source("return -r"))
