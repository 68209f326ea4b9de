"""Fair scheduling of calls on a bounded thread pool, with a circuit breaker for each model."""

import gc
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from modeltell.corpus.sample import SampleKind
from modeltell.errors import ModeltellError
from modeltell.generation.call_plan import CallPlan, ModelCall
from modeltell.generation.imported_samples import ImportedSamples
from modeltell.generation.output_store import OutputStore
from modeltell.messages import Message, Parameter
from modeltell.providers.base import CallError, Provider, Reply, sanitize_error
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import ModelSpec
from modeltell.providers.secrets import redact_message
from modeltell.utils.progress import track_progress

MAX_CONSECUTIVE_FAILURES = 8
# Such calls are billed in full, so a model that has not yet answered is stopped sooner.
MAX_INITIAL_UNANSWERED_CALLS = 3
TOKEN_LIMIT_MESSAGE = Message(
    "reasoning used up the token limit before any answer",
    hint=("raise ", Parameter("settings", "N", key="max_tokens"), " or lower the reasoning effort"),
)


@dataclass
class ModelQueue:
    """One model's pending calls and failure state. Only the dispatching thread modifies it.

    Attributes:
        provider: The model's client, or None before it is opened and after it is released.
        running_count: The number of calls in progress.
        call_count: The number of calls started so far. Imported samples do not count.
        unanswered_count: The number of consecutive replies that were cut off before any text.
        has_answered: Whether any reply was usable.
        last_error: The message of the most recent failure.
        is_stopped: Whether the model gets no more calls, because it could not be opened, failed
            fatally, or repeatedly failed or reached the token limit without an answer.
    """

    model: ModelSpec
    pending_calls: deque[ModelCall] = field(default_factory=deque)
    provider: Provider | ImportedSamples | None = None
    running_count: int = 0
    call_count: int = 0
    consecutive_failure_count: int = 0
    unanswered_count: int = 0
    has_answered: bool = False
    last_error: Message | None = None
    is_stopped: bool = False

    @property
    def is_imported(self) -> bool:
        """Whether the samples are imported from files instead of generated."""
        return self.model.kind == "folder"

    @property
    def has_runnable_calls(self) -> bool:
        return bool(self.pending_calls) and not self.is_stopped

    def open_provider(self, output_kind: SampleKind) -> None:
        """Create the provider. On failure, record the error and stop the queue."""
        try:
            if self.is_imported:
                self.provider = ImportedSamples(Path(self.model.name), output_kind)
            else:
                self.provider = connect(self.model)
        except ModeltellError as error:
            self.last_error = redact_message(error.message)
            self.is_stopped = True

    def build_calls(self, plan: CallPlan) -> list[ModelCall]:
        """Return the plan's calls to this model, or one call per sample for an import."""
        calls = plan.build_calls(self.model)
        if self.is_imported:
            self.open_provider(plan.job.output_kind)
        if isinstance(self.provider, ImportedSamples):
            return self.provider.expand_calls(calls)
        return calls

    def start_call(self) -> ModelCall:
        """Remove and return the next pending call, and count it as running."""
        self.running_count += 1
        if not self.is_imported:
            self.call_count += 1
        return self.pending_calls.popleft()

    def execute_call(self, call: ModelCall) -> Reply:
        assert self.provider is not None
        if isinstance(self.provider, ImportedSamples):
            try:
                return self.provider.load_reply(call)
            except CallError as error:
                raise sanitize_error(error) from None
        return self.provider.ask(
            call.render_message(),
            call.item.image_paths,
            output=call.job.output_kind,
            seed=call.seed,
            settings=call.settings,
        )

    def record_completion(self, result: Reply | CallError) -> None:
        """Update the counters and the circuit breaker after a call."""
        self.running_count -= 1
        if self.is_stopped:
            return
        if isinstance(result, CallError):
            self._record_failure(result)
        else:
            self._record_reply(result)

    def _record_failure(self, error: CallError) -> None:
        # A missing file says nothing about the next one, so imports never trip the breaker.
        if not self.is_imported:
            self.consecutive_failure_count += 1
        self.last_error = error.message
        self.is_stopped = error.fatal or self.consecutive_failure_count >= MAX_CONSECUTIVE_FAILURES

    def _record_reply(self, reply: Reply) -> None:
        self.consecutive_failure_count = 0
        self.has_answered |= reply.status == "ok"
        is_unanswered = reply.status == "cut-off" and not reply.text.strip()
        self.unanswered_count = self.unanswered_count + 1 if is_unanswered else 0
        limit = MAX_CONSECUTIVE_FAILURES if self.has_answered else MAX_INITIAL_UNANSWERED_CALLS
        if self.unanswered_count >= limit:
            self.last_error = TOKEN_LIMIT_MESSAGE
            self.is_stopped = True

    def raise_last_error(self, note: str | None = None) -> None:
        """If a failure was recorded, raise it as a `ModeltellError`, with `note` after its hint."""
        if self.last_error is None:
            return
        message = self.last_error.add_prefix(f"{self.model.source}: ")
        if note:
            message = Message(message, (*message.hint, "; ", note) if message.hint else note)
        raise ModeltellError(message)


