"""The clickable rows at the bottom of the screen: buttons, steppers and the timeline."""

from collections.abc import Sequence
from typing import NamedTuple

from hillcar_tui.simulation.analysis.provenance import Milestone
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.canvas import Canvas, ClickRegion
from hillcar_tui.views.primitives.terminal_style import TerminalStyle

MIN_CONTROL_GAP = 1
PREFERRED_CONTROL_GAP = 2
MAX_CONTROL_GAP = 3


class BarControl(NamedTuple):
    parts: Sequence[tuple[str, str, str]]
    """The text, style role and click action of each part."""
    drop_order: int = 0
    """When the row is too narrow, the control with the highest `drop_order` is omitted first."""


BarRow = Canvas | list[BarControl]


def create_button(key: str, label: str, drop_order: int = 0, key_label: str | None = None) -> BarControl:
    """Return a control that presses `key` when clicked. It displays `key_label` instead of `key` if given."""
    action = f"press_key('{key}')"
    return BarControl([(key_label or key, "accent!", action), (" " + label, "text", action)], drop_order)


def create_stepper(
    name: str, value: str, action_prefix: str, key: str | None = None, value_role: str = "primary"
) -> BarControl:
    """Return a control with `value` between two arrows. A click completes `action_prefix` with -1 or 1."""
    decrement_action = f"{action_prefix}-1)"
    increment_action = f"{action_prefix}1)"
    parts = [
        (f"{key} " if key else "", "accent!", increment_action),
        (name, "text", decrement_action),
        ("‹", "muted", decrement_action),
        (value, value_role, increment_action),
        ("›", "muted", increment_action),
    ]
    return BarControl(parts)


def _measure_controls(controls: Sequence[BarControl], canvas: Canvas) -> int:
    """Return the total width of `controls`, excluding the gaps between them."""
    return sum(canvas.measure_width(text) for control in controls for text, _, _ in control.parts)


def _select_visible_controls(controls: Sequence[BarControl], canvas: Canvas) -> list[BarControl]:
    """Return the subset of `controls` that fits in `canvas.width`, omitting them by `drop_order`."""
    visible_controls = list(controls)
    while visible_controls:
        # Controls are hard to distinguish at the minimum gap, so it is used only to keep essential ones.
        has_optional_control = any(control.drop_order for control in visible_controls)
        gap = PREFERRED_CONTROL_GAP if has_optional_control else MIN_CONTROL_GAP
        if _measure_controls(visible_controls, canvas) + gap * (len(visible_controls) - 1) <= canvas.width:
            break
        visible_controls.remove(max(reversed(visible_controls), key=lambda control: control.drop_order))
    return visible_controls


def draw_controls(
    controls: Sequence[BarControl], width: int, terminal_style: TerminalStyle, background: str = "background"
) -> Canvas:
    """Draw as many of `controls` as fit, centred in one row of `width` columns."""
    canvas = Canvas(width, 1, terminal_style, background)
    visible_controls = _select_visible_controls(controls, canvas)
    free_width = width - _measure_controls(visible_controls, canvas)
    gap_count = len(visible_controls) - 1
    gap = max(MIN_CONTROL_GAP, min(MAX_CONTROL_GAP, free_width // max(gap_count, 1)))
    x = max(0, free_width - gap * gap_count) // 2
    for control in visible_controls:
        for text, role, action in control.parts:
            end = canvas.write_text(x, 0, text, role)
            canvas.click_regions.append(ClickRegion(x, 0, width=end - x, height=1, action=action))
            x = end
        x += gap
    return canvas


def draw_timeline(
    snapshot: RunSnapshot,
    milestones: Sequence[Milestone],
    width: int,
    terminal_style: TerminalStyle,
    is_active: bool = True,
) -> Canvas:
    """Draw a seek bar over all episodes of the run, with the current position and `milestones`.

    The bar is thin unless `is_active`, which means that the user is rewinding.
    """
    canvas = Canvas(width, 1, terminal_style)
    final_episode = snapshot.final_episode_count
    if not is_active and snapshot.episode_target is not None:
        final_episode = max(final_episode, snapshot.episode_target)  # The bar then shows training progress.
    last_episode = max(final_episode, 1)
    is_at_end = snapshot.tick == snapshot.end_tick and final_episode == snapshot.final_episode_count
    start_label = [(f" {snapshot.method.progress_unit} 0 ", "muted")]
    end_label = [(f" {final_episode:,} ", "muted")]
    bar_x = canvas.write_spans(0, 0, start_label)
    bar_width = max(2, width - bar_x - canvas.measure_width(end_label))
    last_offset = bar_width - 1

    progress = 1.0 if is_at_end else snapshot.episode_count / last_episode
    offset = round(progress * last_offset)
    bar_glyph = "━" if is_active else "─"
    position_glyph = "●" if is_active else "┼"
    canvas.write_glyphs(bar_x, 0, bar_glyph * offset, terminal_style.get_style("primary"))
    canvas.write_glyphs(bar_x + offset, 0, position_glyph, terminal_style.get_style("accent", bold=True))
    canvas.write_glyphs(
        bar_x + offset + 1, 0, "─" * (last_offset - offset), terminal_style.get_style("border")
    )
    for milestone in milestones:
        x = bar_x + round(milestone.episode / last_episode * last_offset)
        role = "accent!" if milestone.episode == snapshot.episode_count else "good!"
        canvas.write_text(x, 0, terminal_style.convert_glyphs(milestone.symbol), role)
    canvas.write_spans(bar_x + bar_width, 0, end_label)

    def get_seek_action(x: int, y: int) -> str:
        clicked_offset = min(max(x - bar_x, 0), last_offset)
        return f"seek_episode({round(clicked_offset / last_offset * last_episode)})"

    canvas.set_click_handler(get_seek_action)
    return canvas
