"""Applies the library's reader to uploaded files. A table may refer only to files of its upload."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.sample_ids import TableIdRegistry
from modeltell.corpus.streams import get_format_suffix
from modeltell.corpus.tables.column_roles import ReadOptions, validate_column_overrides
from modeltell.corpus.tables.loader import TABLE_SUFFIXES
from modeltell.corpus.text_encoding import DEFAULT_ENCODING, use_encoding
from modeltell.errors import ModeltellError
from modeltell.web.error_messages import format_log_record
from modeltell.web.uploads.upload import Upload


@contextmanager
def use_upload_context(upload: Upload) -> Iterator[None]:
    """Apply the form's `encoding`, and word the reader's errors and warnings for the client."""
    encoding = upload.get_field("encoding") or DEFAULT_ENCODING
    with upload.translate_errors(), _capture_reader_warnings(upload), use_encoding(encoding):
        yield


def make_read_options(
    upload: Upload, kind: SampleKind | None, requires_source: bool, input_name: str
) -> ReadOptions:
    """Return the options for one input, from the fields `columns` and `columns:INPUT_NAME`."""
    columns = {}
    for field_name in ("columns", f"columns:{input_name}"):
        for assignment in upload.get_list_field(field_name):
            role, separator, column = assignment.partition("=")
            if not separator:
                raise ModeltellError(
                    f"the field 'columns' must have the form ROLE=NAME, such as text={role}"
                )
            columns[role] = column
    return ReadOptions(
        kind=kind,
        requires_source=requires_source,
        column_overrides=validate_column_overrides(columns),
        allows_mixed_kinds=kind is None and not requires_source,
        resolve_path=_resolve_absolute_path,
    )


def is_table_file(path: Path) -> bool:
    return get_format_suffix(path) in TABLE_SUFFIXES or path.suffix.lower() == ".zip"


def get_sample_path(sample: Sample) -> Path | None:
    """Return the lexically normalized path of the file that `sample` refers to, if any."""
    return Path(os.path.normpath(sample.content)) if isinstance(sample.content, Path) else None


def check_inside_upload(upload: Upload, input_path: Path, samples: Iterable[Sample]) -> None:
    """Raise `ModeltellError` if a sample of an input refers to a file outside `upload`.

    Call this before the samples are loaded. The check is lexical, so that its outcome does not
    reveal which files exist on the server.
    """
    for sample in samples:
        path = get_sample_path(sample)
        if path and not path.is_relative_to(upload.directory):
            raise ModeltellError(
                f"{input_path}: names a file outside the upload, in the row '{sample.id}'",
                hint="upload the files with the table, and give paths relative to it",
            )


def merge_input_samples(samples_by_input: Mapping[str, list[Sample]]) -> list[Sample]:
    """Concatenate the inputs' samples, with distinct IDs as on the command line."""
    registry = TableIdRegistry()
    return [
        sample
        for name, samples in samples_by_input.items()
        for sample in registry.make_distinct(name, samples)
    ]


def strip_upload_directory(sample: Sample, upload: Upload) -> Sample:
    """Return `sample` with its ID and its problem as the client should see them.

    Its mask is dropped, because that path is not confined to the upload, and no page needs it.
    """
    problem = sample.problem and upload.format_message(sample.problem)
    return replace(sample, id=upload.strip_directory(sample.id), problem=problem, mask=None)


def _resolve_absolute_path(cell: str) -> Path | None:
    """Keep the reader from probing an absolute path, which on Windows can name another host."""
    return Path(cell) if PureWindowsPath(cell.strip()).anchor else None


@contextmanager
def _capture_reader_warnings(upload: Upload) -> Iterator[None]:
    """Divert the library's log records of this thread from the terminal to `upload.warnings`."""
    thread_id = threading.get_ident()
    logger = logging.getLogger("modeltell")

    def filter_record(record: logging.LogRecord) -> bool:
        if record.thread != thread_id:
            return True
        warning = upload.strip_directory(format_log_record(record))
        if warning not in upload.warnings:
            upload.warnings.append(warning)
        return False

    logger.addFilter(filter_record)
    try:
        yield
    finally:
        logger.removeFilter(filter_record)