def dispatch_calls(
    queues: Sequence[ModelQueue],
    store: OutputStore,
    label: str,
    concurrency: int,
    max_calls: int | None = None,
) -> None:
    """Execute the queues' pending calls and save each result, even after an interrupt.

    Args:
        queues: One queue per model, with its provider opened if it has pending calls.
        store: A store that is open for writing.
        label: The label of the progress bar.
        concurrency: The maximum number of concurrent calls over all queues.
        max_calls: The limit on the sum of the queues' `call_count`, if any.
    """
    pending_count = sum(len(queue.pending_calls) for queue in queues if not queue.is_stopped)
    expected_count = min(pending_count, max_calls or pending_count)
    # Closing the generator shuts down its pool, which waits for the calls in progress.
    with closing(_iter_completions(queues, store, concurrency, max_calls)) as completions:
        for _ in track_progress(completions, label, expected_count, "calls"):
            pass


def _iter_completions(
    queues: Sequence[ModelQueue], store: OutputStore, concurrency: int, max_calls: int | None
) -> Generator[None, None, None]:
    """Keep up to `concurrency` calls running, and yield once for each completed call."""
    queues_by_future: dict[Future[Reply | CallError], ModelQueue] = {}
    with ThreadPoolExecutor(concurrency) as executor:
        while True:
            while len(queues_by_future) < concurrency:
                queue = _select_next_queue(queues, concurrency, max_calls)
                if queue is None:
                    break
                future = executor.submit(_execute_and_save, queue, queue.start_call(), store)
                queues_by_future[future] = queue
            if not queues_by_future:
                return
            for future in wait(queues_by_future, return_when=FIRST_COMPLETED).done:
                queues_by_future.pop(future).record_completion(future.result())
                yield


def _execute_and_save(queue: ModelQueue, call: ModelCall, store: OutputStore) -> Reply | CallError:
    """Execute a call on a worker thread, and save and return its reply or its error."""
    try:
        reply = queue.execute_call(call)
    except CallError as error:
        store.save_failure(call, error)
        # A new error is returned, because a traceback would keep a local model in memory. A
        # fatal error does not depend on the input, so it does not name one.
        return error.add_prefix("" if error.fatal else f"{call.item.location}: ")
    store.save_reply(call, reply)
    return reply


def _select_next_queue(
    queues: Sequence[ModelQueue], concurrency: int, max_calls: int | None
) -> ModelQueue | None:
    """Select the eligible queue with the fewest running calls, so a slow model starves no other."""
    active_queues = [queue for queue in queues if queue.running_count or queue.has_runnable_calls]
    # Local models run one after another, so that only one is in memory.
    local_queue = next((queue for queue in active_queues if queue.model.is_in_process), None)
    if local_queue:
        _release_local_models(queues, local_queue)
    is_at_limit = max_calls is not None and sum(queue.call_count for queue in queues) >= max_calls
    eligible_queues = [
        queue
        for queue in active_queues
        if queue.has_runnable_calls
        and queue.running_count < queue.model.get_max_concurrency(concurrency)
        and (queue.is_imported or not is_at_limit)
        and (queue is local_queue or not queue.model.is_in_process)
    ]
    return min(
        eligible_queues, key=lambda queue: (queue.running_count, queue.call_count), default=None
    )


def _release_local_models(queues: Sequence[ModelQueue], current_queue: ModelQueue) -> None:
    """Free the weights of the local models that ran before `current_queue`."""
    for queue in queues:
        is_loaded = queue.model.is_in_process and queue.call_count and queue.provider is not None
        if is_loaded and queue is not current_queue:
            queue.provider = None
            gc.collect()
