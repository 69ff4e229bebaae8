"""Common student mistakes in Q-learning. Each faulty update is a pure function, like a user's rule.

A rule receives its arguments by parameter name, so the parameters use the names that `one_step` defines.
"""

from collections.abc import Callable
from typing import NamedTuple

from hillcar_tui.jit.records import ActionRow

MIN_LEGAL_Q = -1e300
"""A lower bound on the Q-value of a legal action. That of an illegal action is −∞."""


def update_without_discount(q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float) -> float:
    return (1 - alpha) * q[a] + alpha * (r + max(q_next))


def update_with_discounted_reward(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return (1 - alpha) * q[a] + alpha * gamma * (r + max(q_next))


def update_without_parentheses(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return (1 - alpha) * q[a] + alpha * r + gamma * max(q_next)


def update_with_swapped_alpha(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return alpha * q[a] + (1 - alpha) * (r + gamma * max(q_next))


def update_with_current_state_max(q: ActionRow, a: int, r: float, alpha: float, gamma: float) -> float:
    return (1 - alpha) * q[a] + alpha * (r + gamma * max(q))


def update_with_min(q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float) -> float:
    min_value = max(q_next)
    for value in q_next:
        min_value = value if MIN_LEGAL_Q < value < min_value else min_value
    return (1 - alpha) * q[a] + alpha * (r + gamma * min_value)


def update_with_argmax(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    best_action = 0
    for action in range(len(q_next)):
        best_action = action if q_next[action] > q_next[best_action] else best_action
    return (1 - alpha) * q[a] + alpha * (r + gamma * best_action)


def update_with_one_based_argmax(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    """Apply `update_with_argmax` with actions indexed from 1, as in MATLAB."""
    return update_with_argmax(q, a, r, q_next, alpha, gamma) + alpha * gamma


def update_with_same_action(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return (1 - alpha) * q[a] + alpha * (r + gamma * q_next[a])


def update_with_next_action(
    q: ActionRow, a: int, r: float, q_next: ActionRow, a_next: int, alpha: float, gamma: float
) -> float:
    return (1 - alpha) * q[a] + alpha * (r + gamma * q_next[a_next])


def update_with_previous_reward(
    q: ActionRow, a: int, r_before: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    return (1 - alpha) * q[a] + alpha * (r_before + gamma * max(q_next))


def update_other_action(
    q: ActionRow, a: int, r: float, q_next: ActionRow, alpha: float, gamma: float
) -> float:
    """Compute the new value of `q[a]` from the other action's entry."""
    return (1 - alpha) * q[len(q) - 1 - a] + alpha * (r + gamma * max(q_next))


class QLearningMistake(NamedTuple):
    description: str
    """The predicate that completes the sentence "Your code ..."."""
    rules: tuple[Callable[..., float], ...] = ()
    """The rules with this mistake, most common first. It is empty for a mistake outside the update."""


MISTAKES = {
    "no-discount": QLearningMistake("leaves out γ", (update_without_discount,)),
    "discounted-reward": QLearningMistake(
        "discounts the reward too, as γ·(r + max Q)", (update_with_discounted_reward,)
    ),
    "missing-brackets": QLearningMistake(
        "lacks the brackets of α·(r + γ·max Q)", (update_without_parentheses,)
    ),
    "alpha-swapped": QLearningMistake(
        "puts α on the old value, and 1 − α on the sample", (update_with_swapped_alpha,)
    ),
    "max-of-old-state": QLearningMistake(
        "takes the max in the old state s, not in s′", (update_with_current_state_max,)
    ),
    "min-for-max": QLearningMistake("takes the min of Q(s′,·), not the max", (update_with_min,)),
    "argmax-for-max": QLearningMistake(
        "takes the number of the best action, not its value",
        (update_with_argmax, update_with_one_based_argmax),
    ),
    "no-max": QLearningMistake("takes Q(s′,a) for the same action, not the max", (update_with_same_action,)),
    "sarsa": QLearningMistake(
        "takes Q(s′,a′) for the next action, not the max, which is SARSA", (update_with_next_action,)
    ),
    "reward-of-old-state": QLearningMistake(
        "takes the reward from before the move", (update_with_previous_reward,)
    ),
    "wrong-action-updated": QLearningMistake("writes to the other action's entry", (update_other_action,)),
    "softmax-flipped": QLearningMistake("prefers the action that its table calls worse"),
    "table-reset": QLearningMistake("clears the table between episodes"),
    "state-not-reset": QLearningMistake("does not put the car back at the start between episodes"),
    "too-few-episodes": QLearningMistake("trains for too few episodes"),
}
MISTAKES_RESEMBLING_MAX = {"no-max", "sarsa"}
"""These equal Q-learning whenever their next action is greedy, so a short log may not exclude them."""
