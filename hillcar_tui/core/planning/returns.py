"""The expected undiscounted return of a policy over a fixed number of steps: exact, or sampled."""

from collections.abc import Iterable, Sequence

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION, sample_action
from hillcar_tui.core.episode import Physics, TrajectoryStep, allocate_trajectory, run_rollout
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.worlds.world import World
from hillcar_tui.jit.dispatch import SECONDS_PER_BACKUP_TERM, SECONDS_PER_STEP, execute_kernel
from hillcar_tui.jit.primitives import assume_unsigned
from hillcar_tui.jit.records import ActionRow

NEGLIGIBLE_PROBABILITY = 1e-30
"""States less likely than this are skipped, which ends the loop early and avoids slow subnormal numbers."""
TYPICAL_STEP_COUNT = 100
"""The cost estimate assumes that episodes have ended after this many steps."""


def _propagate_distribution(
    model: TransitionModel,
    policy: Array,
    start_probabilities: Array,
    step_count: int,
    distribution: Array,
    next_distribution: Array,
) -> float:
    """Propagate the state distribution from `start_probabilities`, and sum each step's expected reward."""
    state_count = len(start_probabilities)
    for state in range(state_count):
        next_distribution[state] = start_probabilities[state]

    expected_return = 0.0
    for step in range(step_count):
        for state in range(state_count):
            distribution[state] = next_distribution[state]
            next_distribution[state] = 0.0
        actions = policy[min(step, len(policy) - 1)]
        is_running = False
        for index in range(state_count):
            state = assume_unsigned(index)
            if distribution[state] > NEGLIGIBLE_PROBABILITY and actions[state] != NO_ACTION:
                is_running = True
                pair_index = assume_unsigned(index * len(model.actions) + actions[state])
                for outcome_index in range(model.offsets[pair_index], model.offsets[pair_index + 1]):
                    probability = distribution[state] * model.probabilities[outcome_index]
                    expected_return += probability * model.rewards[outcome_index]
                    next_distribution[model.next_states[outcome_index]] += probability
        if not is_running:
            break
    return expected_return


def _fill_expected_returns(
    model: TransitionModel,
    policies: Array,
    start_probabilities: Array,
    step_count: int,
    distribution: Array,
    next_distribution: Array,
    out: Array,
) -> None:
    for index in range(len(policies)):
        out[index] = _propagate_distribution(
            model, policies[index], start_probabilities, step_count, distribution, next_distribution
        )


def count_outcomes_per_step(model: TransitionModel) -> int:
    """Return an upper bound on the number of outcomes that one step of a deterministic policy reads."""
    outcome_counts = np.diff(model.offsets).reshape(model.state_count, model.action_count)
    return int(outcome_counts.max(axis=1).sum())


def compute_expected_returns(
    model: TransitionModel, policies: Array, start_probabilities: Array, step_count: int
) -> Array:
    """Return the exact expected sum of the first `step_count` rewards under each policy.

    `policies[n, t, s]` is the action of policy n at step t in state s. Its last row also applies to all
    later steps, so a stationary policy has one row.
    """
    # The extra entry collects the probability of the episodes that have ended.
    distribution = np.zeros(model.state_count + 1)
    next_distribution = np.zeros(model.state_count + 1)
    returns = np.zeros(len(policies))
    term_count = len(policies) * min(step_count, TYPICAL_STEP_COUNT) * count_outcomes_per_step(model)
    execute_kernel(
        _fill_expected_returns,
        model,
        np.ascontiguousarray(policies, np.int64),
        np.array(start_probabilities, float),
        step_count,
        distribution,
        next_distribution,
        returns,
        estimated_seconds=term_count * SECONDS_PER_BACKUP_TERM,
    )
    return returns


def _sample_policy_action(
    probabilities: Sequence[ActionRow],
    step_index: int,
    trajectory_step: TrajectoryStep,
    uniform_sample: float,
) -> int:
    return sample_action(probabilities[trajectory_step.cell], uniform_sample)


def _sample_return(physics: Physics, probabilities: Array, trajectory: Array, samples: Array) -> float:
    return run_rollout(physics, _sample_policy_action, probabilities, trajectory, samples)[1]  # type: ignore[arg-type]


def sample_policy_returns(
    world: World, probabilities: Array, step_count: int, episode_samples: Iterable[Array]
) -> list[float]:
    """Return the return of one episode under π[s, a] for each array of uniform samples."""
    trajectory = allocate_trajectory(step_count, world.state_dimensions)
    episode_seconds = step_count * SECONDS_PER_STEP / 3
    return [
        execute_kernel(
            _sample_return,
            world.physics,
            probabilities,
            trajectory,
            samples,
            estimated_seconds=episode_seconds,
        )
        for samples in episode_samples
    ]
