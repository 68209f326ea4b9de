"""The first stage of reading: expansion of each input into samples, which may refer to files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from glob import has_magic
from itertools import groupby
from pathlib import Path
from typing import Any

from modeltell.corpus.directories import infer_sample_kind, read_directory_samples
from modeltell.corpus.image_arrays import (
    IMAGE_BATCH_DIMENSION_COUNT,
    convert_array_to_image,
    is_multidimensional_array,
)
from modeltell.corpus.sample import Corpus, Sample
from modeltell.corpus.stdin import is_table_data
from modeltell.corpus.streams import (
    get_format_suffix,
    is_pipe,
    prefix_errors,
    read_pipe,
    translate_errors,
)
from modeltell.corpus.tables.arrow_reader import convert_dataframe_to_table, is_dataframe
from modeltell.corpus.tables.column_roles import ReadOptions
from modeltell.corpus.tables.loader import TABLE_SUFFIXES
from modeltell.corpus.tables.record_reader import (
    convert_mapping_to_records,
    is_dataset,
    read_dataset,
    read_records,
)
from modeltell.corpus.tables.row_parser import read_object_samples, read_table_samples
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.errors import ModeltellError
from modeltell.messages import Message, Parameter

# The arguments are one input, the options, and whether that input is the only one.
InputExpander = Callable[[Any, ReadOptions, bool], Iterable[Sample] | None]

OBJECT_STORE_SCHEMES = ("s3:", "gs:")
SUPPORTED_INPUT_DESCRIPTIONS = {
    "text": "a path, a str, a data frame, a dataset or a list of records",
    "image": "a path, a PIL image, an array, a data frame, a dataset or a list of records",
    None: "a path, a data frame, a dataset or a list of records",
}


def find_samples(
    inputs: Any, options: ReadOptions, expand: InputExpander | None = None
) -> Iterator[Sample]:
    """Expand inputs into samples as `read_samples` does, but without reading documents.

    Args:
        inputs: One input or an iterable of inputs.
        options: How to read them.
        expand: Tried first on each input. It returns None for an input that it does not handle.
    """
    items = split_inputs(inputs)
    is_only_input = isinstance(items, Sized) and len(items) == 1
    for input_number, item in enumerate(items, start=1):
        try:
            samples = expand(item, options, is_only_input) if expand else None
            if samples is None:
                samples = expand_input(item, options, input_number, is_only_input)
            yield from samples
        except ModeltellError as error:
            if is_only_input:
                raise
            name = os.fspath(item) if isinstance(item, str | Path) else str(input_number)
            yield _make_error_sample(escape_surrogates(name), error)


def split_inputs(inputs: Any) -> Iterable[Any]:
    """Return the separate inputs, lazily if `inputs` has no length.

    Consecutive records are one input, because they are the rows of one table.
    """
    if _is_single_input(inputs):
        return [inputs]
    items = _group_records(inputs)
    return list(items) if isinstance(inputs, Sized) else items


def expand_input(
    item: Any, options: ReadOptions, input_number: int, is_only_input: bool
) -> Iterable[Sample]:
    """Return the samples of one input. One that has no name gets `input_number` as its ID."""
    kind = options.kind
    if isinstance(item, Sample):
        return [item]
    if isinstance(item, str) and kind != "image":
        return [Sample(id=str(input_number), content=escape_surrogates(str(item)))]
    if isinstance(item, Corpus):
        if kind and item.kind != kind:
            raise ModeltellError(f"{item.name}: contains {item.kind}s, but {kind}s are needed")
        return item
    if isinstance(item, str | os.PathLike):
        return _expand_path(Path(item), options, is_only_input)
    if (samples := _expand_table_object(item, options, input_number, is_only_input)) is not None:
        return samples
    if kind != "text" and is_multidimensional_array(item):
        item = convert_array_to_image(item)
    # A PIL image is recognized by duck typing, which avoids importing Pillow.
    if isinstance(item, bytes) or (kind != "text" and hasattr(item, "getpixel")):
        return [Sample(id=str(input_number), content=item)]
    raise ModeltellError(
        f"input {input_number}: cannot read a {type(item).__name__} as {kind or 'a corpus'}",
        hint=f"give {SUPPORTED_INPUT_DESCRIPTIONS[kind]}",
    )


def get_input_name(item: Any) -> str:
    """Return the name of an input in messages: its path, or a description of its type."""
    if isinstance(item, Corpus):
        return item.name
    if isinstance(item, str | os.PathLike):
        return escape_surrogates(os.fspath(item))
    if is_dataframe(item):
        return "data frame"
    if is_dataset(item):
        return "dataset"
    return "records" if isinstance(item, list | Mapping) else type(item).__name__


def _is_single_input(inputs: Any) -> bool:
    """Return whether `inputs` is one input. A file object is, and so is the array of one image."""
    if is_multidimensional_array(inputs):
        return bool(inputs.ndim != IMAGE_BATCH_DIMENSION_COUNT)
    return (
        isinstance(inputs, str | bytes | Corpus | Mapping)
        or not isinstance(inputs, Iterable)
        or is_dataframe(inputs)
        or is_dataset(inputs)
        or hasattr(inputs, "read")
    )


def _is_record(item: object) -> bool:
    return isinstance(item, Mapping)


def _group_records(items: Iterable[Any]) -> Iterator[Any]:
    for is_record, group in groupby(items, _is_record):
        if is_record:
            yield list(group)
        else:
            yield from group


def _make_error_sample(input_name: str, error: ModeltellError) -> Sample:
    """Represent an unusable input as a sample, whose `problem` does not repeat its ID."""
    cause = [
        escape_surrogates(part) if isinstance(part, str) else part for part in error.message.cause
    ]
    if cause and isinstance(cause[0], str):
        cause[0] = cause[0].removeprefix(f"{input_name}: ")
    return Sample(id=input_name, content="", problem=Message(tuple(cause), error.message.hint))


def _expand_table_object(
    item: Any, options: ReadOptions, input_number: int, is_only_input: bool
) -> Iterable[Sample] | None:
    """Return the samples of a data frame, a dataset or records, or None for any other input."""
    name = get_input_name(item) + ("" if is_only_input else f" {input_number}")
    if is_dataframe(item):
        table = convert_dataframe_to_table(item)
        return read_object_samples(lambda: iter([table]), name, options, is_only_input)
    if is_dataset(item):
        return read_object_samples(lambda: read_dataset(item), name, options, is_only_input)
    if isinstance(item, Mapping):
        item = convert_mapping_to_records(item)
    if isinstance(item, list) and all(map(_is_record, item)):
        return read_object_samples(lambda: read_records(item), name, options, is_only_input)
    return None


def _expand_path(path: Path, options: ReadOptions, is_only_input: bool) -> Iterable[Sample]:
    """Return the samples of a file, pipe, directory or glob pattern."""
    name = escape_surrogates(str(path))
    piped_data = None
    with prefix_errors(name), translate_errors("file"):
        is_table = get_format_suffix(path) in TABLE_SUFFIXES
        if is_pipe(path):
            piped_data = read_pipe(path)
            is_table = is_table or is_table_data(piped_data, options)
        elif not path.exists() and not has_magic(name):
            raise _make_not_found_error(name)
        elif path.suffix.lower() == ".tell" and path.is_file():
            raise ModeltellError(
                "a .tell file, which holds an attributor and no samples",
                hint="give a directory or a table of samples in its place",
            )
    if piped_data is None and not path.is_file():
        return read_directory_samples(path, options)

    is_archive = path.suffix.lower() == ".zip" and not infer_sample_kind(path)
    # A single document has no source, so a labeled input is a table whatever its suffix.
    is_labeled_table = options.requires_source and infer_sample_kind(path) != "image"
    if is_table or is_archive or is_labeled_table:
        return read_table_samples(path, options, is_only_input, piped_data)
    return [Sample(id=name, content=path if piped_data is None else piped_data)]


def _make_not_found_error(path_name: str) -> ModeltellError:
    cause = "no such file or directory"
    if path_name.startswith(OBJECT_STORE_SCHEMES):
        hint = ("to read from an object store, name a Ray cluster with ", Parameter("address"))
        return ModeltellError(cause, hint=hint)
    return ModeltellError(cause)
