"""A reader for JSON and JSON Lines tables.

Numbers are read as strings, so that the label `1.10` stays distinct from `1.1`.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

from modeltell.corpus.streams import check_stream_size, iter_lines
from modeltell.corpus.tables.json_layouts import extract_records
from modeltell.corpus.tables.table import InputTable, iter_chunks, make_table
from modeltell.corpus.text_normalization import escape_surrogates, normalize_column_name
from modeltell.errors import ModeltellError
from modeltell.messages import Message

JSON_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)
WHITESPACE_AND_BOM = "\ufeff \t\r\n"
MAX_FIELD_COUNT = 2_000
NESTED_TOO_DEEPLY_MESSAGE = "nested too deeply"


def read_json(file: TextIO, has_json_lines_suffix: bool) -> Iterator[InputTable]:
    """Return the records of a JSON or JSON Lines file in chunks.

    JSON Lines is read incrementally, and an invalid line becomes a row error. Any other file is
    loaded into memory, and invalid JSON in it raises `ModeltellError`.
    """
    if _is_json_lines(file, has_json_lines_suffix):
        record_chunks: Iterable[list[Any]] = (
            [_decode_line(line) if line else {} for line in lines]
            for lines in iter_chunks(_iter_stripped_lines(file), len)
        )
        return _build_table_chunks(record_chunks, row_number_unit="line")
    check_stream_size(file.buffer)
    file.seek(0)
    documents = list(_iter_concatenated_documents(file.read()))
    records = extract_records(documents[0]) if len(documents) == 1 else documents
    # The records are already in memory, so only their number bounds a chunk.
    return _build_table_chunks(iter_chunks(records, lambda _: 0), row_number_unit="record")


def _is_json_lines(file: TextIO, has_json_lines_suffix: bool) -> bool:
    """Return whether the first two non-blank lines are objects. With the suffix, one suffices."""
    first_lines = islice(filter(None, _iter_stripped_lines(file)), 2)
    object_count = sum(isinstance(_decode_line(line), dict) for line in first_lines)
    return object_count >= (1 if has_json_lines_suffix else 2)


def _iter_stripped_lines(file: TextIO) -> Iterator[str]:
    return (line.strip(WHITESPACE_AND_BOM) for line in iter_lines(file))


def _decode_line(line: str) -> Any:
    """Return the value of a line. For invalid JSON, return a `ModeltellError` without raising."""
    try:
        return JSON_DECODER.decode(line)
    except json.JSONDecodeError as error:
        return ModeltellError(_describe_syntax_error(error))
    except RecursionError:
        return ModeltellError(NESTED_TOO_DEEPLY_MESSAGE)


def _iter_concatenated_documents(text: str) -> Iterator[Any]:
    """Yield the JSON values in a text that may contain several in sequence, as jq prints them."""
    position = 0
    while position < len(text):
        if text[position] in WHITESPACE_AND_BOM:
            position += 1
            continue
        try:
            document, position = JSON_DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise ModeltellError(f"line {error.lineno}: {_describe_syntax_error(error)}") from error
        yield document


def _describe_syntax_error(error: json.JSONDecodeError) -> str:
    return f"not valid JSON at column {error.colno}: {error.msg}"


def _build_table_chunks(
    record_chunks: Iterable[list[Any]], row_number_unit: str
) -> Iterator[InputTable]:
    column_names = _ColumnNames()
    first_row_number = 1
    for records in record_chunks:
        columns, row_errors = _transpose_records(records, column_names)
        row_numbers = range(first_row_number, first_row_number + len(records))
        yield make_table(columns.items(), row_numbers, row_number_unit, row_errors)
        first_row_number += len(records)


class _ColumnNames(dict[str, str]):
    """The normalized column name of each field seen so far. A lookup registers a new field."""

    def __missing__(self, field_name: str) -> str:
        if len(self) >= MAX_FIELD_COUNT:
            raise ModeltellError(
                f"more than {MAX_FIELD_COUNT:,} fields", hint="give a list of rows"
            )
        self[field_name] = normalize_column_name(escape_surrogates(field_name))
        return self[field_name]


def _transpose_records(
    records: list[Any], column_names: _ColumnNames
) -> tuple[dict[str, list[Any]], dict[int, str]]:
    """Convert records to columns, including those of earlier chunks. A string is a text record.

    Returns:
        The cells by column name, with None for missing fields, and the errors by row index.
    """
    columns: dict[str, list[Any]] = {name: [] for name in column_names.values()}
    row_errors: dict[int, str] = {}
    for row_index, record in enumerate(records):
        if isinstance(record, str):
            record = {"text": record}
        elif not isinstance(record, dict):
            if record is not None:
                is_syntax_error = isinstance(record, ModeltellError)
                row_errors[row_index] = record.message if is_syntax_error else "not an object"
            continue
        for field_name, cell in record.items():
            name = column_names[field_name]
            cells = columns.setdefault(name, [])
            if len(cells) > row_index:
                row_errors[row_index] = Message(f"two fields are named '{name}'", hint="rename one")
                continue
            if len(cells) < row_index:
                cells.extend([None] * (row_index - len(cells)))
            if isinstance(cell, str):
                cell = escape_surrogates(cell)
            elif isinstance(cell, bool):
                cell = str(cell).lower()
            cells.append(cell)
    for cells in columns.values():
        cells.extend([None] * (len(records) - len(cells)))
    return columns, row_errors
