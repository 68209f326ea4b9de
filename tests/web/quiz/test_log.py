"""Tests of the quiz's event log."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from modeltell import ModeltellError
from modeltell.web.quiz.log import QuizLog, QuizSession


def test_log_survives_truncated_line_and_concurrent_writers(quiz, tmp_path):
    log = QuizLog(quiz, tmp_path)
    log.record_answer("one", 0, "alpha")
    truncated_content = log.path.read_bytes() + b'{"format": 1, "na'
    log.path.write_bytes(truncated_content)

    def record_with_separate_log(trial_index):
        QuizLog(quiz, tmp_path).record_answer("two", trial_index, "beta")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record_with_separate_log, range(8)))
    log.record_finish("one")
    log.record_answer("one", 1, "alpha")  # An answer after the finish event does not count.

    assert log.path.read_bytes().startswith(truncated_content)
    assert log.load_sessions() == {
        "one": QuizSession({0: "alpha"}, is_finished=True),
        "two": QuizSession(dict.fromkeys(range(8), "beta")),
    }


def test_log_rejects_newer_format(quiz, tmp_path):
    log = QuizLog(quiz, tmp_path)
    log.path.write_text('{"format": 2}\n')
    with pytest.raises(ModeltellError, match="upgrade modeltell"):
        log.load_sessions()
