"""Converts the fits of a table to the reference distributions into a diagnosis."""

from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.q_table.assumptions import EQUIVALENCES, TRAINING_SETTINGS, TrainingAssumptions
from hillcar_tui.checking.q_table.axis_orders import TableLayout
from hillcar_tui.checking.q_table.faulty_learner import CORRECT_VARIANT_INDEX, FLIPPED_SOFTMAX
from hillcar_tui.checking.q_table.reference_distribution import DistributionFit, ReferenceSet
from hillcar_tui.checking.q_table.residuals import excludes_discounted_reward
from hillcar_tui.checking.q_table.training import get_default_interpretation_index
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.faulty_rules import MISTAKES
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS
from hillcar_tui.core.methods import get_method
from hillcar_tui.core.worlds.hill import HILL

MAX_CORRECT_Z_SCORE = 5.0
"""The maximum z-score at which a table belongs to a distribution of correct code."""
MAX_MISTAKE_Z_SCORE = 3.0
"""The maximum z-score at which a table belongs to the distribution of a mistake."""
AMBIGUITY_COST_MARGIN = 30.0
"""If a mistake's cost is lower than that of fitting correct code by this margin, the table does not pass."""
MISTAKE_COST_MARGIN = 200.0
"""If a mistake's cost is lower than that of fitting correct code by this margin, the mistake is named.

For a correct table, the cost of correct code is usually lower by 500. Only a run that converged to a rare
policy comes near a mistake's distribution.
"""
DISCOUNTED_REWARD_COST_MARGIN = 150.0
"""The cost margin over `discounted-reward` at which a table passes without the residual test."""
CONCLUSIVE_COST_MARGIN = 400.0
CONCLUSIVE_Z_SCORE = 2.0
CONCLUSIVE_RANGE_ERROR = 0.35
"""The limits within which a mistake is named even though the training settings are only assumed.

The distributions sample only a few other settings, and a correct table whose settings lie between those can
fit a mistake loosely.
"""
INTERPRETATION_COST_MARGIN = 150.0
"""The cost margin by which an interpretation must outrank the default, as some are near-identical."""
REVERSED_ACTIONS_MISTAKE = "wrong-action-updated"
"""The mistake that gives the same table as a flipped softmax, but with the actions in reverse order."""


class TableMatch(NamedTuple):
    layout: TableLayout
    interpretation_index: int | None = None
    """The index in VALID_INTERPRETATIONS of the best fit, or None if no distribution fits."""


class BestFits(NamedTuple):
    """The lowest-cost fit in each category of reference distribution."""

    correct: DistributionFit
    mistake: DistributionFit | None
    other_setting: DistributionFit | None
    """Correct code with another value of a training setting that the user did not specify."""
    other_physics: DistributionFit | None

    @property
    def is_correct(self) -> bool:
        # Other physics, unlike another α, is not a correct solution of the assignment.
        if self.other_physics and self.other_physics.cost < self.correct.cost:
            return False
        if self.mistake and self.mistake.cost < self.correct.cost - AMBIGUITY_COST_MARGIN:
            return False
        return self.correct.z_score < MAX_CORRECT_Z_SCORE

    @property
    def is_ambiguous(self) -> bool:
        """Whether correct code fits, but a mistake fits better."""
        if self.mistake is None:
            return False
        return self.mistake.cost < self.correct.cost and self.correct.z_score < MAX_CORRECT_Z_SCORE

    @property
    def is_near_discounted_reward(self) -> bool:
        if self.mistake is None or self.mistake.distribution.variant.mistake != "discounted-reward":
            return False
        is_within_margin = self.mistake.cost < self.correct.cost + DISCOUNTED_REWARD_COST_MARGIN
        return self.mistake.z_score <= MAX_MISTAKE_Z_SCORE and is_within_margin

    @property
    def is_known_mistake(self) -> bool:
        if self.mistake is None or self.mistake.z_score > MAX_MISTAKE_Z_SCORE:
            return False
        for alternative in (self.other_setting, self.other_physics):
            if alternative and alternative.cost < self.mistake.cost:
                return False
        margin = MISTAKE_COST_MARGIN if self.correct.z_score < MAX_CORRECT_Z_SCORE else 0
        return self.mistake.cost < self.correct.cost - margin

    @property
    def is_mistake_conclusive(self) -> bool:
        """Whether the mistake fits too closely for correct code with other settings to explain the table."""
        if self.mistake is None:
            return False
        if self.other_setting and self.other_setting.cost < self.mistake.cost + CONCLUSIVE_COST_MARGIN:
            return False
        return self.mistake.z_score < CONCLUSIVE_Z_SCORE and self.mistake.range_error < CONCLUSIVE_RANGE_ERROR


