"""The state of a student's attempt at one question: the input, the feedback and the hints shown."""

from dataclasses import dataclass
from typing import Literal

from hillcar_tui.practice.question import Question, grade_answer

MAX_INPUT_LENGTH = 120
AttemptOutcome = Literal["", "right", "shown"]
"""The outcome is empty while the attempt is in progress. The other values are stored in the progress file."""


@dataclass
class QuestionAttempt:
    question: Question
    outcome: AttemptOutcome = ""
    input_text: str = ""
    feedback: str = ""
    is_feedback_positive: bool = False
    shown_hint_count: int = 0
    """The number of hints shown. The first is the formula, and the others are `question.hints`."""
    is_hint_active: bool = False
    """Whether the input answers the last hint shown, and not `question`."""

    @property
    def completed_hints(self) -> list[Question]:
        completed_count = max(self.shown_hint_count - 1, 0)
        if self.is_hint_active:
            completed_count -= 1
        return list(self.question.hints[:completed_count])

    @property
    def active_question(self) -> Question:
        if self.is_hint_active:
            return self.question.hints[len(self.completed_hints)]
        return self.question

    @property
    def has_hint(self) -> bool:
        """Whether `show_next_hint` would show a hint, and not the answer."""
        total_hint_count = len(self.question.hints)
        if self.question.formula:
            total_hint_count += 1
        return self.is_hint_active or self.shown_hint_count < total_hint_count

    def append_input(self, text: str) -> None:
        self.input_text = (self.input_text + text)[:MAX_INPUT_LENGTH]

    def submit_answer(self) -> None:
        """Grade `input_text` against `active_question`. A correct final answer is accepted during a hint."""
        answer_text = self.input_text.strip()
        if not answer_text:
            return
        grade = grade_answer(self.active_question, self.input_text)
        if self.is_hint_active and not grade.is_correct:
            final_grade = grade_answer(self.question, self.input_text)
            if final_grade.is_correct:
                grade = final_grade
                self.is_hint_active = False

        self.feedback = grade.feedback
        if grade.is_parsable and not grade.is_correct:
            self.feedback = f"{answer_text}? {grade.feedback}"
        self.is_feedback_positive = grade.is_correct
        if grade.is_correct and self.is_hint_active:
            self._advance_hint()
        elif grade.is_correct:
            self.outcome = "right"
        if grade.is_parsable:
            self.input_text = ""

    def show_next_hint(self) -> None:
        """Show the next hint, or the answer if no hint remains."""
        self.feedback = ""
        self.input_text = ""
        if self.has_hint:
            self._advance_hint()
        else:
            self.outcome = "shown"

    def _advance_hint(self) -> None:
        """Activate the next of `question.hints`, if any remains. The formula is shown with the first."""
        next_hint_index = max(self.shown_hint_count - 1, 0)
        self.is_hint_active = next_hint_index < len(self.question.hints)
        self.shown_hint_count = 1 + min(next_hint_index + 1, len(self.question.hints))
