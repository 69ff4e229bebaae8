"""Diagnoses updates that no known mistake explains: a few outliers, a table of integers, or neither."""

import math
from collections.abc import Sequence

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.updates.rule_verification import AT_GOAL, TERMINAL, RuleVerifier, UpdateComparison
from hillcar_tui.common.formatting import format_count, format_number

MIN_INFORMATIVE_COUNT = 10
MIN_INFORMATIVE_PER_OUTLIER = 5
MAX_OUTLIER_COUNT = 5
UPDATES_PER_ALLOWED_OUTLIER = 50
"""The limit on outliers is MAX_OUTLIER_COUNT or one in this many updates, whichever is larger."""
ROUNDING_FUNCTIONS = (math.trunc, math.floor, math.ceil, round)


def diagnose_unexplained_updates(verifier: RuleVerifier, update_count: int) -> Diagnosis[RuleVerifier]:
    """Diagnose the first `update_count` updates, which `verifier` fits best but does not reproduce."""
    first_index = verifier.first_mismatch_index
    comparisons = verifier.compare_updates(update_count)
    reasons = []
    if len(comparisons) == update_count:
        diagnosis = _diagnose_integer_table(verifier, comparisons) or _diagnose_outliers(
            verifier, comparisons
        )
        if diagnosis:
            return diagnosis
        mismatch_count = sum(not comparison.is_match for comparison in comparisons)
        reasons.append(
            f"{mismatch_count:,} of the first {update_count:,} differ. If you changed α, γ, the reward or "
            "the table's starting value, give that setting."
        )
    else:
        if first_index < len(comparisons) and comparisons[first_index].expected.alpha:
            reasons.append(_describe_implied_reward(verifier, comparisons[first_index]))
        assert verifier.source.mismatch_message is not None
        reasons.append(verifier.source.mismatch_message)

    if first_index == len(comparisons):
        cause = f"our car follows yours for {format_count(first_index, 'update')} only"
    else:
        method_title = verifier.config.method.title
        cause = f"the updates differ from {method_title} with these settings, and match no usual mistake"
    return Diagnosis("unrecognised", verifier, cause, first_wrong_update=first_index + 1, reasons=reasons)


def _describe_implied_reward(verifier: RuleVerifier, comparison: UpdateComparison) -> str:
    """Return a sentence with the reward for which the submitted value would be correct."""
    expected = comparison.expected
    error = verifier.values.new_values[comparison.update_index] - expected.new
    implied_reward = expected.reward + error / expected.alpha
    return (
        f"Yours would be right for r = {format_number(implied_reward, 6)}; "
        f"our r is {format_number(expected.reward, 6)}."
    )


def _diagnose_outliers(
    verifier: RuleVerifier, comparisons: Sequence[UpdateComparison]
) -> Diagnosis[RuleVerifier] | None:
    """Diagnose updates that match except for a few. Return None if other settings may explain those.

    An update that leaves its entry unchanged matches any α and γ, so it is not informative.
    """
    first_index = verifier.first_mismatch_index
    outliers = [comparison for comparison in comparisons if not comparison.is_match]
    informative_indices = [
        index for index, expected, is_match in comparisons if not is_match or expected.new != expected.old
    ]
    subsequent_update_count = sum(index >= first_index for index in informative_indices)
    if len(outliers) > max(MAX_OUTLIER_COUNT, subsequent_update_count // UPDATES_PER_ALLOWED_OUTLIER):
        return None
    if len(informative_indices) < MIN_INFORMATIVE_PER_OUTLIER * len(outliers) + MIN_INFORMATIVE_COUNT:
        return None
    if (
        len(outliers) == subsequent_update_count > 1
    ):  # Every update differs from some point on, as when α is lowered.
        return None
    if all(_may_be_episode_end_convention(verifier, outlier) for outlier in outliers):
        return None

    cause = f"{format_count(len(outliers), 'update')} cannot be right"
    match_count = len(comparisons) - len(outliers)
    reason = (
        f"The other {match_count:,} of the first {len(comparisons):,} are right, and no usual mistake fits."
    )
    return Diagnosis("wrong", verifier, cause, first_wrong_update=first_index + 1, reasons=[reason])


def _may_be_episode_end_convention(verifier: RuleVerifier, outlier: UpdateComparison) -> bool:
    """Return whether `outlier` may have a bonus at the goal, a fixed final value, or no bootstrap term."""
    index, expected, _ = outlier
    transitions = verifier.source.transitions
    if transitions[index].end_flags & AT_GOAL:
        return True
    is_followed_by_restart = index + 1 < len(transitions) and transitions[index + 1].is_episode_start
    if not (transitions[index].end_flags & TERMINAL or is_followed_by_restart):
        return False
    value_without_bootstrap = (1 - expected.alpha) * expected.old + expected.alpha * expected.reward
    actual = verifier.values.new_values[index]
    tolerance = verifier.values.tolerances[index]
    return any(abs(actual - value) <= tolerance for value in (expected.reward, value_without_bootstrap))


def _diagnose_integer_table(
    verifier: RuleVerifier, comparisons: Sequence[UpdateComparison]
) -> Diagnosis[RuleVerifier] | None:
    """Diagnose values that are the expected ones rounded to integers. Return None if they are not."""
    values = verifier.values
    update_count = len(comparisons)
    if update_count < MIN_INFORMATIVE_COUNT or np.any(np.mod(values.new_values, 1)):
        return None
    if len({transition.cell for transition in verifier.source.transitions[:update_count]}) == update_count:
        return None  # An array whose entries are each written once, such as a log, is not a Q-table.
    expected_values = [comparison.expected.new for comparison in comparisons]
    if not all(map(math.isfinite, expected_values)):
        return None
    actual_values = values.new_values[:update_count].tolist()
    if not any(list(map(to_integer, expected_values)) == actual_values for to_integer in ROUNDING_FUNCTIONS):
        return None

    first_wrong_update = verifier.first_mismatch_index + 1
    if values.has_integer_type or np.any(values.new_values):
        cause = "your table seems to hold whole numbers only"
        return Diagnosis("wrong", verifier, cause, first_wrong_update=first_wrong_update)
    cause = "every update writes 0, so either your table holds whole numbers only or your rewards are all 0"
    reason = "Make the table an array of floats. If you changed the reward, give it with --reward."
    return Diagnosis("unrecognised", verifier, cause, first_wrong_update=first_wrong_update, reasons=[reason])
