"""A command that needs an optional dependency reports how to install it."""

import sys

import pytest


@pytest.mark.parametrize(
    ("module_name", "command", "extra_name"),
    [("matplotlib", "train --plot a.png", "plot"), ("gymnasium", "solve --world gym:Any-v0", "gym")],
)
def test_import_optional_module_with_missing_module_reports_the_install_command(
    hillcar, monkeypatch, module_name, command, extra_name
):
    monkeypatch.setitem(sys.modules, module_name, None)

    message = hillcar.run_expecting_error(command)

    assert f"extra [{extra_name}]: run " in message
    assert message.endswith(f" {module_name}\n")
