"""The expected return J of a run's greedy policy: exact where the model allows, and otherwise sampled."""

from collections.abc import Iterator

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.episode import draw_rollout_samples
from hillcar_tui.core.planning.returns import (
    compute_expected_returns,
    count_outcomes_per_step,
    sample_policy_returns,
)
from hillcar_tui.core.process import MethodRun
from hillcar_tui.core.transition_model import TransitionModel
from hillcar_tui.core.value_tables import to_action_probabilities
from hillcar_tui.simulation.confidence_intervals import MeanEstimate, compute_margin
from hillcar_tui.simulation.run_config import RunConfig

SAMPLED_EPISODE_COUNT = 100
TERMS_PER_SAMPLED_STEP = 20
"""A sampled step takes about as long as this many terms of the exact sum."""
MAX_EXACT_TERMS = 40_000_000
"""The exact sum has a term for each step and outcome. Above this many, episodes are sampled instead."""
MIN_POINTS = 8
TERMS_PER_PLAN = 1_000_000
"""The cost assumed for a learner that must solve its learned model to give its policy."""


def has_random_return(config: RunConfig) -> bool:
    """Return whether the transitions, the start state or the fixed policy make the return random."""
    if config.method.needs_policy and config.fixed_policy is not None:
        action_counts = (config.fixed_policy > 0).sum(axis=1)
        return config.world.is_stochastic or bool((action_counts > 1).any())
    return config.world.is_stochastic


class ReturnEvaluator:
    """Evaluates the greedy policy, or the fixed policy, of each seed of a process."""

    def __init__(self, config: RunConfig, max_exact_terms: int = MAX_EXACT_TERMS) -> None:
        self._config = config
        world = config.world
        step_count = config.settings.steps

        sampling_terms = SAMPLED_EPISODE_COUNT * step_count * TERMS_PER_SAMPLED_STEP
        self.is_exact = False
        self._term_count = sampling_terms
        if world.has_exact_cells and not world.size_limit_error:
            self._model = self._apply_fixed_policy(world.model)
            exact_terms = step_count * count_outcomes_per_step(self._model)
            if exact_terms <= max(max_exact_terms, sampling_terms):
                self.is_exact = True
                self._term_count = exact_terms
        if config.method.has_estimated_model:
            self._term_count += TERMS_PER_PLAN
        self._last_evaluation: tuple[Array, Array] | None = None
        """The policies and the returns of the last exact evaluation. Late in training they rarely change."""

    def get_point_count(self, term_budget: int, max_points: int) -> int:
        """Return how many evaluations of one seed fit in `term_budget`, from MIN_POINTS to `max_points`."""
        return int(np.clip(term_budget // max(self._term_count, 1), MIN_POINTS, max_points))

    def compute_means(self, process: MethodRun) -> Array:
        """Return the expected return of each seed's policy. A planner has one policy for all its seeds."""
        if self.is_exact:
            return self._compute_exact_returns(process)
        return self._sample_returns(process).mean(axis=1)

    def compute_scores(self, process: MethodRun) -> Array:
        """Return each seed's point on the greedy curve. An evaluation method gives its mean V(start)."""
        if self._config.method.needs_policy:
            return process.get_state_values() @ self._config.world.start_probabilities
        return self.compute_means(process)

    def compute_estimate(self, process: MethodRun) -> MeanEstimate:
        """Return the expected return of a single run's policy, with its confidence interval."""
        if self.is_exact:
            return MeanEstimate(float(self._compute_exact_returns(process)[0]), 0.0, is_exact=True)
        (returns,) = self._sample_returns(process)
        return MeanEstimate(float(returns.mean()), float(compute_margin(returns)), is_exact=False)

    def compute_goal_probabilities(self, process: MethodRun) -> Array | None:
        """Return each policy's exact probability of reaching the goal in T steps, or None if unknown."""
        config = self._config
        world = config.world
        if not self.is_exact or not world.has_goal:
            return None
        goal_outcome_mask = world.goal_outcome_mask
        if goal_outcome_mask is None:
            return None
        # This probability is the expected return for a reward of 1 at the goal and 0 elsewhere.
        model = self._apply_fixed_policy(world.model._replace(rewards=goal_outcome_mask.astype(float)))
        return compute_expected_returns(
            model, self._get_policies(process), world.start_probabilities, config.settings.steps
        )

    def _apply_fixed_policy(self, model: TransitionModel) -> TransitionModel:
        """Return the Markov chain of the fixed policy, or `model` itself if the method has none."""
        if self._config.method.needs_policy and self._config.fixed_policy is not None:
            return model.induce_markov_chain(self._config.fixed_policy)
        return model

    def _get_policies(self, process: MethodRun) -> Array:
        """Return the actions [seed, step, state], with one step if the policy is stationary."""
        config = self._config
        if config.method.needs_policy:
            # The model is already the fixed policy's Markov chain, whose only action is 0.
            return np.where(config.world.nonterminal_mask, 0, NO_ACTION)[None, None]
        if config.method.has_time_indexed_tables:
            return np.array([[process.get_tables(step).policy for step in range(config.settings.steps)]])
        return process.get_greedy_actions()[:, None]

    def _compute_exact_returns(self, process: MethodRun) -> Array:
        policies = self._get_policies(process)
        returns = np.zeros(len(policies))
        is_changed = np.ones(len(policies), bool)
        if self._last_evaluation is not None:
            previous_policies, previous_returns = self._last_evaluation
            returns[:] = previous_returns
            is_changed = (policies != previous_policies).any(axis=(1, 2))
        if is_changed.any():
            returns[is_changed] = compute_expected_returns(
                self._model,
                policies[is_changed],
                self._config.world.start_probabilities,
                self._config.settings.steps,
            )
        self._last_evaluation = policies, returns
        return returns

    def _sample_returns(self, process: MethodRun) -> Array:
        """Return the returns [seed, episode] of SAMPLED_EPISODE_COUNT episodes without learning."""
        config = self._config
        world = config.world
        if config.method.has_weights or config.method.has_time_indexed_tables:
            # These policies depend on more than the cell, so no single table holds them.
            return process.sample_greedy_returns(self._draw_episode_samples())

        if config.method.needs_policy and config.fixed_policy is not None:
            policies = iter([config.fixed_policy])
        else:
            policies = (
                to_action_probabilities(row, len(world.actions)) for row in process.get_greedy_actions()
            )
        return np.array(
            [
                sample_policy_returns(world, policy, config.settings.steps, self._draw_episode_samples())
                for policy in policies
            ]
        )

    def _draw_episode_samples(self) -> Iterator[Array]:
        """Yield each episode's uniform samples. All policies share them, which reduces the noise."""
        for trial in range(1, SAMPLED_EPISODE_COUNT + 1):
            yield draw_rollout_samples(0, self._config.settings.steps, trial)
