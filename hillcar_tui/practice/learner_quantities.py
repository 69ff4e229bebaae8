"""Solves the quantities of a learner's run: table entries, features, update terms and probabilities."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.action_selection import sample_action
from hillcar_tui.core.equations import (
    Equation,
    ExplanationLine,
    LineRole,
    TableEntry,
    TableKind,
    Term,
    TermRole,
    build_equation,
    build_product_sum,
    iterate_terms,
)
from hillcar_tui.core.features import FeatureTable, compute_feature_table
from hillcar_tui.practice.next_question import build_last_tick_question
from hillcar_tui.practice.quantity_keys import (
    QuantityKey,
    QuantityKind,
    iterate_cell_keys,
    iterate_feature_keys,
    iterate_update_input_keys,
    iterate_update_output_keys,
    make_entry_key,
)
from hillcar_tui.practice.question import ILLEGAL, KnownWrongAnswer, Question
from hillcar_tui.practice.question_builder import (
    FormulaLine,
    build_question,
    filter_formulas,
    find_next_value,
    find_result_line,
    index_terms_by_role,
)
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.practice.solution import Solution, parse_cell_index, parse_state_action
from hillcar_tui.simulation.simulation import Simulation

MAX_SEARCHED_FEATURES = 1000
TERMINAL_STATE_MESSAGE = "the run is in a terminal state, which has no actions"


def solve_table_entry(scenario: Scenario, symbol: str, arguments: str) -> Solution:
    """Solve V(s) or Q(s, a) at the end of `scenario.run`. `arguments` is the text between the parentheses."""
    run = scenario.run.copy()
    world = scenario.config.world
    tables = run.tables
    initial_tables = scenario.initial_tables

    if symbol.lower() == "v":
        table_kind = TableKind.V
        entry = TableEntry(parse_cell_index(world, arguments))
        answer = float(tables.values[entry.cell])
        initial_value = float(initial_tables.values[entry.cell])
    elif tables.weights is not None and "," not in arguments:
        return _solve_approximate_q(run, world.get_action_index(arguments))
    else:
        table_kind = TableKind.Q
        entry = TableEntry(*parse_state_action(world, arguments))
        if tables.q is None:
            raise BadInput(f"the method {run.settings.method} has no Q-table")
        if not world.legal_mask[entry]:
            return Solution(Question("", ILLEGAL, solution_lines=["That action cannot be taken there."]), run)
        answer = float(tables.q[entry])
        if initial_tables.q is None:
            initial_value = float(initial_tables.values[entry.cell])
        else:
            initial_value = float(initial_tables.q[entry])

    solution = _explain_entry(scenario, run, table_kind, entry, answer)
    # The initial values are part of the problem statement, so they need no redaction key.
    key = None if answer == initial_value else make_entry_key(entry, answer)
    return solution._replace(key=key, initial_value=initial_value)


def _find_last_update_tick(run: Simulation, entry: TableEntry) -> int | None:
    """Return the tick at which `run` last updated `entry`, or None if it never did."""
    update_tick = run.process.get_last_update_tick(entry)
    if not update_tick:
        return None
    recording = run.config.recording
    if recording is None or not run.config.method.needs_whole_episodes:
        return update_tick
    # A return that equals the mean leaves the value unchanged, but it still counts as an update.
    visited_states = recording.states[recording.state_indices[: run.tick]]
    last_visit = np.flatnonzero(
        [run.world.physics.get_cell(state) == entry.cell for state in visited_states]
    )[-1]
    episode_end = last_visit + recording.episode_end_mask[last_visit:].argmax()
    return min(int(episode_end) + 1, run.tick)


def _find_entry_equation(
    lines: Sequence[ExplanationLine], table_kind: TableKind, cell: int, value: float
) -> Equation | None:
    """Return an equation of `lines` that writes `value` to the table `table_kind`, preferably for `cell`."""
    equations = [
        line
        for line in lines
        if isinstance(line, Equation) and line.table is table_kind and line.result == value
    ]
    cell_equations = [equation for equation in equations if equation.cell == cell]
    return next(iter(cell_equations or equations), None)


def _explain_entry(
    scenario: Scenario, run: Simulation, table_kind: TableKind, entry: TableEntry, answer: float
) -> Solution:
    """Seek `run` to the update that set `entry` to `answer`, and return the solution for that update."""
    final_tick = run.tick
    update_tick = _find_last_update_tick(run, entry)
    is_single_step = scenario.tick_count is not None
    is_final_tick_required = is_single_step and not run.config.method.needs_whole_episodes
    if update_tick is None or (is_final_tick_required and update_tick < final_tick):
        unchanged_question = Question(
            prompt="",
            answer=answer,
            formula="Which entry does each update change?",
            solution_lines=["No update changes it here."],
        )
        unanswered_tick = max(final_tick - 1, 0) if is_single_step else 0
        return Solution(unchanged_question, run, unanswered_tick, should_show_table=is_single_step)

    run.seek(update_tick)
    lines = run.process.explain_last_update().lines
    equation = _find_entry_equation(lines, table_kind, entry.cell, answer)
    question = None if equation is None else build_last_tick_question(run, equation)
    if equation is None or question is None:
        question = Question("", answer, solution_lines=lines)
        return Solution(question, run, related_keys=_list_related_keys(run, lines))
    if is_single_step:
        return Solution(
            question=question,
            run=run,
            unanswered_tick=update_tick - 1,
            should_show_table=True,
            related_keys=_list_related_keys(run, lines),
        )

    hints = [Question(term.symbol, term.value) for term in iterate_terms([equation])]
    cell_lines = [line for line in filter_formulas(lines) if line.cell == entry.cell]
    # A backup's lines are named by action, so only a learner's explanation can be filtered by state.
    if cell_lines and not run.config.method.needs_model:
        lines = cell_lines
    question = replace(question, known_value_lines=(), hints=hints, solution_lines=lines)
    return Solution(question, run, related_keys=_list_related_keys(run, lines))


def _list_related_keys(run: Simulation, lines: Sequence[ExplanationLine]) -> list[QuantityKey]:
    """List the quantities that a solution may show, if it explains the last tick of `run` with `lines`."""
    if run.config.method.needs_whole_episodes:
        return _list_episode_keys(run, lines)  # Such an update reads only rewards.
    return _list_update_keys(run)


def _list_update_keys(run: Simulation) -> list[QuantityKey]:
    """List the quantities that the last tick of `run` read, computed or wrote."""
    keys = [*iterate_update_input_keys(run), *iterate_update_output_keys(run)]
    lines = run.process.explain_last_update().lines
    for line in filter_formulas([*lines, *_make_sample_lines(lines)]):
        if line.role is LineRole.OTHER:
            keys.append(QuantityKey(QuantityKind.UPDATE_TERM, line.result, qualifier=line.name.lower()))
    return keys


def _list_episode_keys(run: Simulation, lines: Sequence[ExplanationLine]) -> list[QuantityKey]:
    """List the table entries that `lines` compute, among the cells of the last episode of `run`."""
    tables = run.tables
    results = [line.result for line in filter_formulas(lines)]
    cells = set(run.path.cells[:-1].tolist())
    return [key for cell in cells for key in iterate_cell_keys(tables, cell) if key.value in results]


def _make_sample_lines(lines: Sequence[ExplanationLine]) -> list[ExplanationLine]:
    """Return the equation r + γ·(next value) from the terms of `lines`, or no line if a term is missing."""
    terms = index_terms_by_role(lines)
    reward = terms.get(TermRole.REWARD)
    discount = terms.get(TermRole.DISCOUNT)
    next_value = find_next_value(lines)
    if reward is None or discount is None or next_value is None:
        return []
    parts: tuple[str | Term, ...] = (reward, " + ", discount, "·", next_value)
    return [Equation("sample", parts, reward.value + discount.value * next_value.value)]


def solve_update_term(scenario: Scenario, name: str) -> Solution:
    """Solve the line `name` of the last update's explanation. "update" names the value that it wrote."""
    name = name.lower()
    run = scenario.run
    step = run.last_step
    if step is None or step.update is None:
        raise BadInput(f"{name} requires an update, but the run has none; set drive or replay in this part")
    lines = list(step.lines)
    if name == "sample":
        lines = _make_sample_lines(lines) or lines
    lines_by_name = {line.name.lower(): line for line in filter_formulas(lines)}
    if name != "update" and name not in lines_by_name:
        raise make_unknown_name_error("quantity of this update", name, ["update", "sample", *lines_by_name])

    target = lines_by_name.get(name)
    question = build_last_tick_question(run, target)
    if question is None:
        raise BadInput("the last step made no update; this method updates when an episode ends")
    if run.config.method.has_weights:  # The other terms are the answers to other questions.
        question = replace(question, known_value_lines=[f"r = {format_number(step.reward)}"])
    return Solution(
        question=replace(question, solution_lines=lines),
        run=run,
        unanswered_tick=run.tick - 1,
        should_show_table=not run.config.method.has_weights,
        key=_make_update_key(run, target or find_result_line(lines)),
        related_keys=_list_related_keys(run, lines),
    )


