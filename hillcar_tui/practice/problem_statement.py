"""Formats the model or the recorded episodes of a problem that is small enough to solve by hand."""

from collections.abc import Collection

from hillcar_tui.common.formatting import format_number
from hillcar_tui.practice.quantity_keys import MODEL_KINDS, QuantityKey, get_next_cells
from hillcar_tui.simulation.run_config import RunConfig

MAX_LISTED_OUTCOMES = 40
MAX_LISTED_TRANSITIONS = 40


def format_model_rows(config: RunConfig, hidden_keys: Collection[QuantityKey] = ()) -> list[list[str]]:
    """Return the model as a header and a row for each outcome, or no rows if it is too large.

    A probability or a reward that is in `hidden_keys` is replaced by "?".
    """
    world = config.world
    if world.axes or world.size_limit_error or world.legal_mask.sum() > MAX_LISTED_OUTCOMES:
        return []
    model = world.model
    if len(model.next_states) > MAX_LISTED_OUTCOMES:
        return []

    terminal_cell = world.state_count
    rows = [["s", "a", "s′", "T", "R"]]
    for index, next_cell in enumerate(get_next_cells(world).tolist()):
        cell, action = divmod(int(model.pair_indices[index]), model.action_count)
        is_terminal = model.next_states[index] == terminal_cell
        if next_cell == terminal_cell or (is_terminal and next_cell == cell):
            next_state_name = "end"
        else:
            next_state_name = world.cell_name(next_cell)
        row = [world.cell_name(cell), world.actions[action], next_state_name]
        for kind, values in zip(MODEL_KINDS, (model.probabilities, model.rewards), strict=True):
            key = QuantityKey(kind, None, cell, action, next_cell)
            is_hidden = any(map(key.matches_key, hidden_keys))
            row.append("?" if is_hidden else format_number(values[index]))
        rows.append(row)
    return rows


def format_recorded_episodes(config: RunConfig) -> list[str]:
    """Return each recorded episode as a line, such as "B east −1, C east −1, D exit 10, end"."""
    world = config.world
    recording = config.recording
    if recording is None or len(recording.episode_end_mask) > MAX_LISTED_TRANSITIONS:
        return []
    lines = []
    episode_items = []
    for index, is_episode_end in enumerate(recording.episode_end_mask):
        state_name = world.get_state_name(recording.states[recording.state_indices[index]])
        action_name = world.actions[recording.actions[index]]
        episode_items.append(f"{state_name} {action_name} {format_number(recording.rewards[index])}")
        if not is_episode_end:
            continue
        if recording.terminal_mask[index]:
            episode_items.append("end")
        else:
            episode_items.append(world.get_state_name(recording.states[recording.next_state_indices[index]]))
        lines.append(", ".join(episode_items))
        episode_items = []
    return lines


def format_nonzero_rewards(config: RunConfig) -> str:
    """List the transitions that have a nonzero reward, as in "D→E −1, E→F 2"."""
    outcome_rows = format_model_rows(config)[1:]
    return ", ".join(
        f"{state}→{next_state} {reward}" for state, _, next_state, _, reward in outcome_rows if reward != "0"
    )
