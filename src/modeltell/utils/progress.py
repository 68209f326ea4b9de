"""Progress reporting, through a terminal progress bar or a callback."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextvars import ContextVar
from typing import TypeVar

ItemT = TypeVar("ItemT")

# Receives the step's label, the number of completed items, and the total if it is known.
ProgressCallback = Callable[[str, int, int | None], None]

# If set, progress is reported to this callback and no progress bar is shown.
progress_callback: ContextVar[ProgressCallback] = ContextVar("progress_callback")


def track_progress(
    items: Iterable[ItemT], label: str, total: int | None = None, unit: str = "samples"
) -> Iterable[ItemT]:
    """Wrap `items` so that iterating over them reports progress.

    Without a `progress_callback`, a progress bar appears after one second if stderr is a terminal.

    Args:
        items: The items to iterate over.
        label: The name of the step.
        total: The number of items, for an iterable that has no length.
        unit: The plural noun in which the progress bar shows its rate.
    """
    if callback := progress_callback.get(None):
        item_count = len(items) if isinstance(items, Sized) else total
        return _iter_with_callback(items, label, item_count, callback)
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    progress_bar: Iterable[ItemT] = tqdm(
        items, desc=label, total=total, leave=False, unit=f" {unit}", delay=1
    )
    return progress_bar


def _iter_with_callback(
    items: Iterable[ItemT], label: str, total: int | None, callback: ProgressCallback
) -> Iterator[ItemT]:
    callback(label, 0, total)
    for completed_count, item in enumerate(items, 1):
        yield item
        callback(label, completed_count, total)
