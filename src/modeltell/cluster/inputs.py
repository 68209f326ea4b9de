"""Extends the corpus loader to objects and prefixes in an object store.

A sample in an object store holds its `ObjectStorePath` as its content until a worker calls
`fetch_sample_contents`, so its data never passes through the driver.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from modeltell.cluster.object_store import (
    MAX_CONNECTION_COUNT,
    ObjectNotFoundError,
    ObjectStorePath,
)
from modeltell.corpus.directories import README_LICENSE_PATTERN, TABLE_FILE_TYPE, infer_file_type
from modeltell.corpus.input_expansion import find_samples
from modeltell.corpus.sample import ImageInput, Sample
from modeltell.corpus.sample_ids import TableIdRegistry
from modeltell.corpus.skip_warnings import MAX_LISTED_NAMES, warn_skipped
from modeltell.corpus.tables.column_roles import NoSamplesError, ReadOptions
from modeltell.corpus.tables.row_parser import GENERATED_CORPUS_FILENAME, read_table_samples
from modeltell.errors import ModeltellError
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress


def find_cluster_samples(inputs: Any, options: ReadOptions) -> Iterator[Sample]:
    """Yield the samples of `inputs`, with paths that are absolute or in an object store."""
    options = replace(
        options,
        resolve_path=lambda cell: _cast_to_content(ObjectStorePath.from_uri(cell.strip())),
        id_registry=TableIdRegistry(),
    )
    for sample in find_samples(inputs, options, _expand_remote_input):
        content = sample.content
        yield replace(sample, content=content.absolute()) if isinstance(content, Path) else sample


def fetch_sample_contents(samples: list[Sample]) -> Iterable[Sample]:
    """Replace each `ObjectStorePath` with the object's bytes. A failure sets `Sample.problem`."""
    if any(isinstance(sample.content, ObjectStorePath) for sample in samples):
        return parallel_map(_fetch_sample_content, samples, MAX_CONNECTION_COUNT)
    return samples


def download_corpus(
    remote_path: ObjectStorePath, directory: Path, column_overrides: dict[str, str]
) -> Path:
    """Download all objects under a prefix, or a table and the files that it references.

    Returns:
        The local equivalent of `remote_path`, inside `directory`.

    Raises:
        ModeltellError: Nothing exists at `remote_path`, or the object store reports an error.
    """
    if remote_path.is_object():
        local_path = remote_path.download_to(directory)
        object_paths = _list_referenced_objects(remote_path, local_path, column_overrides)
    else:
        local_path = directory / remote_path.bucket / remote_path.key
        object_paths = list(remote_path.iter_objects())
        if not object_paths:
            raise ModeltellError(f"{remote_path}: no such object or prefix")

    def download_object(object_path: ObjectStorePath) -> None:
        with suppress(ObjectNotFoundError):  # The loader skips it later as a missing file.
            object_path.download_to(directory)

    downloads = parallel_map(download_object, object_paths, MAX_CONNECTION_COUNT)
    for _ in track_progress(downloads, "Downloading", len(object_paths), unit="files"):
        pass
    return local_path


def _list_referenced_objects(
    table_path: ObjectStorePath, local_table_path: Path, column_overrides: dict[str, str]
) -> list[ObjectStorePath]:
    """Return the distinct objects that the path and mask cells of a downloaded table refer to."""
    options = ReadOptions(
        kind=None,
        requires_source=True,
        column_overrides=column_overrides,
        resolve_path=lambda cell: _cast_to_content(_resolve_relative_path(table_path, cell)),
    )
    try:
        reader = read_table_samples(local_table_path, options, is_only_input=True)
        contents: Iterable[object] = (
            content
            for sample in reader.iter_without_warnings()
            for content in (sample.content, sample.mask)
        )
        return list(dict.fromkeys(path for path in contents if isinstance(path, ObjectStorePath)))
    except ModeltellError:  # The loader raises the same error when it reads the local copy.
        return []


def _cast_to_content(object_path: ObjectStorePath | None) -> ImageInput:
    return cast("ImageInput", object_path)


def _resolve_relative_path(table_path: ObjectStorePath, cell: str) -> ObjectStorePath:
    return table_path.parent / cell.strip().replace("\\", "/")


