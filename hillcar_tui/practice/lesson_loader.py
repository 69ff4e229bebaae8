"""Reads a lesson from its TOML file. No file that a lesson references is ever executed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hillcar_tui.common.errors import BadInput, make_unknown_name_error
from hillcar_tui.core.recording import Recording
from hillcar_tui.core.settings import SETTINGS, NumberParser
from hillcar_tui.core.worlds.world import World
from hillcar_tui.formats.filesystem import expand_path, read_text
from hillcar_tui.formats.toml_document import TomlDocument
from hillcar_tui.loaders.recordings.transitions import EXAMPLES_DIRECTORY, read_recording
from hillcar_tui.loaders.setting_files import load_setting_files
from hillcar_tui.loaders.world_catalog import BUILTIN_WORLD_NAMES
from hillcar_tui.loaders.world_registry import TABLE_SUFFIXES, is_safe_name, open_world
from hillcar_tui.practice.lesson import COMPLETION_CONDITIONS, Lesson, LessonPart, LessonQuestion, QuestionRow
from hillcar_tui.practice.lesson_templates import describe_override, substitute_placeholders
from hillcar_tui.practice.lesson_variants import LessonVariant
from hillcar_tui.practice.progress import compute_score
from hillcar_tui.practice.scenario import SCENARIO_FIELDS, Scenario
from hillcar_tui.simulation.run_config import RunConfig

LESSONS_DIRECTORY = Path(__file__).parent / "lessons"
BUILTIN_LESSON_PATHS = {
    path.stem.partition("_")[2].replace("_", "-"): path for path in sorted(LESSONS_DIRECTORY.glob("*.toml"))
}
"""The built-in lessons by name, in course order: 3_value_iteration.toml is named value-iteration."""
BUILTIN_LESSON_NAMES = tuple(BUILTIN_LESSON_PATHS)
MAX_LESSON_BYTES = 1_000_000
MAX_QUESTION_COUNT = 500
DEFAULT_WORLD_NAME = "hill"

NUMBER_PARSERS = {
    "train": NumberParser(0, 1_000_000, is_integer=True),
    "after": NumberParser(0, 1_000_000, is_integer=True),
    "rounds": NumberParser(0, 1_000, is_integer=True),
    "coin": NumberParser(0, 1),
}
SCENARIO_KEYS = ("replay", "drive", "coin", "fixed", "vary", "show_model", "train", "after", "rounds")
"""Like the settings, these are valid at the top level, in a part or in a row. The innermost applies."""
LESSON_KEYS = ("title", "about", "part")
PART_KEYS = ("title", "text", "then", "until", "columns", "ask")
ROW_KEYS = ("label", "ask")


def _resolve_lesson_path(name: str) -> Path:
    """Return the file for `name`, which is a built-in lesson's name or a path."""
    if name.lower() in BUILTIN_LESSON_PATHS:
        return BUILTIN_LESSON_PATHS[name.lower()]
    path = expand_path(name)
    if path.suffix or path.name != name or path.is_file():
        return path
    raise make_unknown_name_error("lesson", name, BUILTIN_LESSON_NAMES)


def read_lesson(name: str, version: int = 0) -> Lesson:
    """Read the built-in lesson or the file `name`, with the numbers of the variant `version`."""
    path = _resolve_lesson_path(name)
    document = TomlDocument(name, read_text(path, MAX_LESSON_BYTES))
    part_tables = document.get_value(document.root, "part", list, default=[])
    if not part_tables or not all(isinstance(table, dict) for table in part_tables):
        raise document.make_error("a lesson needs at least one [[part]]")

    parser = _LessonParser(document, path.parent, LessonVariant(version))
    parts = [parser.parse_part(part_number, table) for part_number, table in enumerate(part_tables, start=1)]
    question_count = sum(len(part.questions) for part in parts)
    if question_count > MAX_QUESTION_COUNT:
        raise document.make_error(f"{question_count} questions exceed the limit of {MAX_QUESTION_COUNT}")
    is_builtin = name.lower() in BUILTIN_LESSON_PATHS
    return Lesson(
        name=name.lower() if is_builtin else str(path.absolute()),
        title=document.get_value(document.root, "title", str, default=path.stem),
        description=document.get_value(document.root, "about", str, default=""),
        parts=parts,
        version=version,
    )


