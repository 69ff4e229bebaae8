"""The menu of every view of the table, of the curve's metric, and of the optimal episode."""

from collections.abc import Callable, Sequence
from functools import partial

from hillcar_tui.core.metrics import METRICS
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.dialogs import MenuItem, create_heading, show_menu
from hillcar_tui.ui.presenter import SUBMITTED_TABLE_VIEW

CYCLED_VIEWS = ("q", "value", "policy", SUBMITTED_TABLE_VIEW)
LABELS_BY_VIEW = {
    "q": ("Q", "Every entry of the table"),
    "value": ("max Q", "One value for each state"),
    "policy": ("policy", "The greedy action"),
    "change": ("change", "How far each value moved in the last twentieth of the run"),
    "difference": ("difference", "Q(forward) − Q(back)"),
    "odds": ("probability", "The probability that the agent takes each action"),
    "visits": ("visits", "How often the agent has been in each state"),
    "error": ("error", "How far each value is from the true value"),
    "wrong": ("wrong", "The states whose greedy action is not optimal"),
    SUBMITTED_TABLE_VIEW: ("yours", "The table in the file that was checked"),
}
"""The name and the description of each view, except those of a single action."""


def get_next_view(available_views: Sequence[str], active_view: str) -> str:
    """Return the view in CYCLED_VIEWS that follows `active_view`, or the first if that is not one of them."""
    cycled_views = [view for view in available_views if view in CYCLED_VIEWS]
    if active_view not in cycled_views:
        return cycled_views[0]
    next_index = (cycled_views.index(active_view) + 1) % len(cycled_views)
    return cycled_views[next_index]


def _get_view_labels(view: str, run_snapshot: RunSnapshot) -> tuple[str, str]:
    """Return the name and the description of `view`."""
    if view.startswith("q:"):
        action_name = run_snapshot.world.actions[int(view.removeprefix("q:"))]
        return f"Q({action_name})", "The values of one action"
    name, description = LABELS_BY_VIEW[view]
    if view == "value" and (run_snapshot.method.needs_model or not run_snapshot.method.has_q):
        name = "V"
    return name, description


def show_view_menu(
    context: AppContext,
    select_view: Callable[[str], None],
    select_metric: Callable[[str], None],
    toggle_optimal_episode: Callable[[], None],
) -> None:
    presenter = context.presenter
    items = [create_heading("The table")]
    for view in sorted(presenter.available_views, key=lambda view: view not in CYCLED_VIEWS):
        name, description = _get_view_labels(view, context.run_snapshot)
        items.append(MenuItem(name, description, partial(select_view, view)))

    items.append(create_heading("The charts"))
    for metric_name, metric in METRICS.items():
        items.append(MenuItem(f"{metric_name} curve", metric.title, partial(select_metric, metric_name)))
    verb = "Hide" if presenter.is_optimal_episode_shown else "Show"
    items.append(
        MenuItem("optimal episode", f"{verb} the optimal episode in the charts", toggle_optimal_episode)
    )

    active_name, _ = _get_view_labels(presenter.active_view, context.run_snapshot)
    show_menu(context, "Views", items, current_name=active_name)
