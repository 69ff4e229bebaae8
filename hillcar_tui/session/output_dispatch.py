"""Selects the writer for each kind of output file, for both the app and the commands."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hillcar_tui.core.episode import Episode
from hillcar_tui.core.value_tables import Tables
from hillcar_tui.figures import run_figure
from hillcar_tui.figures.sweep_figure import plot_sweep
from hillcar_tui.formats.output_paths import OUTPUT_SUFFIXES
from hillcar_tui.simulation.analysis.optimal_values import find_optimal_episode
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.simulation.sweep_results import SweepResult
from hillcar_tui.storage import exports, run_file

RUN_OUTPUT_KINDS = ("save", "csv", "table", "plot")
"""In the order of writing: the run is saved before a slower output can fail or be interrupted."""


class FigureData(NamedTuple):
    snapshot: RunSnapshot
    episode_name: str
    episode: Episode
    should_include_optimal_episode: bool = True


class RunExporter(NamedTuple):
    """Writes a run's outputs. Each getter may be slow, so it is called only for the output that needs it."""

    run: Simulation
    get_episode: Callable[[], Episode]
    get_tables: Callable[[], Tables]
    get_figure_data: Callable[[], FigureData]

    def write_file(self, kind: str, path: Path) -> None:
        """Write the output `kind`, one of RUN_OUTPUT_KINDS, to `path`."""
        match kind:
            case "save":
                run_file.write_run(self.run, path)
            case "csv":
                exports.write_episode(path, self.run.world, self.get_episode())
            case "table":
                exports.write_table(path, self.run.world, self.get_tables())
            case "plot":
                data = self.get_figure_data()
                optimal_episode = None
                if data.should_include_optimal_episode:
                    optimal_episode = find_optimal_episode(self.run.config)
                run_figure.plot_run(path, data.snapshot, data.episode, data.episode_name, optimal_episode)
            case _:
                raise ValueError(f"kind must be one of {RUN_OUTPUT_KINDS}, not {kind!r}")


def write_sweep_file(results: list[SweepResult], path: Path) -> None:
    """Write a figure if `path` has an image extension. Anything else, such as /dev/stdout, gets CSV."""
    if path.suffix.lower() in OUTPUT_SUFFIXES["plot"]:
        plot_sweep(path, results)
    else:
        exports.write_sweep(path, results)
