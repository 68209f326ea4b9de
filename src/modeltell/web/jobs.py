"""Background jobs that report their progress and can be stopped."""

import logging
import secrets
import threading
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from modeltell.errors import ModeltellError
from modeltell.utils.progress import progress_callback
from modeltell.web.error_messages import format_for_web

ResultT = TypeVar("ResultT")

JOB_ID_BYTES = 12
STOPPED_MESSAGE = "stopped at your request"


class JobProgress(NamedTuple):
    """The current step of a job. `total_count` is None if the number of items is unknown."""

    step: str
    completed_count: int
    total_count: int | None


class BackgroundJob(Generic[ResultT]):
    """Runs `task` on a daemon thread, which starts immediately.

    Args:
        task: Computes the result, and has no lasting effect.
        commit: Gives the result its effect. It is not called once a stop has been requested.

    Attributes:
        id: A random identifier, by which a progress page polls the job.
        result: The return value of `task`, once it has been committed.
        error: The message for the user, once the job has failed.
        is_stop_requested: Whether `request_stop` has been called.
    """

    def __init__(
        self, task: Callable[[], ResultT], commit: Callable[[ResultT], None] = lambda _: None
    ) -> None:
        self.id = secrets.token_hex(JOB_ID_BYTES)
        self.result: ResultT | None = None
        self.error: str | None = None
        self.progress = JobProgress("Starting", 0, None)
        self.is_stop_requested = False
        self._commit_lock = threading.Lock()
        self.thread = threading.Thread(target=self._run_task, args=[task, commit], daemon=True)
        self.thread.start()

    @property
    def is_running(self) -> bool:
        return self.thread.is_alive()

    def request_stop(self) -> None:
        """Make the job fail at its next progress report, or else before its commit.

        After this call, `result` no longer changes: it is set only if the stop came too late.
        """
        with self._commit_lock:
            self.is_stop_requested = True

    def to_dict(self) -> dict[str, Any]:
        """Return the status in the form of `schemas.Progress`."""
        if self.is_running:
            state = "running"
        elif self.error:
            state = "failed"
        else:
            state = "done"
        progress = self.progress  # Read once, because the job's thread replaces it.
        return {
            "state": state,
            "step": progress.step,
            "done": progress.completed_count,
            "total": progress.total_count,
            "error": self.error,
        }

    def _run_task(self, task: Callable[[], ResultT], commit: Callable[[ResultT], None]) -> None:
        progress_callback.set(self._update_progress)
        try:
            result = task()
            with self._commit_lock:
                self._check_not_stopped()
                commit(result)
                self.result = result
        except (ModeltellError, OSError) as error:
            self.error = format_for_web(str(error))
        except MemoryError:
            self.error = "out of memory; give fewer samples"
        except Exception as error:
            logging.getLogger("modeltell").exception("A background job failed")
            self.error = f"failed with {type(error).__name__}; the server's log has the details"

    def _update_progress(self, step: str, completed_count: int, total_count: int | None) -> None:
        self._check_not_stopped()
        self.progress = JobProgress(step, completed_count, total_count)

    def _check_not_stopped(self) -> None:
        if self.is_stop_requested:
            raise ModeltellError(STOPPED_MESSAGE)