def _make_update_key(run: Simulation, line: FormulaLine | None) -> QuantityKey | None:
    """Return the key of the quantity that `line`, from the last update of `run`, computes."""
    updated_entry = run.process.explain_last_update().updated_entry
    if line is None or updated_entry is None:
        return None
    if line.role is LineRole.OTHER:
        return QuantityKey(QuantityKind.UPDATE_TERM, line.result, qualifier=line.name.lower())
    if run.config.method.has_weights:
        return QuantityKey(QuantityKind.WEIGHT, line.result)
    return make_entry_key(updated_entry, float(line.result))


def _get_current_cell(run: Simulation) -> int:
    return int(run.path.cells[-1])


def _list_feature_keys(run: Simulation) -> list[QuantityKey]:
    weights = run.tables.weights
    assert weights is not None
    return list(iterate_feature_keys(run.world, weights, run.path.states[-1]))


def _compute_current_features(run: Simulation) -> FeatureTable:
    """Return the feature table of the current state of `run`."""
    weights = run.tables.weights
    if weights is None:
        raise BadInput(f"the method {run.settings.method} has no features")
    return compute_feature_table(run.world, weights, run.path.states[-1])


def _get_action_row(run: Simulation, features: FeatureTable, action: int) -> int:
    """Return the row index of `action` in `features`. Raise BadInput if the action is illegal."""
    if action not in features.actions:
        raise BadInput(f"the action {run.world.actions[action]} is illegal in the current state")
    return features.actions.index(action)