def list_lesson_summaries(version: int = 0) -> list[tuple[str, str]]:
    """Return each built-in lesson's name, and a line with its score and its description."""
    summaries = []
    for name in BUILTIN_LESSON_NAMES:
        lesson = read_lesson(name, version)
        correct_count, question_count = compute_score(lesson)
        if correct_count == question_count:
            status = "done"
        elif any(lesson.questions):
            status = f"{correct_count}/{question_count}"
        else:
            status = ""
        summaries.append((lesson.name, f"{status:>5}  {lesson.description}"))
    return summaries


class _LessonParser:
    """Parses the parts of `document`. Relative paths are resolved against `directory`."""

    def __init__(self, document: TomlDocument, directory: Path, variant: LessonVariant) -> None:
        self._document = document
        self._directory = directory
        self._variant = variant
        self._lesson_options = _exclude_keys(document.root, LESSON_KEYS)
        self._world_cache: dict[tuple[str, str, LessonVariant], tuple[World, Recording | None]] = {}

    def parse_part(self, part_number: int, table: Mapping[str, Any]) -> LessonPart:
        """Parse one [[part]] `table`. An error message is prefixed with the file name and `part_number`."""
        try:
            return self._build_part(part_number, _lowercase_keys(table))
        except BadInput as error:
            raise BadInput(f"{self._format_location(part_number)}: {error}") from None

    def _format_location(self, part_number: int) -> str:
        return f"{self._document.name}, part {part_number}"

    def _build_part(self, part_number: int, table: dict[str, Any]) -> LessonPart:
        overrides = _exclude_keys(table, PART_KEYS)
        options = self._lesson_options | overrides
        scenario = self._build_scenario(options)
        columns = _get_strings(table, "columns")

        rows = []
        for entry in _ensure_list(table.get("ask", [])):
            row_table = _lowercase_keys(entry) if isinstance(entry, dict) else {"ask": entry}
            rows.append(self._build_row(row_table, part_number, options, scenario, len(columns)))
        _assign_question_ids(part_number, [question for row in rows for question in row.questions])

        completion_condition = _get_text(table, "until")
        if completion_condition and completion_condition not in COMPLETION_CONDITIONS:
            error = make_unknown_name_error("condition", completion_condition, COMPLETION_CONDITIONS)
            raise BadInput(f"until: {error}")
        should_start_new_run = overrides or rows or part_number == 1
        return LessonPart(
            title=substitute_placeholders(_get_text(table, "title"), scenario),
            text=substitute_placeholders(_get_text(table, "text"), scenario),
            scenario=scenario if should_start_new_run else None,
            columns=columns,
            rows=rows,
            completion_condition=completion_condition,
            completion_text=substitute_placeholders(_get_text(table, "then"), scenario),
        )

    def _build_row(
        self,
        table: dict[str, Any],
        part_number: int,
        part_options: dict[str, Any],
        part_scenario: Scenario,
        column_count: int,
    ) -> QuestionRow:
        overrides = _exclude_keys(table, ROW_KEYS)
        scenario = self._build_scenario(part_options | overrides) if overrides else part_scenario
        quantities = _get_strings(table, "ask")
        if len(quantities) != max(column_count, 1):
            raise BadInput(
                f"ask must have one quantity per column ({max(column_count, 1)}), got {len(quantities)}"
            )

        explicit_label = substitute_placeholders(_get_text(table, "label"), scenario)
        override_labels = [describe_override(key, scenario) for key in overrides]
        override_label = " and ".join(filter(None, override_labels))
        questions = [
            LessonQuestion(
                id="",
                quantity=quantity,
                scenario=scenario,
                source_location=self._format_location(part_number),
                label=override_label,
                has_row_label=bool(explicit_label) and not column_count,
                part_number=part_number,
            )
            for quantity in quantities
        ]
        default_label = override_label if column_count else questions[0].prompt
        return QuestionRow(explicit_label or default_label, questions)

    def _build_scenario(self, options: Mapping[str, Any]) -> Scenario:
        variant = LessonVariant(0) if options.get("fixed") else self._variant
        alternatives = variant.select_alternatives(options.get("vary", {}))
        options = _lowercase_keys({**options, **alternatives})
        world, recording = self._get_world_and_recording(
            _get_text(options, "world"), _get_text(options, "replay"), variant
        )
        config = RunConfig.from_overrides(world, self._load_settings(options, world), recording)
        config = variant.vary_config(config, fixed_keys=options.get("vary", ()))
        numeric_fields = {
            SCENARIO_FIELDS[key]: _parse_number(options, key) for key in NUMBER_PARSERS if key in options
        }
        should_show_model = options.get("show_model", True)
        if not isinstance(should_show_model, bool):
            raise BadInput(f"show_model must be true or false, without quotes, got {should_show_model!r:.40}")
        return Scenario(
            config,
            action_scripts=_get_strings(options, "drive"),
            should_show_model=should_show_model,
            **numeric_fields,
        )

    def _load_settings(self, options: Mapping[str, Any], world: World) -> Mapping[str, Any]:
        """Return the run settings among `options`, validated for `world`, with their files loaded."""
        settings = _exclude_keys(options, (*SCENARIO_KEYS, "world"))
        for key in settings:
            if key.replace("-", "_") not in SETTINGS and key not in world.parameter_specs:
                valid_keys = [*PART_KEYS, *SCENARIO_KEYS, *world.parameter_specs, *SETTINGS]
                raise make_unknown_name_error("key", key, valid_keys)
        if str(settings.get("method")).strip().lower().endswith(".py"):
            raise BadInput(
                f"method must be built in, since a lesson never runs code, got {settings['method']!r}"
            )
        policy = settings.get("policy")
        if isinstance(policy, str) and policy.lower().endswith(TABLE_SUFFIXES):
            settings["policy"] = str(self._directory / policy)
        return load_setting_files(settings)

    def _get_world_and_recording(
        self, world_name: str, recording_name: str, variant: LessonVariant
    ) -> tuple[World, Recording | None]:
        """Load the world and the recording, or return them from the cache. An empty name was not given."""
        cache_key = (world_name, recording_name, variant)
        if cache_key not in self._world_cache:
            if recording_name:
                self._world_cache[cache_key] = self._load_recording(recording_name, world_name, variant)
            else:
                world = self._load_world(world_name or DEFAULT_WORLD_NAME, variant)
                self._world_cache[cache_key] = (world, None)
        return self._world_cache[cache_key]

    def _load_recording(
        self, recording_name: str, world_name: str, variant: LessonVariant
    ) -> tuple[World, Recording]:
        """Load a built-in example or a file. If `world_name` is empty, the recording defines the world."""
        named_world = self._load_world(world_name, variant) if world_name else None
        path = EXAMPLES_DIRECTORY / f"{recording_name}.csv"
        if path not in EXAMPLES_DIRECTORY.iterdir():
            path = self._directory / recording_name
        world, recording = read_recording(path, named_world)[:2]
        return variant.vary_recording(world, recording)

    def _load_world(self, name: str, variant: LessonVariant) -> World:
        if is_safe_name(name):
            return variant.vary_world(open_world(name))
        path = self._directory / name
        if path.suffix.lower() == ".py" or name.startswith("gym:"):
            raise BadInput(f"world must not be a Python world, since a lesson never runs code, got {name!r}")
        if not path.suffix:
            raise BadInput(f"world: {make_unknown_name_error('world', name, BUILTIN_WORLD_NAMES)}")
        world = open_world(str(path.absolute()))
        world.name = name
        world.path = None
        return variant.vary_world(world)


