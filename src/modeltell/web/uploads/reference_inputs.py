"""Finds the labeled samples in each input of an upload: each top-level table or directory.

An input is read as the command line reads a corpus. Several inputs can be dropped together,
however, so a table or a directory can also be one source that is named after it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeltell.corpus.directories import REAL_SOURCE_NAME, get_default_source
from modeltell.corpus.file_discovery import find_files
from modeltell.corpus.input_expansion import find_samples
from modeltell.corpus.sample import Sample
from modeltell.corpus.skip_warnings import warn_skipped
from modeltell.corpus.streams import is_hidden
from modeltell.corpus.tables.column_roles import NoSamplesError
from modeltell.errors import ModeltellError
from modeltell.web.uploads.reading import get_sample_path, is_table_file, make_read_options
from modeltell.web.uploads.tables import UploadedTable, read_uploaded_table
from modeltell.web.uploads.upload import Upload

SUBDIRECTORIES_LAYOUT = "subdirectories"
ONE_SOURCE_LAYOUT = "one-source"
LAYOUTS = (SUBDIRECTORIES_LAYOUT, ONE_SOURCE_LAYOUT)


@dataclass
class ReferenceInput:
    """A top-level table or directory of an upload.

    Attributes:
        path: The table or the directory.
        samples: Its samples, whose files are not loaded.
        table: The table itself, or the first table in the directory.
        layout: One of `LAYOUTS`, if the sources come from names and not from a column.
        is_layout_chosen: Whether the user has confirmed that the sources come from names.
        error: Why the input has no samples.
        is_optional: Whether it is skipped in that case, provided that other inputs have samples.
    """

    path: Path
    samples: list[Sample] = field(default_factory=list)
    table: UploadedTable | None = None
    layout: str | None = None
    is_layout_chosen: bool = False
    error: ModeltellError | None = None
    is_optional: bool = False

    @property
    def has_subdirectories(self) -> bool:
        return self.path.is_dir() and any(path.is_dir() for path in self.path.iterdir())

    @property
    def source_name(self) -> str:
        """The name of the source that the input is under `ONE_SOURCE_LAYOUT`."""
        return get_default_source(self.path) or self.path.stem


def find_reference_inputs(upload: Upload) -> list[ReferenceInput]:
    """Return the inputs of `upload`: its tables, and then the directories that they do not use."""
    paths = sorted(path for path in upload.directory.iterdir() if not is_hidden(path.name))
    directories = [path for path in paths if path.is_dir()]
    tables = [
        _read_table_input(upload, path, len(paths) == 1, has_directories=bool(directories))
        for path in paths
        if path not in directories and is_table_file(path)
    ]
    listed_paths = _get_sample_paths(sample for table in tables for sample in table.samples)
    listed_ancestors = {ancestor for path in listed_paths for ancestor in path.parents}
    directory_inputs = [
        _read_directory_input(upload, path) for path in directories if path not in listed_ancestors
    ]
    _assign_layouts(
        upload, directory_inputs, has_other_inputs=any(table.samples for table in tables)
    )

    inputs = [*tables, *directory_inputs]
    input_names = {reference_input.path.name for reference_input in inputs}
    unused_names = [
        name
        for path in upload.files
        if path not in listed_paths
        and (name := upload.get_file_name(path)).partition("/")[0] not in input_names
    ]
    reason = "outside the tables and the sources' directories"
    warn_skipped("upload", len(unused_names), "file", reason, unused_names)
    return inputs


def _read_table_input(
    upload: Upload, path: Path, is_only_input: bool, has_directories: bool
) -> ReferenceInput:
    options = make_read_options(upload, None, requires_source=True, input_name=path.name)
    table = read_uploaded_table(path, options, is_only_input)
    table_input = ReferenceInput(path, table.samples, table, error=table.error)
    table_input.is_optional = isinstance(table.error, NoSamplesError)
    if table.error or table.has_sources:
        return table_input
    table_input.is_layout_chosen = "source" in options.column_overrides
    if table.lists_files and has_directories and not table_input.is_layout_chosen:
        # As in a corpus directory, the table is auxiliary data, and the directories are sources.
        error = ModeltellError(f"{path}: lists files, but has no source column")
        return ReferenceInput(path, table=table, error=error, is_optional=True)
    table_input.layout = ONE_SOURCE_LAYOUT
    source = table_input.source_name
    table_input.samples = [replace(sample, source=source) for sample in table.samples]
    return table_input


def _read_directory_input(upload: Upload, directory: Path) -> ReferenceInput:
    """Read a directory, in which a table of labeled files replaces the files below it."""
    options = make_read_options(upload, None, requires_source=True, input_name=directory.name)
    _, found_paths = find_files(directory, on_error=lambda *_: None)
    paths = sorted(map(Path, found_paths))
    tables = [read_uploaded_table(path, options, False) for path in filter(is_table_file, paths)]
    manifests = [table for table in tables if table.lists_files and table.has_sources]
    table = next(iter(manifests or [table for table in tables if table.content_roles]), None)
    directory_input = ReferenceInput(directory, table=table)
    directory_input.is_layout_chosen = "source" in options.column_overrides

    samples = [sample for manifest in manifests for sample in manifest.samples]
    listed_paths = _get_sample_paths(samples)
    manifest_directories = {manifest.path.parent for manifest in manifests}
    if directory in manifest_directories:
        manifest_paths = {manifest.path for manifest in manifests}
        unused_names = [
            path.relative_to(directory).as_posix()
            for path in paths
            if path not in listed_paths and path not in manifest_paths
        ]
        warn_skipped(directory, len(unused_names), "file", "that no table lists", unused_names)
        return replace(directory_input, samples=samples)
    try:
        samples += [
            sample
            for sample in find_samples(directory, options)
            if (path := get_sample_path(sample)) is None
            or (path not in listed_paths and manifest_directories.isdisjoint(path.parents))
        ]
    except ModeltellError as error:
        return replace(directory_input, error=error, is_optional=True)
    has_source_column = any(table.has_sources for table in tables if not table.lists_files)
    has_only_table_rows = not _get_sample_paths(samples)
    is_labeled = bool(manifests) or (has_source_column and has_only_table_rows)
    layout = None if is_labeled else SUBDIRECTORIES_LAYOUT
    return replace(directory_input, samples=samples, layout=layout)


def _assign_layouts(
    upload: Upload, directory_inputs: list[ReferenceInput], has_other_inputs: bool
) -> None:
    """Decide whether each unlabeled directory contains several sources, or is one.

    Among several inputs, a directory contains sources if most of its samples are in two or more
    subdirectories, unless another directory has the same ones, as with one per topic.
    """
    usable_inputs = [directory for directory in directory_inputs if directory.samples]
    source_sets = [
        {sample.source for sample in directory.samples if sample.source}
        for directory in usable_inputs
    ]
    is_only_input = len(usable_inputs) == 1 and not has_other_inputs
    for directory, sources in zip(usable_inputs, source_sets, strict=True):
        if directory.layout is None:
            continue
        layout = upload.get_field(f"layout:{directory.path.name}") or upload.get_field("layout")
        if layout and layout not in LAYOUTS:
            raise ModeltellError(f"the field 'layout' must be {' or '.join(LAYOUTS)}")
        directory.is_layout_chosen |= bool(layout)
        if not layout:
            layout = _infer_layout(directory, sources, source_sets, is_only_input)
        directory.layout = layout
        if layout == ONE_SOURCE_LAYOUT:
            source = directory.source_name
            directory.samples = [
                sample if sample.source == REAL_SOURCE_NAME else replace(sample, source=source)
                for sample in directory.samples
            ]


def _infer_layout(
    directory: ReferenceInput, sources: set[str], source_sets: list[set[str]], is_only_input: bool
) -> str:
    labeled_count = sum(
        sample.source not in (None, sample.columns.get("split")) for sample in directory.samples
    )
    if 2 * labeled_count <= len(directory.samples):
        return ONE_SOURCE_LAYOUT
    has_own_sources = len(sources) > 1 and source_sets.count(sources) == 1
    return SUBDIRECTORIES_LAYOUT if is_only_input or has_own_sources else ONE_SOURCE_LAYOUT


def _get_sample_paths(samples: Iterable[Sample]) -> set[Path]:
    return {path for path in map(get_sample_path, samples) if path}
