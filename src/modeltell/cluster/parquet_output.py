"""Writes attributions as a directory of Parquet part files, locally or in an object store."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from modeltell.attribution.results import Attribution
from modeltell.cluster.object_store import ObjectStorePath
from modeltell.errors import ModeltellError
from modeltell.messages import format_with_flags
from modeltell.utils.files import atomic_write

PART_FILE_ROW_COUNT = 100_000
# The name that Spark and Hadoop use, which readers of Parquet directories know to skip.
SUCCESS_MARKER_FILENAME = "_SUCCESS"


def build_attribution_table(attributions: Iterable[Attribution], sources: Sequence[str]) -> Any:
    """Convert attributions to a PyArrow table with the fields of `Attribution.to_dict`.

    Fields that have no column in the schema are stored as a JSON object in the `details` column.
    Parameters in `reason` are spelled as flags, as in the JSON Lines and CSV outputs.
    """
    import pyarrow as pa

    segment_type = pa.struct(
        {
            **dict.fromkeys(("start", "end"), pa.int64()),
            **dict.fromkeys(("authorship", "source", "family"), pa.string()),
        }
    )
    schema = pa.schema(
        {
            **dict.fromkeys(("id", "verdict", "source"), pa.string()),
            "candidates": pa.list_(pa.string()),
            **dict.fromkeys(("family", "authorship"), pa.string()),
            "false_positive_rate": pa.float64(),
            "segments": pa.list_(segment_type),
            "probabilities": pa.struct([(source, pa.float64()) for source in sources]),
            "any_model": pa.float64(),
            **dict.fromkeys(("reason", "reason_code", "disagreement", "details"), pa.string()),
        }
    )
    column_names = set(schema.names)
    records = [attribution.to_dict() for attribution in attributions]
    for record in records:
        if reason := record.get("reason"):
            record["reason"] = format_with_flags(reason)
        if details := {name: value for name, value in record.items() if name not in column_names}:
            record["details"] = orjson.dumps(details).decode()
    return pa.Table.from_pylist(records, schema)


def prepare_output_directory(output: str | os.PathLike[str]) -> Path | ObjectStorePath:
    """Validate the output location before any work starts, and create it if it is local.

    Raises:
        ModeltellError: A local directory is not writable, or the location is not empty, in which
            case new rows would be mixed with old ones.
    """
    remote_path = ObjectStorePath.from_uri(output)
    if remote_path:
        has_content = remote_path.is_object() or any(remote_path.iter_objects())
    else:
        Path(output).mkdir(parents=True, exist_ok=True)
        if not os.access(output, os.W_OK):
            raise ModeltellError(f"{output}: no permission to write to the output directory")
        has_content = any(Path(output).iterdir())
    if has_content:
        raise ModeltellError(
            f"{output}: the output directory is not empty", hint="pass a new or empty directory"
        )
    return remote_path or Path(output)


def write_part_files(tables: Iterable[Any], output_directory: Path | ObjectStorePath) -> None:
    """Write the tables in order, in files of about `PART_FILE_ROW_COUNT` rows, then the marker."""
    buffered_tables: list[Any] = []
    buffered_row_count = 0
    part_index = 0
    for table in tables:
        if buffered_row_count >= PART_FILE_ROW_COUNT:
            _write_part_file(buffered_tables, output_directory, part_index)
            buffered_tables, buffered_row_count = [], 0
            part_index += 1
        buffered_tables.append(table)
        buffered_row_count += len(table)
    _write_part_file(buffered_tables, output_directory, part_index)
    _write_file(output_directory / SUCCESS_MARKER_FILENAME, b"")


def _write_part_file(
    tables: list[Any], output_directory: Path | ObjectStorePath, part_index: int
) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    buffer = pa.BufferOutputStream()
    parquet.write_table(pa.concat_tables(tables), buffer, compression="zstd")
    _write_file(output_directory / f"part-{part_index:06}.parquet", buffer.getvalue().to_pybytes())


def _write_file(path: Path | ObjectStorePath, content: bytes) -> None:
    if isinstance(path, ObjectStorePath):
        path.write_bytes(content)
    else:
        with atomic_write(path) as file:
            file.write(content)
