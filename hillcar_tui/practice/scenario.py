"""Specifies the run that a lesson's question refers to, and builds it on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from hillcar_tui.core.action_scripts import parse_action_script
from hillcar_tui.core.methods import POLICY_EVALUATION_METHOD, POLICY_ITERATION_METHOD
from hillcar_tui.core.planning.policies import create_table_policy
from hillcar_tui.core.process import UNLIMITED
from hillcar_tui.core.value_tables import Tables, to_action_probabilities
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation

SCENARIO_FIELDS = {
    "train": "training_episodes",
    "drive": "action_scripts",
    "after": "tick_count",
    "rounds": "improvement_rounds",
    "coin": "uniform_sample",
}
"""Maps a key of a lesson file to the field of Scenario that it sets."""


@dataclass(frozen=True, eq=False)
class Scenario:
    config: RunConfig
    training_episodes: int = 0
    """The number of episodes, or of a planner's sweeps, to run first."""
    action_scripts: Sequence[str] = ()
    """The scripts to execute next, each as one episode. The last episode is left unfinished."""
    tick_count: int | None = None
    """The number of ticks to run last. If it is None, a recording is played to its end."""
    improvement_rounds: int = 0
    """The number of rounds of policy iteration that improve the fixed policy before it is used."""
    uniform_sample: float | None = None
    """The number in [0, 1] with which a question samples an action."""
    should_show_model: bool = True
    """Whether the world's table of T and R, and its state diagram, are shown with the questions."""
    _planner_runs: dict[str, Simulation] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def run(self) -> Simulation:
        """The run after the training, scripts and ticks. It is shared, so copy it before changing it."""
        config = self.config
        if self.training_episodes and config.settings.method == POLICY_EVALUATION_METHOD:
            # `training_episodes` counts sweeps, but exact evaluation reaches V^π in its first step.
            config = config.derive_config({"evaluation": "iterative"})
        run = Simulation(config)
        if self.training_episodes:
            run.advance_ticks(UNLIMITED, self.training_episodes)
        for script in self.action_scripts:
            run.new_episode()
            for action in parse_action_script(script, run.world):
                run.act(run.world.actions[action])
        if self.config.recording is not None or self.tick_count:
            run.advance_ticks(UNLIMITED if self.tick_count is None else self.tick_count)
        return run

    @cached_property
    def initial_tables(self) -> Tables:
        return Simulation(self.config).tables

    def run_planner(self, method: str, **settings: Any) -> Simulation:
        """Return a copy of the finished run of the planner `method` with `settings`, which is cached.

        For a recording, the planner uses the model that is estimated from it.
        """
        cache_key = repr((method, settings))
        if cache_key not in self._planner_runs:
            config = replace(self.config, recording=None)
            overrides: dict[str, Any] = {"method": method, "gamma": config.settings.gamma}
            if config.world.axes:
                overrides["bins"] = config.settings.bins
            run = Simulation(config.derive_config(overrides | settings))
            run.train()
            self._planner_runs[cache_key] = run
        return self._planner_runs[cache_key].copy()

    @cached_property
    def policy(self) -> str:
        """The value of the `policy` setting for V^π, after `improvement_rounds` of policy iteration."""
        if not self.improvement_rounds:
            return self.config.settings.policy
        run = self.run_planner(POLICY_ITERATION_METHOD, sweeps=self.improvement_rounds)
        probabilities = to_action_probabilities(run.tables.policy, len(run.world.actions))
        return create_table_policy("improved", probabilities)
