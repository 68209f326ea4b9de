"""A bounded store for the results and drafts that pages refer to by ID."""

import threading
from typing import Generic, TypeVar

ItemT = TypeVar("ItemT")


class RecentItems(Generic[ItemT]):
    """A thread-safe mapping that retains the `max_count` items that were stored last."""

    def __init__(self, max_count: int) -> None:
        self.max_count = max_count
        self._items: dict[str, ItemT] = {}
        self._lock = threading.Lock()

    def get_item(self, item_id: str) -> ItemT | None:
        return self._items.get(item_id)

    def list_items(self) -> list[ItemT]:
        """Return the items, newest first."""
        with self._lock:
            return list(reversed(self._items.values()))

    def store_item(self, item_id: str, item: ItemT) -> None:
        """Store `item` as the newest, and evict the oldest if there are too many."""
        with self._lock:
            self._items.pop(item_id, None)
            self._items[item_id] = item
            if len(self._items) > self.max_count:
                del self._items[next(iter(self._items))]

    def delete_item(self, item_id: str) -> None:
        with self._lock:
            self._items.pop(item_id, None)
