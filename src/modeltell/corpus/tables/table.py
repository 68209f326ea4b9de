"""The columnar in-memory table that every format reader produces, and operations on it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from modeltell.corpus.limits import MAX_TABLE_CELLS, MAX_TABLE_ROWS
from modeltell.corpus.tables.column_names import KNOWN_COLUMN_NAMES
from modeltell.corpus.text_normalization import normalize_column_name
from modeltell.errors import ModeltellError

RowT = TypeVar("RowT")

CHUNK_ROW_COUNT = 2_000
CHUNK_BYTES = 2_000_000
MAX_BUFFERED_CHUNKS = 8  # A table with no more chunks is kept in memory instead of being reread.


@dataclass
class InputTable:
    """A table, or a chunk of its rows, independent of the file format.

    Attributes:
        columns: The cells of each column, by normalized column name. A cell is a `str`, bytes, a
            PIL image, a list, a dict, None, or the error for an array that is not an image.
        row_numbers: The 1-based position of each row in the file, for error messages.
        row_number_unit: What `row_numbers` counts: `row`, `line` or `record`.
        row_errors: The error message of each row that could not be parsed, by row index.
        empty_row_count: The number of blank rows that were removed.
        title_row_count: The number of non-blank rows above the header.
        renamed_columns: The original normalized name of each column that got a generated key
            because its name is empty or a duplicate.
    """

    columns: dict[str, list[Any]] = field(default_factory=dict)
    row_numbers: Sequence[int] = ()
    row_number_unit: str = "row"
    row_errors: dict[int, str] = field(default_factory=dict)
    empty_row_count: int = 0
    title_row_count: int = 0
    renamed_columns: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def format_row_location(self, index: int) -> str:
        """Return a row's position in the file, such as `line 12`."""
        return f"{self.row_number_unit} {self.row_numbers[index]}"

    def check_row_errors(self) -> None:
        """Raise the error of the first row that could not be parsed, if there is one."""
        if self.row_errors:
            index, message = next(iter(self.row_errors.items()))
            raise ModeltellError(message).add_prefix(f"{self.format_row_location(index)}: ")

    def get_column_strings(self, column: str) -> list[str | None]:
        """Return a column's cells as strings. Lists and dicts become JSON, and images None."""
        return [
            cell if cell is None or isinstance(cell, str) else _serialize_cell(cell)
            for cell in self.columns[column]
        ]

    def select_rows(self, indices: Sequence[int]) -> InputTable:
        return replace(
            self,
            columns={key: [cells[i] for i in indices] for key, cells in self.columns.items()},
            row_numbers=[self.row_numbers[i] for i in indices],
            row_errors={
                new_index: self.row_errors[old_index]
                for new_index, old_index in enumerate(indices)
                if old_index in self.row_errors
            },
        )

    def select_columns(self, keys: Iterable[str]) -> InputTable:
        """Return a table with exactly these columns. A missing column is filled with None."""
        columns = {key: self.columns.get(key) or [None] * len(self) for key in keys}
        return replace(self, columns=columns)


def make_table(
    columns: Iterable[tuple[str, list[Any]]],
    row_numbers: Sequence[int],
    row_number_unit: str = "row",
    row_errors: dict[int, str] | None = None,
) -> InputTable:
    """Build a table from `(name, cells)` pairs, with normalized names and without blank rows."""
    table = InputTable(
        row_numbers=row_numbers, row_number_unit=row_number_unit, row_errors=row_errors or {}
    )
    for column_number, (name, cells) in enumerate(columns, start=1):
        key = normalized_name = normalize_column_name(name)
        if not key or key in table.columns:
            key = f"{normalized_name or 'column'}_{column_number}"
            table.renamed_columns[key] = normalized_name
        table.columns[key] = cells
    return _drop_blank_rows(table)


def drop_blank_columns(table: InputTable) -> InputTable:
    """Remove the blank columns whose name is empty or a duplicate.

    `table` must represent all rows, because a column can be blank in only some chunks.

    Raises:
        ModeltellError: If two columns have the same known name and different cells.
    """
    blank_keys = set()
    for key, original_name in table.renamed_columns.items():
        cells = table.columns[key]
        if all(map(is_blank, cells)):
            blank_keys.add(key)
        elif original_name in KNOWN_COLUMN_NAMES and cells != table.columns[original_name]:
            raise ModeltellError(f"two columns are named '{original_name}'", hint="rename one")
    remaining_keys = [key for key in table.columns if key not in blank_keys]
    return replace(table.select_columns(remaining_keys), renamed_columns={})


def concatenate_tables(tables: Iterable[InputTable]) -> InputTable:
    """Stack tables vertically. The result has the union of their columns.

    Raises:
        ModeltellError: As soon as the result would exceed the limit on rows or cells.
    """
    row_numbers: list[int] = []
    combined = InputTable(row_numbers=row_numbers)
    for table in tables:
        row_offset = len(row_numbers)
        keys = combined.columns | table.columns
        check_table_size(row_offset + len(table), len(keys))
        for key, cells in table.select_columns(keys).columns.items():
            if key not in combined.columns:
                combined.columns[key] = [None] * row_offset
            combined.columns[key] += cells
        for index, message in table.row_errors.items():
            combined.row_errors[row_offset + index] = message
        row_numbers.extend(table.row_numbers)
        combined.row_number_unit = table.row_number_unit
        combined.empty_row_count += table.empty_row_count
        combined.title_row_count += table.title_row_count
        combined.renamed_columns |= table.renamed_columns
    return combined


def iter_chunks(rows: Iterable[RowT], estimate_size: Callable[[RowT], int]) -> Iterator[list[RowT]]:
    """Group rows into chunks that end at `CHUNK_ROW_COUNT` rows or `CHUNK_BYTES` of size.

    There is always a last chunk, which may be empty.
    """
    chunk, chunk_size = [], 0
    for row in rows:
        chunk.append(row)
        chunk_size += estimate_size(row)
        if len(chunk) >= CHUNK_ROW_COUNT or chunk_size >= CHUNK_BYTES:
            yield chunk
            chunk, chunk_size = [], 0
    yield chunk


def check_table_size(row_count: int, column_count: int) -> None:
    """Raise `ModeltellError` if a table of this shape is too large to load into memory."""
    if row_count > MAX_TABLE_ROWS or row_count * column_count > MAX_TABLE_CELLS:
        raise ModeltellError(
            f"larger than the limit of {MAX_TABLE_ROWS:,} rows or {MAX_TABLE_CELLS:,} cells",
            hint="split it",
        )


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and (not cell or cell.isspace()))


def _drop_blank_rows(table: InputTable) -> InputTable:
    """Remove and count the rows in which every cell is blank. Rows with an error are retained."""
    all_indices = range(len(table))
    blank_indices = [index for index in all_indices if index not in table.row_errors]
    for cells in table.columns.values():
        blank_indices = [index for index in blank_indices if is_blank(cells[index])]
    if not blank_indices:
        return table
    remaining_indices = sorted(set(all_indices) - set(blank_indices))
    return replace(table.select_rows(remaining_indices), empty_row_count=len(blank_indices))


def _serialize_cell(cell: object) -> str | None:
    try:
        return json.dumps(cell)
    except (TypeError, RecursionError):
        return None