def stack_tables(layouts: list[TableLayout]) -> Array:
    return np.array([layout.q for layout in layouts])


def classify_table(
    layouts: list[TableLayout],
    reference_set: ReferenceSet,
    assumptions: TrainingAssumptions,
    has_action_labels: bool,
) -> Diagnosis[TableMatch]:
    """Diagnose a table by the distributions in `reference_set` that fit any of its `layouts` best."""
    settings = assumptions.settings
    tables = stack_tables(layouts)
    method_title = get_method(settings.method).title
    fits = _select_best_fits(reference_set.fit_tables(tables), assumptions)
    correct_match = _create_match(fits.correct, layouts)

    is_correct = fits.is_correct
    is_ambiguous = fits.is_ambiguous
    if is_correct and fits.is_near_discounted_reward:
        interpretation = VALID_INTERPRETATIONS[fits.correct.distribution.interpretation_index]
        is_correct = excludes_discounted_reward(correct_match.layout.q, settings, interpretation)
        is_ambiguous = not is_correct
    if is_correct:
        return _diagnose_correct_values(correct_match, method_title, has_action_labels)
    if fits.mistake and fits.is_known_mistake:
        diagnosis = _diagnose_mistake(fits.mistake, layouts[fits.mistake.table_index], has_action_labels)
        # Where every value is negative, a larger γ lowers them all, just as a pessimistic mistake does.
        is_nonpositive = (
            fits.mistake.distribution.interpretation_index in reference_set.nonpositive_interpretations
        )
        is_conclusive = fits.is_mistake_conclusive and not is_nonpositive
        return _downgrade_inconclusive_mistake(diagnosis, fits.other_setting, is_conclusive, assumptions)
    if fits.mistake and is_ambiguous:
        return _diagnose_ambiguous_table(fits.mistake, correct_match)

    negated_fits = _select_best_fits(reference_set.fit_tables(-tables), assumptions)
    if negated_fits.is_correct:
        cause = "its values are those of a right table with the wrong sign"
        return Diagnosis("wrong", _create_match(negated_fits.correct, layouts), cause)
    return _diagnose_unmatched_table(fits, layouts[0], method_title)


def _create_match(fit: DistributionFit, layouts: list[TableLayout]) -> TableMatch:
    return TableMatch(layouts[fit.table_index], fit.distribution.interpretation_index)


def _select_best_fits(fits: list[DistributionFit], assumptions: TrainingAssumptions) -> BestFits:
    """Return the best fit in each category. `fits` is sorted by cost."""
    correct_fits = []
    mistake_fits = []
    setting_fits = []
    physics_fits = []
    for fit in fits:
        variant = fit.distribution.variant
        if fit.distribution.variant_index == CORRECT_VARIANT_INDEX:
            correct_fits.append(fit)
        elif variant.mistake:
            mistake_fits.append(fit)
        elif variant.setting_override:
            setting_name, _ = variant.setting_override
            if setting_name in HILL.setting_names:
                physics_fits.append(fit)
            elif not assumptions.is_explicit(setting_name):
                setting_fits.append(fit)

    default_index = get_default_interpretation_index(assumptions.settings)
    return BestFits(
        correct=_select_preferred_fit(correct_fits, default_index),
        mistake=_select_preferred_fit(mistake_fits, default_index) if mistake_fits else None,
        other_setting=next(iter(setting_fits), None),
        other_physics=next(iter(physics_fits), None),
    )


def _select_preferred_fit(fits: list[DistributionFit], default_interpretation_index: int) -> DistributionFit:
    """Return the first of `fits`, with the default interpretation if that has nearly the same cost."""
    best_fit = fits[0]
    for fit in fits:
        if (
            fit.table_index == best_fit.table_index
            and fit.distribution.variant_index == best_fit.distribution.variant_index
            and fit.distribution.interpretation_index == default_interpretation_index
            and fit.cost < best_fit.cost + INTERPRETATION_COST_MARGIN
        ):
            return best_fit._replace(distribution=fit.distribution)
    return best_fit


