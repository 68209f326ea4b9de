"""Tests of quiz scoring."""

from dataclasses import replace

from modeltell.web.quiz.log import QuizSession
from modeltell.web.quiz.scoring import score_quiz


def replace_prediction(trial, source):
    return replace(trial, attribution=replace(trial.attribution, source=source))


def test_attributor_is_scored_only_on_trials_of_finished_sessions(quiz):
    first_trial, *other_trials = quiz.trials
    trials = [replace_prediction(first_trial, first_trial.sample.source)]
    trials += [replace_prediction(trial, "incorrect") for trial in other_trials]
    sessions = {
        "finished": QuizSession({0: "incorrect"}, is_finished=True),
        "unfinished": QuizSession({1: "incorrect"}),
    }

    score = score_quiz(replace(quiz, trials=trials), sessions).overall

    assert score.answer_count == 1
    assert score.human_accuracy.value == 0
    assert score.attributor_accuracy.value == 1