def _assign_question_ids(part_number: int, questions: list[LessonQuestion]) -> None:
    """Number `questions` with zero padding, because a spreadsheet would convert the id 2.10 to 2.1."""
    digit_count = len(str(len(questions)))
    for question_number, question in enumerate(questions, start=1):
        question.id = f"{part_number}.{question_number:0{digit_count}}"


def _exclude_keys(table: Mapping[str, Any], excluded_keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in excluded_keys}


def _lowercase_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _get_text(table: Mapping[str, Any], key: str) -> str:
    """Return the string `table[key]` with its whitespace collapsed, or "" if `key` is missing."""
    text = table.get(key, "")
    if not isinstance(text, str):
        raise BadInput(f"{key} must be text in quotes, got {type(text).__name__}")
    return " ".join(text.split())


def _get_strings(table: Mapping[str, Any], key: str) -> list[str]:
    """Return `table[key]`, which is a string or a list of strings, as a list."""
    strings = _ensure_list(table.get(key, []))
    if not all(isinstance(string, str) for string in strings):
        raise BadInput(f"{key} must be text in quotes, or a list of such texts, got {table[key]!r:.40}")
    return strings


def _parse_number(table: Mapping[str, Any], key: str) -> Any:
    parser = NUMBER_PARSERS[key]
    try:
        return parser(table[key])
    except (TypeError, ValueError):
        raise BadInput(f"{key} must be {parser}, got {table[key]!r:.40}") from None
