"""The keys of a saved run are independent of Python's field names, and none may be missing."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import pytest

import hillcar_tui
from hillcar_tui import BadInput, load, save
from hillcar_tui.common.stored_keys import Key, deserialize_fields, serialize_fields
from hillcar_tui.core.methods import METHODS
from hillcar_tui.jit.records import Record, get_record_dtype, iterate_stored_fields

with tarfile.open(Path(__file__).parents[1] / "data" / "release-0.2.0.tar.xz") as archive:
    GOLDEN_RUNS = {entry.name: archive.extractfile(entry).read() for entry in archive}
RUN_NAMES = [
    *(f"water-park.{method}" for method in METHODS if f"water-park.{method}.npz" in GOLDEN_RUNS),
    "hill.exhaustive",
    "pacman.approximate-q",
    "map.q-learning",
    "recorded.td",
    "taxi",
    "update-log",
    "user-rule",
]
KEYS_ADDED_SINCE_RELEASE = {"about.world.is_user_defined", "about.world.is_empirical"}
RESAVE_SCRIPT = """
import sys, hillcar_tui
for name in sys.argv[1:]:
    hillcar_tui.save(hillcar_tui.load(f"{name}.npz"), f"{name}.renamed.npz")
print(hillcar_tui.__file__)
"""

pytestmark = pytest.mark.usefixtures("interpreter_only")


class KeyedRecord(NamedTuple):
    step_count: Annotated[int, Key("steps")] = 0
    cache: Annotated[str, Key(None)] = "empty"


def resave_golden_run(name):
    """Write the golden run to NAME.npz, and return the path of a copy that the current code saved."""
    Path(f"{name}.npz").write_bytes(GOLDEN_RUNS[f"{name}.npz"])
    save(load(f"{name}.npz"), f"{name}.resaved.npz")
    return f"{name}.resaved.npz"


def read_run_file(path):
    with np.load(path) as file:
        contents = dict(file)
    contents["about"] = json.loads(contents["about"].item())
    return contents


def write_run_file(path, contents):
    np.savez(path, **contents | {"about": np.array(json.dumps(contents["about"]).encode())})


def iterate_keys(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from iterate_keys(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from iterate_keys(item, f"{prefix}{key}.")


def test_serialize_fields_with_keys_uses_keys_and_omits_unstored_fields():
    assert serialize_fields(KeyedRecord(3, "full"), "run.") == {"run.steps": 3}


def test_deserialize_fields_with_missing_key_ignores_the_default_and_raises():
    with pytest.raises(KeyError, match="steps"):
        deserialize_fields(KeyedRecord, {"step_count": 3})


def test_serialize_fields_with_unkeyed_field_raises():
    class UnkeyedRecord(NamedTuple):
        count: int

    with pytest.raises(TypeError, match=r"UnkeyedRecord\.count"):
        serialize_fields(UnkeyedRecord(1))


def test_serialize_fields_with_duplicate_key_raises():
    class DuplicateKeyRecord(NamedTuple):
        first: Annotated[int, Key("count")]
        second: Annotated[int, Key("count")]

    with pytest.raises(TypeError, match="repeats the key 'count'"):
        serialize_fields(DuplicateKeyRecord(1, 2))


def test_record_with_unkeyed_field_raises():
    class UnkeyedRecord(Record):
        count: int

    with pytest.raises(TypeError, match=r"UnkeyedRecord\.count"):
        list(iterate_stored_fields(UnkeyedRecord, np.zeros(1, get_record_dtype(UnkeyedRecord)), "now"))


@pytest.mark.slow
@pytest.mark.parametrize("name", RUN_NAMES)
def test_save_of_golden_run_writes_the_keys_of_the_release(name):
    actual_keys = set(iterate_keys(read_run_file(resave_golden_run(name))))

    assert actual_keys - KEYS_ADDED_SINCE_RELEASE == set(iterate_keys(read_run_file(f"{name}.npz")))


@pytest.mark.slow
def test_save_with_renamed_fields_writes_identical_arrays():
    expected_paths = [resave_golden_run(name) for name in RUN_NAMES]
    package_directory = Path(hillcar_tui.__file__).parent
    shutil.copytree(package_directory, "hillcar_tui", ignore=shutil.ignore_patterns("__pycache__"))
    sources = {path: path.read_text("utf-8") for path in Path("hillcar_tui").rglob("*.py")}
    # Rename the field of every keyed declaration whose name has several words, except inside strings.
    field_names = set(re.findall(r"(\w+_\w+): Annotated\[.*Key\(", "".join(sources.values())))
    field_names -= {path.stem for path in sources}  # A textual rename would also change imports of a module.
    assert len(field_names) > 10
    pattern = re.compile(rf"\b({'|'.join(field_names)})\b(?!\")")
    for path, source in sources.items():
        if path.parent.name != "builtin":
            path.write_text(pattern.sub(r"\1_renamed", source), "utf-8")

    process = subprocess.run(
        [sys.executable, "-c", RESAVE_SCRIPT, *RUN_NAMES], capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr
    assert Path(process.stdout.strip()).resolve().is_relative_to(Path.cwd().resolve())
    for name, expected_path in zip(RUN_NAMES, expected_paths, strict=True):
        np.testing.assert_equal(read_run_file(f"{name}.renamed.npz"), read_run_file(expected_path), name)


@pytest.mark.parametrize(
    ("name", "key_path", "expected_key"),
    [
        ("map.q-learning", ["about", "results", "now.alpha_fade"], "checkpoints.now.alpha_fade"),
        ("map.q-learning", ["checkpoints.table.q"], "checkpoints.table.q"),
        ("map.q-learning", ["about", "settings", "alpha_decay"], "settings.alpha_decay"),
        ("map.q-learning", ["about", "world", "is_user_defined"], "is_user_defined"),
        ("map.q-learning", ["world.landing"], "landing"),
        ("water-park.policy-iteration", ["about", "results", "gain"], "checkpoints.gain"),
        ("pacman.approximate-q", ["about", "world", "rewards", "ghost_reward"], "ghost_reward"),
        ("recorded.td", ["recording.last"], "recording.last"),
        ("recorded.td", ["fixed_policy"], "fixed_policy"),
        ("update-log", ["about", "written", "first_wrong"], "first_wrong"),
    ],
)
def test_load_with_removed_key_names_the_key(name, key_path, expected_key):
    contents = read_run_file(resave_golden_run(name))
    container = contents
    for key in key_path[:-1]:
        container = container[key]
    del container[key_path[-1]]
    write_run_file("run.npz", contents)

    with pytest.raises(BadInput) as error:
        load("run.npz")

    assert str(error.value) == f"run.npz: damaged: the key '{expected_key}' is missing"


@pytest.mark.parametrize(
    ("name", "is_user_defined", "is_empirical"),
    [
        ("map.q-learning", True, False),
        ("table.q-learning", True, False),
        ("book.q-learning", False, False),
        ("pacman.approximate-q", False, False),
        ("lake.q-learning", False, False),
        ("recorded.td", False, True),
        ("recorded-park.td", False, False),
    ],
)
def test_load_of_release_0_2_run_infers_the_world_flags(name, is_user_defined, is_empirical):
    world = load(resave_golden_run(name)).world

    assert world.is_user_defined == is_user_defined
    assert world.is_empirical == is_empirical


def test_update_log_run_after_load_is_read_only_and_keeps_its_reference_method():
    config = load(resave_golden_run("update-log")).config

    assert config.is_read_only
    assert config.title == read_run_file("update-log.npz")["about"]["written"]["title"]
    assert config.method.title == "Q-learning"


def test_update_log_run_with_another_method_is_not_read_only():
    run = load(resave_golden_run("update-log")).variant(method="sarsa")

    assert not run.config.is_read_only


def test_watch_with_unsupported_method_is_rejected(hillcar):
    Path("script.py").write_text("")

    assert "can be checked against Q-learning or SARSA" in hillcar.run_expecting_error(
        "watch script.py --method td"
    )
