"""Q-learning on an `InterpretedCar`, with any one known mistake. All variants share one compiled kernel."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hillcar_tui.core.action_selection import sample_action
from hillcar_tui.core.assignment.faulty_rules import MISTAKES, update_other_action, update_with_next_action
from hillcar_tui.core.episode import TrajectoryStep
from hillcar_tui.core.learning.agent import (
    DIVERGENCE_THRESHOLD,
    Agent,
    AgentState,
    QCell,
    Transition,
    draw_uniform,
    get_learning_rate,
)
from hillcar_tui.core.learning.learner import Learner
from hillcar_tui.core.learning.one_step import Update
from hillcar_tui.core.learning.q_learning import q_learning
from hillcar_tui.core.settings import Settings, validate_and_infer_exploration
from hillcar_tui.jit.primitives import compile_lambda, copy_row, select_max, select_min
from hillcar_tui.jit.records import ActionRow, Record, SettingField


def apply_correct_update(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return q_learning(q, a, r, q_next, alpha, gamma).new


class ProgramVariant(NamedTuple):
    """A program that a student might write: correct if `mistake` is None, and faulty otherwise."""

    mistake: str | None
    rule: Callable[..., float] = apply_correct_update
    episode_fraction: float = 1.0
    """The fraction of the episodes that the table is trained for. The minimum is one episode."""
    setting_override: tuple[str, Any] | None = None
    """The name and value of a non-default setting, so that its tables are not classified as faulty."""


FLIPPED_SOFTMAX = ProgramVariant("softmax-flipped")
STATE_NOT_RESET = ProgramVariant("state-not-reset")
PROGRAM_VARIANTS = (
    ProgramVariant(None),
    *(ProgramVariant(name, rule) for name, mistake in MISTAKES.items() for rule in mistake.rules),
    FLIPPED_SOFTMAX,
    STATE_NOT_RESET,
    ProgramVariant("table-reset", episode_fraction=0),
    ProgramVariant("too-few-episodes", episode_fraction=0.01),
    ProgramVariant("too-few-episodes", episode_fraction=0.1),
    ProgramVariant(None, setting_override=("episodes", 20_000)),
    ProgramVariant(None, setting_override=("alpha", 0.4)),
    ProgramVariant(None, setting_override=("gamma", 0.9)),
    ProgramVariant(None, setting_override=("explore", "epsilon")),
    ProgramVariant(None, setting_override=("friction", 0.01)),
    ProgramVariant(None, setting_override=("gamma", 0.98)),
    ProgramVariant(None, setting_override=("gamma", 0.8)),
    ProgramVariant(None, setting_override=("episodes", 400)),
    ProgramVariant(None, setting_override=("episodes", 3000)),
    ProgramVariant(None, setting_override=("alpha", 0.02)),
    ProgramVariant(None, setting_override=("epsilon", 0.4)),
    ProgramVariant(None, setting_override=("temperature", 5.0)),
    ProgramVariant(None, setting_override=("temperature", 0.2)),
    ProgramVariant(None, setting_override=("steps", 60)),
)
CORRECT_VARIANT_INDEX = 0
UPDATE_RULES = list(dict.fromkeys(variant.rule for variant in PROGRAM_VARIANTS))
NEXT_ACTION_RULE_INDEX = UPDATE_RULES.index(update_with_next_action)
OTHER_ACTION_RULE_INDEX = UPDATE_RULES.index(update_other_action)


@dataclass(frozen=True)
class VariantSettings(Settings):
    """Settings that also select a program variant."""

    rule_index: int = 0
    is_softmax_flipped: bool = False
    should_skip_state_reset: bool = False


class VariantAgentState(AgentState):
    """Each field is initialised from the `VariantSettings` field of the same name."""

    rule_index: SettingField[int]
    is_softmax_flipped: SettingField[bool]
    should_skip_state_reset: SettingField[bool]


VariantAgent = Agent[VariantAgentState, QCell, Record]


def create_variant_settings(variant: ProgramVariant, settings: Settings) -> VariantSettings:
    episode_count = max(round(variant.episode_fraction * settings.episodes), 1)
    values: dict[str, Any] = vars(settings) | {"episodes": episode_count}
    if variant.setting_override is not None:
        name, value = variant.setting_override
        values |= validate_and_infer_exploration({name: value})
    return VariantSettings(
        **values,
        rule_index=UPDATE_RULES.index(variant.rule),
        is_softmax_flipped=variant == FLIPPED_SOFTMAX,
        should_skip_state_reset=variant == STATE_NOT_RESET,
    )


def _compile_rule_dispatcher() -> Callable[..., Any]:
    """Return a function that calls `UPDATE_RULES[rule_index]` with the parameters that the rule declares.

    numba cannot select a function or its arguments at run time, so the source has one branch for each rule.
    """
    source = "lambda rule_index, q, a, r, r_before, q_next, a_next, alpha, gamma: "
    for index, rule in enumerate(UPDATE_RULES):
        arguments = ", ".join(inspect.signature(rule).parameters)
        source += f"{rule.__name__}({arguments}) if rule_index == {index} else "
    source += "0.0"
    return compile_lambda(source, {rule.__name__: rule for rule in UPDATE_RULES})


_apply_rule = _compile_rule_dispatcher()


def _write_action_values(agent: VariantAgent, step: TrajectoryStep, out: ActionRow) -> None:
    """Write the values for action selection to `out`, applying the two mistakes outside the update rule."""
    agent_state = agent.state
    if agent_state.should_skip_state_reset and agent_state.step == 0 and agent_state.episode_count:
        copy_row(agent.trajectory[agent.config.horizon].state, step.state)
        step.cell = agent.config.physics.get_cell(step.state)
    for action in range(len(out)):
        value = agent.table[step.cell].q[action]
        out[action] = -value if agent_state.is_softmax_flipped else value


def _apply_variant_update(agent: VariantAgent, transition: Transition) -> None:
    agent_state = agent.state
    cell = agent.table[transition.state]
    q_next = agent.table[transition.next_state].q
    physics: Any = agent.config.physics
    is_other_action_updated = agent_state.rule_index == OTHER_ACTION_RULE_INDEX
    action = 1 - transition.action if is_other_action_updated else transition.action

    next_action = 0
    if agent_state.rule_index == NEXT_ACTION_RULE_INDEX:
        agent.config.exploration.compute_action_weights(
            q_next, agent_state.exploration_decay_factor, agent_state.next_selection.action_weights
        )
        next_action = sample_action(agent_state.next_selection.action_weights, draw_uniform(agent))

    previous_reward = physics.compute_reward(agent.trajectory[transition.step_index].state, transition.action)
    alpha = get_learning_rate(agent, cell.visit_counts[transition.action])
    new_value = _apply_rule(
        agent_state.rule_index,
        cell.q,
        action,
        transition.reward,
        previous_reward,
        q_next,
        next_action,
        alpha,
        agent.config.gamma,
    )
    cell.q[action] = select_min(select_max(new_value, -DIVERGENCE_THRESHOLD), DIVERGENCE_THRESHOLD)


FAULTY_Q_LEARNING = Learner(
    title="Q-learning with a mistake",
    apply_update=_apply_variant_update,
    update_type=Update,
    explain_update=lambda *_: [],
    write_action_values=_write_action_values,
    state_type=VariantAgentState,
    # The learning curve is never displayed, so the greedy evaluation episodes are skipped.
    estimate_start_value=lambda agent: 0.0,
)
