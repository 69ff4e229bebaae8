"""Recordings in different encodings and CSV dialects, and the errors for invalid ones."""

import csv
from pathlib import Path

import pytest
from support import index_by_state_name

from hillcar_tui import replay
from hillcar_tui.loaders.recordings.transitions import EXAMPLES_DIRECTORY

EXAMPLE_CSV = (EXAMPLES_DIRECTORY / "four-episodes.csv").read_text()


def reverse_columns(text):
    return "\n".join(",".join(row[::-1]) for row in csv.reader(text.splitlines()))


def remove_first_column(text):
    return "\n".join(line.partition(",")[2] for line in text.splitlines())


FILE_VARIANTS = {
    "bom-crlf": b"\xef\xbb\xbf" + EXAMPLE_CSV.replace("\n", "\r\n").encode(),
    "utf-16-tabs": EXAMPLE_CSV.replace(",", "\t").encode("utf-16"),
    "decimal-commas": EXAMPLE_CSV.replace(",", ";").replace("-1;", "-1,0;").encode(),
    "spaces": EXAMPLE_CSV.replace(",", "   ").encode(),
    "cp1252-empty-rows": ("Résumé of my runs\n\n" + EXAMPLE_CSV.replace("\n", "\n,,,,\n")).encode("cp1252"),
    "header-aliases": EXAMPLE_CSV.replace("episode,state,action,reward,next_state", "Episode, S, A, R, S’")
    .replace("east", "East")
    .encode(),
    "reversed-columns": reverse_columns(EXAMPLE_CSV).replace("\n,", "\nNaN,").encode(),
    "unicode-minus-quotes": EXAMPLE_CSV.replace("-", "−").replace("C", '"C"').encode(),
    "no-episode-column": remove_first_column(EXAMPLE_CSV).encode(),
}


@pytest.mark.parametrize("variant_name", FILE_VARIANTS)
def test_replay_with_any_file_variant_gives_the_same_values(variant_name):
    Path("recording.csv").write_bytes(FILE_VARIANTS[variant_name])

    run = replay("recording.csv", method="direct-evaluation")
    run.train()

    assert index_by_state_name(run) == {"A": -10, "B": 8, "C": 4, "D": 10, "E": -2}


@pytest.mark.parametrize(
    ("text", "options", "expected_fragments"),
    [
        ("state,action,next_state\nA,east,B", "", ["line 1", "column reward is missing"]),
        (
            "s,a,r,s'\nA,east,0,n\n\nA,west,0,B",
            "--world water-park",
            ["line 4", "west is illegal in state A"],
        ),
        ("s,a,r,s'\nA,east,0,Z", "--world water-park", ["line 2", "'Z'"]),
        ("s,a,r,s'\nA,easst,0,n", "--world water-park", ["line 2", "did you mean 'east'"]),
        ("s,a,r,s'\nA,east,much,B", "", ["line 2", "reward must be a number"]),
        ("s,a,r,s'\n9,9,back,-0.5,9,8", "", ["line 2", "quotes"]),
        ("s;a;r;s'\nA;go;1,000;B", "", ["line 2", "thousands"]),
        ("s,a,r,s'\n", "", ["no rows"]),
        (
            "s,a,r,s',episode\nA,go,1,A,1\nC,go,1,,1",
            "--method direct-evaluation",
            ["line 3", "state differs from next_state"],
        ),
        ("PK\3\4\0\0\0", "", ["not a text file"]),
    ],
)
def test_replay_with_invalid_table_reports_the_file_and_the_line(hillcar, text, options, expected_fragments):
    Path("bad.csv").write_text(text)

    message = hillcar.run_expecting_error(f"replay bad.csv {options}")

    for fragment in ["bad.csv", *expected_fragments]:
        assert fragment in message


def test_replay_with_escape_sequence_and_markup_in_names_prints_plain_text(hillcar):
    Path("recording.csv").write_text("s,a,r,s'\n\x1b[31mA,go,1,[red]B")

    output = hillcar("replay recording.csv")

    assert "\x1b" not in output
    assert "[red]B" in output
