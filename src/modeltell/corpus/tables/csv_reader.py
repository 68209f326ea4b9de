"""A reader for delimited text that detects the delimiter, the header row and the TSV dialect."""

import csv
import io
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from typing import NamedTuple, TextIO

from modeltell.corpus.limits import MAX_TABLE_BYTES
from modeltell.corpus.streams import iter_lines
from modeltell.corpus.tables.grid_parser import (
    HEADER_SEARCH_ROW_COUNT,
    GridRow,
    InvalidRow,
    NumberedRows,
    count_known_columns,
    count_nonblank_cells,
    estimate_row_size,
    find_header_index,
    parse_data_rows,
)
from modeltell.corpus.tables.table import MAX_BUFFERED_CHUNKS, InputTable, iter_chunks
from modeltell.errors import ModeltellError
from modeltell.messages import Message

DELIMITERS = ",;\t|"
# The ASCII unit separator does not occur in ordinary text, so each row stays a single cell.
SINGLE_COLUMN_DELIMITER = "\x1f"
SNIFF_CHARACTERS = 500_000
MIN_USUAL_WIDTH_SHARE = 0.25
QUOTED_CONTEXT_LENGTH = 20


class _LayoutScore(NamedTuple):
    """How well a delimiter fits a file. Scores compare field by field, in this order."""

    known_column_count: int
    has_multiple_columns: bool
    consistent_row_count: int  # The rows that have as many cells as the header.
    column_count: int


class _Layout(NamedTuple):
    delimiter: str
    header_index: int
    score: _LayoutScore
    usual_width: int  # The fewest cells that a good share of the data rows have.


def read_delimited_text(file: TextIO, extra_column_names: Collection[str]) -> Iterator[InputTable]:
    """Return the rows of a CSV or TSV file in chunks.

    Args:
        file: A seekable text stream.
        extra_column_names: Normalized names that identify the header, besides the known ones.
    """
    csv.field_size_limit(MAX_TABLE_BYTES)
    leading_text = file.read(SNIFF_CHARACTERS) + file.readline(MAX_TABLE_BYTES)
    leading_lines = list(io.StringIO(leading_text, newline=""))
    layouts = [
        _evaluate_delimiter(leading_lines, delimiter, extra_column_names)
        for delimiter in DELIMITERS
    ]
    best_layout = max(layouts, key=lambda layout: layout.score)
    if best_layout.delimiter == "\t":
        rows = _read_tsv_rows(file, best_layout.header_index)
    else:
        rows = _iter_rows_marking_shifts(iter_lines(file), best_layout)
    return parse_data_rows(rows, best_layout.header_index, row_number_unit="line")


def _evaluate_delimiter(
    lines: list[str], delimiter: str, extra_column_names: Collection[str]
) -> _Layout:
    """Parse the first rows with `delimiter`, find the header, and score the result."""
    rows: list[GridRow] = []
    with suppress(ModeltellError):  # The rows before a syntax error are still scored.
        numbered_rows = _iter_csv_rows(lines, delimiter, is_strict=False)
        for _, row in islice(numbered_rows, HEADER_SEARCH_ROW_COUNT):
            rows.append(row)
    header_index = find_header_index(rows, extra_column_names)
    header = rows[header_index] if rows else []
    score = _LayoutScore(
        known_column_count=count_known_columns(header, extra_column_names),
        has_multiple_columns=len(header) > 1,
        consistent_row_count=sum(len(row) == len(header) for row in rows[header_index:]),
        column_count=len(header),
    )
    if not score.has_multiple_columns:
        delimiter = SINGLE_COLUMN_DELIMITER
    widths = [len(row) for row in rows[header_index + 1 :] if count_nonblank_cells(row)]
    usual_widths = [
        width
        for width, row_count in Counter(widths).items()
        if row_count >= MIN_USUAL_WIDTH_SHARE * len(widths)
    ]
    return _Layout(delimiter, header_index, score, min([len(header), *usual_widths]))


def _iter_rows_marking_shifts(lines: Iterable[str], layout: _Layout) -> NumberedRows:
    """Yield the rows, with an `InvalidRow` for each that an unquoted delimiter has shifted.

    Such a row can fit the header if its last cells are empty or omitted. It is recognized by having
    more cells than usual, and a delimiter that is followed by a space, as in prose, in a file whose
    header has none.
    """
    row_lines: list[str] = []

    def iter_recorded_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    separator = f"{layout.delimiter} "
    is_header_padded = True
    rows = _iter_csv_rows(iter_recorded_lines(), layout.delimiter)
    for row_index, (line_number, row) in enumerate(rows):
        if row_index == layout.header_index:
            is_header_padded = separator in "".join(row_lines)
        elif len(row) > layout.usual_width and not is_header_padded:
            row = _mark_shifted_row(row, "".join(row_lines), separator)
        row_lines.clear()
        yield line_number, row


def _mark_shifted_row(row: GridRow, row_text: str, separator: str) -> GridRow:
    """Return an `InvalidRow` if `separator` joins two unquoted cells in the row's source text."""
    for left, right in pairwise(row):
        if left and right and f"{left}{separator}{right}" in row_text:
            context = left[-QUOTED_CONTEXT_LENGTH:] + separator + right[:QUOTED_CONTEXT_LENGTH]
            delimiter_name = "comma" if separator.startswith(",") else "delimiter"
            problem = Message(
                f"the unquoted {delimiter_name} in '{context}' shifts the row's cells",
                hint="quote cells that contain the delimiter",
            )
            return InvalidRow(row, problem)
    return row


def _read_tsv_rows(file: TextIO, header_index: int) -> NumberedRows:
    """Return the rows of a tab-separated file, in whichever of two dialects parses all of it.

    The first dialect quotes cells as CSV does. In the second, a quote is an ordinary character,
    and all non-empty rows must have the same number of cells.
    """
    try:
        chunks = iter_chunks(_iter_csv_rows(iter_lines(file), "\t"), estimate_row_size)
        last_chunks = deque(chunks, maxlen=MAX_BUFFERED_CHUNKS + 1)
    except ModeltellError:
        rows = islice(_iter_unquoted_tsv_rows(file), header_index, None)
        row_widths = {len(row) for row in rows if any(row)}
        if len(row_widths) > 1:
            raise
        return enumerate(_iter_unquoted_tsv_rows(file), start=1)
    if len(last_chunks) <= MAX_BUFFERED_CHUNKS:  # No chunk was discarded.
        return chain.from_iterable(last_chunks)
    return _iter_csv_rows(iter_lines(file), "\t")


def _iter_unquoted_tsv_rows(file: TextIO) -> Iterator[GridRow]:
    return (line.rstrip("\r\n").split("\t") for line in iter_lines(file))


def _iter_csv_rows(lines: Iterable[str], delimiter: str, is_strict: bool = True) -> NumberedRows:
    """Yield each row with the number of the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
    line_number = 1
    try:
        for row in reader:
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise ModeltellError(
            f"line {line_number}: a quote is not closed where its cell ends",
            hint='write a quote inside a quoted cell as ""',
        ) from error
