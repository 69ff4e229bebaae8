"""The option --plot writes a figure in the format of the file's extension."""

from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "file_name", "expected_bytes"),
    [
        ("train", "a.png", b"PNG"),
        ("solve --world book", "a.pdf", b"%PDF"),
        ("drive b4 f16", "a.svg", "velocity ẋ".encode()),
        ("sweep --seeds 2 --episodes 50 --vary alpha=0.1,0.5", "a.svg", "α 0.5".encode()),
    ],
)
def test_plot_option_with_each_extension_writes_that_format(hillcar, command, file_name, expected_bytes):
    hillcar(f"{command} --plot {file_name}")

    assert expected_bytes in Path(file_name).read_bytes()
