"""Creates diagnoses of updates, and runs the additional tests on updates that all match the rule."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.updates.action_preference import (
    ActionChoices,
    collect_choices,
    compute_preference_z_score,
    depends_on_q,
)
from hillcar_tui.checking.updates.rule_verification import RuleVerifier, get_new_value
from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.assignment.faulty_rules import MISTAKES, MISTAKES_RESEMBLING_MAX
from hillcar_tui.core.learning.one_step import adapt_rule_for_verification
from hillcar_tui.core.settings import Settings

EVIDENCE_WINDOW = 1_000
"""The number of updates after the first wrong one that a mistake must reproduce."""
CONCLUSIVE_Z_SCORE = 4.0
"""The z-score at which a preference for the higher or the lower Q is established."""
SUSPICIOUS_Z_SCORE = 2.5
"""The z-score at which a preference for the lower Q prevents the verdict "right"."""
SOFTMAX_DEVIATION_Z_SCORE = 5.0
MAX_EPISODES_BEFORE_THIRD_RESET = 30
MAX_EPISODES_WITH_FEW_RESETS = 4
"""Within these episode counts, table resets are a mistake and not the start of another training run."""


def diagnose_matching_updates(verifier: RuleVerifier) -> Diagnosis[RuleVerifier]:
    """Diagnose updates that all match. The training loop may still be wrong, or the evidence too weak."""
    if is_table_reset(verifier):
        return create_mistake_diagnosis("table-reset", verifier, verifier.first_mismatch_index + 1)

    settings = verifier.config.settings
    choices = collect_choices(verifier)
    z_score = compute_preference_z_score(choices, math.inf)
    is_suspicious = z_score < -SUSPICIOUS_Z_SCORE
    is_lower_q_preferred = is_suspicious and depends_on_q(choices, settings.temperature)
    if z_score < -CONCLUSIVE_Z_SCORE and is_lower_q_preferred:
        return _diagnose_inverted_preference(verifier)

    possible_mistakes = _list_indistinguishable_mistakes(verifier)
    summary = _format_match_summary(verifier)
    if is_suspicious and len(np.unique(choices.actions)) == 1:
        cause = f"{summary}, but the agent takes one action only"
        reason = (
            "The other action is never tried, so its values cannot be learned. Check how you choose actions."
        )
        return Diagnosis("unrecognised", verifier, cause, reasons=[reason])
    if len(possible_mistakes) > 1 or not MISTAKES_RESEMBLING_MAX.issuperset(possible_mistakes):
        cause = f"{summary}, but that proves too little"
        reason = (
            f"They match the mistakes {', '.join(possible_mistakes)} as well. "
            "More updates or digits would tell."
        )
        return Diagnosis("unrecognised", verifier, cause, reasons=[reason])
    if is_suspicious:
        cause = f"{summary}, but the agent seems to prefer the worse action"
        reason = "More updates would tell."
        if not is_lower_q_preferred:
            reason = (
                "A policy that ignores the table fits these choices too. If yours reads it, train for longer."
            )
        return Diagnosis("unrecognised", verifier, cause, reasons=[reason])

    exception_clause = f", apart from {possible_mistakes[0]}" if possible_mistakes else ""
    reasons = [
        f"The values rule out each usual mistake in the update{exception_clause}.",
        _describe_action_selection(choices, z_score, settings),
    ]
    if verifier.resets:
        reset_count = format_count(len(verifier.resets), "time")
        reasons.append(f"The table starts afresh {reset_count}, as for another run.")
    return Diagnosis("right", verifier, summary, reasons=reasons)


def _diagnose_inverted_preference(verifier: RuleVerifier) -> Diagnosis[RuleVerifier]:
    reason = (
        "Each update is right. Either the two probabilities are swapped (softmax-flipped), "
        "or each update goes to the other action's entry (wrong-action-updated)."
    )
    mistake = "wrong-action-updated" if verifier.source.is_forward_first else "softmax-flipped"
    return create_mistake_diagnosis(mistake, verifier, first_wrong_update=None, reasons=[reason])


def _list_indistinguishable_mistakes(verifier: RuleVerifier) -> list[str]:
    """Return the names of the mistakes that also reproduce every value."""
    names = [
        name
        for name, rule in iterate_faulty_rules(verifier)
        if verifier.get_alternative_verifier(rule).verify_updates(verifier.values.update_count)
    ]
    return list(dict.fromkeys(names))


def _format_match_summary(verifier: RuleVerifier) -> str:
    update_count = verifier.values.update_count
    method_title = verifier.config.method.title
    if update_count == 1:
        return f"1 update matches {method_title}"
    return f"all {format_count(update_count, 'update')} match {method_title}"


def _describe_action_selection(choices: ActionChoices, uniform_z_score: float, settings: Settings) -> str:
    """Return a sentence on the policy. `uniform_z_score` compares `choices` with a uniform policy."""
    softmax_z_score = compute_preference_z_score(choices, settings.temperature)
    if abs(softmax_z_score) > SOFTMAX_DEVIATION_Z_SCORE and settings.explore == "softmax":
        direction = "more" if softmax_z_score > 0 else "less"
        return f"But the agent takes the better action {direction} often than the softmax would."
    if uniform_z_score > CONCLUSIVE_Z_SCORE:
        return "The agent prefers the better action, as it should."
    return "How the agent picks its actions was not tested."


def iterate_faulty_rules(verifier: RuleVerifier) -> Iterator[tuple[str, Callable[..., float]]]:
    """Yield each mistake's name and rule, unless the settings make it correct, as γ = 1 does no-discount."""
    settings = verifier.config.settings
    correct_value = _compute_probe_value(verifier.rule, settings)
    for name, mistake in MISTAKES.items():
        for rule in mistake.rules:
            if not math.isclose(_compute_probe_value(rule, settings), correct_value):
                yield name, rule


def _compute_probe_value(rule: Callable[..., object], settings: Settings) -> float:
    """Return the value that `rule` writes for a fixed transition, whose numbers are all distinct."""
    q = [1.3, 2.9, 0.7]
    action = 0
    reward = 0.31
    q_next = [4.1, 7.7, 5.3]
    next_action = 2
    alpha = 0.3 if isinstance(settings.alpha, str) else settings.alpha
    previous_reward = 1.7
    adapted_rule = adapt_rule_for_verification(rule)
    result = adapted_rule(q, action, reward, q_next, next_action, alpha, settings.gamma, previous_reward)
    return get_new_value(result)


def is_table_reset(verifier: RuleVerifier) -> bool:
    """Return whether the table is reset every few episodes, and not only for another training run."""
    resets = verifier.resets
    if not resets:
        return False
    end_index = verifier.values.update_count
    max_episode_count = MAX_EPISODES_WITH_FEW_RESETS
    if len(resets) > 2:
        end_index = resets[2].episode_start_index
        max_episode_count = MAX_EPISODES_BEFORE_THIRD_RESET
    if end_index > verifier.match_count:
        return False
    transitions = verifier.source.transitions[:end_index]
    return sum(transition.is_episode_start for transition in transitions) <= max_episode_count


def create_mistake_diagnosis(
    mistake: str, verifier: RuleVerifier, first_wrong_update: int | None, reasons: Sequence[str] = ()
) -> Diagnosis[RuleVerifier]:
    return Diagnosis(
        verdict="wrong",
        evidence=verifier,
        cause=f"your code {MISTAKES[mistake].description}",
        mistake=mistake,
        first_wrong_update=first_wrong_update,
        reasons=reasons,
    )
