"""Q-learning: Q(s,a) ← (1 − α)·Q(s,a) + α·(r + γ·max Q(s′,·))."""

from hillcar_tui.core.equations import ExplanationLine, TableKind, TermRole
from hillcar_tui.core.learning.agent import QAgent, Transition
from hillcar_tui.core.learning.one_step import Update, build_update_equation, find_best_next_entry, one_step
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.records import ActionRow


def q_learning(q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float) -> Update:
    """`q` is the row Q(s,·) and `q_next` is Q(s′,·), which is all zeros if s′ is terminal."""
    next_value = max(q_next)
    sample = r + gamma * next_value
    new = (1 - alpha) * q[a] + alpha * sample
    return Update(q[a], alpha, r, gamma, next_value, sample, new)


def explain(update: Update, agent: QAgent, transition: Transition, world: World) -> list[ExplanationLine]:
    """Return the equation of an update whose `next_value` is max Q(s′,·)."""
    read_entry = find_best_next_entry(agent, transition, update.old)
    return [build_update_equation(update, TableKind.Q, "max Q(s′,·)", read_entry, TermRole.MAX_NEXT_VALUE)]


Q_LEARNING = one_step("Q-learning", q_learning, explain)
