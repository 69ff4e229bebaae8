"""The export menu's items. Each item that draws or writes an episode says which one."""

from functools import partial

from hillcar_tui.common.formatting import format_count
from hillcar_tui.session.file_commands import EpisodeSource, export_run
from hillcar_tui.simulation.session_snapshot import SessionSnapshot
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.app_context import AppContext
from hillcar_tui.ui.dialogs import MenuItem, prompt_for_output_path

DEFAULT_FILE_NAMES = {"plot": "figure.png", "csv": "episode.csv", "table": "q.csv", "save": "run.npz"}


def list_export_items(context: AppContext) -> list[MenuItem]:
    def create_item(name: str, description: str, kind: str, source: EpisodeSource = "greedy") -> MenuItem:
        command = partial(export_run, kind, source)
        prompt_for_path = partial(prompt_for_output_path, context, DEFAULT_FILE_NAMES[kind], command)
        return MenuItem(name, description, prompt_for_path)

    snapshot = context.presenter.snapshot
    sources = _list_episode_sources(snapshot)
    items = []
    for name, kind, formats in (("figure", "plot", ".png, .pdf, .svg"), ("episode", "csv", ".csv")):
        for source in sources:
            description = f"{_describe_episode(source, snapshot.run)}: {formats}".capitalize()
            items.append(create_item(f"Export the {name}…", description, kind, source))
    return [
        *items,
        create_item("Export the table…", "The learned values: .csv, .npy, .mat", "table"),
        create_item("Save the run…", "The whole run with its history, to load again later", "save"),
    ]


def _list_episode_sources(snapshot: SessionSnapshot) -> list[EpisodeSource]:
    """Return the episodes that can be exported. The greedy one is first if displayed, or after training."""
    run_snapshot = snapshot.run
    if len(run_snapshot.trajectory) == 0:
        return ["greedy"]
    episode_target = run_snapshot.episode_target
    has_reached_target = episode_target is not None and run_snapshot.final_episode_count >= episode_target
    if snapshot.greedy_episode is not None or run_snapshot.is_finished or has_reached_target:
        return ["greedy", "current"]
    return ["current", "greedy"]


def _describe_episode(source: EpisodeSource, run_snapshot: RunSnapshot) -> str:
    if source == "greedy":
        progress_text = format_count(run_snapshot.episode_count, run_snapshot.method.progress_unit)
        return f"the greedy run after {progress_text}"
    step_text = format_count(len(run_snapshot.trajectory), "step")
    return f"episode {run_snapshot.episode_number:,} ({step_text})"
