"""Map normalization, and the literal parsing that saved runs depend on."""

from pathlib import Path

import pytest

from hillcar_tui import BadInput, start
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES
from hillcar_tui.loaders.world_registry import BUILTIN_DIRECTORY, open_world, parse_map_world

GRID_TOML = r'''note = "a \"b\" \\"
bump = true
grid = """
. . . 1
. # X -1
S . . .
"""
[traps.X]
reward = -9'''
BOARD_TOML = 'board = """\n# # # # #\n# P . G #\n# _ . # #\n"""'
FROZEN_LAKE_TOML = 'grid = """\nSFFF\nFHFH\nFFFH\nHFFG\n"""'


def get_world_definition(world):
    return {
        "state_names": [world.cell_name(cell) for cell in range(world.state_count)],
        "model": [column.tolist() for column in world.model[:4]],
        "start_cell": world.start_cell,
        "note": world.note,
        "summary": world.summary,
    }


@pytest.mark.parametrize(
    ("canonical_text", "original", "replacement"),
    [
        *[
            (GRID_TOML, "-1", token)
            for token in ("–1", "—1", "‑1", "−1", "－１", "[-1]", "(–1)", "{-1}", "<-1>")
        ],
        *[(GRID_TOML, " 1\n", f" {token}\n") for token in ("[+1]", "(+1)", "[1]", "＋1")],
        *[(GRID_TOML, "#", token) for token in ("█", "██", "■", "⬛\ufe0f", "▓", "[#]", "＃")],
        (GRID_TOML, "S", "[S]"),
        (GRID_TOML, ". ", "· "),
        (GRID_TOML, " ", "\u00a0"),
        (BOARD_TOML, " ", ""),
        (BOARD_TOML, "#", "█"),
        (BOARD_TOML, "#", "%"),
    ],
    ids=lambda text: text[:6],
)
def test_parse_map_with_equivalent_characters_gives_and_stores_the_canonical_world(
    canonical_text, original, replacement
):
    expected = get_world_definition(parse_map_world("custom", canonical_text, is_literal=True))

    world = parse_map_world("custom", canonical_text.replace(original, replacement))

    assert get_world_definition(world) == expected
    assert get_world_definition(parse_map_world("custom", world.source, is_literal=True)) == expected


@pytest.mark.parametrize("text", [GRID_TOML, BOARD_TOML], ids=["grid", "board"])
def test_parse_map_with_canonical_text_preserves_the_source(text):
    assert parse_map_world("custom", text).source == text


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        (FROZEN_LAKE_TOML, "line 2: .*FrozenLake"),
        ('step_reward = -1\ngrid = """\nS F\nF G\n"""', "line 3: .*FrozenLake"),
        ('step_reward = -1\ngrid = """\nS_a\n_b1\n"""', "line 3: .*put spaces"),
        ('step_reward = -1\ngrid = "S.1"', "line 2: .*put spaces"),
        (GRID_TOML.replace("-1", "(1)"), r"line 5: .*\+1 or -1"),
        *[
            (GRID_TOML.replace("-1", token), "line 5: .*is not a cell")
            for token in ("10²", "-", "$5", "1/2", "-1,", "*")
        ],
        (GRID_TOML.replace("# X", "# x"), "line 5: the map has 'x', but the trap is 'X'"),
        (GRID_TOML.replace("# X", "x X"), "line 5: the map has 'x'"),
        (GRID_TOML.replace("# X", "# ."), "line 8: no cell is marked as the trap 'X'"),
        ('grid = "S . goal"', "line 1: every reward is 0"),
        ('grid = "S . 0"', "line 1: every reward is 0"),
        ('Gamma = 1\ngamma = 0\ngrid = "S 1"', "the same key"),
        ('board = """\n#####\n#P .#\n"""', "line 2: .*write _ for an empty one"),
        ('pellet_reward = 0\nghost_reward = 0\nboard = "P ."', "every reward is 0"),
    ],
    ids=lambda text: text[-12:],
)
def test_parse_map_with_misleading_content_raises(text, expected_pattern):
    with pytest.raises(BadInput, match=expected_pattern):
        parse_map_world("custom", text)


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ('ends = ["*"]\nstep_reward = -1\ngrid = "s₁ s1 a-b *"', ["s₁", "s1", "a-b", "*"]),
        ('grid = """\ntop\nmiddle\n1\n"""', ["top", "middle", "2,0"]),
    ],
)
def test_parse_map_with_valid_cell_names_preserves_them(text, expected_names):
    assert parse_map_world("custom", text).state_names == expected_names


def test_literal_parsing_with_non_ascii_tokens_treats_them_as_names():
    world = parse_map_world("custom", 'grid = "S █ –1 +1"', is_literal=True)

    assert world.state_names == ["0,0", "█", "–1", "0,3"]
    assert set(world.model.rewards) == {0, 1}


def test_literal_parsing_with_frozen_lake_rows_treats_each_row_as_one_cell():
    world = parse_map_world("custom", FROZEN_LAKE_TOML, is_literal=True)

    assert world.state_names == ["SFFF", "FHFH", "FFFH", "HFFG"]
    assert world.grid_layouts[0].cells.shape == (4, 1)
    assert set(world.model.rewards) == {0}


def test_literal_parsing_with_trap_in_another_case_treats_it_as_a_name():
    world = parse_map_world("custom", 'grid = "S x 1"\n[traps.X]\nreward = -100', is_literal=True)

    assert world.state_names == ["0,0", "x", "0,2"]
    assert set(world.model.rewards) == {0, 1}


@pytest.mark.parametrize(
    ("text", "expected_summary"),
    [
        (GRID_TOML, "3 × 4 grid, 1 wall, 1 trap; start 2,0; exits 1 at 0,3 | −1 at 1,3"),
        ('step_reward = -1\nends = ["b"]\ngrid = "a b"', "1 × 2 grid, 0 walls; start a; terminal state b"),
        (BOARD_TOML, "3 × 5 board, 2 pellets, 1 ghost; start 1,1; ends when cleared"),
    ],
    ids=["exits", "ends", "board"],
)
def test_summary_of_map_file_lists_size_start_and_terminal_states(text, expected_summary):
    Path("custom.toml").write_text(text)

    assert start("custom.toml").config.summary == f"custom.toml: {expected_summary}."


@pytest.mark.parametrize("name", BUILTIN_WORLD_NAMES)
def test_summary_of_builtin_world_is_empty(name):
    assert start(name).config.summary == ""


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILTIN_DIRECTORY.glob("*.toml")))
def test_normalization_of_builtin_map_preserves_the_source(name):
    source = open_world(name).source

    assert parse_map_world("copy", source).source == source