def _format_setting_override(fit: DistributionFit) -> str:
    """Return the option that the distribution of `fit` was trained with, such as `--alpha 0.4`."""
    setting_override = fit.distribution.variant.setting_override
    assert setting_override is not None
    name, value = setting_override
    return f"--{name} {value}"


def _diagnose_correct_values(
    match: TableMatch, method_title: str, has_action_labels: bool
) -> Diagnosis[TableMatch]:
    if has_action_labels and match.layout.is_forward_first:
        cause = "its values are right only with the actions swapped, so u or its label has the wrong sign"
        return Diagnosis("wrong", match._replace(layout=match.layout.reverse_actions()), cause)
    return Diagnosis("right", match, f"its values are those that {method_title} gives")


def _diagnose_mistake(
    fit: DistributionFit, layout: TableLayout, has_action_labels: bool
) -> Diagnosis[TableMatch]:
    variant = fit.distribution.variant
    mistake = str(variant.mistake)
    reasons = []
    if variant == FLIPPED_SOFTMAX:
        alternative = REVERSED_ACTIONS_MISTAKE
        if layout.is_forward_first:  # Most tables have u = −1 first.
            alternative = mistake
            mistake = REVERSED_ACTIONS_MISTAKE
            layout = layout.reverse_actions()
        if not has_action_labels:
            description = MISTAKES[alternative].description
            reasons.append(
                f"If u = +1 comes first in your table, your code instead {description} ({alternative})."
            )
    return Diagnosis(
        verdict="wrong",
        evidence=TableMatch(layout, fit.distribution.interpretation_index),
        cause=f"its values are those of code that {MISTAKES[mistake].description}",
        mistake=mistake,
        reasons=reasons,
    )


def _downgrade_inconclusive_mistake(
    diagnosis: Diagnosis[TableMatch],
    setting_fit: DistributionFit | None,
    is_conclusive: bool,
    assumptions: TrainingAssumptions,
) -> Diagnosis[TableMatch]:
    """Change a named mistake to "unrecognised" if correct code with other settings could give the table."""
    mistake = str(diagnosis.mistake)
    reasons = []
    if equivalence := EQUIVALENCES.get(mistake):
        assumed_names = assumptions.list_assumed_settings(equivalence.deciding_settings)
        reasons.append(equivalence.explanation)
    elif is_conclusive:
        return diagnosis
    else:
        assumed_names = assumptions.list_assumed_settings(TRAINING_SETTINGS)
        if setting_fit:
            reasons.append(f"The nearest right code has {_format_setting_override(setting_fit)}.")
    if not assumed_names:
        return diagnosis

    reasons.append(assumptions.format_request(assumed_names))
    cause = (
        "its values could come from right code with other settings, "
        f"or from code that {MISTAKES[mistake].description} ({mistake})"
    )
    return diagnosis._replace(
        verdict="unrecognised",
        cause=cause,
        mistake=None,
        reasons=[" ".join(reasons)],
        deciding_settings=assumed_names,
    )


def _diagnose_ambiguous_table(mistake_fit: DistributionFit, match: TableMatch) -> Diagnosis[TableMatch]:
    mistake = str(mistake_fit.distribution.variant.mistake)
    cause = f"its values could come from right code, or from code that {MISTAKES[mistake].description}"
    advice = "Another seed's table may settle it."
    if equivalence := EQUIVALENCES.get(mistake):
        advice += f" {equivalence.explanation} If you changed a setting, give it."
    return Diagnosis("unrecognised", match, cause, reasons=[advice])


def _diagnose_unmatched_table(
    fits: BestFits, layout: TableLayout, method_title: str
) -> Diagnosis[TableMatch]:
    cause = f"its values are like neither {method_title}'s nor a usual mistake's"
    advice = "If you used other settings, give them, as in --alpha 0.2. If not, check a trajectory too."
    alternatives = [fit for fit in (fits.other_setting, fits.other_physics) if fit is not None]
    nearest_fit = min(alternatives, key=lambda fit: fit.cost, default=None)
    if nearest_fit and nearest_fit.z_score < MAX_MISTAKE_Z_SCORE and nearest_fit.cost < fits.correct.cost:
        cause = f"its values are nearer to those of right code with {_format_setting_override(nearest_fit)}"
    return Diagnosis("unrecognised", TableMatch(layout), cause, reasons=[advice])
