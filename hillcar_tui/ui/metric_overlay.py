"""Replaces the learning curve's return with another metric, computed by replaying a copy of the run."""

from dataclasses import replace
from functools import partial

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.results import Curve, MetricCurve
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.analysis.metric_replay import MetricReplayer
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.views.view_model import ViewModel


class MetricOverlay:
    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._replayer: MetricReplayer | None = None
        self._latest_curve: tuple[RunConfig, MetricCurve] | None = None
        """Training is faster than the replay, so this is displayed until a newer curve is ready."""

    def select_metric(self, metric_name: str) -> None:
        self._context.worker.submit_job(Session.set_metric, metric_name, should_keep_notice=True)

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        """Return `view_model` with the selected metric's latest curve, and request a current one."""
        metric_name = view_model.snapshot.metric
        if metric_name == "return":
            return view_model
        run_snapshot = view_model.run_snapshot
        key = metric_name, run_snapshot.config, run_snapshot.revision, run_snapshot.tick
        update_curve = partial(self._update_curve, metric_name)
        self._context.background_cache.get_or_request("metric curve", key, update_curve)

        metric_curve = self._get_curve(run_snapshot, metric_name)
        curve = metric_curve.curve
        is_past = curve.x <= run_snapshot.episode_count
        metric_curve = metric_curve._replace(curve=Curve(curve.x[is_past], curve.y[is_past]))
        return view_model.replace_snapshot(run=replace(run_snapshot, metric_curve=metric_curve))

    def _update_curve(self, metric_name: str) -> None:
        run_copy = self._context.worker.copy_displayed_run()
        config = run_copy.config
        try:
            if self._replayer is None or not self._replayer.is_valid_for(run_copy, metric_name):
                self._replayer = MetricReplayer(run_copy, metric_name)
            metric_curve = self._replayer.compute_curve(run_copy)
        except BadInput as error:
            metric_curve = MetricCurve(metric_name, unsupported_reason=str(error))
        self._latest_curve = config, metric_curve

    def _get_curve(self, run_snapshot: RunSnapshot, metric_name: str) -> MetricCurve:
        """Return the latest curve if its metric and settings are current, or else a placeholder."""
        if self._latest_curve is not None:
            config, metric_curve = self._latest_curve
            if metric_curve.metric_name == metric_name and config.settings == run_snapshot.settings:
                return metric_curve
        return MetricCurve(metric_name, unsupported_reason="replaying the run…")
