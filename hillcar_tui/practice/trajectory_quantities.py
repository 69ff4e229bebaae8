"""Solves the quantities of a trajectory: the car's next state, an episode's return and its goal step."""

from dataclasses import replace

from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_number
from hillcar_tui.common.types import Array
from hillcar_tui.core.equations import Equation, ExplanationLine, LineRole
from hillcar_tui.core.worlds.world import World
from hillcar_tui.practice.quantity_keys import QuantityKey, QuantityKind, iterate_car_keys
from hillcar_tui.practice.question import NEVER, Question
from hillcar_tui.practice.question_builder import FormulaLine, build_question, filter_formulas
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.practice.solution import Solution
from hillcar_tui.simulation.analysis.optimal_values import (
    find_optimal_episode,
    get_optimal_episode_unsupported_reason,
)

POSITION_TOLERANCE = 1e-12


def solve_car_state(scenario: Scenario, name: str) -> Solution:
    """Solve the car's "x", "xdot" or "cell", as `name` selects, after the last transition of the run."""
    run = scenario.run
    world = run.world
    trajectory = run.path
    if not world.axes or not len(trajectory):
        raise BadInput(
            f"{name} requires a car world and 1 or more steps, got {len(trajectory)} in {world.name}"
        )
    state, next_state = trajectory.states[-2:]
    lines = world.explain_transition(state, int(trajectory.actions[-1]), next_state)
    position_key, velocity_key, cell_key = iterate_car_keys(world, next_state)

    match name.lower():
        case "cell":
            question = _build_cell_question(world, next_state, lines[-1])
            key = cell_key
        case "x":
            question = _build_position_question(lines, float(next_state[0]))
            key = position_key
        case _:
            velocity_line = _get_line_by_role(lines, LineRole.NEXT_VELOCITY)
            question = replace(build_question(velocity_line, lines), answer=float(next_state[1]))
            key = velocity_key
    return Solution(
        question=question,
        run=run,
        unanswered_tick=run.tick - 1,
        key=key,
        related_keys=[position_key, velocity_key, cell_key, *iterate_car_keys(world, state)],
    )


def _get_line_by_role(lines: list[ExplanationLine], role: LineRole) -> FormulaLine:
    return next(line for line in filter_formulas(lines) if line.role is role)


def _build_position_question(lines: list[ExplanationLine], position: float) -> Question:
    """Ask for x′. Only its own line is shown, because the others reveal ẋ′, often the next question."""
    position_line = _get_line_by_role(lines, LineRole.NEXT_POSITION)
    solution_lines: list[ExplanationLine] = [position_line]
    if abs(position - float(position_line.result)) >= POSITION_TOLERANCE:
        solution_lines.append(
            f"The car is put at x = {format_number(position)}, because of its bounds or its grid."
        )
    return replace(build_question(position_line, solution_lines), answer=position)


def _build_cell_question(world: World, state: Array, cell_line: ExplanationLine) -> Question:
    """Ask for the grid cell that contains `state`. `cell_line` states the result."""
    position, velocity = state
    grid_position, grid_velocity = (
        float(axis.to_grid_units(value)) for axis, value in zip(world.axes.values(), state, strict=True)
    )
    return Question(
        prompt="",
        answer=world.get_state_name(state),
        known_value_lines=[f"x = {format_number(position)}, ẋ = {format_number(velocity)}"],
        formula="Take (value − low)/(high − low)·(n − 1) on each axis, and round it; a tie goes down",
        hints=[Question("x in grid steps", grid_position), Question("ẋ in grid steps", grid_velocity)],
        solution_lines=[
            f"In grid steps that is {format_number(grid_position)}, {format_number(grid_velocity)}.",
            cell_line,
        ],
    )


def solve_episode_metric(scenario: Scenario, name: str, is_optimal: bool = False) -> Solution:
    """Solve "j" or "goal step", as `name` selects.

    The episode is the optimal one if `is_optimal`, or else the last scripted one, or else the greedy one.
    """
    run = scenario.run
    optimum = None
    if is_optimal:
        if reason := get_optimal_episode_unsupported_reason(run.config):
            raise BadInput(f"the best episode cannot be found: {reason}")
        optimum = find_optimal_episode(run.config)
    if optimum:
        episode = optimum.episode
    elif scenario.action_scripts:
        episode = run.path
    else:
        episode = run.greedy()

    actions_line = f"The moves are {run.world.format_action_sequence(episode.actions)}."
    if name.lower() == "j":
        equation = Equation("J", (f"the sum of the first {run.settings.steps} rewards",), episode.total)
        key = QuantityKey(QuantityKind.RETURN, float(episode.total))
        return Solution(Question("", episode.total, solution_lines=[actions_line, equation]), run, key=key)
    if episode.goal_step is None:
        return Solution(Question("", NEVER, solution_lines=[actions_line]), run)
    key = QuantityKey(QuantityKind.GOAL_STEP, float(episode.goal_step))
    return Solution(Question("", episode.goal_step, solution_lines=[actions_line]), run, key=key)
