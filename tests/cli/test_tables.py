"""Tables that the commands print."""

from hillcar_tui.cli.tables import print_columns
from hillcar_tui.views.primitives.terminal_style import TerminalStyle


def test_print_columns_with_wide_characters_aligns_by_terminal_cells(capsys):
    print_columns([["状態", "1"], ["a", "250"]], TerminalStyle(), first_right_aligned_column=1)

    assert capsys.readouterr().out.splitlines() == ["状態    1", "a     250"]


def test_print_columns_with_markup_prints_it_literally(capsys):
    print_columns([["[bold]a[/bold]", ":smile:"]], TerminalStyle())

    assert capsys.readouterr().out == "[bold]a[/bold]  :smile:\n"


def test_print_columns_with_terminal_escape_prints_no_escape(capsys):
    print_columns([["\x1b[2Jstate"]], TerminalStyle())

    output = capsys.readouterr().out
    assert "\x1b" not in output
    assert "state" in output


def test_print_columns_with_overlong_cell_wraps_without_loss(capsys):
    print_columns([["abcdefgh", "1"]], TerminalStyle(), max_column_width=4)

    assert capsys.readouterr().out.split() == ["abcd", "1", "efgh"]
