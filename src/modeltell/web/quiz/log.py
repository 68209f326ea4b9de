"""Stores the answers to a quiz as an append-only event log in JSON Lines."""

import json
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from modeltell.errors import ModeltellError
from modeltell.web.quiz.builder import Quiz

FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 30


@dataclass
class QuizSession:
    """The state of one participant.

    Attributes:
        answers: The source that the participant named, by trial index.
        is_finished: Whether the session is complete. It is then scored, and accepts no answers.
    """

    answers: dict[int, str] = field(default_factory=dict)
    is_finished: bool = False


class QuizLog:
    """The log file of `quiz` in `directory`, which several servers may share.

    Only a participant's first answer to a trial counts.
    """

    def __init__(self, quiz: Quiz, directory: Path) -> None:
        self.quiz = quiz
        self.path = directory / f"quiz-{quiz.id}.jsonl"

    def load_sessions(self) -> dict[str, QuizSession]:
        """Replay the log, and return the session of each participant by name.

        Raises:
            ModeltellError: If an event has a newer format than `FORMAT_VERSION`.
        """
        sessions: dict[str, QuizSession] = {}
        if not self.path.exists():
            return sessions
        for line in self.path.read_bytes().splitlines():
            try:
                self._apply_event(json.loads(line), sessions)
            except ModeltellError:  # It is a ValueError, but must not be skipped.
                raise
            except (ValueError, LookupError, TypeError):
                continue  # A line that a crash truncated stays in the file.
        return sessions

    def record_answer(self, participant: str, trial_index: int, answer: str) -> None:
        """Append that `participant` named the source `answer` for a trial."""
        trial = self.quiz.trials[trial_index]
        event = {
            "event": "answer",
            "trial": trial_index,
            "answer": answer,
            "id": trial.sample.id,
            "source": trial.sample.source,
            "attributor": trial.attribution.source,
        }
        self._append_event(participant, event)

    def record_finish(self, participant: str) -> None:
        """Append that `participant` ended the quiz early."""
        self._append_event(participant, {"event": "finish"})

    def _apply_event(self, event: Any, sessions: dict[str, QuizSession]) -> None:
        if event["format"] > FORMAT_VERSION:
            raise ModeltellError(
                f"{self.path.name}: written in format {event['format']}, and this modeltell "
                f"reads up to format {FORMAT_VERSION}",
                hint="upgrade modeltell",
            )
        session = sessions.setdefault(str(event["name"]), QuizSession())
        if event["event"] == "finish":
            session.is_finished = bool(session.answers)
        elif not session.is_finished and event["trial"] in range(len(self.quiz.trials)):
            session.answers.setdefault(int(event["trial"]), str(event["answer"]))
            session.is_finished = len(session.answers) == len(self.quiz.trials)

    def _append_event(self, participant: str, event: dict[str, Any]) -> None:
        """Append one line under a file lock, and sync it to disk."""
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
        record = {"format": FORMAT_VERSION, "time": timestamp, "name": participant, **event}
        line = json.dumps(record).encode() + b"\n"
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(self.path.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS)
        with lock, self.path.open("a+b") as file:
            file_size = file.seek(0, os.SEEK_END)
            file.seek(max(0, file_size - 1))
            if file.read(1) not in (b"", b"\n"):  # Terminate a truncated last line.
                line = b"\n" + line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
