"""Readers for columnar data: Parquet and Arrow IPC files, and pandas and Polars data frames."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from modeltell.corpus.image_arrays import convert_array_to_image, is_multidimensional_array
from modeltell.corpus.limits import MAX_TABLE_BYTES
from modeltell.corpus.streams import check_stream_size, make_size_limit_error
from modeltell.corpus.tables.table import (
    CHUNK_BYTES,
    InputTable,
    check_table_size,
    drop_blank_columns,
    make_table,
)
from modeltell.corpus.tables.uncompressed_size import read_feather_size, read_parquet_size
from modeltell.corpus.text_normalization import escape_surrogates, normalize_column_name
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    import polars as pl

PARQUET_MAGIC = b"PAR1"
ARROW_MAGIC = b"ARROW1"
# A Parquet file within both of these limits is read in one batch, even when streaming.
MAX_UNBATCHED_BYTES = 24_000_000  # uncompressed
MAX_UNBATCHED_ROWS = 20_000
MAX_BATCH_ROWS = 512
CORRUPT_PARQUET_MESSAGE = "a corrupt Parquet file"


def is_dataframe(item: object) -> bool:
    """Return whether `item` is a pandas or Polars data frame, without importing either library."""
    return any(base.__name__ in ("DataFrame", "LazyFrame") for base in type(item).__mro__)


def convert_dataframe_to_table(frame: Any) -> InputTable:
    """Convert a pandas or Polars data frame. A named pandas index becomes a column."""
    if hasattr(frame, "lazy"):
        return drop_blank_columns(_convert_polars_frame(frame.lazy().collect()))
    return drop_blank_columns(_convert_pandas_frame(frame))


def read_arrow(stream: IO[bytes]) -> InputTable:
    """Read an Arrow IPC (Feather) file into memory."""
    import polars as pl

    check_stream_size(stream)
    content = stream.read()
    lazy_frame = pl.scan_ipc(content)
    lazy_frame.collect_schema()  # Polars reports a corrupt footer more clearly.
    return _convert_polars_frame(_collect_within_limits(lazy_frame, read_feather_size(content)))


def read_parquet(stream: IO[bytes], is_streaming: bool) -> Iterator[InputTable]:
    """Yield the rows of a Parquet file, in batches if `is_streaming` and the file is large.

    Hugging Face class indices are replaced with the class names in the file's metadata.
    """
    # Polars memory-maps an uncompressed file, but needs any other stream as bytes.
    file: IO[bytes] | bytes = stream
    if not isinstance(stream, io.BufferedReader):
        check_stream_size(stream)
        file = stream.read()
    try:
        yield from _iter_parquet_chunks(file, is_streaming)
    except BaseException as error:
        # Each Rust extension defines its own `PanicException`, which is not an `Exception`.
        if type(error).__name__ != "PanicException":
            raise
        raise ModeltellError(CORRUPT_PARQUET_MESSAGE) from error


def _iter_parquet_chunks(file: IO[bytes] | bytes, is_streaming: bool) -> Iterator[InputTable]:
    import polars as pl

    lazy_frame = pl.scan_parquet(file)
    row_count = lazy_frame.select(pl.len()).collect().item()
    stream = io.BytesIO(file) if isinstance(file, bytes) else file
    byte_count = read_parquet_size(stream)
    dataset_metadata = json.loads(pl.read_parquet_metadata(file).get("huggingface", "{}"))
    class_names_by_column = {
        column: feature["names"]
        for column, feature in dataset_metadata.get("info", {}).get("features", {}).items()
        if isinstance(feature, dict) and "names" in feature
    }
    frames: Iterable[pl.DataFrame]
    if is_streaming and (byte_count > MAX_UNBATCHED_BYTES or row_count > MAX_UNBATCHED_ROWS):
        batch_size = min(MAX_BATCH_ROWS, 1 + CHUNK_BYTES * row_count // max(1, byte_count))
        frames = _iter_parquet_batches(stream, batch_size)
    else:
        frames = [_collect_within_limits(lazy_frame, byte_count)]

    row_offset = 0
    for frame in frames:
        table = _convert_polars_frame(frame, row_offset)
        decode_class_labels(table, class_names_by_column)
        yield table
        row_offset += len(frame)
    if row_offset != row_count:
        raise ModeltellError(CORRUPT_PARQUET_MESSAGE)


def _collect_within_limits(lazy_frame: pl.LazyFrame, uncompressed_size: int) -> pl.DataFrame:
    """Load all rows, or raise `ModeltellError` if they exceed the limits on a table in memory."""
    import polars as pl

    if uncompressed_size > MAX_TABLE_BYTES:
        raise make_size_limit_error(MAX_TABLE_BYTES)
    row_count = lazy_frame.select(pl.len()).collect().item()
    check_table_size(row_count, len(lazy_frame.collect_schema()))
    frame = lazy_frame.collect()
    if sum(map(_count_expanded_bytes, frame)) > MAX_TABLE_BYTES:
        raise make_size_limit_error(MAX_TABLE_BYTES)
    return frame


def _count_expanded_bytes(series: pl.Series) -> int:
    """Return the size of a column's strings and bytes as Python objects.

    Polars stores a repeated value once, but conversion to Python makes a copy for each cell.
    """
    import polars as pl

    if series.dtype == pl.Struct:
        return sum(map(_count_expanded_bytes, series.struct.unnest()))
    if series.dtype.is_nested():
        return _count_expanded_bytes(series.explode())
    if series.dtype == pl.Binary:
        sizes = series.bin.size()
    elif series.dtype == pl.String:
        sizes = series.str.len_bytes()
    elif series.dtype in (pl.Categorical, pl.Enum):
        sizes = series.cat.len_bytes()
    else:
        return 0
    return int(sizes.cast(pl.Int64).sum())


def _iter_parquet_batches(stream: IO[bytes], batch_size: int) -> Iterator[pl.DataFrame]:
    """Read page by page with arro3. Polars loads a full row group, which can be the entire file."""
    import arro3.io
    import polars as pl

    return map(pl.DataFrame, arro3.io.read_parquet(stream, batch_size=batch_size))


def decode_class_labels(
    table: InputTable, class_names_by_column: Mapping[str, Sequence[str]]
) -> None:
    """Replace the indices in Hugging Face `ClassLabel` columns with class names, in place."""
    for name, class_names in class_names_by_column.items():
        column = normalize_column_name(name)
        if column in table.columns:
            names_by_index = {str(index): name for index, name in enumerate(class_names)}
            table.columns[column] = [names_by_index.get(cell) for cell in table.columns[column]]


def _convert_pandas_frame(frame: Any) -> InputTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = []
    for name, series in frame.items():
        cells = [
            None if is_missing else convert_cell(value)
            for value, is_missing in zip(series, series.isna(), strict=True)
        ]
        columns.append((str(name), cells))
    return make_table(columns, row_numbers=range(1, len(frame) + 1))


def _convert_polars_frame(frame: pl.DataFrame, row_offset: int = 0) -> InputTable:
    """Convert a frame whose first row follows `row_offset` earlier rows of the same file."""
    columns = [(series.name, _convert_polars_series(series)) for series in frame]
    return make_table(columns, row_numbers=range(row_offset + 1, row_offset + len(frame) + 1))


def _convert_polars_series(series: pl.Series) -> list[Any]:
    import polars as pl

    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        return [convert_cell(value) for value in series.to_list()]
    if series.dtype.is_float():
        series = series.fill_nan(None)
    return series.cast(str).to_list()


def convert_cell(value: Any) -> Any:
    """Convert a scalar to a string, a missing value to None, and an array of pixels to an image.

    Bytes, lists, dicts and PIL images are unchanged.
    """
    if isinstance(value, str):
        return escape_surrogates(str(value))
    if is_multidimensional_array(value):
        try:
            return convert_array_to_image(value)
        except ModeltellError as error:  # It is reported only if the column holds the content.
            return error
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bytes | list | dict) or hasattr(value, "getpixel"):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    return str(value).lower() if isinstance(value, bool) else escape_surrogates(str(value))
