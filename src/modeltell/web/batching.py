"""Dynamic batching of concurrent identification requests."""

import asyncio
import threading
from collections import deque
from typing import NamedTuple

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Sample
from modeltell.utils.parallel import THREAD_COUNT

# The text limit is small enough that 256 texts in flight keep two workers busy.
MAX_BATCH_SIZES = {"text": 128, "image": 8}
# The number of queued samples that justifies a batch while another batch is running.
MIN_CONCURRENT_BATCH_SIZES = {"text": 64, "image": 1}
MAX_WORKER_COUNT = max(2, THREAD_COUNT)
# The event loop iterations between a response and the next request of the same client.
IDLE_ITERATION_COUNT = 5
# The default text method processes this many characters in about 5 ms.
INLINE_CHARACTER_LIMIT = 60_000

AttributionsFuture = asyncio.Future[list[Attribution]]


class QueuedRequest(NamedTuple):
    """At most one batch of a request's samples, and the future that receives their results."""

    samples: list[Sample]
    future: AttributionsFuture


class RequestBatcher:
    """Combines concurrent requests into batches for one attributor.

    A request to an idle server starts immediately. Requests that arrive in the meantime share the
    next batch. A worker takes one batch after another without returning to the event loop.

    Attributes:
        worker_count: The number of workers that are running or scheduled to start.
    """

    def __init__(self, attributor: Attributor) -> None:
        self.attributor = attributor
        self.max_batch_size = MAX_BATCH_SIZES[attributor.kind]
        self.queued_requests: deque[QueuedRequest] = deque()
        self.worker_count = 0
        self._lock = threading.Lock()

    async def identify(self, samples: list[Sample]) -> list[Attribution]:
        """Return one attribution per sample, in order.

        A large request queues only a few batches at a time, so that it does not block small ones.
        """
        attributions: list[Attribution] = []
        futures: deque[AttributionsFuture] = deque()
        try:
            for start in range(0, len(samples), self.max_batch_size):
                futures.append(self._enqueue_samples(samples[start : start + self.max_batch_size]))
                if len(futures) > MAX_WORKER_COUNT:
                    attributions += await futures.popleft()
            while futures:
                attributions += await futures.popleft()
        finally:
            for future in futures:
                future.cancel()
        return attributions

    def _enqueue_samples(self, samples: list[Sample]) -> AttributionsFuture:
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        with self._lock:
            self.queued_requests.append(QueuedRequest(samples, future))
            if self.worker_count < MAX_WORKER_COUNT and self._should_start_batch(self.worker_count):
                self.worker_count += 1
                # Deferred, so that requests from the same loop iteration join the batch.
                loop.call_soon(self._start_worker, loop)
        return future

    def _start_worker(
        self,
        loop: asyncio.AbstractEventLoop,
        previous_queue_length: int = 0,
        idle_iteration_count: int = 0,
    ) -> None:
        """Process the queue on a thread, or in the event loop if the work is short.

        For short work, a thread would only compete with the loop for the GIL. Its cost hardly
        grows with the batch size, so it is deferred until the queue has stopped growing.
        """
        if len(self.queued_requests) == previous_queue_length:
            idle_iteration_count += 1
        else:
            idle_iteration_count = 0
        if not self._can_run_inline():
            loop.run_in_executor(None, self._process_batches, loop)
        elif idle_iteration_count < IDLE_ITERATION_COUNT:
            queue_length = len(self.queued_requests)
            loop.call_soon(self._start_worker, loop, queue_length, idle_iteration_count)
        else:
            self._process_batches(loop)

    def _can_run_inline(self) -> bool:
        """Return whether the queued work is short enough to run in the event loop."""
        if (self.attributor.kind, self.attributor.method) != ("text", "default"):
            return False
        with self._lock:
            texts = [sample.text for request in self.queued_requests for sample in request.samples]
        return (
            len(texts) <= MIN_CONCURRENT_BATCH_SIZES["text"]
            and sum(map(len, texts)) < INLINE_CHARACTER_LIMIT
        )

    def _should_start_batch(self, other_worker_count: int) -> bool:
        """Return whether enough samples are queued for a batch. The caller holds the lock."""
        sample_count = sum(len(request.samples) for request in self.queued_requests)
        if other_worker_count:
            return sample_count >= MIN_CONCURRENT_BATCH_SIZES[self.attributor.kind]
        return sample_count > 0

    def _dequeue_batch(self) -> list[QueuedRequest]:
        """Return the requests of the next batch, or an empty list if the worker must exit."""
        requests: list[QueuedRequest] = []
        with self._lock:
            if not self._should_start_batch(self.worker_count - 1):
                self.worker_count -= 1
                return requests
            capacity = self.max_batch_size
            while self.queued_requests and len(self.queued_requests[0].samples) <= capacity:
                requests.append(self.queued_requests.popleft())
                capacity -= len(requests[-1].samples)
        return requests

    def _process_batches(self, loop: asyncio.AbstractEventLoop) -> None:
        while requests := self._dequeue_batch():
            samples = [sample for request in requests for sample in request.samples]
            outcome: list[Attribution] | Exception
            try:
                outcome = list(self.attributor.stream(samples))
            except Exception as error:
                outcome = error
            loop.call_soon_threadsafe(_resolve_futures, requests, outcome)


def _resolve_futures(requests: list[QueuedRequest], outcome: list[Attribution] | Exception) -> None:
    """Give each request its slice of the batch's results, or the batch's exception."""
    end = 0
    for samples, future in requests:
        start, end = end, end + len(samples)
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome[start:end])
