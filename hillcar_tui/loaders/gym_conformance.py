"""Checks that a Gymnasium environment's `step` follows its table P, since hillcar reads only the table."""

import inspect
import math
import random
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.worlds.tabular import TabularWorld
from hillcar_tui.loaders.gym_table import GymTable, to_state_key

SAMPLED_STEP_COUNT = 10_000
MAX_EPISODE_STEPS = 500
LOG_SIGNIFICANCE = 25.0
"""Each test rejects a conforming state-action pair with a probability under exp(-LOG_SIGNIFICANCE)."""
REWARD_TOLERANCE = 1e-5
"""This allows for rewards that pass through float32."""
TRANSPARENT_WRAPPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")
"""`gymnasium.make` adds these, and they change no transition."""
StateActionPair = tuple[int, int]


def get_wrapper_chain(env: Any) -> list[Any]:
    """Return `env` and all that it wraps, outermost first."""
    layers = [env]
    while layers[-1] is not env.unwrapped:
        layers.append(layers[-1].env)
    return layers


def is_from_gymnasium(layer: Any) -> bool:
    return type(layer).__module__.startswith("gymnasium.")


def check_conformance(
    env: Any, table: GymTable, world: TabularWorld, *, should_check_start: bool
) -> list[str]:
    """Raise BadInput if `env.step` contradicts `table`. Return notes on what could not be compared."""
    wrapper_names = [type(layer).__name__ for layer in get_wrapper_chain(env)[:-1]]
    active_wrappers = [name for name in wrapper_names if name not in TRANSPARENT_WRAPPERS]
    if is_from_gymnasium(env.unwrapped):
        _require_no_step_keywords(world.name, env.unwrapped)
        if not active_wrappers:
            return []
    sampler = _StepSampler(env, table, world)
    try:
        sampler.sample_episodes(should_check_start=should_check_start)
        sampler.compare_frequencies()
        return sampler.compare_rewards()
    except _MismatchError as error:
        wrapper_text = f" (its wrappers: {', '.join(active_wrappers)})" if active_wrappers else ""
        raise BadInput(
            f"{world.name}: {error}{wrapper_text}; make them agree, or use P alone: start(env.P)"
        ) from None
    except NotImplementedError:  # `env` defines P but does not implement step().
        return []
    except Exception as error:  # Third-party code may raise any exception.
        return [f"step() was not compared with P ({type(error).__name__}: {str(error)[:80]})"]


def _require_no_step_keywords(name: str, env: Any) -> None:
    """Reject a non-default keyword that `step` reads, since Gymnasium builds P in the constructor."""
    parameters = inspect.signature(type(env)).parameters
    for keyword, value in env.spec.kwargs.items():
        if keyword == "render_mode" or keyword not in type(env).step.__code__.co_names:
            continue
        if value != parameters[keyword].default:
            raise BadInput(f"{name}: {keyword} acts in step() and not in the table P, which hillcar reads")


class _MismatchError(Exception):
    """A result of `step` or `reset` contradicts the table."""


