"""Collects and validates the settings in a world's file, under any of their aliases."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from hillcar_tui.common.errors import BadInput
from hillcar_tui.core.settings import WORLD_FILE_SETTING_NAMES, validate_settings

SETTING_ALIASES = {
    "γ": "gamma",
    "discount": "gamma",
    "discountfactor": "gamma",
    "α": "alpha",
    "ε": "epsilon",
    "τ": "temperature",
}
BETA_NAMES = ("beta", "β")
"""Economists' names for γ. Elsewhere β is often a parameter of the model, so each reader opts in."""


def get_setting_name(name: str, *, is_beta_gamma_alias: bool = False) -> str | None:
    """Return the world file setting that `name` denotes, or None. Case and word separators are ignored."""
    key = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
    if key in WORLD_FILE_SETTING_NAMES:
        return key
    if is_beta_gamma_alias and key in BETA_NAMES:
        return "gamma"
    return SETTING_ALIASES.get(key)


class FileSettings:
    """Collects a file's settings one at a time, so that a reader can add the line number to an error."""

    def __init__(self, *, is_beta_gamma_alias: bool = False) -> None:
        self.values: dict[str, Any] = {}
        """The validated values by setting name, for `World.settings`."""
        self._is_beta_gamma_alias = is_beta_gamma_alias
        self._source_names: dict[str, str] = {}

    def add_value(self, name: str, value: Any) -> bool:
        """Store `value`, which is text, a number or a one-element array, if `name` denotes a setting.

        Return whether it does. Raise BadInput if the value is invalid or conflicts with an earlier one.
        """
        setting_name = get_setting_name(name, is_beta_gamma_alias=self._is_beta_gamma_alias)
        if setting_name is None:
            return False
        try:
            parsed_value = validate_settings({setting_name: _unwrap_scalar(value)})[setting_name]
        except BadInput as error:
            if name.lower() == setting_name:
                raise
            raise BadInput(f"{name} sets {setting_name}, and {error}") from None
        earlier_value = self.values.setdefault(setting_name, parsed_value)
        earlier_name = self._source_names.setdefault(setting_name, name)
        if earlier_value != parsed_value:
            raise BadInput(
                f"{earlier_name} = {earlier_value} and {name} = {parsed_value} both set {setting_name}; "
                "remove or rename one"
            )
        return True


def _unwrap_scalar(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        return value.item()
    return value


def format_unused_names(kind: str, names: Iterable[str]) -> list[str]:
    """Return a summary note such as "unused variables: V, policy", or no note if `names` is empty."""
    unique_names = [name[:40] for name in dict.fromkeys(names)]
    if not unique_names:
        return []
    plural_suffix = "s" if len(unique_names) > 1 else ""
    return [f"unused {kind}{plural_suffix}: {', '.join(unique_names)}"]
