"""The structure of a lesson: parts, rows and questions. Answers are computed on demand, and never stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from hillcar_tui.common.errors import BadInput
from hillcar_tui.practice.quantities import solve_quantity
from hillcar_tui.practice.question import ILLEGAL
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.practice.solution import Solution

COMPLETION_CONDITIONS = (
    "stalled",
    "goal",
    "agent's step",
    "verdict",
    "discounted update",
    "first moves",
    "rewound",
    "best episode",
)
"""The valid values of a part's `until` key. Each names an event that the student must cause."""


@dataclass(eq=False)
class LessonQuestion:
    """A quantity that a lesson asks for, and the scenario in which it is evaluated."""

    id: str
    quantity: str
    scenario: Scenario
    source_location: str
    """The file name and the part number, for error messages."""
    label: str = ""
    """Distinguishes this question from others in its part with the same `quantity`: "with γ = 0.5"."""
    has_row_label: bool = False
    part_number: int = 1

    @property
    def prompt(self) -> str:
        if self.label:
            return f"{self.quantity} {self.label}"
        return self.quantity

    @cached_property
    def solution(self) -> Solution:
        try:
            return solve_quantity(self.quantity, self.scenario)
        except BadInput as error:
            raise BadInput(f"{self.source_location}, ask {self.quantity[:40]!r}: {error}") from None


@dataclass(frozen=True)
class QuestionRow:
    label: str
    questions: Sequence[LessonQuestion]


@dataclass(frozen=True, eq=False)
class LessonPart:
    title: str
    text: str
    scenario: Scenario | None
    """The scenario to display, or None if the part continues the current run."""
    columns: Sequence[str] = ()
    rows: Sequence[QuestionRow] = ()
    completion_condition: str = ""
    """One of COMPLETION_CONDITIONS, or empty if the part has none."""
    completion_text: str = ""
    """The text to show once all `questions` are answered."""

    @property
    def questions(self) -> list[LessonQuestion]:
        return [question for row in self.rows for question in row.questions]

    @property
    def should_show_model(self) -> bool:
        """Whether the model is shown. The questions share one page, so any row can hide it for all."""
        scenarios = [self.scenario, *(question.scenario for question in self.questions)]
        return all(scenario.should_show_model for scenario in scenarios if scenario is not None)

    def find_optional_questions(self) -> list[LessonQuestion]:
        """Return the questions in this part's table that may be left empty on a worksheet.

        These ask for an illegal action, or for a table entry that is unchanged since the last row that asks
        for it, or since the start of the run.
        """
        if not self.columns:
            return []
        optional_questions = []
        previous_answers: dict[str, float | str] = {}
        for question in self.questions:
            answer = question.solution.question.answer
            initial_value = question.solution.initial_value
            previous_answer = previous_answers.get(question.quantity, initial_value)
            if answer == ILLEGAL or (initial_value is not None and answer == previous_answer):
                optional_questions.append(question)
            previous_answers[question.quantity] = answer
        return optional_questions


@dataclass(frozen=True, eq=False)
class Lesson:
    name: str
    title: str
    description: str
    parts: Sequence[LessonPart]
    version: int = 0

    @property
    def questions(self) -> Iterator[LessonQuestion]:
        return (question for part in self.parts for question in part.questions)
