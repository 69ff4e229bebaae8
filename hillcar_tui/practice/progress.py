"""Stores the outcome of each answered lesson question in a JSON file."""

import json
from pathlib import Path

from hillcar_tui.common.errors import BadInput
from hillcar_tui.formats.directories import ensure_state_directory
from hillcar_tui.formats.filesystem import open_atomic, read_text
from hillcar_tui.practice.lesson import Lesson, LessonQuestion

FINISHED_KEY = "finished"
"""The progress key that marks a lesson without questions as complete."""
CORRECT_OUTCOME = "right"


def _get_progress_path() -> Path:
    return ensure_state_directory("practice") / "progress.json"


def _load_all_outcomes() -> dict[str, dict[str, str]]:
    """Return the outcomes by lesson key and progress key, or none if the file is missing or malformed."""
    try:
        progress = json.loads(read_text(_get_progress_path()))
        return {lesson_key: dict(outcomes) for lesson_key, outcomes in progress.items()}
    except (BadInput, ValueError, TypeError, AttributeError):
        return {}


def _get_lesson_key(lesson: Lesson) -> str:
    return f"{lesson.name} {lesson.version}"


def get_progress_key(question: LessonQuestion) -> str:
    """Return the stored key of `question`. It includes the prompt, so an edited question has a new key."""
    return f"{question.id} {question.prompt}"


def load_outcomes(lesson: Lesson) -> dict[str, str]:
    return _load_all_outcomes().get(_get_lesson_key(lesson), {})


def save_outcome(lesson: Lesson, key: str, outcome: str) -> None:
    """Store `outcome` under the progress `key` of `lesson`. A correct outcome is never overwritten."""
    all_outcomes = _load_all_outcomes()
    lesson_outcomes = all_outcomes.setdefault(_get_lesson_key(lesson), {})
    if lesson_outcomes.get(key) != CORRECT_OUTCOME:
        lesson_outcomes[key] = outcome
    with open_atomic(_get_progress_path()) as file:
        file.write(json.dumps(all_outcomes).encode())


def compute_score(lesson: Lesson) -> tuple[int, int]:
    """Return the counts of correct answers and of questions. A lesson without questions counts as one."""
    outcomes = load_outcomes(lesson)
    keys = [get_progress_key(question) for question in lesson.questions] or [FINISHED_KEY]
    correct_keys = [key for key in keys if outcomes.get(key) == CORRECT_OUTCOME]
    return len(correct_keys), len(keys)
