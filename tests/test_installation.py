"""The version, the dependency markers and the install command are correct for each installer."""

import re
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import hillcar_tui
from hillcar_tui.common.installation import format_install_command

PROJECT_DIRECTORY = Path(__file__).parents[1]


def test_version_equals_the_first_changelog_heading():
    headings = re.findall(r"(?m)^## (.+)$", (PROJECT_DIRECTORY / "CHANGELOG.md").read_text("utf-8"))
    assert headings[0] == hillcar_tui.__version__


@pytest.mark.parametrize(
    ("platform", "machine", "is_newer_numba_allowed"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_numba_requirement_is_capped_only_on_intel_macs(platform, machine, is_newer_numba_allowed):
    pyproject = tomllib.loads((PROJECT_DIRECTORY / "pyproject.toml").read_text("utf-8"))
    dependencies = pyproject["project"]["dependencies"]
    environment = {"sys_platform": platform, "platform_machine": machine}
    specifiers = [
        requirement.specifier
        for requirement in map(Requirement, dependencies)
        if requirement.name == "numba"
        and (not requirement.marker or requirement.marker.evaluate(environment))
    ]

    assert all("0.62.1" in specifier for specifier in specifiers)
    assert all("0.63.0" in specifier for specifier in specifiers) == is_newer_numba_allowed


@pytest.mark.parametrize(
    ("file_name", "text", "expected"),
    [
        ("pyvenv.cfg", "home = /usr/bin\n", "'/my env/python' -m pip install gymnasium"),
        ("pyvenv.cfg", "home = /usr/bin\nuv = 0.9.0\n", "uv pip install --python '/my env/python' gymnasium"),
        ("pipx_metadata.json", "{}", "pipx inject hillcar gymnasium"),
    ],
)
def test_format_install_command_uses_the_tool_of_the_environment(monkeypatch, file_name, text, expected):
    environment = Path("hillcar")
    environment.mkdir()
    (environment / file_name).write_text(text)
    monkeypatch.setattr(sys, "prefix", str(environment))
    monkeypatch.setattr(sys, "executable", "/my env/python")

    assert format_install_command("gymnasium") == expected
