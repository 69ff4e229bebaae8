"""The state of an open lesson, and the session commands for lessons and practice questions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from hillcar_tui.common.formatting import format_count
from hillcar_tui.core.results import UpdateExplanation
from hillcar_tui.practice import progress
from hillcar_tui.practice.attempt import AttemptOutcome, QuestionAttempt
from hillcar_tui.practice.lesson import Lesson, LessonPart, LessonQuestion
from hillcar_tui.practice.next_question import find_next_question
from hillcar_tui.practice.quantity_keys import QuantityKey
from hillcar_tui.practice.redaction import choose_run_view, find_hidden_keys, redact_question
from hillcar_tui.practice.scenario import Scenario
from hillcar_tui.session.session import Preview, Session
from hillcar_tui.simulation.simulation import Simulation
from hillcar_tui.simulation.snapshot import RunSnapshot


class LessonVisibility(NamedTuple):
    """The parts of the run at `tick` that the lesson's page may display."""

    tick: int
    is_table_shown: bool
    hidden_keys: list[QuantityKey]


class LessonState:
    """The student's attempts at one lesson. A completed lesson restarts with no saved outcomes."""

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        correct_count, question_count = progress.compute_score(lesson)
        self.saved_outcomes = progress.load_outcomes(lesson) if correct_count < question_count else {}
        self.attempts: dict[LessonQuestion, QuestionAttempt] = {}
        self.visibility: LessonVisibility | None = None
        self.last_explored: tuple[LessonQuestion | LessonPart, Simulation] | None = None
        """The question or part that was last explored, and the run that was opened for it."""

    def is_answered(self, question: LessonQuestion) -> bool:
        if self.saved_outcomes.get(progress.get_progress_key(question)) == "right":
            return True
        return question in self.attempts and bool(self.attempts[question].outcome)

    def is_part_answered(self, part: LessonPart) -> bool:
        return all(map(self.is_answered, part.questions))


def preview_question(
    session: Session, state: LessonState, part: LessonPart, selected_question: LessonQuestion
) -> None:
    """Preview the run of `selected_question`. Its step is hidden until its scenario is fully answered."""
    for question in part.questions:
        if question not in state.attempts:
            # Details are redacted only for the selected question, so that a long part opens quickly.
            summary = replace(
                question.solution.question,
                known_value_lines=(),
                hints=(),
                solution_lines=(),
                formula_inputs=(),
            )
            outcome: AttemptOutcome = "right" if state.is_answered(question) else ""
            state.attempts[question] = QuestionAttempt(summary, outcome)
    hidden_keys = find_hidden_keys(state.lesson, selected_question, state.is_answered)
    state.attempts[selected_question].question = redact_question(selected_question, hidden_keys)

    scenario_questions = [
        question for question in part.questions if question.scenario is selected_question.scenario
    ]
    is_scenario_answered = all(map(state.is_answered, scenario_questions))
    view = choose_run_view(selected_question, hidden_keys, is_scenario_answered)
    unanswered_keys = list(hidden_keys.values())
    if selected_question.solution.key is not None and not state.is_answered(selected_question):
        unanswered_keys.append(selected_question.solution.key)
    state.visibility = LessonVisibility(view.run.tick, view.should_show_table, unanswered_keys)
    session.stop_animation()
    session.preview = Preview(view.run)


def open_scenario(session: Session, scenario: Scenario) -> None:
    _open_run(session, scenario.run.copy())


def explore_question(
    session: Session, state: LessonState, part: LessonPart, question: LessonQuestion
) -> None:
    """Open the run of `question` as the active run: after its step if it is answered, otherwise before."""
    if not part.should_show_model and not state.is_part_answered(part):
        session.notice = "This part hides its model, so fill its blanks before you explore its run."
        return
    is_answered = state.is_answered(question)
    origin = question if is_answered or question.solution.unanswered_tick else part
    if state.last_explored == (origin, session.active_run):
        return
    run = question.solution.run.copy()
    if not is_answered:
        run.seek(question.solution.unanswered_tick)
    _open_run(session, run)
    state.last_explored = (origin, session.active_run)


def _open_run(session: Session, run: Simulation) -> None:
    """Replace the user's run with `run`, unless both are at tick 0 and have the same settings."""
    if run.tick or session.active_run.timeline.end_tick or session.active_run.settings != run.settings:
        session.replace_run(run)


def save_outcome(session: Session, lesson: Lesson, key: str, outcome: AttemptOutcome) -> None:
    """Write one outcome to the progress file. As a job, this keeps disk access off the UI thread."""
    progress.save_outcome(lesson, key, outcome)


def announce_lesson_end(session: Session, lesson: Lesson) -> None:
    notice = f"That is the end of {lesson.title}. L lists the lessons."
    if any(lesson.questions):
        correct_count, question_count = progress.compute_score(lesson)
        notice = f"{correct_count} of {question_count} right. {notice}"
    session.notice = notice


def prepare_next_question(session: Session, on_ready: Callable[[QuestionAttempt, RunSnapshot], None]) -> None:
    """Advance to the next update with a question, and pass an attempt and its snapshot to `on_ready`."""
    session.pause_animation()
    question, skipped_ticks = find_next_question(session.active_run)
    session.advance_ticks(skipped_ticks)
    on_ready(QuestionAttempt(question), _create_pending_update_snapshot(session.active_run))
    if skipped_ticks:
        skipped_text = format_count(skipped_ticks, session.active_run.config.method.tick_name)
        notice = f"{skipped_text} went by, to reach one that is worth asking."
        session.notice = f"{notice} {session.notice}".strip()


def _create_pending_update_snapshot(run: Simulation) -> RunSnapshot:
    """Return a snapshot with the next tick's move and updated entry, but with the current tables.

    It has none of the update's equations, since they contain the answer.
    """
    next_run = run.copy()
    next_run.advance_ticks(1)
    next_snapshot = next_run.create_snapshot()
    updated_entry = next_snapshot.explanation.updated_entry
    step = next_snapshot.explanation.step
    if step is None:
        return replace(run.create_snapshot(), explanation=UpdateExplanation(updated_entry=updated_entry))

    snapshot = run.create_snapshot(reference_state=next_snapshot.trajectory.last_decision_state)
    pending_step = replace(step, update=None, lines=(), logged_value=None)
    return replace(
        snapshot,
        episode_count=next_snapshot.episode_count,
        trajectory=next_snapshot.trajectory,
        progress=replace(snapshot.progress, is_episode_over=next_snapshot.progress.is_episode_over),
        explanation=UpdateExplanation(updated_entry=updated_entry, step=pending_step),
    )
