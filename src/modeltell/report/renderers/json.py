"""Serialization of a study's report as JSON."""

from __future__ import annotations

from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from modeltell.messages import Message, format_with_flags
from modeltell.studies.base import EXCLUDE_FROM_JSON
from modeltell.utils.files import atomic_write

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

JSON_OPTIONS = (
    orjson.OPT_INDENT_2
    | orjson.OPT_SERIALIZE_NUMPY
    | orjson.OPT_APPEND_NEWLINE
    | orjson.OPT_NON_STR_KEYS
)


def write_json(report: DataclassInstance, path: Path) -> None:
    """Write the package version, the report's class name and the report's fields to `path`."""
    record: dict[str, object] = {"modeltell": version("modeltell"), "report": type(report).__name__}
    for field in fields(report):
        if field.metadata != EXCLUDE_FROM_JSON:
            record[field.name] = _format_messages(getattr(report, field.name))
    with atomic_write(path) as file:
        file.write(orjson.dumps(record, option=JSON_OPTIONS))


def _format_messages(value: object) -> object:
    """Spell the parameters of messages, such as the reasons in `skipped_samples`, as flags."""
    if isinstance(value, dict):
        return {key: _format_messages(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_format_messages(item) for item in value]
    return format_with_flags(value) if isinstance(value, Message) else value
