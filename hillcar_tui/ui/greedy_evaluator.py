"""Computes the expected greedy return and its curve in the background, for a stochastic world."""

from collections.abc import Callable
from dataclasses import replace

from hillcar_tui.core.results import EMPTY_CURVE, Curve
from hillcar_tui.simulation.analysis.expected_return import has_random_return
from hillcar_tui.simulation.analysis.metric_replay import GREEDY_METRIC, MetricReplayer, replace_greedy_curve
from hillcar_tui.simulation.confidence_intervals import MeanEstimate
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.background_cache import BackgroundCache


class GreedyEvaluator:
    def __init__(self, background_cache: BackgroundCache, copy_run: Callable[[], Simulation]) -> None:
        self._background_cache = background_cache
        self._copy_run = copy_run
        self._replayer: MetricReplayer | None = None
        self._latest_curve: tuple[RunConfig, Curve] | None = None
        """Training is faster than the replay, so this is displayed until a newer curve is ready."""

    def add_expectations(self, run_snapshot: RunSnapshot, is_verdict_shown: bool) -> RunSnapshot:
        """Return `run_snapshot` with the results that are ready, and request the others.

        The expected return is computed only if `is_verdict_shown`, since nothing else displays it.
        """
        key = run_snapshot.config, run_snapshot.revision, run_snapshot.tick
        if is_verdict_shown and has_random_return(run_snapshot.config):
            estimate = self._background_cache.get_or_request("expected return", key, self._estimate_return)
            run_snapshot = replace(run_snapshot, expected_return=estimate)
        if not run_snapshot.method.has_sampled_score(run_snapshot.world):
            return run_snapshot
        if run_snapshot.episode_count:
            self._background_cache.get_or_request("greedy curve", key, self._update_curve)
        return replace_greedy_curve(run_snapshot, self._get_curve(run_snapshot))

    def _estimate_return(self) -> MeanEstimate:
        return self._copy_run().estimate_expected_return()

    def _update_curve(self) -> None:
        run = self._copy_run()
        config = run.config
        if not config.method.has_sampled_score(config.world):  # Another run was opened since the request.
            return
        if self._replayer is None or not self._replayer.is_valid_for(run, GREEDY_METRIC):
            self._replayer = MetricReplayer(run, GREEDY_METRIC)
        self._latest_curve = config, self._replayer.compute_curve(run).curve

    def _get_curve(self, run_snapshot: RunSnapshot) -> Curve:
        if self._latest_curve is None:
            return EMPTY_CURVE
        config, curve = self._latest_curve
        if config.world is not run_snapshot.world or config.settings != run_snapshot.settings:
            return EMPTY_CURVE
        is_past = curve.x <= run_snapshot.episode_count
        return Curve(curve.x[is_past], curve.y[is_past])