def _build_q_equation(run: Simulation, features: FeatureTable, row: int) -> FormulaLine:
    """Return the equation Q(a) = Σ w·f for the action in `row` of `features`."""
    action_name = run.world.actions[features.actions[row]]
    factor_pairs = zip(features.weights[row].tolist(), features.feature_values[row].tolist(), strict=True)
    return build_product_sum(
        f"Q({action_name})", factor_pairs, float(features.q[row]), separator=" = Σ w·f ="
    )


def _solve_approximate_q(run: Simulation, action: int) -> Solution:
    features = _compute_current_features(run)
    row = _get_action_row(run, features, action)
    equation = _build_q_equation(run, features, row)
    feature_names = map(run.world.get_feature_name, features.weight_indices[row].tolist())
    feature_values = features.feature_values[row]
    hints = [
        Question(f"f[{name}]", float(value))
        for name, value in zip(feature_names, feature_values, strict=True)
    ]
    unweighted_sum_answer = KnownWrongAnswer(
        float(feature_values.sum()), "That adds up the features without their weights."
    )
    question = Question(
        prompt="",
        answer=equation.result,
        formula="Q = Σ w·f",
        hints=hints,
        wrong_answers=[unweighted_sum_answer],
        solution_lines=[equation],
    )
    return Solution(
        question=question,
        run=run,
        unanswered_tick=run.tick,
        key=make_entry_key(TableEntry(_get_current_cell(run), action), float(equation.result)),
        related_keys=[key for key in _list_feature_keys(run) if key.action in (None, action)],
    )


def _get_feature_index(run: Simulation, name: str) -> int:
    feature_count = min(run.world.weight_count, MAX_SEARCHED_FEATURES)
    feature_names = [run.world.get_feature_name(index) for index in range(feature_count)]
    normalized_name = name.strip().lower()
    if normalized_name not in feature_names:
        raise make_unknown_name_error("feature", name, feature_names)
    return feature_names.index(normalized_name)


def solve_feature(scenario: Scenario, feature_name: str, action_name: str) -> Solution:
    """Solve f[feature_name](action_name) in the current state of `scenario.run`."""
    run = scenario.run
    action = run.world.get_action_index(action_name)
    features = _compute_current_features(run)
    row = _get_action_row(run, features, action)
    feature_index = _get_feature_index(run, feature_name)
    columns = np.flatnonzero(features.weight_indices[row] == feature_index)
    answer = float(features.feature_values[row, columns].sum())

    summands = features.feature_summands[row][columns[0]] if len(columns) else ()
    right_side = " + ".join(map(str, summands)) or format_number(answer)
    equation = Equation(f"f[{feature_name}]", (right_side,), answer)
    return Solution(
        question=Question("", answer, solution_lines=[equation]),
        run=run,
        unanswered_tick=run.tick,
        key=QuantityKey(QuantityKind.FEATURE, answer, _get_current_cell(run), action, feature_index),
    )


