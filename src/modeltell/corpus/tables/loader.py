"""Format detection and loading for table files.

Compression and binary formats are detected by magic number. The suffix only helps to distinguish
JSON from delimited text. In this module, `extra_column_names` are normalized names that identify
the header row of a CSV file or a sheet, besides the known column names.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from modeltell.corpus.limits import MAX_TABLE_BYTES
from modeltell.corpus.skip_warnings import warn_skipped
from modeltell.corpus.streams import (
    MAX_MAGIC_BYTES,
    OLE_MAGIC,
    ZIP_MAGIC,
    get_format_suffix,
    open_decompressed,
    peek_bytes,
    prefix_errors,
    translate_errors,
)
from modeltell.corpus.tables.arrow_reader import (
    ARROW_MAGIC,
    PARQUET_MAGIC,
    read_arrow,
    read_parquet,
)
from modeltell.corpus.tables.csv_reader import read_delimited_text
from modeltell.corpus.tables.excel_reader import read_workbook
from modeltell.corpus.tables.json_reader import WHITESPACE_AND_BOM, read_json
from modeltell.corpus.tables.table import InputTable, concatenate_tables, drop_blank_columns
from modeltell.corpus.text_encoding import open_text_stream

if TYPE_CHECKING:
    import polars as pl

DELIMITED_SUFFIXES = {".csv", ".tsv", ".tab"}
JSON_LINES_SUFFIXES = {".jsonl", ".ndjson"}
JSON_SUFFIXES = {".json", *JSON_LINES_SUFFIXES}
BINARY_TABLE_SUFFIXES = {".parquet", ".feather", ".xlsx", ".xlsm", ".xls", ".ods"}
TABLE_SUFFIXES = DELIMITED_SUFFIXES | JSON_SUFFIXES | BINARY_TABLE_SUFFIXES
JSON_SNIFF_CHARACTERS = 1000


def read_table_as_dataframe(path: Path, extra_column_names: Collection[str] = ()) -> pl.DataFrame:
    """Read a table, or standard input for `-`, as a Polars frame of nullable strings.

    Column names are normalized, nested cells are serialized as JSON, and skipped rows are logged.

    Raises:
        ModeltellError: If the file or any of its rows is unreadable.
    """
    import polars as pl

    table = load_table(path, extra_column_names)
    with prefix_errors(str(path)):
        table.check_row_errors()
    warn_skipped_rows(table, str(path))
    return pl.DataFrame(
        [pl.Series(name, table.get_column_strings(name), pl.String) for name in table.columns]
    )


def load_table(path: Path, extra_column_names: Collection[str] = ()) -> InputTable:
    """Load a table into memory. The message of a `ModeltellError` starts with the path."""
    with prefix_errors(str(path)):
        return read_full_table(path, extra_column_names)


def read_full_table(
    path: Path, extra_column_names: Collection[str], piped_data: bytes | None = None
) -> InputTable:
    """Concatenate all chunks of a table. The message of a `ModeltellError` omits the path."""
    with translate_errors("table"):
        chunks = iter_table_chunks(path, extra_column_names, piped_data, is_streaming=False)
        return drop_blank_columns(concatenate_tables(chunks))


def iter_table_chunks(
    path: Path, extra_column_names: Collection[str], piped_data: bytes | None, is_streaming: bool
) -> Iterator[InputTable]:
    """Yield the rows of a table in chunks.

    Args:
        path: The table's file.
        extra_column_names: Names that identify the header, besides the known ones.
        piped_data: The content of `path`, if it is a pipe that has already been read.
        is_streaming: Whether the caller discards each chunk. If so, formats that can be read
            incrementally have no size limit.
    """
    file = path if piped_data is None else piped_data
    suffix = get_format_suffix(path)
    max_bytes = None if is_streaming else MAX_TABLE_BYTES
    with translate_errors("table"), open_decompressed(file, max_bytes) as stream:
        leading_bytes = peek_bytes(stream, MAX_MAGIC_BYTES)
        if leading_bytes.startswith(PARQUET_MAGIC):
            yield from read_parquet(stream, is_streaming)
        elif leading_bytes.startswith(ARROW_MAGIC):
            yield read_arrow(stream)
        elif leading_bytes.startswith((ZIP_MAGIC, OLE_MAGIC)):
            yield read_workbook(stream, extra_column_names)
        else:
            with open_text_stream(stream) as text_stream:
                if _is_json(text_stream, suffix):
                    yield from read_json(text_stream, suffix in JSON_LINES_SUFFIXES)
                else:
                    yield from read_delimited_text(text_stream, extra_column_names)


def warn_skipped_rows(table: InputTable, table_name: str) -> None:
    """Log the numbers of title rows and blank rows that were removed from a table."""
    warn_skipped(table_name, table.title_row_count, "row", "above the header")
    warn_skipped(table_name, table.empty_row_count, "row", "with only blank cells")


def _is_json(file: TextIO, suffix: str) -> bool:
    if suffix in DELIMITED_SUFFIXES:
        return False
    leading_text = file.read(JSON_SNIFF_CHARACTERS).lstrip(WHITESPACE_AND_BOM)
    file.seek(0)
    return suffix in JSON_SUFFIXES or leading_text.startswith(("{", "["))
