"""The mode that asks the user to compute the run's next update or backup."""

from dataclasses import replace

from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.session.lesson_commands import prepare_next_question
from hillcar_tui.session.session import Session
from hillcar_tui.simulation.snapshot import RunSnapshot
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.modes.answer_input import AnswerInputMode
from hillcar_tui.views.panes.control_bar import BarRow
from hillcar_tui.views.panes.practice import describe_attempt
from hillcar_tui.views.view_model import ViewModel


class QuizMode(AnswerInputMode):
    title = "Ask me (k)"
    BINDINGS = [
        KeyBinding(
            "enter",
            "submit_answer",
            "check",
            tooltip="Check your number or arithmetic, or go to the next question",
        ),
        KeyBinding(
            "tab", "show_hint", "hint", tooltip="Get a hint: the formula, then each term, and last the answer"
        ),
        KeyBinding("escape", "screen.set_mode('drive')", "back", tooltip="Go back to driving"),
    ]

    _attempt: QuestionAttempt | None = None
    _pending_snapshot: RunSnapshot
    """The run as it is displayed until `_attempt` is finished."""
    _correct_count = 0
    _finished_count = 0

    @property
    def current_attempt(self) -> QuestionAttempt | None:
        return self._attempt

    def enter_mode(self) -> None:
        self._correct_count = 0
        self._finished_count = 0
        self.open_next_question()

    def open_next_question(self) -> None:
        self._attempt = None
        self.worker.submit_job(prepare_next_question, self._set_attempt)

    def _set_attempt(self, attempt: QuestionAttempt, pending_snapshot: RunSnapshot) -> None:
        self._pending_snapshot = pending_snapshot
        self._attempt = attempt

    def record_outcome(self, attempt: QuestionAttempt) -> None:
        self._finished_count += 1
        if attempt.outcome == "right":
            self._correct_count += 1
        self.worker.submit_job(Session.take_step)

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        mode_label = "ask me"
        if self._finished_count:
            mode_label += f" {self._correct_count}/{self._finished_count}"
        view_model = replace(view_model, mode=mode_label)
        attempt = self._attempt
        if attempt is None:
            return view_model
        if not attempt.outcome:
            # Another view, such as Q during policy improvement, could reveal the answer.
            view_model = replace(view_model, view="", zoom="")
            view_model = view_model.replace_snapshot(run=self._pending_snapshot)
        return replace(
            view_model,
            heading="Your turn",
            text=describe_attempt(attempt, attempt.question.prompt),
            is_text_required=True,
        )

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        return self.build_answer_rows(view_model, width, extra_buttons=self.create_buttons("escape"))
