"""Checks a student's updates one by one, and finds the first wrong one."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from hillcar_tui.checking.diagnosis import Diagnosis
from hillcar_tui.checking.updates.diagnosis import (
    EVIDENCE_WINDOW,
    create_mistake_diagnosis,
    diagnose_matching_updates,
    is_table_reset,
    iterate_faulty_rules,
)
from hillcar_tui.checking.updates.outliers import diagnose_unexplained_updates
from hillcar_tui.checking.updates.rule_verification import RuleVerifier, TransitionSource, WrittenValues
from hillcar_tui.checking.updates.trajectory_reconstruction import (
    Observations,
    ReconstructedTrajectory,
    infer_episode_length,
    iterate_faulty_trajectories,
    list_valid_trajectories,
)
from hillcar_tui.common.formatting import format_count, format_number
from hillcar_tui.core.assignment.faulty_rules import MISTAKES, MISTAKES_RESEMBLING_MAX
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.settings import SETTINGS
from hillcar_tui.core.worlds.hill import HILL, HillCar
from hillcar_tui.simulation.run_config import RunConfig

SAMPLE_UPDATE_COUNT = 4 * EVIDENCE_WINDOW
"""After this many updates of a running script, the table and the candidate episode lengths are fixed."""
SHORT_SAMPLE_UPDATE_COUNT = EVIDENCE_WINDOW // 4
"""The sample size for tests that run on every verifier."""
LOG_FIT_UPDATE_COUNT = 20 * EVIDENCE_WINDOW
"""The updates after the first mismatch from which α and γ are fitted. Sparse rewards leave most at 0."""
LABEL_SEARCH_UPDATE_COUNT = 20 * EVIDENCE_WINDOW
"""The number of updates that are searched for the label of the second episode."""
UNLABELLED_NO_RESET_EPISODES = 10
LABELLED_NO_RESET_EPISODES = 3
"""A trajectory that continues for this many episode lengths shows that the state is never reset."""
ALPHA_SEARCH_VERIFIER_COUNT = 8
ALPHA_SEARCH_UPDATE_COUNT = 50
EQUIVALENT_SETTINGS = {"alpha-swapped": "alpha", "no-discount": "gamma"}
"""The mistakes that give the same values as correct code with another value of a setting."""


class UpdateChecker:
    """Searches for the transitions and the rule that reproduce the values, which may grow between calls."""

    def __init__(
        self, source: Observations | Sequence[TransitionSource], values: WrittenValues, config: RunConfig
    ) -> None:
        """`source` is either observations of the hill's car, or the possible sources of transitions."""
        self.config = config
        self._values = values
        self._rule = config.get_reference_rule()
        self._observations: Observations | None = None
        if isinstance(source, Sequence):
            self._sources = source
        else:
            self._observations = source
            self._sources = list_valid_trajectories(source, self._car, config.settings)
        self._verifiers = [
            self._create_verifier(transition_source, terminal_flags)
            for transition_source in self._sources
            for terminal_flags in transition_source.terminal_conventions
        ]
        self._verifiers.sort(key=lambda verifier: (_has_no_restarts(verifier), verifier.terminal_flags))

    @cached_property
    def _car(self) -> HillCar:
        return HillCar(self.config.settings)

    def _create_verifier(self, source: TransitionSource, terminal_flags: int = 0) -> RuleVerifier:
        return RuleVerifier(source, terminal_flags, self._rule, self._values, self.config)

    def measure_fit(self, update_count: int) -> tuple[int, int]:
        """Of the first `update_count` updates, return how many match and how many have a transition."""
        if any(verifier.verify_updates(update_count) for verifier in self._verifiers):
            return update_count, update_count
        transition_count = max(source.extend_transitions(update_count) for source in self._sources)
        match_count = max(verifier.match_count for verifier in self._verifiers)
        return match_count, min(transition_count, update_count)

    def diagnose_updates(self, is_running: bool = False) -> Diagnosis[RuleVerifier]:
        """Diagnose all the values so far. `is_running` says that more may follow."""
        update_count = self._values.update_count
        for verifier in self._verifiers:
            if not _has_no_restarts(verifier) and verifier.verify_updates(update_count):
                return diagnose_matching_updates(verifier)
        if diagnosis := self._diagnose_missing_state_reset(is_running):
            return diagnosis
        for verifier in self._verifiers:
            if is_table_reset(verifier):
                return create_mistake_diagnosis("table-reset", verifier, verifier.first_mismatch_index + 1)

        evidence_count = min(update_count, self._get_latest_mismatch_index() + EVIDENCE_WINDOW)
        return (
            self._diagnose_faulty_rule(evidence_count)
            or self._diagnose_other_alpha_or_gamma()
            or self._diagnose_faulty_physics(evidence_count)
            or self._diagnose_mistake_with_other_alpha()
            or diagnose_unexplained_updates(self._select_best_verifier(evidence_count), evidence_count)
        )

    def _get_latest_mismatch_index(self) -> int:
        return max(verifier.first_mismatch_index for verifier in self._verifiers)

    def _diagnose_missing_state_reset(self, is_running: bool) -> Diagnosis[RuleVerifier] | None:
        """Diagnose a program that never resets the state to the start. Return None if it does reset it.

        Rounding errors grow along a trajectory, so only a prefix of a long one can be reconstructed.
        """
        observations = self._observations
        if observations is None:
            return None
        start_mask = observations.episode_start_mask
        if start_mask is None and infer_episode_length(observations) is not None:
            return None

        update_count = self._values.update_count
        labelled_length = _find_first_episode_length(start_mask)
        if labelled_length is None:
            episode_length = self.config.settings.steps
            evidence_count = UNLABELLED_NO_RESET_EPISODES * episode_length
        else:
            episode_length = labelled_length
            evidence_count = LABELLED_NO_RESET_EPISODES * episode_length
        verifier = self._find_verifier_without_restarts(min(update_count, evidence_count))
        if verifier is None:
            return None

        if labelled_length is None:
            # A long episode matches too, until the state returns to the start.
            if verifier.source.extend_transitions(update_count) in observations.find_start_indices():
                return None
            is_restart_possible = is_running and update_count < SAMPLE_UPDATE_COUNT
            if start_mask is not None or update_count < evidence_count or is_restart_possible:
                return diagnose_matching_updates(verifier) if verifier.verify_updates(update_count) else None
        reason = f"Update {episode_length + 1} should begin a new episode, but the car drives on."
        return create_mistake_diagnosis("state-not-reset", verifier, episode_length + 1, [reason])

    def _find_verifier_without_restarts(self, update_count: int) -> RuleVerifier | None:
        """Return the first verifier that reproduces `update_count` updates as a single episode."""
        for verifier in self._verifiers:
            if _has_no_restarts(verifier) and verifier.verify_updates(update_count):
                return verifier
        return None

    def _diagnose_faulty_rule(self, update_count: int) -> Diagnosis[RuleVerifier] | None:
        """Diagnose the known faulty rule that reproduces the first `update_count` values, if there is one."""
        for verifier in self._verifiers:
            if verifier.source.extend_transitions(update_count) < update_count:
                continue
            matching_names = [
                name
                for name, rule in iterate_faulty_rules(verifier)
                if _matches_faulty_rule(verifier, rule, update_count)
            ]
            if not matching_names:
                continue
            mistake, *other_mistakes = dict.fromkeys(matching_names)
            verifier.verify_updates(update_count)  # This advances `first_mismatch_index`.
            if diagnosis := self._diagnose_undecided_setting(mistake, verifier):
                return diagnosis
            reason = f"That mistake gives every one of the first {format_count(update_count, 'value')}."
            for name in other_mistakes:
                if name not in MISTAKES_RESEMBLING_MAX:  # Any choice of one next action is a form of SARSA.
                    reason += f" So does {name}."
            return create_mistake_diagnosis(mistake, verifier, verifier.first_mismatch_index + 1, [reason])
        return None

    def _diagnose_undecided_setting(
        self, mistake: str, verifier: RuleVerifier
    ) -> Diagnosis[RuleVerifier] | None:
        """Diagnose a `mistake` that depends on a setting which neither the assignment nor the user fixed."""
        setting_name = EQUIVALENT_SETTINGS.get(mistake)
        if setting_name is None or self.config.base_world is HILL or setting_name in self.config.overrides:
            return None
        symbol = SETTINGS[setting_name].symbol
        cause = (
            f"either your {symbol} is not {self.config.settings[setting_name]}, "
            f"or your code {MISTAKES[mistake].description}"
        )
        return Diagnosis(
            verdict="unrecognised",
            evidence=verifier,
            cause=cause,
            first_wrong_update=verifier.first_mismatch_index + 1,
            reasons=[f"Give your {symbol} with --{setting_name} to decide it."],
        )

    def _diagnose_other_alpha_or_gamma(self) -> Diagnosis[RuleVerifier] | None:
        """Diagnose updates that all match with another α or γ. Return None if there are no such values."""
        settings = self.config.settings
        update_count = self._values.update_count
        for verifier in self._verifiers:
            sample_count = SHORT_SAMPLE_UPDATE_COUNT
            if self._observations is None:
                sample_count = verifier.first_mismatch_index + LOG_FIT_UPDATE_COUNT
            sample_count = min(sample_count, update_count)
            if verifier.terminal_flags or verifier.source.extend_transitions(sample_count) < sample_count:
                continue
            estimates = _estimate_alpha_and_gamma(verifier, sample_count)
            if estimates is None:
                continue
            for decimals in (2, 4):
                rounded_estimates = {name: round(value, decimals) for name, value in estimates.items()}
                changes = {
                    name: value for name, value in rounded_estimates.items() if value != settings[name]
                }
                if not changes or not all(0 < value <= 1 for value in changes.values()):
                    continue
                changed_config = self.config.replace_settings(changes)
                if verifier.clone_verifier(config=changed_config).verify_updates(update_count):
                    changed_checker = UpdateChecker([verifier.source], self._values, changed_config)
                    return self.diagnose_changed_settings(changes, changed_checker)
        return None

    def _diagnose_mistake_with_other_alpha(self) -> Diagnosis[RuleVerifier] | None:
        """Diagnose the updates with the α that the first value-changing update implies, if it fits better."""
        comparison_lists = []
        for verifier in self._verifiers[:ALPHA_SEARCH_VERIFIER_COUNT]:
            end_index = verifier.first_mismatch_index + ALPHA_SEARCH_UPDATE_COUNT
            comparison_lists.append(verifier.compare_updates(min(self._values.update_count, end_index)))
        informative_comparisons = [
            comparison
            for comparison in max(comparison_lists, key=len)
            if comparison.expected.sample != comparison.expected.old
        ]
        if not informative_comparisons or informative_comparisons[0].is_match:
            return None

        index, expected, _ = informative_comparisons[0]
        alpha = round((self._values.new_values[index] - expected.old) / (expected.sample - expected.old), 2)
        if not 0 < alpha <= 1 or alpha == self.config.settings.alpha:
            return None
        changed_config = self.config.replace_settings({"alpha": alpha})
        diagnosis = UpdateChecker(self._sources, self._values, changed_config).diagnose_updates()
        if diagnosis.first_wrong_update is None or diagnosis.first_wrong_update <= index + 1:
            return None
        return diagnosis._replace(reasons=[f"Your α seems to be {alpha:g}.", *diagnosis.reasons])

    def diagnose_changed_settings(
        self, changes: dict[str, float], changed_checker: "UpdateChecker"
    ) -> Diagnosis[RuleVerifier]:
        """Diagnose updates with `changed_checker`, whose settings differ from `config` by `changes`.

        The verdict cannot be "right" on the hill, whose settings the assignment fixes, or if `changes`
        contradicts a setting that the user specified. Otherwise the settings were only defaults.
        """
        diagnosis = changed_checker.diagnose_updates()
        is_fixed_setting_changed = self.config.base_world is HILL or changes.keys() & self.config.overrides
        if diagnosis.verdict != "right" or not is_fixed_setting_changed:
            return diagnosis
        actual_values = " and ".join(
            f"{SETTINGS[name].symbol} = {format_number(value)}" for name, value in changes.items()
        )
        expected_values = " and ".join(str(self.config.settings[name]) for name in changes)
        options = " ".join(f"--{name} {value:g}" for name, value in changes.items())
        return Diagnosis(
            verdict="unrecognised",
            evidence=diagnosis.evidence,
            cause=f"{diagnosis.cause}, but with {actual_values} in place of {expected_values}",
            reasons=[f"If you meant that, give {options}."],
        )

    def _diagnose_faulty_physics(self, update_count: int) -> Diagnosis[RuleVerifier] | None:
        """Diagnose the known mistake in the car's equations that reproduces `update_count` values, if any."""
        if self._observations is None:
            return None
        for trajectory in iterate_faulty_trajectories(self._observations, self._car, self.config.settings):
            faulty_verifier = self._create_verifier(trajectory)
            if not faulty_verifier.verify_updates(update_count) or faulty_verifier.resets:
                continue
            correct_trajectory = trajectory.clone_without_fault(self._car)
            verifier = self._create_verifier(correct_trajectory)
            if verifier.verify_updates(update_count):
                continue
            reasons = ["The line that updates the table is right."]
            if correct_trajectory.extend_transitions(update_count) == verifier.first_mismatch_index:
                assert correct_trajectory.mismatch_message is not None
                reasons.append(correct_trajectory.mismatch_message)
            return Diagnosis(
                verdict="wrong",
                evidence=verifier,
                cause=f"in the car's equations, {trajectory.fault}",
                first_wrong_update=verifier.first_mismatch_index + 1,
                reasons=reasons,
            )
        return None

    def _select_best_verifier(self, update_count: int) -> RuleVerifier:
        """Return the verifier with the most matches in a sample of at most `update_count` updates."""

        def score_verifier(verifier: RuleVerifier) -> tuple[int, int, int]:
            comparisons = verifier.compare_updates(min(update_count, SHORT_SAMPLE_UPDATE_COUNT))
            match_count = sum(comparison.is_match for comparison in comparisons)
            return match_count, verifier.first_mismatch_index, len(comparisons)

        latest_mismatch_index = self._get_latest_mismatch_index()
        candidates = [
            verifier
            for verifier in self._verifiers
            if verifier.first_mismatch_index == latest_mismatch_index or not verifier.terminal_flags
        ]
        return max(candidates, key=score_verifier)


