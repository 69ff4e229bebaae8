"""Describes the lists and settings that the bundled reference tables were trained with.

The tables refer to PROGRAM_VARIANTS and VALID_INTERPRETATIONS by index, so a reordering would silently change
verdicts. The fingerprint holds values only, so renaming an identifier does not change it.
"""

import json
from collections.abc import Mapping
from typing import Any

from hillcar_tui.checking.q_table.faulty_learner import PROGRAM_VARIANTS, ProgramVariant
from hillcar_tui.core.assignment.interpretations import VALID_INTERPRETATIONS
from hillcar_tui.core.learning.one_step import adapt_rule_for_verification
from hillcar_tui.core.worlds.hill import HILL
from hillcar_tui.simulation.run_config import RunConfig

IGNORED_SETTINGS = ("seed", "dynamics")
"""The tables cover many seeds, and each interpretation has its own dynamics."""


def create_fingerprint(stored_keys: Mapping[str, list[str]]) -> dict[str, Any]:
    """Return the fingerprint of the current code, as JSON would load it."""
    settings = RunConfig.from_overrides(HILL, {}).used_settings
    fingerprint = {
        "forms": [
            [
                variant.mistake,
                _compute_rule_fingerprint(variant),
                variant.episode_fraction,
                variant.setting_override,
            ]
            for variant in PROGRAM_VARIANTS
        ],
        "readings": [
            [
                interpretation.discretization,
                interpretation.tie_break,
                interpretation.dynamics,
                interpretation.has_grid_reward,
            ]
            for interpretation in VALID_INTERPRETATIONS
        ],
        "settings": {name: value for name, value in settings.items() if name not in IGNORED_SETTINGS},
        "keys": stored_keys,
    }
    return json.loads(json.dumps(fingerprint))


def _compute_rule_fingerprint(variant: ProgramVariant) -> float:
    """Identify `variant.rule` by its result for one transition. Dyadic inputs make that exact everywhere."""
    q = [3.0, 7.0]
    action = 0
    reward = 11.0
    q_next = [17.0, 29.0]
    next_action = 0
    alpha = 0.125
    gamma = 0.75
    previous_reward = 41.0
    rule = adapt_rule_for_verification(variant.rule)
    return float(rule(q, action, reward, q_next, next_action, alpha, gamma, previous_reward))


def validate_fingerprint(stored_fingerprint: Mapping[str, Any], stored_keys: Mapping[str, list[str]]) -> None:
    """Raise RuntimeError if `stored_fingerprint` differs from the fingerprint of the current code."""
    current_fingerprint = create_fingerprint(stored_keys)
    changed_keys = [key for key, value in current_fingerprint.items() if stored_fingerprint.get(key) != value]
    if changed_keys:
        raise RuntimeError(
            f"the reference tables were trained with different {' and '.join(changed_keys)}: "
            "revert that change, or retrain them"
        )
