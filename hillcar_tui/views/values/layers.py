"""The layers that a heatmap can display. Each holds a number or a class per cell, or per cell and action."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hillcar_tui.common.types import Array
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableKind
from hillcar_tui.core.results import BellmanSweep
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.core.worlds.layouts import GridLayout, LatticeLayout
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.analysis.policy_display import (
    MAX_DISTINCT_ACTIONS,
    get_action_scale,
    get_first_greedy_actions,
)
from hillcar_tui.simulation.run_config import RunConfig
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.scales import compute_nice_limits, compute_nice_step
from hillcar_tui.views.values.colour_scale import (
    SYMMETRIC_UNIT_LIMITS,
    compute_anchored_limits,
    compute_reward_signs,
)
from hillcar_tui.views.view_model import ViewModel

OPTIMALITY_VIEWS = ("error", "wrong")
MAX_DIVERGING_ACTIONS = 3
MIN_STATES_FOR_OUTLIER_CLIPPING = 4
MAX_UNCLIPPED_CHANGE_COUNT = 30
CHANGE_SCALE_QUANTILE = 0.9


class ValueLayer(NamedTuple):
    """The values of one view of the tables, and their colour scale from `low` to `high`."""

    title: str
    values: Array
    """Indexed by cell, or by cell and action. NaN marks a missing value."""
    low: float
    high: float
    palette: str = "sequential"
    classes: tuple[str, ...] = ()
    """The class names of a categorical layer, whose values are indices into this tuple."""
    is_logarithmic: bool = False
    note: str | None = None
    should_show_arrows: bool = True
    """Whether to draw the greedy actions' arrows over the values."""
    has_numeric_actions: bool = False
    """Whether the values are actions whose names are numbers."""
    should_use_initials: bool = False
    """Whether each class is drawn as its initial."""
    tie_mask: Array | None = None
    """The cells that are NaN because several classes tie."""
    table_kind: TableKind | None = None
    """The kind of the method's table, if `values` is that entire table."""

    @property
    def is_per_action(self) -> bool:
        return self.values.ndim == 2


def _list_value_views(config: RunConfig) -> list[str]:
    """Return the views of V and Q, with the default view first."""
    world = config.world
    method = config.method
    if not method.has_q:
        return ["value", "change"] if method.needs_model else ["value", "odds", "change"]
    has_few_actions = len(world.actions) <= MAX_DISTINCT_ACTIONS
    views = ["value", "q", "change"]
    if has_few_actions and not method.needs_model:
        views = ["q", "change", "value"]
    if has_few_actions:
        views += [f"q:{action}" for action in range(len(world.actions))]
    if world.axes:
        views.append("difference")
    return views


def list_views(config: RunConfig) -> list[str]:
    """Return the names of the views that apply to `config`, with the default view first."""
    method = config.method
    views = _list_value_views(config)
    if not (method.needs_policy and config.settings.policy == "uniform"):
        views.append("policy")
    if not method.needs_model:
        views += ["odds", "visits"]
    has_unknown_policy = config.recording and method.needs_policy
    if method.has_exact_value_limit and not config.world.size_limit_error and not has_unknown_policy:
        views += ["error"] if method.needs_policy else OPTIMALITY_VIEWS
    return list(dict.fromkeys(views))


def get_active_view(view_model: ViewModel) -> str:
    """Return the selected view's name, or the default view's if none is selected."""
    return view_model.view or list_views(view_model.run_snapshot.config)[0]


def get_displayed_sweep(view_model: ViewModel) -> BellmanSweep | None:
    """Return the Bellman sweep in progress if its values are displayed, or else None."""
    snapshot = view_model.run_snapshot
    if get_active_view(view_model) == "value" and view_model.greedy_episode is None and snapshot.tick:
        return snapshot.progress.bellman_sweep
    return None


