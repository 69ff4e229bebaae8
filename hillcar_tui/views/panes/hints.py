"""Builds the text of the opening screen and of the verdict on a student's logged updates."""

from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.core.worlds.world import World
from hillcar_tui.simulation.run_config import UpdateLogConfig
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.views.primitives.text_layout import SpanRow, TextBlock, describe_step

UPDATE_VERDICT_ROLES = {"right": "good!", "wrong": "bad!", "unreadable": "bad!"}
DIGIT_KEY_COUNT = 9
MAX_LISTED_KEYS = 4


def highlight_keys(text: str) -> SpanRow:
    """Split `text` into spans, highlighting the key names that it encloses in backquotes."""
    return [(part, "accent!" if index % 2 else "text") for index, part in enumerate(text.split("`"))]


def should_offer_tour(snapshot: RunSnapshot) -> bool:
    """Return whether `snapshot` is an interactive run of the default world that has not started."""
    return snapshot.config.base_world is HILL and snapshot.config.is_interactive and not snapshot.end_tick


def describe_logged_updates(
    snapshot: RunSnapshot, is_large_layout: bool, is_paused: bool, should_show_all_reasons: bool
) -> list[TextBlock]:
    """Return the verdict on a student's updates, the displayed update, and the reasons for the verdict."""
    assert isinstance(snapshot.config, UpdateLogConfig)
    updates = snapshot.config.updates
    headline, *reasons = updates.verdict_lines
    if updates.is_running and updates.verdict and updates.verdict != "wrong":
        headline = f"Running. So far {headline[0].lower()}{headline[1:]}"
    blocks: list[TextBlock] = [[(headline, UPDATE_VERDICT_ROLES.get(updates.verdict, "text!"))]]
    if snapshot.explanation.step:
        blocks += describe_step(snapshot.explanation.step, is_large_layout)
    if should_show_all_reasons:
        return [*blocks, "", *reasons]
    if is_paused and reasons and snapshot.tick in (0, updates.first_mismatch_number, snapshot.end_tick):
        reason_count = 2 if updates.verdict == "unrecognised" else 1
        blocks += [*reasons[:reason_count], highlight_keys("`z` shows all that was tested.")]
    return blocks


def _format_action_keys(world: World) -> str:
    """Format the keys that select the actions of `world`, or the key that lists them if there are many."""
    keys = ["the `arrow keys`"] if world.arrow_key_actions else []
    unlisted_actions = (*world.arrow_key_actions.values(), "exit")
    for digit, action_name in enumerate(world.actions[:DIGIT_KEY_COUNT], 1):
        if action_name not in unlisted_actions and "`" not in action_name:
            keys.append(f"`{digit}` ({action_name})")
    has_numeric_action = any(action_name.lstrip("-").isdigit() for action_name in world.actions)
    if len(keys) > MAX_LISTED_KEYS or has_numeric_action:
        return "`:` and Take an action"
    return " or ".join(keys)


def create_result_hint(snapshot: RunSnapshot) -> SpanRow:
    """Return the keys that give more detail on the one-line result."""
    if snapshot.world.axes:
        return highlight_keys("`z` details   `b` why this first move?")
    return highlight_keys("`z` details")


def create_opening_hint(snapshot: RunSnapshot) -> list[TextBlock]:
    """Return the instructions that are displayed before the first step."""
    config = snapshot.config
    if config.method.needs_model:
        lines = [
            config.method.hint,
            "`k` asks you for the next, and `t` plans to the end, then follows the policy.",
        ]
    elif config.recording is not None:
        count_text = format_count(len(config.recording.episode_end_mask), "transition")
        lines = [f"{count_text} recorded. `space` learns from the next, and `f` from all."]
    elif should_offer_tour(snapshot):
        lines = [
            "The car is too weak to drive straight up to the flag.",
            "Press `←` or `→` to drive, `space` for the agent's step, or `t` to watch it train.",
            "`enter` starts a short tour, `k` asks you for an update, and `L` lists the lessons.",
        ]
    else:
        lines = [
            f"Move by hand with {_format_action_keys(snapshot.world)}. The agent learns from it.",
            "`space` lets it choose, `k` asks you for the update, and `t` trains it.",
        ]
    notes = [note for note in (snapshot.world.note, config.summary) if note]
    return [*map(highlight_keys, lines), *notes]