def _fetch_sample_content(sample: Sample) -> Sample:
    content: object = sample.content
    if not isinstance(content, ObjectStorePath):
        return sample
    try:
        return replace(sample, content=content.read_bytes())
    except ModeltellError as error:
        return replace(sample, content="", problem=str(error).removeprefix(f"{content}: "))


def _expand_remote_input(
    item: Any, options: ReadOptions, is_only_input: bool
) -> Iterable[Sample] | None:
    """Return the samples of an input in an object store, or None for any other input."""
    if isinstance(item, str) and options.kind == "text":
        return None  # The string is a text to attribute, even if it looks like a URI.
    remote_path = ObjectStorePath.from_uri(item)
    if remote_path is None:
        return None
    if not remote_path.is_object():
        return _iter_prefix_samples(remote_path, options)
    if _infer_object_type(remote_path) == TABLE_FILE_TYPE:
        return _iter_table_samples(remote_path, options, is_only_input)
    return [_create_object_sample(remote_path)]


def _iter_table_samples(
    table_path: ObjectStorePath, options: ReadOptions, is_only_input: bool
) -> Iterator[Sample]:
    def resolve_path(cell: str) -> ImageInput:
        absolute_path = ObjectStorePath.from_uri(cell.strip())
        return _cast_to_content(absolute_path or _resolve_relative_path(table_path, cell))

    options = replace(options, resolve_path=resolve_path)
    with TemporaryDirectory() as directory:
        local_path = table_path.download_to(Path(directory))
        yield from read_table_samples(local_path, options, is_only_input, name=str(table_path))


def _iter_prefix_samples(prefix: ObjectStorePath, options: ReadOptions) -> Iterator[Sample]:
    """Yield the objects of the requested kind or, if there are none, the rows of the tables."""
    generated_table_path = prefix / GENERATED_CORPUS_FILENAME
    if generated_table_path.is_object():
        yield from _iter_table_samples(generated_table_path, options, is_only_input=True)
        return
    has_sample_objects = False
    table_paths: list[ObjectStorePath] = []
    skipped_count = 0
    skipped_keys: list[str] = []
    for object_path in prefix.iter_objects():
        file_type = _infer_object_type(object_path)
        if file_type == options.kind and not _is_readme_or_license(object_path, prefix):
            has_sample_objects = True
            yield _create_object_sample(object_path)
        elif file_type == TABLE_FILE_TYPE and not has_sample_objects:
            table_paths.append(object_path)
        else:
            skipped_count += 1
            if len(skipped_keys) < MAX_LISTED_NAMES:
                skipped_keys.append(object_path.key)

    if has_sample_objects:
        skipped_count += len(table_paths)
        skipped_keys = [path.key for path in table_paths[:MAX_LISTED_NAMES]] + skipped_keys
    elif table_paths:
        empty_table_keys = yield from _iter_multi_table_samples(table_paths, options)
        skipped_count += len(empty_table_keys)
        skipped_keys += empty_table_keys
    else:
        raise ModeltellError(f"{prefix}: no {options.kind} files were found")
    warn_skipped(prefix, skipped_count, "file", "of another kind", skipped_keys)


def _iter_multi_table_samples(
    table_paths: list[ObjectStorePath], options: ReadOptions
) -> Generator[Sample, None, list[str]]:
    """Yield the tables' samples, and return the keys of the tables that have none.

    An unreadable table yields one sample with the error, unless it is the only table.
    """
    empty_table_keys = []
    for table_path in table_paths:
        try:
            yield from _iter_table_samples(table_path, options, is_only_input=False)
        except ModeltellError as error:
            if len(table_paths) == 1:
                raise
            if isinstance(error, NoSamplesError):
                empty_table_keys.append(table_path.key)
            else:
                yield Sample(id=str(table_path), content="", problem=str(error))
    return empty_table_keys


def _create_object_sample(object_path: ObjectStorePath) -> Sample:
    return Sample(id=str(object_path), content=_cast_to_content(object_path))


def _infer_object_type(object_path: ObjectStorePath) -> str:
    return infer_file_type(Path(object_path.key))


def _is_readme_or_license(object_path: ObjectStorePath, prefix: ObjectStorePath) -> bool:
    filename = Path(object_path.key).name
    return object_path.parent == prefix and bool(README_LICENSE_PATTERN.match(filename))
