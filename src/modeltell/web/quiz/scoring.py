"""Compares the accuracy of the participants with that of the attributor on the same trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.studies.bootstrap import Estimate, estimate_proportion
from modeltell.web.quiz.builder import Quiz, QuizTrial
from modeltell.web.quiz.log import QuizSession

# A trial, and the source that a participant named for it.
AnsweredTrial = tuple[QuizTrial, str]


@dataclass(frozen=True)
class QuizScore:
    """Both accuracies on a subset of the answers. They are None if the subset is empty.

    Their intervals come from a cluster bootstrap over prompt groups.
    """

    label: str
    answer_count: int
    human_accuracy: Estimate | None
    attributor_accuracy: Estimate | None


@dataclass(frozen=True)
class QuizResults:
    """The scores of all answers, of each participant's answers, and of each true source."""

    overall: QuizScore
    by_participant: dict[str, QuizScore]
    by_source: list[QuizScore]


def score_quiz(quiz: Quiz, sessions: dict[str, QuizSession]) -> QuizResults | None:
    """Score the finished sessions, or return None if there are none.

    Unfinished sessions are excluded, because a running score would reveal the correct answers.
    """
    answers_by_participant = {
        participant: [(quiz.trials[index], answer) for index, answer in session.answers.items()]
        for participant, session in sessions.items()
        if session.is_finished
    }
    all_answers = [answer for answers in answers_by_participant.values() for answer in answers]
    if not all_answers:
        return None
    answers_by_source = {
        source: [(trial, answer) for trial, answer in all_answers if trial.sample.source == source]
        for source in quiz.sources
    }
    return QuizResults(
        overall=_score_answers("Everyone", all_answers),
        by_participant={
            participant: _score_answers(participant, answers)
            for participant, answers in answers_by_participant.items()
        },
        by_source=[
            _score_answers(source, answers) for source, answers in answers_by_source.items()
        ],
    )


def _score_answers(label: str, answers: Sequence[AnsweredTrial]) -> QuizScore:
    trials = [trial for trial, _ in answers]
    group_ids = np.array([trial.group_id for trial in trials], np.intp)
    is_human_correct = [answer == trial.sample.source for trial, answer in answers]
    is_attributor_correct = [trial.attribution.source == trial.sample.source for trial in trials]
    return QuizScore(
        label=label,
        answer_count=len(answers),
        human_accuracy=estimate_proportion(group_ids, is_human_correct),
        attributor_accuracy=estimate_proportion(group_ids, is_attributor_correct),
    )
