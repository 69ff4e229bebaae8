"""Derives the control bar's buttons and the help page's entries from the key bindings."""

from dataclasses import dataclass
from typing import Literal

from textual.binding import Binding

from hillcar_tui.views.panes.control_bar import BarControl, create_button

KEY_LABELS = {
    "left": "←",
    "right": "→",
    "up": "↑",
    "down": "↓",
    "escape": "esc",
    "question_mark": "?",
    "pageup": "pgup",
    "pagedown": "pgdn",
    "colon": ":",
}

WaitCondition = Literal["nothing", "snapshot", "episode", "training", "evaluation"]
"""What a key waits for before its action runs.

nothing: the action reads no session state.
snapshot: the snapshot includes the effect of every earlier key.
episode: the current episode number is known, from the snapshot or from a pending rewind.
training: as snapshot, and training has finished or timed out.
evaluation: as training, and the background results are ready too.
"""


@dataclass(frozen=True)
class KeyBinding(Binding):
    waits_for: WaitCondition = "snapshot"


def get_primary_key(binding: Binding) -> str:
    """Return the first of the comma-separated keys of `binding`."""
    return binding.key.split(",")[0]


def get_key_label(binding: Binding) -> str:
    key = get_primary_key(binding)
    return binding.key_display or KEY_LABELS.get(key, key)


def list_documented_bindings(declaring_class: type) -> list[Binding]:
    """Return the bindings with a tooltip that `declaring_class` itself declares."""
    bindings = vars(declaring_class).get("BINDINGS", ())
    return [binding for binding in bindings if isinstance(binding, Binding) and binding.tooltip]


def find_binding(declaring_class: type, key: str) -> KeyBinding | None:
    """Return the binding for `key` that `declaring_class` itself declares."""
    bindings = vars(declaring_class).get("BINDINGS", ())
    return next((binding for binding in bindings if key in binding.key.split(",")), None)


def create_binding_button(binding: Binding, drop_order: int = 0) -> BarControl:
    return create_button(
        key=get_primary_key(binding),
        label=binding.description,
        drop_order=drop_order,
        key_label=get_key_label(binding),
    )
