"""SARSA and Expected SARSA: on-policy updates, which replace max Q(s′,·) with the behaviour policy's Q."""

from hillcar_tui.core.equations import (
    ExplanationLine,
    Premise,
    TableEntry,
    TableKind,
    Term,
    build_product_sum,
)
from hillcar_tui.core.learning.agent import AnyAgent, QAgent, Transition
from hillcar_tui.core.learning.one_step import Update, build_update_equation, one_step
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow


def sarsa(
    q: ActionRow, a: int, r: float, q_next: ActionRow, a_next: int, alpha: float, gamma: float
) -> Update:
    """Q(s,a) ← (1 − α)·Q(s,a) + α·(r + γ·Q(s′,a′)), where a′ is the action that is taken next."""
    sample = r + gamma * q_next[a_next]
    new = (1 - alpha) * q[a] + alpha * sample
    return Update(q[a], alpha, r, gamma, q_next[a_next], sample, new)


def expected_sarsa(
    q: ActionRow, a: int, r: float, q_next: ActionRow, odds_next: ActionRow, alpha: float, gamma: float
) -> Update:
    """Q(s,a) ← (1 − α)·Q(s,a) + α·(r + γ·Σ π(b|s′)·Q(s′,b)), where π is proportional to `odds_next`."""
    weighted_sum = 0.0
    total_weight = 0.0
    for action in range(len(q_next)):
        total_weight += odds_next[action]
        # An illegal action has weight 0 and Q = −∞, whose product is NaN.
        weighted_sum += odds_next[action] * q_next[action] if odds_next[action] > 0 else 0.0
    next_value = weighted_sum / total_weight
    sample = r + gamma * next_value
    new = (1 - alpha) * q[a] + alpha * sample
    return Update(q[a], alpha, r, gamma, next_value, sample, new)


def get_next_action_entry(agent: AnyAgent) -> TableEntry | None:
    """Return the entry Q(s′,a′) of the latest transition, or None if s′ is terminal."""
    state = agent.state
    if state.is_terminal:
        return None
    return TableEntry(agent.trajectory[state.step].cell, state.next_selection.action)


def explain_next_action(agent: AnyAgent, world: World) -> list[ExplanationLine]:
    entry = get_next_action_entry(agent)
    if entry is None:
        return []
    return [Premise(f"a′ is {world.actions[entry.action]}, the action picked for the next step.")]


def _explain_sarsa_update(
    update: Update, agent: QAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    equation = build_update_equation(update, TableKind.Q, "Q(s′,a′)", get_next_action_entry(agent))
    return [equation, *explain_next_action(agent, world)]


def _explain_expected_sarsa_update(
    update: Update, agent: QAgent, transition: Transition, world: World
) -> list[ExplanationLine]:
    equation = build_update_equation(update, TableKind.Q, "E Q(s′,·)", read_entry=None)
    if transition.terminal:
        return [equation]
    selection = agent.state.next_selection
    total_weight = sum(selection.action_weights)
    factor_pairs = []
    for action, weight in enumerate(selection.action_weights):
        if weight:
            q_term = Term("Q", selection.action_values[action], TableEntry(transition.next_state, action))
            factor_pairs.append((weight / total_weight, q_term))
    return [equation, build_product_sum("E Q(s′,·)", factor_pairs, update.next_value)]


SARSA = one_step("SARSA", sarsa, _explain_sarsa_update)
EXPECTED_SARSA = one_step("Expected SARSA", expected_sarsa, _explain_expected_sarsa_update)
