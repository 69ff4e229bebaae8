"""Loads the files that the settings `method` and `policy` name.

A rule file is executed, so its name must come from the user.
"""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from hillcar_tui.core.user_rule import UserRule, load_rule_from_source
from hillcar_tui.formats.filesystem import expand_path, read_text
from hillcar_tui.loaders.world_registry import TABLE_SUFFIXES

MAX_RULE_FILE_BYTES = 1_000_000


def read_rule(name: str) -> UserRule:
    path = expand_path(name)
    return load_rule_from_source(name, read_text(path, MAX_RULE_FILE_BYTES), path.absolute())


def load_setting_files(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `settings` in which a rule file, a policy file or a policy mapping is loaded."""
    loaded_settings = dict(settings)
    rule_file_name = _get_file_name(settings.get("method"), (".py",))
    if rule_file_name is not None:
        loaded_settings["method"] = read_rule(rule_file_name)

    policy = settings.get("policy")
    policy_file_name = _get_file_name(policy, TABLE_SUFFIXES)
    if policy_file_name is not None:
        from hillcar_tui.loaders.policy_file import read_policy

        loaded_settings["policy"] = read_policy(policy_file_name)
    elif isinstance(policy, Mapping):
        from hillcar_tui.loaders.policy_file import create_policy_from_mapping

        loaded_settings["policy"] = create_policy_from_mapping(policy)
    return loaded_settings


def _get_file_name(value: Any, suffixes: tuple[str, ...]) -> str | None:
    """Return `value` as a file name if it is a string or a path that has one of `suffixes`."""
    # A loaded rule or policy is a subclass of str, and must not be loaded again.
    if type(value) is not str and not isinstance(value, PathLike):
        return None
    file_name = fspath(value).strip()
    return file_name if file_name.lower().endswith(suffixes) else None
