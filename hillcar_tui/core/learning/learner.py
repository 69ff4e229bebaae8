"""The Method type of every learning method: a `LearnerDefinition` that can create its run."""

from collections.abc import Sequence

from hillcar_tui.core.learning.learner_definition import LearnerDefinition
from hillcar_tui.core.process import MethodRun, Problem


class Learner(LearnerDefinition):
    """A method that learns from transitions. LearnerDefinition documents its fields."""

    def create_run(self, problem: Problem, seeds: Sequence[int] | None = None) -> MethodRun:
        from hillcar_tui.core.learning.batch import BatchLearnerRun
        from hillcar_tui.core.learning.learning_process import LearnerRun

        if seeds is None:
            return LearnerRun(self, problem)
        return BatchLearnerRun(self, problem, seeds)