def create_best_action_layer(snapshot: RunSnapshot) -> ValueLayer:
    """Return the greedy policy, with NaN where it is undetermined or where non-numeric actions tie."""
    layer = _create_policy_layer(snapshot.world, get_first_greedy_actions(snapshot))
    if not layer.classes:
        return layer
    tie_mask = snapshot.greedy_action_mask.sum(axis=1) > 1
    return layer._replace(values=np.where(tie_mask, np.nan, layer.values), tie_mask=tie_mask)


def _create_policy_layer(world: World, policy: Array) -> ValueLayer:
    """Return a layer of the action indices in `policy`, which is numeric if the action names are numbers."""
    action_numbers = get_action_scale(world)
    if action_numbers is None:
        layout = world.get_layout(world.start_state)
        has_many_actions = len(world.actions) > MAX_DIVERGING_ACTIONS and not world.axes
        return ValueLayer(
            title="policy",
            values=np.where(policy == NO_ACTION, np.nan, policy),
            low=0,
            high=max(len(world.actions) - 1, 1),
            palette="sequential" if isinstance(layout, GridLayout) or has_many_actions else "diverging",
            classes=world.actions,
            should_use_initials=isinstance(layout, LatticeLayout),
        )
    values = np.where(policy == NO_ACTION, np.nan, action_numbers[policy])
    if action_numbers.min() < 0 < action_numbers.max():
        limit = float(np.abs(action_numbers).max())
        return ValueLayer("policy", values, -limit, limit, palette="diverging", has_numeric_actions=True)
    low, high = compute_nice_limits(action_numbers)
    return ValueLayer("policy", values, low, high, has_numeric_actions=True)


def create_active_layer(view_model: ViewModel) -> ValueLayer:
    """Return the layer of the active view, or the state values if the tables lack that view's data."""
    snapshot = view_model.run_snapshot
    view = get_active_view(view_model)
    actions = snapshot.world.actions
    tables = snapshot.tables
    q = tables.q
    if view == "q" and q is not None:
        values = np.where(snapshot.updated_entry_mask, q, np.nan)
        return ValueLayer("Q", values, *_get_q_limits(view_model), table_kind=TableKind.Q)
    if view.startswith("q:") and q is not None:
        action = int(view.removeprefix("q:"))
        values = np.where(snapshot.updated_entry_mask[:, action], q[:, action], np.nan)
        return ValueLayer(f"Q({actions[action]})", values, *_get_q_limits(view_model))
    if view == "change":
        return _create_change_layer(view_model)
    if view == "difference" and q is not None:
        with np.errstate(invalid="ignore"):
            values = np.where(snapshot.updated_cell_mask, q[:, -1] - q[:, 0], np.nan)
        return _create_symmetric_layer(f"Q({actions[-1]}) − Q({actions[0]})", values)
    if view == "policy":
        policy = np.where(snapshot.updated_cell_mask, tables.policy, NO_ACTION)
        return _create_policy_layer(snapshot.world, policy)
    if view == "odds":
        return _create_probability_layer(snapshot)
    if view == "visits" and tables.visits is not None:
        return _create_visit_layer(tables.visits)
    if view in OPTIMALITY_VIEWS:
        return _create_optimality_layer(view, snapshot, view_model.optimal_values)
    return create_state_value_layer(view_model)


def _create_probability_layer(snapshot: RunSnapshot) -> ValueLayer:
    """Return the action probabilities: per cell if there are two actions, and otherwise per action."""
    world = snapshot.world
    probabilities = snapshot.action_probabilities
    if probabilities is None:
        probabilities = np.full(world.legal_mask.shape, np.nan)
    symbol = "P" if snapshot.tables.probabilities is None else "π"
    if len(world.actions) == 2:
        values = np.where(snapshot.updated_cell_mask, probabilities[:, -1], np.nan)
        return ValueLayer(f"{symbol}({world.actions[-1]})", values, low=0, high=1, palette="diverging")
    values = np.where(world.legal_mask & snapshot.updated_cell_mask[:, None], probabilities, np.nan)
    return ValueLayer(f"{symbol}(action)", values, low=0, high=1)