class _StepSampler:
    """Samples seeded random episodes. An outcome is the next state's index, or None if the episode ends."""

    def __init__(self, env: Any, table: GymTable, world: TabularWorld) -> None:
        self._env = env
        self._table = table
        self._world = world
        self._outcome_counts = defaultdict[StateActionPair, Counter[int | None]](Counter)
        self._rewards = defaultdict[StateActionPair, list[tuple[int | None, float]]](list)
        self._probabilities: dict[StateActionPair, dict[int | None, float]] = {}
        self._absorbing_mask = self._find_absorbing_states()

    def _find_absorbing_states(self) -> list[bool]:
        """Mark the states that only loop with reward 0. Entering one terminates, regardless of the flag."""
        outcomes = self._table.outcomes
        is_effective = (outcomes.next_states != outcomes.states) | (outcomes.rewards != 0)
        effective_counts = np.bincount(outcomes.states[is_effective], minlength=self._world.state_count)
        return (effective_counts == 0).tolist()

    def sample_episodes(self, *, should_check_start: bool) -> None:
        self._env.unwrapped.render_mode = None  # Rendering would open a window and limit the step rate.
        generator = random.Random(0)
        remaining_steps = SAMPLED_STEP_COUNT
        seed: int | None = 0
        while remaining_steps > 0:
            observation = self._env.reset(seed=seed)[0]
            seed = None
            state = self._get_state_index(observation)
            if state is None:
                raise LookupError(f"the observation {str(observation)[:40]} is not a state of P")
            if should_check_start and not self._world.start_probabilities[state]:
                state_name = self._table.state_names[state]
                raise _MismatchError(f"reset() gave state {state_name}, whose start probability is 0")
            remaining_steps -= max(self._sample_episode(state, generator), 1)

    def _sample_episode(self, state: int, generator: random.Random) -> int:
        """Sample one episode from `state`, and return its step count."""
        for step_index in range(MAX_EPISODE_STEPS):
            legal_actions = np.flatnonzero(self._world.legal_mask[state]).tolist()
            if not legal_actions:
                return step_index
            action = generator.choice(legal_actions)
            observation, reward, terminated, truncated, _ = self._env.step(self._table.actions[action])
            outcome = None
            if not terminated:
                next_state = self._get_state_index(observation)
                if next_state is None:
                    raise self._create_mismatch_error((state, action), f"led to {str(observation)[:40]}")
                outcome = self._get_outcome(next_state)
            if outcome not in self._get_probabilities((state, action)):
                raise self._create_mismatch_error((state, action), self._describe_outcome(outcome))
            self._outcome_counts[state, action][outcome] += 1
            self._rewards[state, action].append((outcome, float(reward)))
            if outcome is None or truncated:
                return step_index + 1
            state = outcome
        return MAX_EPISODE_STEPS

    def _get_state_index(self, observation: Any) -> int | None:
        """Return the index of `observation`, or of toy_text's attribute `s` if the observation is encoded."""
        for state in (observation, getattr(self._env.unwrapped, "s", observation)):
            if (key := to_state_key(state)) in self._table.state_indices:
                return self._table.state_indices[key]
        return None

    def _get_outcome(self, next_state: int) -> int | None:
        if next_state == self._world.state_count or self._absorbing_mask[next_state]:
            return None
        return next_state

    def _list_entries(self, pair: StateActionPair) -> list[tuple[int | None, float, float]]:
        """Return the table's (outcome, probability, reward) entries for `pair`."""
        model = self._world.model
        return [
            (
                self._get_outcome(int(model.next_states[index])),
                float(model.probabilities[index]),
                float(model.rewards[index]),
            )
            for index in model.get_outcome_range(*pair)
        ]

    def _get_probabilities(self, pair: StateActionPair) -> dict[int | None, float]:
        if pair not in self._probabilities:
            probabilities: dict[int | None, float] = {}
            for outcome, probability, _ in self._list_entries(pair):
                probabilities[outcome] = probabilities.get(outcome, 0.0) + probability
            self._probabilities[pair] = probabilities
        return self._probabilities[pair]

    def compare_frequencies(self) -> None:
        """Test each outcome's frequency with the Chernoff bound for a binomial count."""
        for pair, counts in self._outcome_counts.items():
            sample_count = counts.total()
            for outcome, count in counts.items():
                probability = self._get_probabilities(pair)[outcome]
                frequency = count / sample_count
                if frequency <= probability:  # Then another outcome is too frequent, if any is.
                    continue
                if sample_count * _compute_bernoulli_divergence(frequency, probability) > LOG_SIGNIFICANCE:
                    observed = f"{self._describe_outcome(outcome)} in {count:,} of {sample_count:,} samples"
                    raise self._create_mismatch_error(
                        pair, observed, f"gives that a probability of {probability:g}"
                    )

    def compare_rewards(self) -> list[str]:
        """Require the listed rewards or, if `step` draws rewards at random, the listed means."""
        unlisted_rewards: dict[StateActionPair, float] = {}
        has_random_rewards = False
        for pair, samples in self._rewards.items():
            listed_rewards = defaultdict[int | None, set[float]](set)
            for outcome, _, reward in self._list_entries(pair):
                listed_rewards[outcome].add(reward)
            for outcome, reward in samples:
                if not any(_is_reward_close(reward, listed) for listed in listed_rewards[outcome]):
                    unlisted_rewards.setdefault(pair, reward)
            distinct_rewards = {reward for _, reward in samples}
            has_random_rewards |= len(distinct_rewards) > len(set().union(*listed_rewards.values()))
        if not unlisted_rewards:
            return []
        if not has_random_rewards:
            pair, reward = next(iter(unlisted_rewards.items()))
            raise self._create_mismatch_error(pair, f"returned the reward {reward:g}")
        self._compare_mean_rewards(list(unlisted_rewards))
        return ["step() draws rewards that P does not list, and P's are used"]

    def _compare_mean_rewards(self, pairs: list[StateActionPair]) -> None:
        """Test each pair's mean reward with Hoeffding's bound."""
        all_rewards = [reward for samples in self._rewards.values() for _, reward in samples]
        reward_range = max(all_rewards) - min(all_rewards)
        for pair in pairs:
            rewards = [reward for _, reward in self._rewards[pair]]
            observed_mean = sum(rewards) / len(rewards)
            expected_mean = sum(probability * reward for _, probability, reward in self._list_entries(pair))
            margin = reward_range * math.sqrt(LOG_SIGNIFICANCE / (2 * len(rewards)))
            if not abs(observed_mean - expected_mean) <= margin:
                observed = f"returned a mean reward of {observed_mean:.3g}"
                raise self._create_mismatch_error(pair, observed, f"has a mean reward of {expected_mean:.3g}")

    def _describe_outcome(self, outcome: int | None) -> str:
        return "ended the episode" if outcome is None else f"led to state {self._table.state_names[outcome]}"

    def _create_mismatch_error(
        self, pair: StateActionPair, observed: str, expected: str = "does not list that"
    ) -> _MismatchError:
        state, action = pair
        location = f"state {self._table.state_names[state]}, action {self._table.action_names[action]}"
        return _MismatchError(f"{location}: step() {observed}, but P {expected}")


def _is_reward_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=REWARD_TOLERANCE, abs_tol=REWARD_TOLERANCE**2)


def _compute_bernoulli_divergence(frequency: float, probability: float) -> float:
    """Return the Kullback-Leibler divergence KL(frequency || probability), for frequency > probability."""
    divergence = frequency * math.log(frequency / probability)
    if frequency < 1:
        divergence += (1 - frequency) * math.log((1 - frequency) / (1 - probability))
    return divergence
