"""The base class of the modes in which the user types the answer to a question."""

from textual import events

from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.ui.modes.mode import Mode
from hillcar_tui.views.panes.control_bar import BarControl, BarRow, create_button
from hillcar_tui.views.panes.practice import draw_answer_line
from hillcar_tui.views.view_model import ViewModel


class AnswerInputMode(Mode):
    """While an attempt is pending, every printable key except "?" is appended to its input."""

    has_text_input = True

    @property
    def current_attempt(self) -> QuestionAttempt | None:
        raise NotImplementedError

    @property
    def pending_attempt(self) -> QuestionAttempt | None:
        """The current attempt, if it has no outcome yet."""
        attempt = self.current_attempt
        if attempt is None or attempt.outcome:
            return None
        return attempt

    def record_outcome(self, attempt: QuestionAttempt) -> None:
        """Handle the end of `attempt`, which was answered correctly or had its answer revealed."""
        raise NotImplementedError

    def open_next_question(self) -> None:
        raise NotImplementedError

    def on_key(self, event: events.Key) -> None:
        attempt = self.pending_attempt
        if attempt is None:
            return
        if event.key == "backspace":
            attempt.input_text = attempt.input_text[:-1]
        elif event.is_printable and event.character != "?":
            attempt.append_input(event.character or "")
        else:
            return
        event.stop()
        self.context.request_repaint()

    def on_paste(self, event: events.Paste) -> None:
        if attempt := self.pending_attempt:
            attempt.append_input(" ".join(event.text.split()))
            self.context.request_repaint()

    def action_submit_answer(self) -> None:
        if attempt := self.pending_attempt:
            attempt.submit_answer()
            self._handle_attempt_change(attempt)
        else:
            self.open_next_question()

    def action_show_hint(self) -> None:
        if attempt := self.pending_attempt:
            attempt.show_next_hint()
            self._handle_attempt_change(attempt)

    def _handle_attempt_change(self, attempt: QuestionAttempt) -> None:
        if attempt.outcome:
            self.record_outcome(attempt)
        self.context.request_repaint()

    def build_answer_rows(
        self, view_model: ViewModel, width: int, extra_buttons: list[BarControl]
    ) -> list[BarRow]:
        """Return the control bar's rows: the input line of a pending attempt, and the buttons."""
        attempt = self.pending_attempt
        if attempt is None:
            buttons = [
                create_button("enter", "next"),
                *extra_buttons,
                *self.create_buttons("question_mark", "q", drop_order=1),
            ]
            return [buttons]
        buttons = [
            *self.create_buttons("enter"),
            create_button("tab", "hint" if attempt.has_hint else "show it"),
            *extra_buttons,
            *self.create_buttons("question_mark", drop_order=1),
        ]
        return [draw_answer_line(attempt, width, view_model.terminal_style), buttons]
