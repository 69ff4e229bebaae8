"""The registry of methods. A module is imported only when its method is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.core.user_rule import UserRule

if TYPE_CHECKING:
    from hillcar_tui.core.process import Method

# fmt: off
METHODS = {
    "q-learning": ("learning.q_learning:Q_LEARNING", "learns Q from the best next action"),
    "sarsa": ("learning.sarsa:SARSA", "learns Q from the action really taken next"),
    "expected-sarsa": ("learning.sarsa:EXPECTED_SARSA", "learns Q from the mean over next actions"),
    "double-q": ("learning.double_q:DOUBLE_Q", "two tables, against overestimates"),
    "dyna-q": ("learning.dyna_q:DYNA_Q", "Q-learning that also replays remembered moves"),
    "n-step-sarsa": ("learning.n_step:N_STEP_SARSA", "SARSA that waits for n rewards"),
    "monte-carlo": ("learning.monte_carlo:MONTE_CARLO", "learns Q from whole returns"),
    "q-lambda": ("learning.eligibility_traces:Q_LAMBDA", "Q-learning with eligibility traces"),
    "sarsa-lambda": ("learning.eligibility_traces:SARSA_LAMBDA", "SARSA with eligibility traces"),
    "actor-critic": ("learning.actor_critic:ACTOR_CRITIC", "learns a policy π and its V side by side"),
    "approximate-q": ("learning.approximate_q:APPROXIMATE_Q", "learns weights on features, not a table"),
    "model-based": ("learning.model_based:MODEL_BASED", "counts what happens, then plans"),
    "direct-evaluation": (
        "learning.direct_evaluation:DIRECT_EVALUATION",
        "a fixed policy's V, by averaging returns",
    ),
    "td": ("learning.td:TD", "a fixed policy's V, step by step"),
    "n-step-td": ("learning.n_step:N_STEP_TD", "a fixed policy's V, from n rewards at a time"),
    "value-iteration": ("planning.value_iteration:VALUE_ITERATION", "plans by Bellman backups"),
    "policy-evaluation": ("planning.policy_evaluation:POLICY_EVALUATION", "a fixed policy's V, by the model"),
    "policy-iteration": ("planning.policy_iteration:POLICY_ITERATION", "plans by evaluating and improving"),
    "finite-horizon": ("planning.finite_horizon:FINITE_HORIZON", "plans a table for each time step"),
    "exhaustive": ("planning.exhaustive:EXHAUSTIVE", "tries every sequence of actions"),
}
"""Maps each method name to its "module:ATTRIBUTE" under `core`, and to its description in the menu."""
# fmt: on
DEFAULT_PLANNER = "value-iteration"
POLICY_EVALUATION_METHOD = "policy-evaluation"
POLICY_ITERATION_METHOD = "policy-iteration"
METHOD_COMPARISONS = (
    "q-learning,sarsa",
    "q-learning,expected-sarsa,double-q,dyna-q,q-lambda",
    "sarsa,n-step-sarsa,monte-carlo",
    "td,n-step-td,direct-evaluation",
    "value-iteration,policy-iteration,finite-horizon",
)
"""The predefined comparisons, each as a comma-separated list of method names."""


def get_method(name: str) -> "Method":
    """Return the method registered as `name`, or the method of a `UserRule`."""
    if isinstance(name, UserRule):
        return _get_rule_method(name)
    if name.endswith(".py"):
        raise BadInput(f"method {name!r} is a rule file; pass it to start, replay, sweep or --method")
    if name not in METHODS:
        raise make_unknown_name_error("method", name, METHODS)
    import_path, _ = METHODS[name]
    module_name, attribute_name = import_path.split(":")
    return getattr(import_module(f"hillcar_tui.core.{module_name}"), attribute_name)


def _get_rule_method(rule: UserRule) -> "Method":
    from hillcar_tui.core.learning.user_rule_learner import create_user_rule_learner

    if rule.cached_method is None:
        rule.cached_method = create_user_rule_learner(rule)
    return rule.cached_method
