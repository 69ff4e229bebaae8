"""The markers that identify the table entries that an update wrote and read."""

from collections.abc import Collection, Mapping

from rich.style import Style

from hillcar_tui.common.formatting import format_number
from hillcar_tui.core.action_selection import NO_ACTION
from hillcar_tui.core.equations import TableEntry, TermRole, iterate_terms
from hillcar_tui.views.primitives.canvas import Span
from hillcar_tui.views.primitives.raster import get_text_style
from hillcar_tui.views.primitives.terminal_style import Shade, TerminalStyle, compute_contrast_ratio
from hillcar_tui.views.values.layers import ValueLayer
from hillcar_tui.views.view_model import ViewModel

UPDATED_MARKER = "◆"
READ_MARKER = "●"
ALSO_UPDATED_MARKER = "◇"
PATH_MARKER = "•"
MARKER_LABELS = {
    UPDATED_MARKER: "updated",
    READ_MARKER: "read",
    ALSO_UPDATED_MARKER: "also updated",
    PATH_MARKER: "path",
}
"""The legend label of each marker, in descending order of priority."""
MARKER_DRAW_ORDER = tuple(reversed(MARKER_LABELS))
"""The markers in ascending order of priority, so that the most important one overwrites the others."""
MARKER_ROLES = {UPDATED_MARKER: "accent", READ_MARKER: "line2"}
"""The colours that a marker shares with its number in the update's equations."""
MIN_MARKER_CONTRAST_RATIO = 2.5
MAX_READ_LABEL_WIDTH = 11
MAX_PATH_MARKERS = 500
AGENT_GLYPH = "☻"
AGENT_GLYPHS = {"agent": AGENT_GLYPH, "pacman": "◕", "taxi": AGENT_GLYPH}


def get_markers(view_model: ViewModel, layer: ValueLayer) -> dict[TableEntry, str]:
    """Return the marker of each marked entry. The entries have an action only if `layer.is_per_action`."""
    explanation = view_model.explanation
    if view_model.greedy_episode is None:
        markers = [(entry, ALSO_UPDATED_MARKER) for entry in explanation.other_updated_entries]
        markers += [(entry, READ_MARKER) for entry in explanation.read_entries]
    else:
        cells = view_model.greedy_episode.cells[:-1][-MAX_PATH_MARKERS:]
        actions = view_model.greedy_episode.actions[-MAX_PATH_MARKERS:]
        markers = [
            (TableEntry(int(cell), int(action)), PATH_MARKER)
            for cell, action in zip(cells, actions, strict=True)
        ]
    if explanation.updated_entry:
        markers.append((explanation.updated_entry, UPDATED_MARKER))
    if layer.is_per_action:
        return dict(markers)
    return {TableEntry(entry.cell): marker for entry, marker in markers}


def get_marker_style(marker: str, shade: Shade, terminal_style: TerminalStyle) -> Style:
    """Return the style of `marker` over `shade`: the marker's colour if that is legible."""
    role = MARKER_ROLES.get(marker)
    if role is not None and not terminal_style.has_theme_colours:
        return terminal_style.get_style(role, bold=True)
    if role is not None:
        contrast_ratio = compute_contrast_ratio(*map(terminal_style.resolve_colour, (role, shade.colour)))
        if contrast_ratio >= MIN_MARKER_CONTRAST_RATIO:
            return terminal_style.get_style(role, shade.colour, bold=True)
    return get_text_style(shade, terminal_style, bold=True)


def get_nonterminal_markers(view_model: ViewModel, layer: ValueLayer) -> dict[TableEntry, str]:
    """Return the markers of the non-terminal states only, for a view that omits terminal states."""
    legal_mask = view_model.run_snapshot.world.legal_mask
    markers = get_markers(view_model, layer)
    return {entry: marker for entry, marker in markers.items() if legal_mask[entry.cell].any()}


def get_marker_labels(view_model: ViewModel) -> dict[str, str]:
    """Return `MARKER_LABELS`, with the symbol of the value that the update read, if one symbol covers it."""
    terms = [term for term in iterate_terms(view_model.explanation.lines) if term.entry is not None]
    if terms and all(term.role is TermRole.OUTCOME_VALUE for term in terms):
        return MARKER_LABELS | {READ_MARKER: "V(s′)"}
    if len({term.entry for term in terms}) == 1 and len(terms[0].symbol) <= MAX_READ_LABEL_WIDTH:
        return MARKER_LABELS | {READ_MARKER: terms[0].symbol}
    return MARKER_LABELS


def format_marker_legend(
    markers: Collection[str], labels: Mapping[str, str] = MARKER_LABELS
) -> list[list[Span]]:
    """Return a legend entry for each distinct marker in `markers`."""
    return [
        [(marker, "text!"), (f" {label}", "muted")] for marker, label in labels.items() if marker in markers
    ]


def format_agent_legend(view_model: ViewModel, agent_glyph: str) -> list[Span]:
    """Return the legend entry for `agent_glyph`, which marks s′ while a step is being explained."""
    label = " s′" if view_model.explanation.step else " agent"
    return [(agent_glyph, "accent!"), (label, "muted")]


def format_updated_value(view_model: ViewModel) -> str | None:
    """Format the updated entry's value, since a small update may not change its colour.

    Return None if no step is being explained.
    """
    entry = view_model.explanation.updated_entry
    if entry is None or view_model.explanation.step is None:
        return None
    tables = view_model.run_snapshot.tables
    world = view_model.run_snapshot.world
    cell_name = world.cell_name(entry.cell).partition(":")[0]
    if entry.action == NO_ACTION or tables.q is None:
        return f"{UPDATED_MARKER} V({cell_name}) = {format_number(tables.values[entry.cell], 6)}"
    action_name = world.actions[entry.action]
    return f"{UPDATED_MARKER} Q({cell_name}, {action_name}) = {format_number(tables.q[entry], 6)}"
