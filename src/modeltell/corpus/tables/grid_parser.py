"""Header detection and row parsing for grids of cells, shared by the CSV and Excel readers."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from modeltell.corpus.tables.column_names import KNOWN_COLUMN_NAMES
from modeltell.corpus.tables.table import InputTable, is_blank, iter_chunks, make_table
from modeltell.corpus.text_normalization import normalize_column_name
from modeltell.messages import Message

HEADER_SEARCH_ROW_COUNT = 40
MAX_COLUMN_NAME_LENGTH = 99
CODE_FENCE_ROW = ["```"]  # It ends a table that was copied from a chat, and counts as blank.

GridRow = Sequence[str | None]
NumberedRow = tuple[int, GridRow]  # A row's 1-based position in the file, and its cells.
NumberedRows = Iterator[NumberedRow]


class InvalidRow(list[str | None]):
    """The cells of a row that must not be read, and the `problem` with it."""

    def __init__(self, cells: GridRow, problem: str) -> None:
        super().__init__(cells)
        self.problem = problem


def find_header_index(rows: Sequence[GridRow], extra_column_names: Collection[str]) -> int:
    """Return the index of the header among the first rows of a grid.

    The header is the first row with the largest number of known column names. If no row has any,
    it is the first row that is more than half as wide as the widest, which skips titles. A row's
    width is its number of non-blank cells.
    """
    widths = [count_nonblank_cells(row) for row in rows]
    if not any(widths):
        return 0
    max_width = max(widths)
    first_widest_index = widths.index(max_width)
    known_counts = []
    for index, (row, width) in enumerate(zip(rows, widths, strict=True)):
        known_count = count_known_columns(row, extra_column_names)
        # Below a full-width row, known names are probably values unless they are the majority.
        is_plausible_header = index <= first_widest_index or 2 * known_count > width
        known_counts.append(known_count if is_plausible_header else 0)
    if any(known_counts):
        return known_counts.index(max(known_counts))
    return next(index for index, width in enumerate(widths) if 2 * width > max_width)


def parse_data_rows(
    rows: NumberedRows, header_index: int, row_number_unit: str
) -> Iterator[InputTable]:
    """Yield the rows below the header in chunks. The first chunk counts the title rows."""
    title_row_count = sum(1 for _, row in islice(rows, header_index) if count_nonblank_cells(row))
    _, header_cells = next(rows, (0, ()))
    header = [name or "" for name in header_cells]
    for chunk in iter_chunks(rows, lambda row: len(header) + estimate_row_size(row)):
        table = _build_table_chunk(header, chunk, row_number_unit)
        table.title_row_count = title_row_count
        title_row_count = 0
        yield table


def estimate_row_size(numbered_row: NumberedRow) -> int:
    """Return the number of cells plus the number of characters in a row."""
    _, cells = numbered_row
    return len(cells) + sum(map(len, filter(None, cells)))


def count_nonblank_cells(row: GridRow) -> int:
    return sum(not is_blank(cell) for cell in row)


def count_known_columns(names: Iterable[str | None], extra_column_names: Collection[str]) -> int:
    """Count the distinct names that, once normalized, are known or in `extra_column_names`."""
    normalized_names = {
        normalize_column_name(name)
        for name in names
        if name and len(name) <= MAX_COLUMN_NAME_LENGTH
    }
    return sum(
        name in KNOWN_COLUMN_NAMES or name in extra_column_names for name in normalized_names
    )


def _build_table_chunk(
    header: list[str], numbered_rows: list[NumberedRow], row_number_unit: str
) -> InputTable:
    """Transpose rows into columns. A short row is padded, and a long row gets a row error."""
    column_count = len(header)
    rows = [row for _, row in numbered_rows]
    row_errors: dict[int, str] = {}
    for row_index, row in enumerate(rows):
        if len(row) > column_count and count_nonblank_cells(row[column_count:]):
            row_errors[row_index] = Message(
                f"{len(row)} cells, but the header has {column_count}",
                hint="quote cells that contain the delimiter",
            )
            rows[row_index] = ()
        elif row == CODE_FENCE_ROW and column_count > 1:
            rows[row_index] = ()
        elif isinstance(row, InvalidRow):
            row_errors[row_index] = row.problem
            rows[row_index] = ()
    columns = [
        (name, [(row[index] or None) if index < len(row) else None for row in rows])
        for index, name in enumerate(header)
    ]
    row_numbers = [row_number for row_number, _ in numbered_rows]
    return make_table(columns, row_numbers, row_number_unit, row_errors)
