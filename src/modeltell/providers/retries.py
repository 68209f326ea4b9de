"""Retries of transient failures, with exponential backoff."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from modeltell.providers.endpoint_errors import TransientError

ResultT = TypeVar("ResultT")

INITIAL_DELAY_SECONDS = 0.5
# The default four retries then span 75 s, which outlasts a limit on requests per minute.
INITIAL_RATE_LIMIT_DELAY_SECONDS = 5
MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 120
MAX_JITTER_FACTOR = 1.25


class RetryPolicy:
    """The retry policy that all concurrent calls to one model share.

    Args:
        max_retries: The maximum number of retries per call. A rate limit does not use up a retry
            if another call has succeeded in the meantime, since the endpoint is then only busy.
    """

    def __init__(self, max_retries: int) -> None:
        self.max_retries = max_retries
        self._success_count = 0

    def run_with_retries(self, operation: Callable[[], ResultT]) -> ResultT:
        """Return the result of `operation`, which is repeated while it raises `TransientError`."""
        remaining_retries = self.max_retries
        backoff_factor = 1.0
        known_success_count = self._success_count
        while True:
            try:
                result = operation()
            except TransientError as error:
                is_busy = error.is_rate_limit and self._success_count != known_success_count
                known_success_count = self._success_count
                if not (is_busy and self.max_retries):
                    remaining_retries -= 1
                if remaining_retries < 0 or (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
                    raise
                time.sleep(_compute_delay(error, backoff_factor))
                backoff_factor *= 2
            else:
                self._success_count += 1
                return result


def _compute_delay(error: TransientError, backoff_factor: float) -> float:
    if error.retry_after and error.retry_after > 0:
        return error.retry_after
    delay = INITIAL_RATE_LIMIT_DELAY_SECONDS if error.is_rate_limit else INITIAL_DELAY_SECONDS
    return min(delay * backoff_factor, MAX_BACKOFF_SECONDS) * random.uniform(1, MAX_JITTER_FACTOR)