def _create_visit_layer(entry_visits: Array) -> ValueLayer:
    """Return the base-10 logarithm of each cell's visit count."""
    cell_visits = entry_visits.sum(axis=1)
    values = np.where(cell_visits > 0, np.log10(np.maximum(cell_visits, 1)), np.nan)
    high = math.ceil(np.log10(max(cell_visits.max(), 10)))
    return ValueLayer("visits", values, low=0, high=high, is_logarithmic=True)


def create_state_value_layer(view_model: ViewModel) -> ValueLayer:
    """Return V, or max Q for a method that learns Q."""
    snapshot = view_model.run_snapshot
    values = np.where(snapshot.updated_cell_mask, snapshot.tables.values, np.nan)
    scale_values = [values]
    if view_model.snapshot.value_range:
        scale_values = [
            np.where(_get_visited_mask(snapshot, tables).any(axis=1), tables.values, np.nan)
            for tables in view_model.snapshot.value_range
        ]
    elif snapshot.progress.bellman_sweep:
        scale_values.append(snapshot.progress.bellman_sweep.previous_values)
    low, high = _widen_scale(view_model, TableKind.V, np.concatenate(scale_values))
    if snapshot.method.needs_model and snapshot.is_finished and _is_far_from_zero(values):
        # These values are final, and a scale from 0 would draw them all in two or three colours.
        low, high = compute_nice_limits(values)
    if snapshot.tables.q is None or snapshot.method.needs_model:
        return ValueLayer("V", values, low, high, table_kind=TableKind.V)
    return ValueLayer("max Q", values, low, high)


def _is_far_from_zero(values: Array) -> bool:
    """Return whether the range of the finite `values` is narrower than its distance from 0."""
    finite_values = values[np.isfinite(values)]
    return len(finite_values) > 0 and bool(0 < np.ptp(finite_values) < np.abs(finite_values).min())


def _widen_scale(view_model: ViewModel, table_kind: TableKind, values: Array) -> tuple[float, float]:
    """Widen the run's colour scale for `table_kind` to include `values`, and return its limits."""
    snapshot = view_model.run_snapshot
    reward_signs = compute_reward_signs(snapshot.world)
    limits = compute_anchored_limits(values, is_symmetric=reward_signs == SYMMETRIC_UNIT_LIMITS)
    if view_model.submitted_table is None:
        limits = view_model.scale_history.widen_limits((snapshot.run_id, table_kind), limits, snapshot.tick)
    if limits.magnitude == 0:
        return reward_signs
    return limits


def _get_visited_mask(snapshot: RunSnapshot, tables: Tables) -> Array:
    """Return a mask of the entries that will have been updated when the run reaches `tables`."""
    if tables.visits is None or (snapshot.method.has_weights and snapshot.world.has_exact_cells):
        return snapshot.world.legal_mask
    return tables.visits > 0


def _get_q_limits(view_model: ViewModel) -> tuple[float, float]:
    """Return the limits of the Q scale, which are constant once the training's value range is known."""
    if view_model.snapshot.value_range:
        return view_model.get_cached_result("Q limits", partial(_compute_q_limits, view_model))
    return _compute_q_limits(view_model)


def _compute_q_limits(view_model: ViewModel) -> tuple[float, float]:
    """Compute the limits of the Q scale. Low outliers, such as a cliff's penalty, occupy at most half."""
    snapshot = view_model.run_snapshot
    value_range = view_model.snapshot.value_range
    if value_range:
        masked_tables = [(tables.q, _get_visited_mask(snapshot, tables)) for tables in value_range]
    else:
        masked_tables = [(snapshot.tables.q, snapshot.updated_entry_mask)]
    q_rows = np.concatenate([np.where(mask, q, -np.inf) for q, mask in masked_tables if q is not None])
    finite_q = q_rows[np.isfinite(q_rows)]
    max_q = q_rows.max(axis=1)
    max_q = max_q[np.isfinite(max_q)]
    if len(max_q) < MIN_STATES_FOR_OUTLIER_CLIPPING or not np.ptp(max_q):
        return _widen_scale(view_model, TableKind.Q, finite_q)
    return _widen_scale(view_model, TableKind.Q, np.maximum(finite_q, max_q.min() - np.ptp(max_q)))


