"""Keeping the sample IDs of several tables distinct, while their rows are streamed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from modeltell.corpus.sample import Sample

# These bound the memory. IDs that repeat across tables, such as row numbers, do so from the start.
MAX_RECORDED_ID_COUNT = 100_000
MIN_RECORDED_IDS_PER_TABLE = 1_000


class TableIdRegistry:
    """The IDs of the tables that have been read so far."""

    def __init__(self) -> None:
        self._recorded_ids: set[str] = set()

    def make_distinct(self, table_name: str, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Yield a table's samples, with IDs such as `b.csv:1` once one repeats an earlier table's.

        IDs that no other table has are unchanged, so results can be joined to sharded data.
        """
        max_count = max(MIN_RECORDED_IDS_PER_TABLE, MAX_RECORDED_ID_COUNT - len(self._recorded_ids))
        new_ids: set[str] = set()
        has_collision = False
        for sample in samples:
            has_collision = has_collision or sample.id in self._recorded_ids
            if has_collision and not sample.id.startswith(table_name):
                sample = replace(sample, id=f"{table_name}:{sample.id}")
            elif len(new_ids) < max_count:
                new_ids.add(sample.id)
            yield sample
        self._recorded_ids |= new_ids
