"""Checks the manual: its code blocks run and match their output, links resolve, and tables are current."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest

from docs.reference import generate_pages
from hillcar_tui import start
from hillcar_tui.cli.main import main
from hillcar_tui.core import methods
from hillcar_tui.formats.directories import get_config_directory
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES
from hillcar_tui.views.primitives.themes import load_themes

PROJECT_DIRECTORY = Path(__file__).parents[1]
MANUAL_PAGES = [PROJECT_DIRECTORY / "README.md", *sorted((PROJECT_DIRECTORY / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(sh|console|python|toml|csv)\n(.*?)^```", re.S | re.M)
LINK_PATTERN = re.compile(r"\]\(([^)#]+)#?([^)]*)\)")


def read_code_blocks(page):
    """Return the (language, code) of each testable code block in `page`."""
    return CODE_BLOCK_PATTERN.findall(page.read_text("utf-8"))


def read_heading_anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text("utf-8"), re.M)
    return [heading.lower().replace(" ", "-") for heading in headings]


def assert_transcript_matches(transcript, capsys):
    """Run the command in the first line of `transcript`. The other lines must be in its output, in order."""
    command, *expected_lines = transcript.splitlines()
    main(shlex.split(command.removeprefix("$ hillcar ")))
    output_lines = (line.split() for line in capsys.readouterr().out.splitlines())
    for expected_line in expected_lines:
        # `in` consumes the generator up to the match, which enforces the order.
        assert expected_line.split() in output_lines, expected_line


def assert_theme_loads(toml_text):
    theme_directory = get_config_directory() / "themes"
    theme_directory.mkdir(parents=True)
    (theme_directory / "example.toml").write_text(toml_text)
    assert "example" in load_themes()[0]


def assert_commands_succeed(shell_script, hillcar):
    for command_line in re.split("\n|&&", shell_script.strip()):
        program, *arguments = shlex.split(command_line, comments=True)
        assert program == "hillcar"
        assert hillcar(arguments)


def assert_example_method_only_increases_q(monkeypatch):
    monkeypatch.setitem(methods.METHODS, "hopeful", ("example:HOPEFUL", ""))
    run = start(method="hopeful")
    run.drive("b4 f16")
    assert run.tables.q.min() == 0
    assert run.tables.q.max() > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in MANUAL_PAGES if read_code_blocks(page)], ids=lambda page: page.name
)
def test_manual_code_blocks_executed_in_order_succeed(page, hillcar, monkeypatch, capsys):
    module = types.ModuleType("hillcar_tui.core.example")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    for language, code in read_code_blocks(page):
        if code.startswith("#"):  # The first line of such a block is a comment with its file name.
            Path(code.split()[1]).write_text(code)
        elif language == "console":
            assert_transcript_matches(code, capsys)
        elif language == "python":
            exec(code, vars(module))
        elif language == "toml":
            assert_theme_loads(code)
        else:
            assert_commands_succeed(code, hillcar)

    if hasattr(module, "HOPEFUL"):
        assert_example_method_only_increases_q(monkeypatch)


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.name)
def test_manual_links_resolve_to_existing_files_and_anchors(page):
    text_without_code = re.sub("`[^`]*`", "", page.read_text("utf-8"))

    for target, anchor in LINK_PATTERN.findall(text_without_code):
        target_path = page.parent / target
        assert target_path.exists(), target
        if anchor:
            assert anchor in read_heading_anchors(target_path)


def test_generated_pages_match_generator_output():
    for path, expected_text in generate_pages():
        assert path.read_text("utf-8") == expected_text, "run python -m docs.make"


@pytest.mark.parametrize(
    ("page_name", "names"), [("methods.md", methods.METHODS), ("worlds.md", BUILTIN_WORLD_NAMES)]
)
def test_reference_page_lists_every_registered_name(page_name, names):
    page_text = (PROJECT_DIRECTORY / "docs" / page_name).read_text("utf-8")

    missing_names = [name for name in names if f"`{name}`" not in page_text]

    assert missing_names == []
