"""The mode for answering a lesson's questions. In other modes, the lesson is a banner in the text pane."""

from dataclasses import replace
from functools import partial

from textual import events

from hillcar_tui.core.equations import iterate_terms
from hillcar_tui.practice import progress
from hillcar_tui.practice.attempt import QuestionAttempt
from hillcar_tui.practice.lesson import Lesson, LessonPart, LessonQuestion
from hillcar_tui.session import lesson_commands, what_if
from hillcar_tui.session.lesson_commands import LessonState
from hillcar_tui.ui.bindings import KeyBinding
from hillcar_tui.ui.modes.answer_input import AnswerInputMode
from hillcar_tui.ui.modes.rewind import RewindMode
from hillcar_tui.views.panes.control_bar import BarRow
from hillcar_tui.views.panes.hints import highlight_keys, should_offer_tour
from hillcar_tui.views.panes.practice import LessonPage, describe_attempt, lay_out_lesson_page
from hillcar_tui.views.primitives.equation_layout import NEXT_VALUE_ROLES
from hillcar_tui.views.primitives.text_layout import SpanRow
from hillcar_tui.views.view_model import ViewModel

STALLED_STEP_COUNT = 10
NUMBER_START_CHARACTERS = set("0123456789-.")


class PracticeMode(AnswerInputMode):
    title = "Lessons (L)"
    BINDINGS = [
        KeyBinding("enter", "submit_answer", "check", tooltip="Check your answer, or go to the next blank"),
        KeyBinding(
            "tab", "show_hint", "hint", tooltip="Get a hint: the formula, then each term, and last the answer"
        ),
        KeyBinding("right", "move_selection(1)", "blank", key_display="arrows", tooltip="Pick another blank"),
        KeyBinding("left", "move_selection(-1)"),
        KeyBinding("down", "move_selection_by_row(1)"),
        KeyBinding("up", "move_selection_by_row(-1)"),
        KeyBinding(
            "pagedown",
            "change_part(1)",
            "part",
            key_display="pgup pgdn",
            tooltip="Turn to the part before, or to the next part",
        ),
        KeyBinding("pageup", "change_part(-1)"),
        KeyBinding(
            "escape",
            "explore_question",
            "explore",
            tooltip="Explore this run with the usual keys; a second esc ends the lesson",
        ),
    ]

    lesson: Lesson | None = None
    _lesson_state: LessonState
    _part_index = 0
    _question_index = 0

    @property
    def current_part(self) -> LessonPart:
        assert self.lesson is not None
        return self.lesson.parts[self._part_index]

    @property
    def current_question(self) -> LessonQuestion:
        return self.current_part.questions[self._question_index]

    @property
    def current_attempt(self) -> QuestionAttempt | None:
        if self.lesson is None or not self.current_part.questions:
            return None
        return self._lesson_state.attempts.get(self.current_question)

    @property
    def _has_next_part(self) -> bool:
        assert self.lesson is not None
        return self._part_index + 1 < len(self.lesson.parts)

    def start_lesson(self, lesson: Lesson) -> None:
        """Open `lesson` at its first unanswered question. A finished lesson restarts from its first part."""
        self._lesson_state = LessonState(lesson)
        self.lesson = lesson
        part_index = 0
        if self._lesson_state.saved_outcomes:
            unfinished_indices = (
                index
                for index, part in enumerate(lesson.parts)
                if not self._lesson_state.is_part_answered(part)
            )
            part_index = next(unfinished_indices, 0)
        self._open_part(part_index)

    def resume_lesson(self) -> None:
        """Return to the current question from another mode, or open the next part if there is none."""
        if self.current_part.questions:
            self.mode_switcher.switch_mode("practice")
            self._preview_question()
        else:
            self._open_next_part()

    def end_lesson(self) -> None:
        """Close the lesson. A lesson without questions is saved as finished if this is its last part."""
        lesson = self.lesson
        if lesson and not any(lesson.questions) and not self._has_next_part:
            self.worker.submit_job(lesson_commands.save_outcome, lesson, progress.FINISHED_KEY, "right")
        self.lesson = None

    def exit_mode(self) -> None:
        self.worker.submit_job(what_if.close_preview)

    def _open_part(self, part_index: int) -> None:
        self._part_index = part_index
        part = self.current_part
        self._question_index = min(self._list_unanswered_indices(), default=0)
        if part.questions:
            self.mode_switcher.switch_mode("practice")
            self._preview_question()
        elif part.scenario is not None and part.should_show_model:
            self.mode_switcher.switch_mode("drive")
            self.worker.submit_job(lesson_commands.open_scenario, part.scenario)
        elif self.is_active_mode:
            self.mode_switcher.switch_mode("drive")
        self.context.request_repaint()

    def _open_next_part(self) -> None:
        lesson = self.lesson
        assert lesson is not None
        if self._has_next_part:
            self._open_part(self._part_index + 1)
            return
        self.mode_switcher.switch_mode("drive")
        self.end_lesson()
        self.worker.submit_job(lesson_commands.announce_lesson_end, lesson)

    def _preview_question(self) -> None:
        self.worker.submit_job(
            lesson_commands.preview_question,
            self._lesson_state,
            self.current_part,
            self.current_question,
            coalesce_key="practice",
        )

    def record_outcome(self, attempt: QuestionAttempt) -> None:
        assert self.lesson is not None
        progress_key = progress.get_progress_key(self.current_question)
        self._preview_question()
        self.worker.submit_job(lesson_commands.save_outcome, self.lesson, progress_key, attempt.outcome)

    def on_key(self, event: events.Key) -> None:
        """Open the next question when a number is typed after an answer, so each answer needs one Enter."""
        is_answered = self.current_attempt is not None and self.pending_attempt is None
        if (
            is_answered
            and event.character in NUMBER_START_CHARACTERS
            and self._find_next_unanswered_index() is not None
        ):
            self.open_next_question()

    def _list_unanswered_indices(self) -> list[int]:
        questions = self.current_part.questions
        return [
            index for index, question in enumerate(questions) if not self._lesson_state.is_answered(question)
        ]

    def _find_next_unanswered_index(self) -> int | None:
        """Return the index of the part's next unanswered question, wrapping around, or None."""
        indices = self._list_unanswered_indices()
        later_indices = [index for index in indices if index > self._question_index]
        earlier_indices = [index for index in indices if index < self._question_index]
        return next(iter(later_indices + earlier_indices), None)

    def open_next_question(self) -> None:
        question_index = self._find_next_unanswered_index()
        if question_index is not None and self.current_attempt:
            self.action_select_question(question_index)
        else:
            self._open_next_part()

    def action_select_question(self, question_index: int) -> None:
        last_index = len(self.current_part.questions) - 1
        self._question_index = min(max(question_index, 0), last_index)
        self._preview_question()

    def action_move_selection(self, direction: int) -> None:
        self.action_select_question(self._question_index + direction)

    def action_move_selection_by_row(self, direction: int) -> None:
        column_count = max(len(self.current_part.columns), 1)
        question_index = self._question_index + direction * column_count
        if 0 <= question_index < len(self.current_part.questions):
            self.action_select_question(question_index)

    def action_change_part(self, direction: int) -> None:
        assert self.lesson is not None
        last_index = len(self.lesson.parts) - 1
        self._open_part(min(max(self._part_index + direction, 0), last_index))

    def action_explore_question(self) -> None:
        """Open the question's run in the drive mode: after its step if it is answered, otherwise before."""
        self.mode_switcher.switch_mode("drive")
        self.worker.submit_job(
            lesson_commands.explore_question, self._lesson_state, self.current_part, self.current_question
        )

    @property
    def is_awaiting_completion(self) -> bool:
        """Whether the current part ends when its completion condition is met in another mode."""
        if self.lesson is None or self.is_active_mode:
            return False
        return bool(self.current_part.completion_condition) and self._has_next_part

    def advance_if_completed(self, view_model: ViewModel) -> None:
        """Go to the next part if `view_model` meets the current part's completion condition."""
        assert self.lesson is not None
        if not self._is_part_completed(view_model):
            return
        next_part = self.lesson.parts[self._part_index + 1]
        if next_part.scenario is None and not next_part.questions:
            self._part_index += 1
        elif self.context.is_snapshot_current:
            # Opening this part changes the run or the mode, so it is ordered with the keys.
            self.context.input_queue.prepend_item(partial(self._advance_from_part, self.current_part))

    def _advance_from_part(self, part: LessonPart) -> None:
        """Open the next part, unless `part` is no longer the current one."""
        if self.lesson and self.current_part is part:
            self._open_next_part()

    def _is_part_completed(self, view_model: ViewModel) -> bool:
        run_snapshot = view_model.run_snapshot
        has_greedy_episode = view_model.greedy_episode is not None
        match self.current_part.completion_condition:
            case "stalled":
                return run_snapshot.episode_count == 0 and len(run_snapshot.trajectory) >= STALLED_STEP_COUNT
            case "goal":
                return view_model.episode.goal_step is not None
            case "agent's step":
                step = run_snapshot.explanation.step
                return step is not None and step.chooser == "agent"
            case "discounted update":
                terms = iterate_terms(view_model.explanation.lines)
                return any(term.role in NEXT_VALUE_ROLES and term.value != 0 for term in terms)
            case "verdict":
                return (
                    has_greedy_episode
                    and view_model.is_greedy_episode_complete
                    and view_model.activity != "training"
                )
            case "first moves":
                return bool(view_model.snapshot.first_action_results)
            case "rewound":
                is_rewinding = isinstance(self.mode_switcher.active_mode, RewindMode)
                return is_rewinding and run_snapshot.tick < run_snapshot.end_tick
            case "best episode":
                return has_greedy_episode and view_model.overlay is not None
        return False

    def format_banner(self) -> SpanRow | None:
        """Return the lesson's instruction for another mode's text pane, or None if there is none."""
        if self.lesson is None or self.is_active_mode:
            return None
        part = self.current_part
        spans = [(f"{self._format_position()} ", "good!")]
        if part.questions:
            return spans + highlight_keys(
                f"{self._get_prompt()}? `enter` goes back to answer, and `esc` leaves."
            )
        spans += highlight_keys(f"{part.title}: {part.text}" if part.title else part.text)
        has_spare_rows = self.context.presenter.is_large_layout or should_offer_tour(
            self.context.run_snapshot
        )
        if has_spare_rows or not part.completion_condition:
            spans.append(("   enter goes on, esc ends", "muted"))
        return spans

    def _format_position(self) -> str:
        assert self.lesson is not None
        return f"{self.lesson.title} {self._part_index + 1}/{len(self.lesson.parts)}"

    def _get_prompt(self) -> str:
        question = self.current_question
        if not question.has_row_label:
            return question.prompt
        return next(row.label for row in self.current_part.rows if question in row.questions)

    def extend_view_model(self, view_model: ViewModel) -> ViewModel:
        if self.lesson is None or not self.current_part.questions:
            return view_model
        part = self.current_part
        question = self.current_question
        attempt = self.current_attempt
        visibility = self._lesson_state.visibility
        run_snapshot = view_model.run_snapshot
        view_model = replace(view_model, mode=self._format_position(), view="", text=[])
        if attempt is None or visibility is None:
            return view_model
        if not self.context.is_snapshot_current and run_snapshot.world is not question.solution.run.world:
            return view_model

        text = describe_attempt(attempt, self._get_prompt())
        if part.completion_text and self._lesson_state.is_part_answered(part):
            text += ["", highlight_keys(part.completion_text)]
        page = LessonPage(
            part=part,
            selected_question=question,
            attempts=self._lesson_state.attempts,
            # The snapshot may still belong to the previously selected question.
            is_table_shown=visibility.is_table_shown and run_snapshot.tick == visibility.tick,
            hidden_keys=visibility.hidden_keys,
        )
        # The enlarged table, charts and world show values, features and the model without redaction.
        can_zoom = view_model.zoom == "text" or not visibility.hidden_keys
        return replace(
            view_model,
            heading="Your turn",
            text=text,
            is_text_required=True,
            layout_override=partial(lay_out_lesson_page, page),
            zoom=view_model.zoom if attempt.outcome and can_zoom else "",
        )

    def build_bar_rows(self, view_model: ViewModel, width: int) -> list[BarRow]:
        extra_buttons = [
            *self.create_buttons("right", drop_order=2),
            *self.create_buttons("pagedown", drop_order=3),
            *self.create_buttons("escape"),
        ]
        return self.build_answer_rows(view_model, width, extra_buttons)
