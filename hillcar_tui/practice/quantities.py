"""Parses the name of a quantity that a lesson asks for, such as V_2(cool), and dispatches to its solver."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hillcar_tui.common.errors import BadInput
from hillcar_tui.practice import learner_quantities, planner_quantities, trajectory_quantities
from hillcar_tui.practice.planner_quantities import OPTIMAL_PLAN, POLICY_PLAN, solve_best_action
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.practice.solution import Solution

QuantitySolver = Callable[..., Solution]
"""Takes the scenario, and then the groups of the quantity's pattern, which is matched ignoring case."""

PLAN_ID_PATTERN = r"_?(?:0(?=\d))*(\d{1,9}|\*|π)"
MODEL_SOLVERS: dict[str, QuantitySolver] = {
    rf"v{PLAN_ID_PATTERN}\((.+)\)": planner_quantities.solve_state_value,
    rf"q{PLAN_ID_PATTERN}\((.+)\)": planner_quantities.solve_q_value,
    rf"(?:policy|π){PLAN_ID_PATTERN}\((.+)\)": solve_best_action,
    r"(?:policy|π)\((.+)\)": lambda scenario, state: solve_best_action(scenario, OPTIMAL_PLAN, state),
    r"improved\((.+)\)": lambda scenario, state: solve_best_action(scenario, POLICY_PLAN, state),
    r"policies": planner_quantities.solve_policy_count,
    r"([tr])\((.+)\)": planner_quantities.solve_model_entry,
}
"""The solvers of the quantities that depend only on the model, and not on training."""
RUN_SOLVERS: dict[str, QuantitySolver] = {
    r"([vq])\((.+)\)": learner_quantities.solve_table_entry,
    r"f\[(.+)\]\((.+)\)": learner_quantities.solve_feature,
    r"best action": learner_quantities.solve_greedy_action,
    r"(update|sample|diff|δ|w\[.+\])": learner_quantities.solve_update_term,
    r"(x|xdot|cell)": trajectory_quantities.solve_car_state,
    r"p\((.+)\)": learner_quantities.solve_softmax_choice,
    r"action": learner_quantities.solve_softmax_choice,
    r"(j|goal step)": trajectory_quantities.solve_episode_metric,
    r"best (j|goal step)": partial(trajectory_quantities.solve_episode_metric, is_optimal=True),
}


def _normalize_quantity(quantity: str) -> str:
    """Convert V^pi to Vπ and ẋ to xdot, and remove a trailing prime."""
    text = re.sub(r"(?i)^([vq])\^?(pi|π)", r"\1π", quantity.strip())
    return text.replace("ẋ", "xdot").rstrip("′'")


def depends_on_training(quantity: str) -> bool:
    text = _normalize_quantity(quantity)
    return not any(re.fullmatch(pattern, text, re.IGNORECASE) for pattern in MODEL_SOLVERS)


def solve_quantity(quantity: str, scenario: Scenario) -> Solution:
    """Return the solution for `quantity` in `scenario`, with `quantity` as its question's prompt."""
    text = _normalize_quantity(quantity)
    for pattern, solver in (MODEL_SOLVERS | RUN_SOLVERS).items():
        if match := re.fullmatch(pattern, text, re.IGNORECASE):
            solution = solver(scenario, *match.groups())
            return solution._replace(question=replace(solution.question, prompt=quantity))
    raise BadInput("unknown quantity; some examples are V_2(s), Q*(s, a), policy(s), V^π(s), Q(s, a) and J")
