"""A first pass over a streamed table that selects the rows needed to infer its column roles.

Every decision about roles asks whether some row has a property, such as a non-blank cell in one
column or different cells in two. The first row with each property answers that question as the
full table would, so a streamed table gets the same roles as one that is loaded into memory.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, compress, count, islice
from operator import ne
from typing import Any, Self

from modeltell.corpus.tables.chat_parser import (
    extract_first_prompt,
    extract_model_name,
    is_chat_column,
    is_json_list_string,
    parse_json_cell,
)
from modeltell.corpus.tables.column_names import KNOWN_COLUMN_NAMES
from modeltell.corpus.tables.table import (
    MAX_BUFFERED_CHUNKS,
    InputTable,
    concatenate_tables,
    drop_blank_columns,
    is_blank,
)
from modeltell.errors import ModeltellError


@dataclass(frozen=True)
class TableScan:
    """The result of the first pass over a table.

    Attributes:
        schema_rows: The rows that determine the column roles, with the full table's counts of
            skipped rows.
        row_count: The number of rows in the full table.
        chunks: All rows, with the columns of `schema_rows`. It can be iterated only once.
    """

    schema_rows: InputTable
    row_count: int
    chunks: Iterable[InputTable]

    @classmethod
    def from_table(cls, table: InputTable) -> Self:
        """Wrap a table that is already in memory."""
        return cls(schema_rows=table, row_count=len(table), chunks=[table])


def scan_table(read_chunks: Callable[[], Iterator[InputTable]]) -> TableScan:
    """Read a table once in constant memory, which also raises any error in the file up front.

    Args:
        read_chunks: Returns a new iterator over the table's chunks. It is called a second time
            only if there are more than `MAX_BUFFERED_CHUNKS`.
    """
    chunks = read_chunks()
    buffered_chunks = list(islice(chunks, MAX_BUFFERED_CHUNKS + 1))
    if len(buffered_chunks) <= MAX_BUFFERED_CHUNKS:
        return TableScan.from_table(drop_blank_columns(concatenate_tables(buffered_chunks)))

    schema_rows = InputTable()
    row_count = 0
    for chunk in chain(buffered_chunks, chunks):
        schema_rows = _select_schema_rows(concatenate_tables([schema_rows, chunk]))
        row_count += len(chunk)
    schema_rows = drop_blank_columns(schema_rows)
    second_pass = _iter_aligned_chunks(read_chunks(), schema_rows.columns, row_count)
    return TableScan(schema_rows=schema_rows, row_count=row_count, chunks=second_pass)


def _iter_aligned_chunks(
    chunks: Iterable[InputTable], columns: Iterable[str], expected_row_count: int
) -> Iterator[InputTable]:
    """Yield the chunks with exactly `columns`, then raise if the file has lost rows."""
    row_count = 0
    for chunk in chunks:
        row_count += len(chunk)
        yield chunk.select_columns(columns)
    if row_count < expected_row_count:
        raise ModeltellError("became shorter while it was read", hint="run again")


def _select_schema_rows(table: InputTable) -> InputTable:
    """Select the first row with each property that affects the column roles."""
    indices = {min(table.row_errors, default=None)}
    for name, cells in table.columns.items():
        indices.update(_iter_column_schema_indices(name, cells))

    # Two columns with known names are ambiguous only if they differ in some row.
    known_columns = [
        cells
        for name, cells in table.columns.items()
        if table.renamed_columns.get(name, name) in KNOWN_COLUMN_NAMES
    ]
    for first_column, second_column in combinations(known_columns, 2):
        indices.add(_find_first_true(map(ne, first_column, second_column)))
    return table.select_rows(sorted(index for index in indices if index is not None))


def _iter_column_schema_indices(name: str, cells: list[Any]) -> Iterator[int | None]:
    """Yield the index of a column's first cell with each relevant property, or None.

    The properties are being non-blank, being non-blank and not a JSON list, being a conversation
    with a prompt, and being an API response with a model name.
    """
    first_nonblank_index = _find_first_true(not is_blank(cell) for cell in cells)
    if first_nonblank_index is None:
        return
    yield first_nonblank_index
    yield _find_first_true(not is_blank(cell) and not is_json_list_string(cell) for cell in cells)
    if is_chat_column(name):
        chats = map(parse_json_cell, cells)
        yield _find_first_true(
            isinstance(chat, list) and extract_first_prompt(chat) for chat in chats
        )
    if dict in set(map(type, cells)):
        yield _find_first_true(map(extract_model_name, cells))


def _find_first_true(values: Iterable[object]) -> int | None:
    """Return the index of the first true value, if there is one."""
    return next(compress(count(), values), None)
