"""Conversion of the common layouts of a table in a JSON document to a list of records."""

from typing import Any

from modeltell.corpus.tables.column_names import CHAT_COLUMNS, KNOWN_COLUMN_NAMES
from modeltell.corpus.text_normalization import normalize_column_name
from modeltell.errors import ModeltellError

# An object with one of these fields is a sample, even if it also contains a list of objects.
CONTENT_FIELDS = {"text", "path", "output", "content"}
# These fields of a wrapper object apply to each record in its list.
INHERITED_FIELDS = ("model", "generator")


def extract_records(document: Any) -> list[Any]:
    """Return the rows of a decoded JSON document.

    The supported layouts are:

    - A list of records: `[{"text": "a"}]`.
    - pandas' `split` orientation: `{"columns": ["text"], "data": [["a"]]}`.
    - pandas' `columns` orientation: `{"text": {"0": "a"}}`.
    - Records keyed by ID: `{"first": {"text": "a"}}`.
    - A wrapper around one list of records: `{"model": "m", "data": [{"text": "a"}]}`.
    - Columns as lists of equal length: `{"text": ["a"]}`.

    Any other document is a single record.

    Raises:
        ModeltellError: If a wrapper contains several lists of records.
    """
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return [document]
    if _is_split_orientation(document):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]

    known_fields = KNOWN_COLUMN_NAMES.intersection(map(normalize_column_name, document))
    if all(isinstance(value, dict) for value in document.values()):
        if _has_numeric_row_labels(document) or len(known_fields) > 1:
            return _transpose_column_dicts(document)
        if not known_fields:
            return [{"id": record_id} | record for record_id, record in document.items()]

    if not known_fields.isdisjoint(CHAT_COLUMNS):
        return [document]
    if record_list_keys := [key for key, value in document.items() if _is_record_list(value)]:
        if not known_fields.isdisjoint(CONTENT_FIELDS):
            return [document]
        return _unwrap_record_list(document, record_list_keys)
    if _has_equal_length_columns(document):
        rows = zip(*document.values(), strict=True)
        return [dict(zip(document, row, strict=True)) for row in rows]
    return [document]


def _is_split_orientation(document: dict[str, Any]) -> bool:
    return isinstance(document.get("columns"), list) and isinstance(document.get("data"), list)


def _has_numeric_row_labels(columns: dict[str, dict[str, Any]]) -> bool:
    first_column = next(iter(columns.values()))
    return all(label.isdigit() for label in first_column)


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], dict)


def _has_equal_length_columns(document: dict[str, Any]) -> bool:
    if not all(isinstance(value, list) and value for value in document.values()):
        return False
    return len({len(value) for value in document.values()}) == 1


def _transpose_column_dicts(columns: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Convert `{column: {row_label: cell}}` to records, in order of first appearance."""
    row_labels = dict.fromkeys(label for cells in columns.values() for label in cells)
    return [{name: cells.get(label) for name, cells in columns.items()} for label in row_labels]


def _unwrap_record_list(wrapper: dict[str, Any], record_list_keys: list[str]) -> list[Any]:
    if len(record_list_keys) > 1:
        raise ModeltellError(
            f"several lists of records ({', '.join(record_list_keys)})", hint="save one per file"
        )
    defaults = {key: wrapper[key] for key in INHERITED_FIELDS if key in wrapper}
    records = wrapper[record_list_keys[0]]
    return [defaults | record if isinstance(record, dict) else record for record in records]