def solve_greedy_action(scenario: Scenario) -> Solution:
    """Solve for the action with the highest approximate Q in the current state of `scenario.run`."""
    run = scenario.run
    features = _compute_current_features(run)
    if not features.actions:
        raise BadInput(TERMINAL_STATE_MESSAGE)
    max_q = float(features.q.max())
    best_action, *tied_actions = (
        action for action, q in zip(features.actions, features.q, strict=True) if q == max_q
    )
    question = Question(
        prompt="",
        answer=run.world.actions[best_action],
        tied_answers=[run.world.actions[action] for action in tied_actions],
        formula="It is the one with the highest Q",
        solution_lines=[_build_q_equation(run, features, row) for row in range(len(features.actions))],
    )
    return Solution(
        question=question,
        run=run,
        unanswered_tick=run.tick,
        key=QuantityKey(QuantityKind.BEST_ACTION, max_q, _get_current_cell(run), best_action),
        related_keys=_list_feature_keys(run),
    )


def solve_softmax_choice(scenario: Scenario, action_name: str | None = None) -> Solution:
    """Solve the softmax probability of `action_name`, or if it is None, which action is sampled."""
    run = scenario.run.copy()
    world = scenario.config.world
    tables = run.tables
    cell = _get_current_cell(run)
    policy = run.process.compute_behavior_policy(tables)
    if tables.q is None or policy is None or run.settings.explore != "softmax":
        raise BadInput(
            'this quantity requires a learner with explore = "softmax", '
            f"got method {run.settings.method} and explore {run.settings.explore}"
        )

    legal_actions = np.flatnonzero(world.legal_mask[cell])
    if not len(legal_actions):
        raise BadInput(TERMINAL_STATE_MESSAGE)
    action = int(legal_actions[-1]) if action_name is None else world.get_action_index(action_name)
    q_row = tables.q[cell]
    temperature = run.settings.temperature
    numerator = float(np.exp(q_row[action] / temperature))
    denominator = float(np.exp(q_row[legal_actions] / temperature).sum())
    probability = float(policy[cell, action])
    exponential = "e^Q" if temperature == 1 else "e^(Q/τ)"
    template = f"P({world.actions[action]}) = {{{exponential}}}/{{Σ {exponential}}}"
    equation = build_equation(template, numerator, denominator, probability)
    key = QuantityKey(QuantityKind.ACTION_PROBABILITY, probability, cell, action)

    if action_name is None:
        question = _build_sampling_question(scenario, policy[cell].tolist(), action, equation)
    else:
        values = [f"Q({world.actions[index]}) = {format_number(q_row[index])}" for index in legal_actions]
        if temperature != 1:
            values.append(f"τ = {temperature:g}")
        question = replace(
            build_question(equation, [equation]),
            known_value_lines=[f"In {world.cell_name(cell)}: {', '.join(values)}"],
            hints=[Question(exponential, numerator), Question(f"Σ {exponential}", denominator)],
            wrong_answers=[KnownWrongAnswer(1 - probability, "That is the probability of not taking it.")],
        )
    return Solution(
        question=question,
        run=run,
        unanswered_tick=run.tick,
        should_show_table=True,
        key=None if action_name is None else key,
        related_keys=[key, *iterate_cell_keys(tables, cell)],
    )


def _build_sampling_question(
    scenario: Scenario, probabilities: list[float], last_action: int, equation: FormulaLine
) -> Question:
    """Ask which action `scenario.uniform_sample` selects. `equation` gives P(`last_action`)."""
    if scenario.uniform_sample is None:
        raise BadInput("the quantity action requires the key coin, such as coin = 0.52")
    action_names = scenario.config.world.actions
    sampling_rule = f"A coin below P({action_names[last_action]}) picks {action_names[last_action]}"
    return Question(
        prompt="",
        answer=action_names[sample_action(probabilities, scenario.uniform_sample)],
        known_value_lines=[f"The coin is {scenario.uniform_sample:g}."],
        formula=sampling_rule,
        solution_lines=[equation, f"{sampling_rule}."],
    )
