"""Parses action scripts such as "b4 f16": action names with optional repeat counts."""

import re

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.worlds.world import World

MAX_SCRIPT_STEPS = 100_000
FULL_NAME_PATTERN = re.compile(r"([^×*]+)(?:[×*](\d{1,9}))?")
"""A full action name may contain digits, so its count needs an operator: "10*3" repeats action 10."""
ABBREVIATION_PATTERN = re.compile(r"(\D+?)[×*]?(\d{0,9})")


def parse_action_script(script: str, world: World) -> list[int]:
    """Return the action index of each step of `script`. On the hill, "b2 f" gives [0, 0, 1]."""
    if not isinstance(script, str):
        raise BadInput(f'script must be a string such as "b4 f16", got {type(script).__name__}')
    # An empty script becomes one empty token, which is rejected like any other invalid token.
    tokens = script.replace(",", " ").split() or [""]
    actions: list[int] = []
    for token in tokens:
        action, repeat_count = _parse_token(token, world)
        if len(actions) + repeat_count > MAX_SCRIPT_STEPS:
            raise BadInput(
                f"script must have at most {MAX_SCRIPT_STEPS:,} steps, and {token[:40]!r} exceeds that"
            )
        actions += [action] * repeat_count
    return actions


def _parse_token(token: str, world: World) -> tuple[int, int]:
    """Return the action index and the repeat count of one `token` of a script."""
    prefix = re.split("[×*]", token.lower())[0]
    is_full_name = any(name.lower() == prefix for name in world.actions)
    pattern = FULL_NAME_PATTERN if is_full_name else ABBREVIATION_PATTERN
    if match := pattern.fullmatch(token):
        repeat_count = int(match[2] or 1)
        if repeat_count > 0:
            return world.get_action_index(match[1]), repeat_count
    raise BadInput(f"{token[:40]!r} is not an action with an optional count, such as f10")
