"""Conversion of a table's rows to samples."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from modeltell.corpus.reasoning import TURN_SEPARATOR, remove_sample_reasoning
from modeltell.corpus.sample import ImageInput, Sample, SampleKind
from modeltell.corpus.skip_warnings import log_warning
from modeltell.corpus.streams import prefix_errors
from modeltell.corpus.tables.chat_parser import (
    FAILED_CALL_MARKER,
    extract_first_prompt,
    extract_model_name,
    extract_replies,
    is_chat_column,
    is_json_list_string,
    parse_json_cell,
)
from modeltell.corpus.tables.column_roles import (
    ColumnRoles,
    ReadOptions,
    find_alternative_text_column,
    find_column,
    find_prompt_column,
    infer_column_roles,
)
from modeltell.corpus.tables.excel_reader import SHEET_COLUMN
from modeltell.corpus.tables.json_reader import NESTED_TOO_DEEPLY_MESSAGE
from modeltell.corpus.tables.loader import iter_table_chunks, read_full_table, warn_skipped_rows
from modeltell.corpus.tables.schema_inference import TableScan, scan_table
from modeltell.corpus.tables.table import (
    InputTable,
    concatenate_tables,
    drop_blank_columns,
    is_blank,
)
from modeltell.corpus.text_normalization import escape_surrogates, normalize_text
from modeltell.errors import ModeltellError
from modeltell.messages import Message, Parameter

GENERATED_CORPUS_FILENAME = "corpus.jsonl"  # The table that `generate` writes.
# The tables of a Hugging Face `ImageFolder`.
METADATA_FILENAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
PREFERRED_KIND_BY_FILENAME: dict[str, SampleKind] = {
    GENERATED_CORPUS_FILENAME: "text",
    **dict.fromkeys(METADATA_FILENAMES, "image"),
}
SAMPLE_FIELD_COLUMNS = {"id", "source", "prompt"}

CellContent: TypeAlias = "str | list[str] | ImageInput"


class _ParsedCell(NamedTuple):
    """The content of a cell that is not a plain text.

    Attributes:
        contents: One file or image, or the list of turns of each choice of an API response.
        default_id: The ID to use if the row has none.
        default_source: The source to use if the row has none.
        problem: Why the cell could not be parsed.
    """

    contents: Sequence[CellContent] = ("",)
    default_id: str | None = None
    default_source: str | None = None
    problem: str | None = None


class TableSampleReader:
    """An iterable over the samples of a table. It can be iterated only once.

    The constructor assigns the column roles. A row that cannot be parsed gives a sample with a
    `problem`.

    Args:
        scan: The table's rows.
        path: The table's file, against which relative paths in cells are resolved.
        name: The table's name in sample IDs and messages.
        options: How to read the table.
        is_only_input: Whether no other table is read with it. If false, a default ID includes the
            table's name or directory, so that IDs are distinct across tables.

    Raises:
        ModeltellError: If the table has no valid row, or its column roles cannot be assigned.
    """

    def __init__(
        self, scan: TableScan, path: Path, name: str, options: ReadOptions, is_only_input: bool
    ) -> None:
        self.path = path
        self.name = name
        self.options = options
        self.is_only_input = is_only_input
        self.chunks = scan.chunks
        self.schema_rows = table = scan.schema_rows
        with prefix_errors(name):
            if len(table) == len(table.row_errors):
                table.check_row_errors()
                raise ModeltellError("contains no samples")
            preferred_kind = PREFERRED_KIND_BY_FILENAME.get(path.name)
            self.column_roles = infer_column_roles(table, options, preferred_kind)
            self.json_columns = _find_json_columns(table, self.column_roles)
            self.id_column = find_column(table, options, "id")
            self.parent_column = find_column(table, options, "parent")
            has_masks = not self.column_roles[0].is_text and not self.column_roles[0].side
            self.mask_column = find_column(table, options, "mask") if has_masks else None
            self.prompt_columns_by_side = {
                roles.side: find_prompt_column(table, options, roles) for roles in self.column_roles
            }
        options.on_sample_count(scan.row_count * len(self.column_roles))

    def __iter__(self) -> Iterator[Sample]:
        warn_skipped_rows(self.schema_rows, self.name)
        self._warn_guessed_text_column()
        samples, id_registry = self.iter_without_warnings(), self.options.id_registry
        return id_registry.make_distinct(self.name, samples) if id_registry else samples

    def iter_without_warnings(self) -> Iterator[Sample]:
        """Yield the samples without logging skipped rows or a guessed column."""
        row_offset = 0
        with prefix_errors(self.name):
            for chunk in self.chunks:
                yield from self._iter_chunk_samples(chunk, row_offset)
                row_offset += len(chunk)

    def has_source_labels(self) -> bool:
        """Return whether any sample has a source. This does not consume the iterable."""
        samples = self._iter_chunk_samples(self.schema_rows, row_offset=0)
        return any(sample.source for sample in samples)

    def _warn_guessed_text_column(self) -> None:
        """Say which column is read as the text, if another one could have been meant."""
        roles = self.column_roles[0]
        assigned_columns = {roles.source_column, self.id_column, self.parent_column}
        assigned_columns.update(self.prompt_columns_by_side.values())
        if alternative := find_alternative_text_column(
            self.schema_rows, self.options, roles, assigned_columns
        ):
            log_warning(
                f"{self.name}: read the texts from the column '{roles.content_column}'",
                hint=("to read another, use ", Parameter("columns", alternative, key="text")),
            )

    def _iter_chunk_samples(self, chunk: InputTable, row_offset: int) -> Iterator[Sample]:
        """Return a chunk's samples in row order. The sides of a battle are interleaved."""
        decoded_columns = {
            name: list(map(parse_json_cell, chunk.columns[name])) for name in self.json_columns
        }
        chunk = replace(chunk, columns=chunk.columns | decoded_columns)
        sides = [self._iter_side_samples(chunk, roles, row_offset) for roles in self.column_roles]
        sample_lists = chain.from_iterable(zip(*sides, strict=True))
        return chain.from_iterable(sample_lists)

    def _iter_side_samples(
        self, chunk: InputTable, roles: ColumnRoles, row_offset: int
    ) -> Iterator[list[Sample]]:
        """Yield a list for each row, with one sample or one per choice of an API response."""
        id_prefix = "" if self.is_only_input else f"{self.name}:"
        id_suffix = f":{roles.side}" if roles.side else ""
        extra_columns = self._collect_extra_columns(chunk, roles)
        rows = zip(
            chunk.columns[roles.content_column],
            _read_labels(chunk, self.id_column),
            _read_sources(chunk, roles.source_column),
            _read_prompts(chunk, self.prompt_columns_by_side[roles.side]),
            zip(*extra_columns.values(), strict=True) if extra_columns else repeat((), len(chunk)),
            strict=True,
        )
        for index, (cell, row_id, source, prompt, extra_cells) in enumerate(rows):
            contents: Sequence[CellContent]
            problem = chunk.row_errors.get(index)
            if problem:
                contents, source = ("",), None
            elif roles.is_text and isinstance(cell, str) and cell != FAILED_CALL_MARKER:
                contents = (cell,)
            else:
                contents, default_id, default_source, problem = self._parse_cell(cell, roles)
                row_id = row_id or default_id
                source = source or default_source
            if problem:
                location = chunk.format_row_location(index)
                problem = Message(problem).add_prefix(f"{self.name}: {location}: ")

            sample_id = (row_id or f"{id_prefix}{row_offset + index + 1}") + id_suffix
            columns = dict(zip(extra_columns, extra_cells, strict=True))
            mask = self._resolve_mask(chunk, index) if self.mask_column else None
            samples = []
            for choice_number, content in enumerate(contents, start=1):
                choice_id = f"{sample_id}:{choice_number}" if len(contents) > 1 else sample_id
                # Positional arguments are faster, and this runs for every row.
                if isinstance(content, list):
                    sample = Sample(
                        choice_id, TURN_SEPARATOR.join(content), source, prompt, columns
                    )
                    samples.append(remove_sample_reasoning(sample, content))
                else:
                    samples.append(
                        Sample(choice_id, content, source, prompt, columns, problem, mask)
                    )
            yield samples

    def _collect_extra_columns(
        self, chunk: InputTable, roles: ColumnRoles
    ) -> dict[str, list[str | None]]:
        """Return the columns whose cells go into `Sample.columns`."""
        excluded = SAMPLE_FIELD_COLUMNS | {side.content_column for side in self.column_roles}
        columns = {
            name: chunk.get_column_strings(name) for name in chunk.columns if name not in excluded
        }
        if self.parent_column:
            columns["parent"] = _read_labels(chunk, self.parent_column)
        if roles.side:
            columns["side"] = [roles.side] * len(chunk)
        return columns

    def _parse_cell(self, cell: Any, roles: ColumnRoles) -> _ParsedCell:
        """Parse a chat record, a file path or an embedded image."""
        try:
            if roles.is_text:
                return _ParsedCell(extract_replies(cell), default_source=extract_model_name(cell))
            content, file_id = self._resolve_file_cell(cell)
            # The two sides of a battle share the row's ID, so neither is named after its file.
            return _ParsedCell([content], default_id=None if roles.side else file_id)
        except ModeltellError as error:
            return _ParsedCell(problem=error.message.add_prefix(f"'{roles.content_column}' is "))
        except RecursionError:
            return _ParsedCell(problem=NESTED_TOO_DEEPLY_MESSAGE)

    def _resolve_mask(self, chunk: InputTable, index: int) -> ImageInput | None:
        """Return the file or image in a row's mask cell, without opening it, if it has one."""
        assert self.mask_column is not None
        try:
            mask, _ = self._resolve_file_cell(chunk.columns[self.mask_column][index])
        except ModeltellError:
            return None
        return mask

    def _resolve_file_cell(self, cell: Any) -> tuple[ImageInput, str | None]:
        """Return the file that a cell refers to and an ID for it, or an embedded image and None."""
        # Hugging Face datasets store an image as `{"bytes": ..., "path": ...}`.
        is_image_struct = isinstance(cell, dict)
        value = (cell.get("bytes") or cell.get("path")) if is_image_struct else cell
        if is_blank(value):
            raise ModeltellError("empty", hint="fill in the file's path")
        if isinstance(value, ModeltellError):
            raise value
        if isinstance(value, list):
            raise ModeltellError("a list", hint="give one file per row")
        if not isinstance(value, str):
            return value, None
        file = self.options.resolve_path(value) or _resolve_local_path(value, self.path.parent)
        if self.is_only_input and not is_image_struct:
            return file, value.strip()
        return file, escape_surrogates(str(file))


