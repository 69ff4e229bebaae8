"""Shared test helpers, and a reference implementation of the assignment that is independent of hillcar."""

import math
import os
import time
import zipfile
from pathlib import Path

import numpy as np

PROCESS_EXIT_TIMEOUT_SECONDS = 2.0
POLL_INTERVAL_SECONDS = 0.02
RELATIONSHIP_SCHEMA = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
PACKAGE_RELATIONSHIP_SCHEMA = "http://schemas.openxmlformats.org/package/2006/relationships"


def compute_reference_step(x, xdot, u, *, dt=0.05, g=9.8, f=0.2, m=0.02, k=0.5):
    """Return the next (x, ẋ) by the assignment's two equations. The keywords are its symbols."""
    next_x = x + dt * xdot
    next_xdot = xdot + dt * (-3 * g * math.cos(3 * x) + u * f / m - k * xdot)
    return min(max(next_x, -1.5), 0.5), min(max(next_xdot, -5), 5)


def compute_reference_cell(x, xdot, point_count=20):
    """Return the indices of the grid point nearest to (`x`, `xdot`). A tie selects the lower index."""
    x_index = math.ceil((x + 1.5) / 2 * (point_count - 1) - 0.5)
    xdot_index = math.ceil((xdot + 5) / 10 * (point_count - 1) - 0.5)
    return x_index, xdot_index


def index_by_state_name(run, table=None):
    """Map each state name of `run` to its row of `table`, which defaults to the run's values."""
    if table is None:
        table = run.tables.values
    return {run.world.cell_name(cell): table[cell] for cell in range(run.world.state_count)}


def create_trained_run(*arguments, **settings):
    from hillcar_tui import start

    run = start(*arguments, **settings)
    run.train()
    return run


def get_fingerprint(run):
    """Return a comparable copy of the observable state of `run`, and of its random stream offset."""
    snapshot = run.create_snapshot()
    tables = snapshot.tables
    progress = snapshot.progress
    arrays = [
        tables.values,
        tables.q,
        tables.policy,
        tables.weights,
        tables.visits,
        tables.probabilities,
        snapshot.trajectory.states,
        snapshot.trajectory.actions,
        *progress.curves.values(),
    ]
    array_bytes = [None if array is None else np.asarray(array).tobytes() for array in arrays]
    draw_count = run.process.export_state().get("now.coins")
    other_state = (
        snapshot.explanation,
        progress.stop_reason,
        progress.is_episode_over,
        progress.decayed_settings,
        snapshot.episode_count,
        draw_count,
    )
    return array_bytes, repr(other_state), run.config.used_settings


def read_figure_command(figure_name):
    """Return the arguments that the manual gives for the textbook figure `figure_name`, without --plot."""
    page_text = (Path(__file__).parents[1] / "docs" / "figures.md").read_text("utf-8")
    (command_line,) = (line for line in page_text.splitlines() if line.endswith(f" --plot {figure_name}.png"))
    return command_line.split()[1:-2]


def wait_for_process_exit(pid):
    """Return whether the process `pid` exits, or becomes a zombie, within PROCESS_EXIT_TIMEOUT_SECONDS."""
    for _ in range(round(PROCESS_EXIT_TIMEOUT_SECONDS / POLL_INTERVAL_SECONDS)):
        try:
            os.kill(pid, 0)
            if ") Z" in Path(f"/proc/{pid}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(POLL_INTERVAL_SECONDS)
    return False


def write_workbook(**sheets):
    """Write a minimal mine.xlsx from each sheet's rows, and return its name. NaN gives an empty cell."""
    workbook_relationship = _format_relationship("book", "officeDocument", "xl/workbook")
    sheet_relationships = [_format_relationship(name, "worksheet", f"worksheets/{name}") for name in sheets]
    sheet_elements = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    with zipfile.ZipFile("mine.xlsx", "w") as archive:
        archive.writestr("_rels/.rels", _format_relationship_list([workbook_relationship]))
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{RELATIONSHIP_SCHEMA}"><sheets>{sheet_elements}</sheets></workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", _format_relationship_list(sheet_relationships))
        for name, rows in sheets.items():
            archive.writestr(f"xl/worksheets/{name}.xml", _format_worksheet(rows))
    return "mine.xlsx"


def _format_relationship(identifier, part_type, target):
    return f'<Relationship Id="{identifier}" Type="{RELATIONSHIP_SCHEMA}/{part_type}" Target="{target}.xml"/>'


def _format_relationship_list(relationships):
    return f'<Relationships xmlns="{PACKAGE_RELATIONSHIP_SCHEMA}">{"".join(relationships)}</Relationships>'


def _format_worksheet(rows):
    row_elements = "".join(f"<row>{''.join(map(_format_cell, row))}</row>" for row in rows)
    return f"<worksheet><sheetData>{row_elements}</sheetData></worksheet>"


def _format_cell(value):
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
    if math.isnan(value):
        return "<c/>"
    return f"<c><v>{value}</v></c>"
