"""Generates random update rules, and arguments that reach the edge cases of their arithmetic."""

import math
import re

import numpy as np

RULE_HEADER = (
    "import math\nimport numpy as np\ndef update(q, a, r, q_next, a_next, terminal, visits, alpha, gamma):\n"
)
GRAMMAR = {
    "leaf": [
        *("r", "alpha", "gamma", "visits", "a", "a_next", "terminal", "q[a]", "q_next[a_next]", "q[-1]"),
        *("x", "x", "y", "0", "1", "2", "-1", "0.5", "0.0", "1e300"),
    ],
    "number": [
        *(f"({{number}} {symbol} {{number}})" for symbol in "++--***///"),
        *(
            f"{name}({{number}}, {{number}})"
            for name in ("max", "min", "np.maximum", "np.minimum", "math.pow")
        ),
        *(f"{name}({{number}})" for name in ("abs", "float", "int", "round", "-", "~", "np.abs", "np.sqrt")),
        *(f"math.{name}({{number}})" for name in ("exp", "log", "sqrt", "tanh", "cos", "sin", "log10")),
        *(f"np.{name}({{number}})" for name in ("exp", "log", "tanh")),
        *(f"{name}({{sequence}})" for name in ("max", "min", "sum", "len")),
        *(f"np.{name}({{sequence}})" for name in ("max", "min", "sum", "mean", "argmax", "argmin")),
        *("({number} ** {number})", "({number} ** -1)", "({number} ** 2)", "(abs({number}) ** 0.5)"),
        *("({number} if {condition} else {number})", "({number} or {number})", "({number} and {number})"),
        *("({number} * {condition})", "({condition} + {condition})", "np.clip({number}, {number}, {number})"),
        *(
            "{sequence}[{index}]",
            "{sequence}[{index}]",
            "np.dot({sequence}, {sequence})",
            "({array} @ {array})",
        ),
        "sum({number} * value for value in {sequence})",
        "sum(math.cos(value) / 3 for value in {sequence})",
        "{index}",
    ],
    "index": ["a", "a_next", "-1", "1 - a", "visits", "visits % 3", "-visits // 2", "np.argmax({array})"],
    "condition": [
        *(f"({{number}} {symbol} {{number}})" for symbol in ("<", "<=", ">", "==", "!=")),
        *("terminal", "(not {number})", "({number} < {number} <= {number})", "({condition} & {condition})"),
        *(
            "({condition} or {condition})",
            "math.isfinite({number})",
            "np.isnan({number})",
            "(a in {sequence})",
        ),
    ],
    "array": [
        *("q", "q_next", "row", "row", "q.copy()", "np.array({sequence})", "np.full(len(q), {number})"),
        *("({array} * {number})", "({number} / {array})", "({array} - {array})", "({array} ** 2)"),
        *("np.exp({array})", "np.where({array} > {number}, {number}, {array})", "({array} == {number})"),
        "({array} if {condition} else {array})",
    ],
    "sequence": [
        *("{array}", "{array}", "{array}", "items", "[{number}, {number}, {number}]"),
        *("[value * {number} for value in {array}]", "[value for value in {array} if value > {number}]"),
    ],
    "statement": [
        *("x = {number}", "y = {number}", "x += {number}", "x, y = y, {number}", "row = {array}"),
        *(
            "row[{index}] = {number}",
            "q[{index}] += {number}",
            "row *= {number}",
            "row[{array} > 0] += {number}",
        ),
        *("items[{index}] = {number}", "items.append({number})", "assert {condition}"),
        "if {condition}:\n  x = {number}\n else:\n  row[a] = {number}",
        "if {condition}:\n  return {number}",
        "if {condition}:\n  z = {number}\n x = z",
        "if {condition}:\n  raise ValueError",
        "for y in {sequence}:\n  if {condition}:\n   continue\n  x += y",
        "for b, y in enumerate({array}):\n  row[b - 1] = x\n  if {condition}:\n   break\n  x = {number}",
        "for y in {sequence}:\n  if {condition}:\n   return {number}",
    ],
}
TERMINALS = {
    "number": GRAMMAR["leaf"],
    "index": ["a", "a_next"],
    "condition": ["terminal", "(r < 0)", "(q[a] > x)"],
    "array": ["q", "q_next", "row"],
    "sequence": ["q", "q_next", "items"],
}


def expand_symbol(rng, symbol, depth):
    """Return random source for the nonterminal `symbol`, nested at most about `depth` levels."""
    options = GRAMMAR[symbol]
    if symbol in TERMINALS and (depth <= 0 or rng.random() < 0.15):
        options = TERMINALS[symbol]
    return re.sub(r"\{(\w+)\}", lambda match: expand_symbol(rng, match[1], depth - 1), rng.choice(options))


def generate_rule(rng):
    """Return the source of a module that defines a random `update` function."""
    statements = ["x = r", "y = 1.5", "row = q_next", "items = [r, 0, q[0]]"]
    statements += [expand_symbol(rng, "statement", depth=2) for _ in range(rng.randrange(3))]
    statements.append(f"return x + row[a] + {expand_symbol(rng, 'number', depth=2)}")
    return RULE_HEADER + "".join(f" {statement}\n" for statement in statements)


def generate_arguments(rng, action_count):
    """Return q, a, r, q_next, a_next, terminal, visits, alpha and gamma."""

    def generate_number():
        if rng.random() < 0.6:
            return rng.uniform(-9, 9)
        return rng.choice([0.0, 0.0, -0.0, 1.0, -1.0, 2.0, 800.0, 1e29, 1e-200])

    def generate_row():
        return np.array(
            [-math.inf if rng.random() < 0.05 else generate_number() for _ in range(action_count)]
        )

    return (
        generate_row(),
        rng.randrange(action_count),
        generate_number(),
        generate_row(),
        rng.randrange(-1, action_count),
        rng.random() < 0.3,
        rng.choice([1, 2, 3, 64, rng.randrange(1, 5000), 2**40]),
        rng.choice([0.0, 1.0, rng.random()]),
        rng.choice([0.0, 1.0, rng.random()]),
    )