def read_table_samples(
    path: Path,
    options: ReadOptions,
    is_only_input: bool,
    piped_data: bytes | None = None,
    name: str | None = None,
) -> TableSampleReader:
    """Open a table file as an iterable of samples.

    Args:
        path: The table's file.
        options: How to read the table.
        is_only_input: Whether no other table is read with it.
        piped_data: The content of `path`, if it is a pipe that has already been read.
        name: The table's name in sample IDs and messages. The default is `path`.

    Raises:
        ModeltellError: If the file is unreadable, or its column roles cannot be assigned.
    """
    name = name or escape_surrogates(str(path))
    override_names = options.column_overrides.values()
    with prefix_errors(name):
        if options.is_streaming:
            scan = scan_table(
                lambda: iter_table_chunks(path, override_names, piped_data, is_streaming=True)
            )
        else:
            scan = TableScan.from_table(read_full_table(path, override_names, piped_data))
    return TableSampleReader(scan, path, name, options, is_only_input)


def read_object_samples(
    read_chunks: Callable[[], Iterator[InputTable]],
    name: str,
    options: ReadOptions,
    is_only_input: bool,
) -> TableSampleReader:
    """Open a table that is a Python object. Its paths are relative to the working directory."""
    with prefix_errors(name):
        if options.is_streaming:
            scan = scan_table(read_chunks)
        else:
            scan = TableScan.from_table(drop_blank_columns(concatenate_tables(read_chunks())))
    return TableSampleReader(scan, Path(name), name, options, is_only_input)


