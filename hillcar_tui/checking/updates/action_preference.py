"""Statistical tests of how a program chooses between the hill's two actions."""

import math
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.updates.rule_verification import RuleVerifier
from hillcar_tui.common.types import Array

MAX_CHOICE_COUNT = 20_000
TEMPERATURE_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
"""The multiples of the configured temperature at which a flipped softmax is fitted."""
MIN_LOG_BAYES_FACTOR = 2.0


class ActionChoices(NamedTuple):
    """The action selected before each update. Each array has one element per update."""

    cells: Array
    actions: Array
    q_advantages: Array
    """Q(s, chosen) − Q(s, other), before the update."""


def collect_choices(verifier: RuleVerifier) -> ActionChoices:
    """Return the choices of the first training run. A log of transitions gives none."""
    choice_count = min(verifier.values.update_count, MAX_CHOICE_COUNT)
    if verifier.source.interpretation is None:
        choice_count = 0
    elif verifier.resets:
        choice_count = verifier.resets[0].episode_start_index
    transitions = verifier.source.transitions[:choice_count]

    initial_q = verifier.config.settings.initial
    q: dict[tuple[int, int], float] = {}
    q_advantages = []
    for transition, new_q in zip(transitions, verifier.values.new_values, strict=False):
        chosen_q = q.get((transition.cell, transition.action), initial_q)
        other_q = q.get((transition.cell, 1 - transition.action), initial_q)
        q_advantages.append(chosen_q - other_q)
        q[transition.cell, transition.action] = new_q
    return ActionChoices(
        cells=np.array([transition.cell for transition in transitions], int),
        actions=np.array([transition.action for transition in transitions], int),
        q_advantages=np.array(q_advantages),
    )


def compute_preference_z_score(choices: ActionChoices, temperature: float) -> float:
    """Return the z-score of the choices against a softmax policy at `temperature`.

    This is the score test of a logistic model. A positive score means that the higher-valued action was
    chosen more often than that policy predicts. `temperature=math.inf` tests against a uniform policy.
    """
    q_advantages = choices.q_advantages
    chosen_probability = (1 + np.tanh(q_advantages / (2 * temperature))) / 2
    score = q_advantages @ (1 - chosen_probability)
    variance = q_advantages**2 @ (chosen_probability * (1 - chosen_probability))
    if variance == 0:
        return 0.0
    return float(score / math.sqrt(variance))


def depends_on_q(choices: ActionChoices, temperature: float) -> bool:
    """Return whether a preference for the lower Q explains the choices better than ignoring Q does.

    With negative rewards, the action that is taken more often has the lower Q. So any fixed bias towards an
    action has a negative z-score too.
    """
    cells, actions, q_advantages = choices
    if len(np.unique(2 * cells + actions)) == len(np.unique(cells)):
        return False  # Each cell has one action, as under any deterministic policy.

    flipped_softmax_evidence = max(
        -np.logaddexp(0, q_advantages / (factor * temperature)).sum() for factor in TEMPERATURE_FACTORS
    )
    greedy_directions = np.sign(q_advantages * (2 * actions - 1)).astype(int) + 1
    flipped_greedy_evidence = _compute_log_evidence(actions, greedy_directions)

    constant_context = np.zeros_like(actions)
    previous_actions = np.roll(actions, 1)
    independent_evidence = max(
        _compute_log_evidence(actions, contexts) for contexts in (constant_context, cells, previous_actions)
    )
    log_bayes_factor = max(flipped_softmax_evidence, flipped_greedy_evidence) - independent_evidence
    return bool(log_bayes_factor > MIN_LOG_BAYES_FACTOR)


def _compute_log_evidence(actions: Array, contexts: Array) -> float:
    """Return the log marginal likelihood of one Bernoulli policy per context, under the Jeffreys prior."""
    counts = np.zeros((contexts.max() + 1, 2))
    np.add.at(counts, (contexts, actions), 1)
    return sum(
        math.lgamma(back_count + 0.5)
        + math.lgamma(forward_count + 0.5)
        - math.lgamma(back_count + forward_count + 1)
        - math.log(math.pi)
        for back_count, forward_count in counts.tolist()
    )