def _create_symmetric_layer(title: str, values: Array, note: str | None = None) -> ValueLayer:
    """Return a layer of `values` whose scale is centred on 0."""
    max_magnitude = np.abs(values[np.isfinite(values)]).max(initial=0.0)
    limit = compute_nice_step(max_magnitude or 1.0)
    return ValueLayer(title, values, -limit, limit, palette="diverging", note=note)


def _create_change_layer(view_model: ViewModel) -> ValueLayer:
    """Return the difference between the current tables and the snapshot's `past_tables`."""
    snapshot = view_model.run_snapshot
    if view_model.snapshot.past_tables is None:
        return _create_symmetric_layer("change", np.full(snapshot.world.state_count, np.nan))
    current_tables = snapshot.tables
    previous_tables, interval_text = view_model.snapshot.past_tables
    with np.errstate(invalid="ignore"):
        if current_tables.q is None or previous_tables.q is None or snapshot.method.needs_model:
            is_changed = snapshot.updated_cell_mask & (current_tables.values != previous_tables.values)
            changes = np.where(is_changed, current_tables.values - previous_tables.values, np.nan)
        else:
            is_changed = snapshot.updated_entry_mask & (current_tables.q != previous_tables.q)
            changes = np.where(is_changed, current_tables.q - previous_tables.q, np.nan)
    magnitudes = np.abs(changes[np.isfinite(changes)])
    limit = 1.0
    if len(magnitudes):
        # Scaling to the maximum would map all but the largest few changes to the neutral colour.
        quantile = CHANGE_SCALE_QUANTILE if len(magnitudes) > MAX_UNCLIPPED_CHANGE_COUNT else 1
        limit = compute_nice_step(float(np.quantile(magnitudes, quantile)))
    return ValueLayer(f"change in {interval_text}", changes, -limit, limit, palette="diverging")


def _format_error_title(snapshot: RunSnapshot) -> str:
    if snapshot.method.needs_policy:
        return "V − exact V"
    if snapshot.tables.q is None:
        return "V − V*"
    return "max Q − max Q*"


def _create_optimality_layer(view: str, snapshot: RunSnapshot, exact_tables: Tables | None) -> ValueLayer:
    """Return the "error" or "wrong" layer. `exact_tables` is None while it is still being computed."""
    world = snapshot.world
    reference_name = "Exact V" if snapshot.method.needs_policy else "Q*"
    model_name = "the model" if world.has_exact_cells else "the gridded car, not the real one"
    note = f"{reference_name}: γ = {snapshot.settings.gamma:g}, no step limit, {model_name}"
    title = _format_error_title(snapshot)
    if exact_tables is None:
        values = np.full(world.state_count, np.nan)
        return ValueLayer(f"{title} (solving…)", values, low=-1, high=1, palette="diverging", note=note)

    tables = snapshot.tables
    updated_mask = snapshot.updated_cell_mask
    with np.errstate(invalid="ignore"):
        if view == "error" or exact_tables.q is None:
            is_equal = np.isclose(tables.values, exact_tables.values, rtol=1e-12, atol=0)
            errors = np.where(is_equal, 0.0, tables.values - exact_tables.values)
            if not world.has_exact_cells:
                title += " (gridded)"
            return _create_symmetric_layer(title, np.where(updated_mask, errors, np.nan), note)
        is_suboptimal = exact_tables.q[np.arange(world.state_count), tables.policy] < exact_tables.values
    suboptimal_count = (is_suboptimal & updated_mask).sum()
    criterion = "Q*" if world.has_exact_cells else "gridded Q*"
    return ValueLayer(
        title=f"{suboptimal_count:,} of {updated_mask.sum():,} wrong by {criterion}",
        values=np.where(updated_mask, is_suboptimal, np.nan),
        low=0,
        high=1,
        palette="diverging",
        classes=("right", "wrong"),
        note=note,
    )