def _find_json_columns(table: InputTable, column_roles: list[ColumnRoles]) -> list[str]:
    """Return the columns whose strings are decoded as JSON.

    They are the chat columns and, in a battle log, each prompt or content column in which every
    non-blank cell is a list of turns.
    """
    battle_columns = set()
    if len(column_roles) > 1:
        battle_columns = {"prompt", *(roles.content_column for roles in column_roles)}
    return [
        name
        for name, cells in table.columns.items()
        if is_chat_column(name) or (name in battle_columns and _has_only_json_lists(cells))
    ]


def _has_only_json_lists(cells: list[Any]) -> bool:
    return all(is_blank(cell) or is_json_list_string(cell) for cell in cells)


def _read_labels(table: InputTable, column: str | None) -> list[str | None]:
    if column is None:
        return [None] * len(table)
    return _normalize_cells(table.get_column_strings(column))


def _read_sources(table: InputTable, column: str | None) -> list[str | None]:
    """Return each row's source. Without a source column, each sheet of a workbook is a source."""
    if column is None and SHEET_COLUMN in table.columns:
        column = SHEET_COLUMN
    return _read_labels(table, column)


def _read_prompts(table: InputTable, column: str | None) -> list[str | None]:
    if column is None:
        return [None] * len(table)
    cells = table.columns[column]
    return _normalize_cells(
        [cell if isinstance(cell, str) else extract_first_prompt(cell) for cell in cells]
    )


def _normalize_cells(cells: list[str | None]) -> list[str | None]:
    """Apply `normalize_text` once to each distinct value. Blank cells become None."""
    normalized_by_cell = {cell: normalize_text(cell or "") or None for cell in set(cells)}
    return [normalized_by_cell[cell] for cell in cells]


def _resolve_local_path(cell: str, directory: Path) -> Path:
    """Return the file that a path cell refers to, trying the spellings of other platforms too."""
    if cell.lstrip().startswith(("http://", "https://")):
        raise ModeltellError("a URL", hint="download the file and give its path")
    # Windows separates with backslashes, and macOS decomposes the accents in file names.
    posix_path = cell.strip().replace("\\", "/")
    normalized_paths = [unicodedata.normalize(form, posix_path) for form in ("NFC", "NFD")]
    for relative_path in (cell, *normalized_paths):
        path = directory / relative_path
        if os.path.exists(path):  # noqa: PTH110, because Path.exists raises on a long name.
            return path
    return directory / posix_path
