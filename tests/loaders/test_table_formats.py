"""Tables with the column names, layouts and number formats of other programs."""

import csv
import random
from pathlib import Path

import pytest
from support import create_trained_run, index_by_state_name, write_workbook

from hillcar_tui import BadInput, replay, start
from hillcar_tui.loaders.recordings.transitions import read_recording

pytestmark = pytest.mark.usefixtures("interpreter_only")

HEADER = ["s", "a", "r", "s'"]


def write_table(text, file_name="table.csv"):
    Path(file_name).write_text(text, "utf-8")
    return file_name


def write_rewards(rewards, separator):
    with Path("table.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [["a", "go", reward, "a"] for reward in rewards]
        csv.writer(file, delimiter=separator).writerows([HEADER, *rows])
    return "table.csv"


def read_rewards(file_name):
    return read_recording(Path(file_name)).recording.rewards.tolist()


def solve_values(world):
    return index_by_state_name(create_trained_run(world, method="value-iteration"))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("reward", ["-1,200.5", "-1.200,5", "-1 200,5", "−１２００．５", "-2401/2"])
def test_reward_with_unambiguous_format_is_parsed(reward, separator):
    assert read_rewards(write_rewards([reward], separator)) == [-1200.5]


@pytest.mark.parametrize(
    ("rewards", "separator", "expected"),
    [
        (["-1,5", "1.000"], ";", [-1.5, 1000]),
        (["1.000", "2.000.000"], "\t", [1000, 2_000_000]),
        (["1,250", "-1,5"], ";", [1.25, -1.5]),
        (["1,250", "-1.5"], ",", [1250, -1.5]),
        (["1.250", "-1.5"], ";", [1.25, -1.5]),
        (["1.250", "2"], ",", [1.25, 2]),
        (["1.250", "2"], "\t", [1.25, 2]),
        (["1.000"] * 1500 + ["0,5"], ";", [1000] * 1500 + [0.5]),
    ],
)
def test_ambiguous_reward_follows_the_files_decimal_mark(rewards, separator, expected):
    assert read_rewards(write_rewards(rewards, separator)) == expected


@pytest.mark.parametrize(
    ("rewards", "separator"),
    [(["2", "1.000"], ";"), (["2", "1,000"], ","), (["1,5", "1.000", "1.5"], ";")],
)
def test_ambiguous_reward_without_consistent_evidence_raises(rewards, separator):
    with pytest.raises(BadInput, match=r"line 3: the reward 1.000 could .* write 1\.0000 or 1000"):
        read_rewards(write_rewards(rewards, separator))


def test_ambiguous_reward_follows_the_probability_column_and_is_reported():
    file_name = write_table("s;a;s';p;r\na;go;end;0,5;1.000\na;go;stop;0,5;0")
    assert solve_values(file_name)["a"] == 500
    assert "1.000 is read as 1000" in start(file_name).config.summary


def test_decimal_mark_inference_with_commas_in_state_names_ignores_them():
    assert read_rewards(write_table('s,a,r,sp\n"1,5",go,1.250,"2,5"')) == [1.25]


@pytest.mark.parametrize("separators", [",.", ".,", " ,"])
def test_random_formatted_rewards_round_trip(separators):
    generator = random.Random(0)
    texts = [f"{generator.uniform(-1, 1) * 10 ** (index % 8):,.{index % 5}f}" for index in range(800)]
    formatted_texts = [text.translate(str.maketrans(",.", separators)) for text in texts]
    assert read_rewards(write_rewards(formatted_texts, ";")) == [
        float(text.replace(",", "")) for text in texts
    ]


def test_workbook_numeric_cell_is_exact_beside_decimal_comma_text():
    rows = [["a", "go", reward, "a"] for reward in (1.125, "-1,5", "2.000")]
    assert read_rewards(write_workbook(log=[HEADER, *rows])) == [1.125, -1.5, 2000]


def test_decimal_mark_inference_with_numeric_workbook_cell_ignores_it():
    rows = [["a", "go", reward, "a"] for reward in (0.5, "1,250")]
    with pytest.raises(BadInput, match="line 3: the reward 1,250 could"):
        read_rewards(write_workbook(log=[HEADER, *rows]))


def test_rows_in_memory_float_is_exact_beside_decimal_comma_text():
    assert solve_values([("a", "go", "end", "0,5", 1.125), ("a", "go", "stop", "0,5", 1.125)])["a"] == 1.125


@pytest.mark.parametrize("reward", ["inf", "-∞", "nan", "1e999", "1/0", "#DIV/0!"])
@pytest.mark.parametrize("open_table", [start, replay])
def test_non_finite_reward_raises_with_its_line(reward, open_table):
    with pytest.raises(BadInput, match="line 3: reward must be a number"):
        open_table(write_rewards(["1", reward], ","))


@pytest.mark.parametrize("probability", ["inf", "nan", "1e999%"])
def test_non_finite_probability_raises_with_its_line(probability):
    with pytest.raises(BadInput, match="line 2: probability must be a number"):
        start(write_table(f"s,a,s',p,r\na,go,a,{probability},1"))


def test_workbook_composed_and_decomposed_accents_are_one_state():
    rows = [HEADER, ["home", "go", 0, "cafe\u0301"], ["caf\u00e9", "go", 10, "end"]]
    assert solve_values(write_workbook(world=rows)) == pytest.approx({"home": 9, "café": 10, "end": 0})


def test_rows_in_memory_composed_and_decomposed_accents_raise():
    with pytest.raises(BadInput, match="make them identical"):
        start([("home", "go", "cafe\u0301", 1, 0), ("caf\u00e9", "go", "end", 1, 10)])


def test_action_with_and_without_final_period_raises():
    with pytest.raises(BadInput, match=r"line 3: the actions 'go' and 'go\.'"):
        start(write_table("s,a,r,sp\na,go,1,b\nb,go.,1,a"))


@pytest.mark.parametrize(
    "header",
    ["idstatefrom,idaction,idstateto", "from_state,action,to_state", "obs,action,next_obs", "s,a,sp"],
)
def test_world_table_with_column_aliases_is_solved(header):
    assert solve_values(write_table(f"{header},probability,reward\n0,0,0,1,2")) == pytest.approx({"0": 20})


@pytest.mark.parametrize(
    "text",
    [
        '"State" "Action" "Reward" "NextState"\n"1" "p" "go" 4 "q"',
        '"State","Action","Reward","NextState"\n"17","p","go",4,"q"',
        "State\tAction\tReward\tNextState\n1\tp\tgo\t4\tq",
    ],
)
def test_recording_with_r_row_names_skips_them(text):
    run = replay(write_table(text))
    run.train()
    assert index_by_state_name(run)["p"] == 2
    assert "row names" in run.config.summary


@pytest.mark.parametrize("text", ["s,a,r,sp\n1,1,0,5,2\n2,1,1,5,3", "s;a;r;sp\n1;1;4;2;x\n1;1;4;2;y"])
def test_extra_cell_that_is_not_a_row_name_raises(text):
    with pytest.raises(BadInput, match="line 2: 5 cells, but the header has 4"):
        replay(write_table(text))


def test_recording_with_trailing_separator_has_no_row_names():
    assert read_rewards(write_table("s;a;r;sp\n1;7;4;2;\n2;7;5;3;")) == [4, 5]


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("tiny.mdp", b"discount: 0.5\nstates: one\n"),
        ("hall.lay", b"%%%%\n%P.%\n%%%%\n"),
        ("p.npy", b"\x93\0\1"),
    ],
)
def test_world_file_in_unsupported_format_lists_the_formats(hillcar, file_name, content):
    Path(file_name).write_bytes(content)
    message = hillcar.run_expecting_error(f"solve --world {file_name}")
    assert "unsupported world format" in message
    for extension in (".csv", ".xlsx", ".npz", ".mat", ".py", ".toml"):
        assert extension in message


def test_toml_map_with_another_extension_is_read():
    expected_values = solve_values(write_table('grid = "S 1"', "maze.toml"))
    assert solve_values(write_table('"Grid" = "S 1"', "maze.map")) == expected_values
