"""Checks a submitted trajectory, and identifies the known mistake that explains a wrong one."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hillcar_tui.checking.finding import Finding
from hillcar_tui.checking.trajectory.interval_tracking import (
    MotionModel,
    StartMode,
    SubmittedTrajectory,
    find_first_mismatch,
    list_valid_motion_models,
)
from hillcar_tui.common.errors import BadInput
from hillcar_tui.common.formatting import format_count
from hillcar_tui.common.types import Array
from hillcar_tui.core.assignment.faulty_dynamics import (
    StepFunction,
    create_step_function,
    list_physics_mistakes,
)
from hillcar_tui.core.episode import Episode
from hillcar_tui.core.worlds.custom_reward import parse_reward_formula
from hillcar_tui.core.worlds.hill import HILL, HillCar
from hillcar_tui.simulation.analysis.run_summary import describe_outcome
from hillcar_tui.simulation.run_config import RunConfig

MAX_ROW_COUNT = 100_001
UNKNOWN_MISTAKE_CAUSE = "no known mistake fits"
SHIFTED_ACTIONS_CAUSE = "the actions are shifted by a row: row n must hold the state before action n"
POST_ACTION_NOTE = (
    "Each row holds the state after its action. That is fine, though ours holds the state before."
)
INTERIOR_STATE = np.array([-0.3, 1.0])
"""A state far from every bound, at which clipping has no effect."""
UNKNOWN_STATE_TOLERANCE = (9, 9)
"""A tolerance that covers the whole state space."""
SUBMITTED_START_MODEL = MotionModel("real dynamics, from your start", start_mode=StartMode.SUBMITTED)
DT_SAMPLE_ROW_COUNT = 200
DT_SIGNIFICANT_DIGITS = (1, 2, 3, 4, 6, 17)
MIN_DT = 1e-9
MAX_DT = 1e9


class RowAlignment(NamedTuple):
    """The submitted rows, shifted if necessary so that each holds the state before its action."""

    trajectory: SubmittedTrajectory
    notes: tuple[str, ...] = ()


class TrajectoryFit(NamedTuple):
    alignment: RowAlignment
    model: MotionModel
    mismatch_index: int
    """The index of the first row that does not match, or the row count if all match."""
    expected_state: Array

    @property
    def is_complete(self) -> bool:
        return self.mismatch_index == len(self.alignment.trajectory.u)


class MistakeHypothesis(NamedTuple):
    cause: str
    alignment: RowAlignment
    step_function: StepFunction


def check_trajectory(trajectory: SubmittedTrajectory, config: RunConfig) -> Finding:
    row_count = len(trajectory.u)
    if row_count > MAX_ROW_COUNT:
        raise BadInput(f"a trajectory must have at most {MAX_ROW_COUNT:,} rows, got {row_count:,}")
    return TrajectoryChecker(config).check_trajectory(trajectory)


def _list_alignments(trajectory: SubmittedTrajectory) -> list[RowAlignment]:
    """Return the alignments that the empty action cells of `trajectory` allow, the most likely first."""
    u = trajectory.u
    if u[0] == 0:
        return [RowAlignment(trajectory._replace(u=np.roll(u, -1)), (POST_ACTION_NOTE,))]
    if u[-1] == 0:
        return [RowAlignment(trajectory)]
    # A file of post-action states omits the start, so the start of any valid interpretation is accepted.
    padded_trajectory = SubmittedTrajectory(
        u=np.append(u, 0),
        states=np.vstack([HILL.start_state, trajectory.states]),
        tolerance=np.vstack([UNKNOWN_STATE_TOLERANCE, trajectory.tolerance]),
    )
    return [RowAlignment(trajectory), RowAlignment(padded_trajectory, (POST_ACTION_NOTE,))]


class TrajectoryChecker:
    """Fits the correct dynamics, and then each known mistake, to a trajectory."""

    def __init__(self, config: RunConfig) -> None:
        self._config = config
        self._car = HillCar(config.settings)
        self._mistakes = list_physics_mistakes(self._car, config.settings)
        self._correct_step_function = create_step_function(self._car)

    def check_trajectory(self, trajectory: SubmittedTrajectory) -> Finding:
        models = [
            model
            for model in list_valid_motion_models(self._car, self._config.settings.bins)
            if model.is_reachable_state(trajectory.states[1], trajectory.tolerance[1])
        ]
        fits = []
        for alignment, model in itertools.product(_list_alignments(trajectory), models):
            fit = self._fit_model(alignment, model, self._correct_step_function)
            if fit.is_complete:
                return self._diagnose_match(fit)
            fits.append(fit)
        return self._diagnose_mismatch(fits)

    def _fit_model(
        self, alignment: RowAlignment, model: MotionModel, step_function: StepFunction
    ) -> TrajectoryFit:
        index, expected_state = find_first_mismatch(alignment.trajectory, step_function, model, self._car)
        return TrajectoryFit(alignment, model, index, expected_state)

    def _diagnose_match(self, fit: TrajectoryFit) -> Finding:
        """Return the finding for a complete `fit`. With few steps or digits, mistakes may match too."""
        trajectory = fit.alignment.trajectory
        expected_state = self._correct_step_function(INTERIOR_STATE, 1)
        # Clipping mistakes act only at a bound, so `_describe_untested_clipping` covers them.
        step_mistakes = [
            mistake
            for mistake in self._mistakes
            if (mistake.step_function(INTERIOR_STATE, 1) != expected_state).any()
        ]
        possible_mistakes = [
            mistake
            for mistake in step_mistakes
            if self._fit_model(fit.alignment, fit.model, mistake.step_function).is_complete
        ]
        match_summary = f"all {format_count(len(trajectory.u) - 1, 'step')} match ({fit.model.name})"
        excluded_count = len(step_mistakes) - len(possible_mistakes)
        coverage = f"It rules out {excluded_count} of the {len(step_mistakes)} usual mistakes in a step"
        clipping_notes = list(self._describe_untested_clipping(trajectory))
        if not possible_mistakes:
            lines = [f"Right: {match_summary}.", f"{coverage}.", *clipping_notes]
            return self._attach_episode(Finding("right", lines), fit)

        cause = "too short or too coarse to rule out the usual mistakes"
        advice = "Save a whole episode, with at least 6 decimals."
        if fit.model.is_snapped:
            advice = (
                "Snapping to the grid can hide a small mistake. To decide, save a whole episode with "
                "snapping turned off and at least 6 decimals, or a longer episode with other actions."
            )
        lines = [
            f"Too little to tell, though {match_summary}.",
            f"{coverage}, but not these: {'; '.join(mistake.summary for mistake in possible_mistakes)}.",
            advice,
            *clipping_notes,
        ]
        return self._attach_episode(Finding("unrecognised", lines, cause=cause), fit)

    def _describe_untested_clipping(self, trajectory: SubmittedTrajectory) -> Iterator[str]:
        """Yield a sentence for each state variable that never reaches a bound."""
        bound_events = (("x", "touched a wall"), ("ẋ", "reached its top speed"))
        for axis_index, (symbol, event) in enumerate(bound_events):
            axis = self._car.grid[axis_index]
            values = trajectory.states[1:, axis_index]
            tolerance = trajectory.tolerance[1:, axis_index]
            is_interior = (axis.low + tolerance < values) & (values < axis.high - tolerance)
            if is_interior.all():
                yield f"The car never {event}, so the clipping of {symbol} was not tested."

    def _diagnose_mismatch(self, fits: list[TrajectoryFit]) -> Finding:
        """Return the finding for incomplete `fits`, with the mistake that reproduces every row if any."""
        default_fit = fits[0]
        submitted_start_fits = []
        if default_fit.mismatch_index == 0:
            fit = self._fit_model(default_fit.alignment, SUBMITTED_START_MODEL, self._correct_step_function)
            if fit.is_complete:
                cause = "the start is not the assignment's; every step from it is right"
                return self._report_mismatch(default_fit, cause)
            submitted_start_fits.append(fit)

        def score_fit(fit: TrajectoryFit) -> int:
            """Return the number of matching rows, excluding a start row that matches by construction."""
            if fit.model is SUBMITTED_START_MODEL or fit.alignment is not default_fit.alignment:
                return fit.mismatch_index - 1
            return fit.mismatch_index

        valid_start_fits = [fit for fit in fits if fit.mismatch_index > 0]
        if explanation := self._find_mistake(valid_start_fits + submitted_start_fits):
            best_fit, cause = explanation
            finding = self._report_mismatch(best_fit, cause)
        else:
            best_fit = max(fits + submitted_start_fits, key=score_fit)
            finding = self._report_mismatch(best_fit, cause=None)
        if best_fit.model is SUBMITTED_START_MODEL:
            finding.lines.append(f"The start is wrong too. {_format_state_comparison(default_fit)}")
        return finding

    def _find_mistake(self, fits: list[TrajectoryFit]) -> tuple[TrajectoryFit, str] | None:
        """Return the first of `fits` that a mistake makes complete, and that mistake's description."""
        for fit in fits:
            for hypothesis in self._iterate_hypotheses(fit.alignment):
                if self._fit_model(hypothesis.alignment, fit.model, hypothesis.step_function).is_complete:
                    return fit, hypothesis.cause
        return None

    def _iterate_hypotheses(self, alignment: RowAlignment) -> Iterator[MistakeHypothesis]:
        trajectory = alignment.trajectory
        u = trajectory.u
        for shifted_u in (np.roll(u, -1), np.append(-1, u[:-1]), np.append(1, u[:-1])):
            if shifted_u[:-1].all():
                shifted_alignment = RowAlignment(trajectory._replace(u=shifted_u))
                yield MistakeHypothesis(SHIFTED_ACTIONS_CAUSE, shifted_alignment, self._correct_step_function)
        for mistake in self._mistakes:
            yield MistakeHypothesis(mistake.description, alignment, mistake.step_function)
        for dt in self._estimate_time_steps(trajectory):
            cause = (
                f"Δt = {dt:g} fits every step, in place of {self._car.base_physics.dt:g}; "
                f"give --dt {dt:g} if that was meant"
            )
            yield MistakeHypothesis(cause, alignment, create_step_function(self._car, dt=dt))

    def _estimate_time_steps(self, trajectory: SubmittedTrajectory) -> list[float]:
        """Return the roundings of the Δt that the changes in ẋ imply, with the fewest digits first."""
        grid = self._car.grid
        physics = self._car.base_physics
        states = trajectory.states[:DT_SAMPLE_ROW_COUNT]
        is_forward = (trajectory.u[:DT_SAMPLE_ROW_COUNT] > 0).tolist()
        x = states[:, 0].clip(grid.x.low, grid.x.high)
        xdot = states[:, 1].clip(grid.xdot.low, grid.xdot.high)
        accelerations = np.array(list(map(physics.compute_acceleration, x, xdot, is_forward)))[:-1]

        # A clipped ẋ hides the change, and a small acceleration amplifies rounding errors.
        is_informative = (abs(xdot[1:]) < grid.xdot.high) & (abs(accelerations) > 1)
        if not is_informative.any():
            return []
        estimate = np.median(np.diff(xdot)[is_informative] / accelerations[is_informative])
        roundings = dict.fromkeys(float(f"{estimate:.{digits}g}") for digits in DT_SIGNIFICANT_DIGITS)
        return [dt for dt in roundings if MIN_DT <= dt <= MAX_DT and dt != physics.dt]

    def _report_mismatch(self, fit: TrajectoryFit, cause: str | None) -> Finding:
        """Report the first wrong row. `cause` is None if no known mistake explains the trajectory."""
        trajectory = fit.alignment.trajectory
        index = fit.mismatch_index
        headline = "Wrong. No known mistake fits the whole file."
        if cause is not None:
            headline = f"Wrong. Likely cause: {cause}."
        location = "The start is wrong"
        if index > 0:
            location = f"Step {index} (u = {trajectory.u[index - 1]:+d}) is the first wrong one"
        finding = Finding(
            verdict="wrong",
            lines=[headline, f"{location} ({fit.model.name}).", _format_state_comparison(fit)],
            cause=cause or UNKNOWN_MISTAKE_CAUSE,
            first_wrong_step=index,
            details={"yours": trajectory.states[index].tolist(), "right": fit.expected_state.tolist()},
        )
        return self._attach_episode(finding, fit)

    def _build_episode(self, trajectory: SubmittedTrajectory) -> Episode:
        car = self._car
        states = trajectory.states
        u = trajectory.u[:-1]
        actions = (u > 0).astype(int)
        grid_indices = np.array([car.to_cell(x, xdot) for x, xdot in states.tolist()])
        compute_reward = parse_reward_formula(car.reward_expression).compute_value
        next_x, next_xdot = states[1:].T.tolist()
        rewards = np.array(list(map(compute_reward, next_x, next_xdot, u.tolist())))
        return Episode(
            states=states,
            cells=grid_indices @ (car.grid.xdot.point_count, 1),
            actions=actions,
            rewards=rewards,
            total=rewards[: self._config.settings.steps].sum(),
            goal_step=car.find_goal_step(states, actions, rewards),
        )

    def _attach_episode(self, finding: Finding, fit: TrajectoryFit) -> Finding:
        """Return `finding` with the submitted episode and a line that states its return."""
        episode = self._build_episode(fit.alignment.trajectory)
        horizon = self._config.settings.steps
        episode_line = f"Your episode: {describe_outcome(self._car, episode)}."
        if len(episode) > horizon:
            episode_line += f" J counts the first {horizon} steps."
        if finding.ok:
            headline, *reasons = finding.lines
            lines = [headline, episode_line, *reasons]
        else:
            lines = [*finding.lines, episode_line]
        return replace(
            finding,
            lines=[*lines, *fit.alignment.notes],
            config=self._config,
            details={"reading": fit.model.name} | finding.details,
            episode=episode,
            is_snapped=fit.model.is_snapped,
        )


def _format_state_comparison(fit: TrajectoryFit) -> str:
    x, xdot = fit.alignment.trajectory.states[fit.mismatch_index]
    expected_x, expected_xdot = fit.expected_state
    return f"yours: x = {x:.6g}, ẋ = {xdot:.6g}   right: x = {expected_x:.6g}, ẋ = {expected_xdot:.6g}"
