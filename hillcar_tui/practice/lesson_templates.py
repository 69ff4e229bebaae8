"""Generates a lesson's text from a scenario: placeholder values, and labels for a row's overrides."""

import re

from hillcar_tui.common.formatting import format_number
from hillcar_tui.practice.problem_statement import format_nonzero_rewards
from hillcar_tui.practice.scenario import SCENARIO_FIELDS, Scenario

PLACEHOLDER_PATTERN = re.compile(r"\{([\w\[\]]+)\}")
MAX_WEIGHT_PLACEHOLDERS = 99
OVERRIDE_LABEL_TEMPLATES = {
    "drive": "after {}",
    "train": "after {} episodes",
    "after": "after {} steps",
    "rounds": "after {} iterations",
    "coin": "with the coin {}",
}


def substitute_placeholders(template: str, scenario: Scenario) -> str:
    """Replace each placeholder, such as {gamma}, with its value in `scenario`, if it has one."""

    def replace_match(match: re.Match[str]) -> str:
        value = _resolve_placeholder(match[1], scenario)
        return match[0] if value is None else value

    return PLACEHOLDER_PATTERN.sub(replace_match, template)


def describe_override(key: str, scenario: Scenario) -> str | None:
    """Return a label for a row that overrides `key`, such as "with γ = 0.5", or None if it has no label."""
    config = scenario.config
    if key == "after" and config.recording is not None:
        return substitute_placeholders("after {move}", scenario)
    if key in config.setting_definitions:
        symbol = config.setting_definitions[key].symbol or key
        return f"with {symbol} = {_format_key_value(key, scenario)}"
    if key in OVERRIDE_LABEL_TEMPLATES:
        return OVERRIDE_LABEL_TEMPLATES[key].format(_format_key_value(key, scenario))
    return None


def _resolve_placeholder(name: str, scenario: Scenario) -> str | None:
    """Return the text for the placeholder `name`, or None if `scenario` has no such value."""
    config = scenario.config
    if name in ("move", "r") and (step := scenario.run.last_step):
        reward = format_number(step.reward)
        if name == "r":
            return reward
        return f"{step.state}, {step.action}, {reward}, {step.next_state or 'end'}"
    if name == "rewards":
        return format_nonzero_rewards(config)
    if name.startswith("w[") and (weights := scenario.initial_tables.weights) is not None:
        weight_texts = {
            f"w[{config.world.get_feature_name(index)}]": format_number(weight)
            for index, weight in enumerate(weights[:MAX_WEIGHT_PLACEHOLDERS].tolist())
        }
        return weight_texts.get(name)
    if name in config.setting_definitions or name in SCENARIO_FIELDS:
        return _format_key_value(name, scenario)
    return None


def _format_key_value(key: str, scenario: Scenario) -> str:
    """Format the value in `scenario` of `key`, which is a setting or one of SCENARIO_FIELDS."""
    if key in scenario.config.setting_definitions:
        value = scenario.config.settings[key]
    else:
        value = getattr(scenario, SCENARIO_FIELDS[key])
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float):
        return format_number(value)
    return str(value)
