"""An order-preserving parallel map on a thread pool."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def _count_available_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


CPU_COUNT = _count_available_cpus()
MAX_THREAD_COUNT = 8
THREAD_COUNT = min(CPU_COUNT, MAX_THREAD_COUNT)
PENDING_ITEMS_PER_THREAD = 2


def parallel_map(
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], thread_count: int = THREAD_COUNT
) -> Iterator[ResultT]:
    """Apply `function` to `items` on `thread_count` threads, and yield the results in order.

    Only a few items per thread are read ahead, so memory use does not grow with the input.
    """
    item_iterator = iter(items)
    first_items = list(islice(item_iterator, 2))
    if len(first_items) < 2:  # A single item does not justify the cost of starting a thread.
        yield from map(function, first_items)
        return
    executor = ThreadPoolExecutor(thread_count)
    pending_futures: deque[Future[ResultT]] = deque()
    try:
        for item in chain(first_items, item_iterator):
            pending_futures.append(executor.submit(function, item))
            if len(pending_futures) > PENDING_ITEMS_PER_THREAD * thread_count:
                yield pending_futures.popleft().result()
        while pending_futures:
            yield pending_futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
