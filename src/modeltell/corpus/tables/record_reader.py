"""Readers for rows that are Python objects: lists of records and Hugging Face datasets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from modeltell.corpus.tables.arrow_reader import convert_cell, decode_class_labels
from modeltell.corpus.tables.table import InputTable, iter_chunks, make_table
from modeltell.errors import ModeltellError


def is_dataset(item: object) -> bool:
    """Return whether `item` is a Hugging Face dataset, without importing that library."""
    return hasattr(item, "features") and hasattr(item, "column_names")


def read_records(records: Iterable[Mapping[Any, Any]]) -> Iterator[InputTable]:
    """Yield records as chunks of a table. A field that a record lacks is an empty cell."""
    field_names: dict[Any, None] = {}
    first_row_number = 1
    for rows in iter_chunks(records, _estimate_record_size):
        field_names |= dict.fromkeys(name for row in rows for name in row)
        columns = [
            (str(name), [convert_cell(row.get(name)) for row in rows]) for name in field_names
        ]
        row_numbers = range(first_row_number, first_row_number + len(rows))
        yield make_table(columns, row_numbers, row_number_unit="record")
        first_row_number += len(rows)


def read_dataset(dataset: Any) -> Iterator[InputTable]:
    """Yield the rows of a Hugging Face dataset in chunks, with class names for class indices.

    Images stay encoded, which saves memory and preserves their metadata.
    """
    features = dict(dataset.features or {})
    if hasattr(dataset, "with_format"):
        dataset = dataset.with_format(None)
    for column, feature in features.items():
        if getattr(feature, "decode", None) is True:
            dataset = dataset.cast_column(column, replace(feature, decode=False))
    class_names_by_column = {
        column: feature.names for column, feature in features.items() if hasattr(feature, "names")
    }
    for chunk in read_records(dataset):
        decode_class_labels(chunk, class_names_by_column)
        yield chunk


def convert_mapping_to_records(mapping: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    """Return the rows of a mapping from column names to lists, or else the mapping as one record.

    Raises:
        ModeltellError: If the mapping holds the splits of a dataset, or columns of unequal length.
    """
    values = list(mapping.values())
    if any(map(is_dataset, values)):
        raise ModeltellError(
            f"a dataset with the splits {', '.join(map(str, mapping))}",
            hint=f"select one, as in dataset[{next(iter(mapping))!r}]",
        )
    if not all(isinstance(value, list | tuple) or getattr(value, "ndim", 0) for value in values):
        return [mapping]
    if len(set(map(len, values))) > 1:
        lengths = ", ".join(f"{name}: {len(cells):,}" for name, cells in mapping.items())
        raise ModeltellError(f"columns of unequal length ({lengths})")
    return [dict(zip(mapping, row, strict=True)) for row in zip(*values, strict=True)]


def _estimate_record_size(record: Mapping[Any, Any]) -> int:
    """Return the total length of the strings and bytes in a record and its nested records."""
    return sum(
        len(value) if isinstance(value, str | bytes) else _estimate_record_size(value)
        for value in record.values()
        if isinstance(value, str | bytes | dict)
    )
