"""Reading a directory or glob pattern as samples, with sources inferred from the layout.

A sample is either a standalone text or image file, or a row of a table in the directory.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from modeltell.corpus.documents import TEXT_SUFFIXES
from modeltell.corpus.file_discovery import find_files, get_child_prefix
from modeltell.corpus.file_index import FileIndex
from modeltell.corpus.images import IMAGE_SUFFIXES, is_image_file
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.skip_warnings import MAX_LISTED_NAMES, warn_skipped
from modeltell.corpus.streams import get_format_suffix, strip_compression_suffix, translate_errors
from modeltell.corpus.tables.column_roles import NoSamplesError, ReadOptions
from modeltell.corpus.tables.loader import TABLE_SUFFIXES
from modeltell.corpus.tables.row_parser import (
    GENERATED_CORPUS_FILENAME,
    METADATA_FILENAMES,
    TableSampleReader,
    read_table_samples,
)
from modeltell.corpus.text_normalization import escape_surrogates, normalize_text
from modeltell.errors import ModeltellError

SPLIT_DIRECTORY_NAMES = {
    *("train", "training", "test", "testing", "eval", "evaluation"),
    *("val", "valid", "validation", "dev"),
}
# Detection datasets such as GenImage put real and generated images in sibling directories.
REAL_TO_GENERATED_DIRECTORY_NAMES = {"nature": "ai", "0_real": "1_fake", "real": "fake"}
REAL_SOURCE_NAME = "real"
# These tables describe the files around them, so their file names do not name a source.
MANIFEST_FILENAMES = (GENERATED_CORPUS_FILENAME, *METADATA_FILENAMES)
README_LICENSE_PATTERN = re.compile(r"(readme|licen[cs]e)\b", re.IGNORECASE)
DIRECTORY_CACHE_SIZE = 64

# A file type is one of these or a `SampleKind`.
TABLE_FILE_TYPE = "table"
OTHER_FILE_TYPE = "other"
SAMPLE_KINDS: tuple[SampleKind, ...] = ("text", "image")


def infer_sample_kind(path: Path | str) -> SampleKind | None:
    """Return the kind of sample that the suffix of `path` indicates, if any."""
    suffix = get_format_suffix(path)
    if suffix in TEXT_SUFFIXES:
        return "text"
    # A compressed image is not supported.
    return "image" if suffix in IMAGE_SUFFIXES and str(path).lower().endswith(suffix) else None


def infer_file_type(path: Path | str) -> str:
    """Return `table`, `text`, `image` or `other`, according to the suffix of `path`."""
    if kind := infer_sample_kind(path):
        return kind
    return TABLE_FILE_TYPE if get_format_suffix(path) in TABLE_SUFFIXES else OTHER_FILE_TYPE


def get_default_source(path: Path) -> str | None:
    """Return the source that the name of a directory or table implies, if it implies one."""
    if path.is_dir():
        name = Path(os.path.abspath(path)).name  # noqa: PTH100, because links are not followed.
    elif path.is_file() and infer_file_type(path) == TABLE_FILE_TYPE:
        name = "" if path.name in MANIFEST_FILENAMES else strip_compression_suffix(path).stem
    else:
        return None
    return normalize_text(escape_surrogates(name)) or None


def read_directory_samples(location: Path, options: ReadOptions) -> Iterator[Sample]:
    """Yield the samples of a directory or glob pattern in path order.

    An unreadable table is yielded as one sample with a `problem`, and so is each unreadable
    subdirectory, at the end. A warning counts the files that gave no sample.

    Raises:
        ModeltellError: If there are no samples.
    """
    directory_errors: list[Sample] = []

    def record_error(directory: Path, error: OSError) -> None:
        directory_errors.append(_make_error_sample(directory, error.strerror))

    root, paths = find_files(location, on_error=record_error)
    with translate_errors("directory"), closing(FileIndex()) as index:
        _index_files(index, root, paths)
        kinds = SAMPLE_KINDS
        if not options.allows_mixed_kinds:
            kinds = (options.kind or _infer_majority_kind(index),)
        if "image" in kinds:
            _detect_images_by_content(index)
        reader = _DirectoryReader(index, root, kinds, options)
        options.on_sample_count(reader.sample_file_count)
        has_samples = False
        for sample in reader.iter_samples():
            has_samples = True
            yield sample
        skipped_count, skipped_names = reader.summarize_skipped_files()

    if not has_samples and not directory_errors:
        message = f"{location}: no {options.kind or 'text or image'} files there"
        if skipped_names:
            message += f", only files such as {Path(skipped_names[0]).name}"
        raise ModeltellError(message)
    warn_skipped(location, skipped_count, "file", "of another kind", skipped_names)
    yield from sorted(directory_errors, key=lambda sample: Path(sample.id))


def _index_files(index: FileIndex, root: Path, paths: Iterable[str]) -> None:
    """Add the files to the index with the types that their suffixes indicate.

    A top-level README or license is not a sample if there are also subdirectories or tables.
    """
    root_prefix = get_child_prefix(root)
    documentation_paths = []
    has_subdirectories = False

    def classify_file(path: str) -> tuple[str, str]:
        nonlocal has_subdirectories
        relative_path = path.removeprefix(root_prefix)
        if os.sep in relative_path:
            has_subdirectories = True
        elif README_LICENSE_PATTERN.match(relative_path) and infer_sample_kind(path):
            documentation_paths.append(path)
        return path, infer_file_type(path)

    index.add_files(map(classify_file, paths))
    if documentation_paths and (has_subdirectories or TABLE_FILE_TYPE in index.count_by_type()):
        index.add_files((path, OTHER_FILE_TYPE) for path in documentation_paths)


def _infer_majority_kind(index: FileIndex) -> SampleKind:
    file_counts = index.count_by_type()
    return "text" if file_counts.get("text", 0) > file_counts.get("image", 0) else "image"


def _detect_images_by_content(index: FileIndex) -> None:
    """Reclassify the files that have an unknown suffix but a valid image header."""
    index.add_files(
        (path, "image") for path, _ in index.iter_files(OTHER_FILE_TYPE) if is_image_file(path)
    )


class _DirectoryReader:
    """Reads samples from indexed files. A file whose type is in `kinds` is a sample itself."""

    def __init__(
        self, index: FileIndex, root: Path, kinds: Sequence[SampleKind], options: ReadOptions
    ) -> None:
        self.index = index
        self.root = root
        self.kinds = kinds
        # The sample count is reported once for the directory, and not again for each table.
        self.table_options = replace(options, on_sample_count=lambda _: None)
        file_counts = index.count_by_type()
        self.table_count = file_counts.get(TABLE_FILE_TYPE, 0)
        self.sample_file_count = sum(file_counts.get(kind, 0) for kind in kinds)
        self._has_sample_files_under = lru_cache(DIRECTORY_CACHE_SIZE)(
            lambda directory: any(index.has_files_under(directory, kind) for kind in kinds)
        )

    def iter_samples(self) -> Iterator[Sample]:
        if self.sample_file_count and self.table_count:
            self._mark_files_listed_in_tables()
        labeled_directory_name = None
        for path, file_type in self.index.iter_files():
            if file_type == TABLE_FILE_TYPE:
                yield from self._iter_table_samples(path)
            elif file_type in self.kinds:
                if self.table_count and self.index.is_referenced(path):
                    continue
                directory_name = str(path).rpartition(os.sep)[0]
                if directory_name != labeled_directory_name:
                    source, columns = _parse_directory_labels(path, self.root)
                    labeled_directory_name = directory_name
                yield Sample(escape_surrogates(str(path)), path, source, None, columns.copy())

    def summarize_skipped_files(self) -> tuple[int, list[str]]:
        """Return the number of files that gave no sample, and the first few relative paths."""
        skipped_count = 0
        skipped_names = []
        skipped_types = {TABLE_FILE_TYPE, OTHER_FILE_TYPE, *SAMPLE_KINDS}.difference(self.kinds)
        for path, _ in self.index.iter_files(*skipped_types):
            if not self.index.is_referenced(path):
                skipped_count += 1
                if skipped_count <= MAX_LISTED_NAMES:
                    skipped_names.append(str(path.relative_to(self.root)))
        return skipped_count, skipped_names

    def _mark_files_listed_in_tables(self) -> None:
        """Mark listed files in advance, so that one that sorts before its table is read once."""
        for path, _ in self.index.iter_files(TABLE_FILE_TYPE):
            with suppress(ModeltellError):  # `_iter_table_samples` reports the error.
                table = self._open_table(path)
                if table and not all(roles.is_text for roles in table.column_roles):
                    for sample in table.iter_without_warnings():
                        self._mark_content_referenced(sample)

    def _mark_content_referenced(self, sample: Sample) -> None:
        if isinstance(sample.content, Path):
            self.index.mark_referenced(sample.content)

    def _open_table(self, path: Path) -> TableSampleReader | None:
        """Open a table of samples, or return None for a table that is to be skipped.

        A table next to or above sample files is auxiliary data, unless it is a manifest.
        """
        if path.name not in MANIFEST_FILENAMES and self._has_sample_files_under(path.parent):
            return None
        is_only_input = self.table_count == 1 and path.parent == self.root
        return read_table_samples(path, self.table_options, is_only_input)

    def _iter_table_samples(self, path: Path) -> Iterator[Sample]:
        try:
            table = self._open_table(path)
            if table is None:
                return
            samples = table if table.has_source_labels() else _assign_sources(table, self.root)
            for sample in samples:
                self._mark_content_referenced(sample)
                yield sample
        except NoSamplesError:
            if self.table_count == 1 and not self.sample_file_count:
                raise
            return  # The table stays unreferenced, so it is counted as skipped.
        except ModeltellError as error:
            yield _make_error_sample(path, error.message)
        self.index.mark_referenced(path)


def _make_error_sample(path: Path, problem: str | None) -> Sample:
    return Sample(id=escape_surrogates(str(path)), content="", problem=problem)


def _parse_directory_labels(path: Path, root: Path) -> tuple[str | None, dict[str, str | None]]:
    """Return a file's source, and its `folder` and `split` columns.

    The source is the first subdirectory of `root` that is not a split, or else the split.
    """
    directory_names = path.parts[len(root.parts) : -1]
    split = next((name for name in directory_names if name.lower() in SPLIT_DIRECTORY_NAMES), None)
    source = next(
        (name for name in directory_names if name.lower() not in SPLIT_DIRECTORY_NAMES), split
    )
    if _is_in_real_image_directory(root, directory_names):
        source = REAL_SOURCE_NAME
    if source:
        source = normalize_text(escape_surrogates(source))
    return source, {"folder": escape_surrogates("/".join(directory_names)), "split": split}


def _is_in_real_image_directory(root: Path, directory_names: Sequence[str]) -> bool:
    """Return whether one of the nested directories is the real half of a real/generated pair."""
    for depth, name in enumerate(directory_names):
        sibling_name = REAL_TO_GENERATED_DIRECTORY_NAMES.get(name)
        if sibling_name and root.joinpath(*directory_names[:depth], sibling_name).is_dir():
            return True
    return False


def _assign_sources(table: TableSampleReader, root: Path) -> Iterator[Sample]:
    """Yield the samples of a table that has no source labels, with sources from the layout.

    The source is the subdirectory of the sample's file, or else the subdirectory of the table, or
    else the table's file name.
    """
    table_source, _ = _parse_directory_labels(table.path, root)
    table_source = table_source or get_default_source(table.path)
    for sample in table:
        file_source = None
        if isinstance(sample.content, Path) and sample.content.is_relative_to(root):
            file_source, _ = _parse_directory_labels(sample.content, root)
        yield replace(sample, source=file_source or table_source)