def _has_no_restarts(verifier: RuleVerifier) -> bool:
    source = verifier.source
    return isinstance(source, ReconstructedTrajectory) and source.episode_length == UNLIMITED


def _find_first_episode_length(episode_start_mask: Sequence[bool] | None) -> int | None:
    """Return the index at which the second episode starts, or None if no label shows one."""
    if episode_start_mask is None:
        return None
    for index in range(1, min(len(episode_start_mask), LABEL_SEARCH_UPDATE_COUNT)):
        if episode_start_mask[index]:
            return index
    return None


def _matches_faulty_rule(verifier: RuleVerifier, rule: Callable[..., float], update_count: int) -> bool:
    faulty_verifier = verifier.clone_verifier(rule)
    faulty_verifier.is_lenient = True
    return faulty_verifier.verify_updates(update_count) and not faulty_verifier.resets


def _estimate_alpha_and_gamma(verifier: RuleVerifier, update_count: int) -> dict[str, float] | None:
    """Fit "alpha" and "gamma" to the first `update_count` updates. Return None if a value is not finite.

    new − old = α·(r − old) + αγ·next_value is linear in α and αγ, so least squares finds both.
    """
    expected_updates = np.array(
        [comparison.expected for comparison in verifier.compare_updates(update_count)]
    )
    old_values, _, rewards, _, next_values, _, _ = expected_updates.T
    design_matrix = np.column_stack([rewards - old_values, next_values])
    increments = np.array(verifier.values.new_values[:update_count]) - old_values
    if not (np.isfinite(design_matrix).all() and np.isfinite(increments).all()):
        return None
    alpha, alpha_times_gamma = np.linalg.lstsq(design_matrix, increments)[0]
    gamma = verifier.config.settings.gamma
    if alpha and next_values.any():
        gamma = alpha_times_gamma / alpha
    return {"alpha": float(alpha), "gamma": float(gamma)}
