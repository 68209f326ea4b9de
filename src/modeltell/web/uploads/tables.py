"""Reads an uploaded table of references, and describes its columns for the preview."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modeltell.corpus.directories import infer_sample_kind
from modeltell.corpus.sample import Sample
from modeltell.corpus.tables.column_roles import ReadOptions
from modeltell.corpus.tables.loader import load_table
from modeltell.corpus.tables.row_parser import TableSampleReader, read_table_samples
from modeltell.corpus.tables.table import InputTable, is_blank
from modeltell.errors import ModeltellError

MAX_FILE_PATH_LENGTH = 1000


@dataclass(frozen=True)
class UploadedTable:
    """A table of references, and the roles that its columns were given.

    Attributes:
        path: The table's file.
        content_roles: For each column, the role under which its cells could be samples: "path" if
            they are files, and otherwise "text". It is empty if the file is unreadable.
        columns_by_role: The columns that were read for "content", "source" and "prompt", joined by
            "and" in a battle log. A role without a column is absent.
        samples: The table's samples, whose files are not loaded.
        error: Why the table has no samples.
    """

    path: Path
    content_roles: dict[str, str]
    columns_by_role: dict[str, str] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    error: ModeltellError | None = None

    @property
    def has_sources(self) -> bool:
        return any(sample.source for sample in self.samples)

    @property
    def lists_files(self) -> bool:
        return any(isinstance(sample.content, Path) for sample in self.samples)


def read_uploaded_table(path: Path, options: ReadOptions, is_only_input: bool) -> UploadedTable:
    """Read a table. If its roles cannot be assigned, the result still lists its columns."""
    try:
        reader = read_table_samples(path, options, is_only_input)
        samples = list(reader)
    except ModeltellError as error:
        content_roles = {}
        with suppress(ModeltellError):
            content_roles = _infer_content_roles(load_table(path))
        return UploadedTable(path, content_roles, error=error)
    content_roles = _infer_content_roles(reader.schema_rows)
    return UploadedTable(path, content_roles, _get_columns_by_role(reader), samples)


def _get_columns_by_role(reader: TableSampleReader) -> dict[str, str]:
    columns_by_role: dict[str, list[str | None]] = {
        "content": [roles.content_column for roles in reader.column_roles],
        "source": [roles.source_column for roles in reader.column_roles],
        "prompt": list(reader.prompt_columns_by_side.values()),
    }
    return {
        role: " and ".join(dict.fromkeys(filter(None, columns)))
        for role, columns in columns_by_role.items()
        if any(columns)
    }


def _infer_content_roles(table: InputTable) -> dict[str, str]:
    """Classify each column by its first cell, so that file paths are never offered as texts."""
    first_cells = {
        name: next((cell for cell in cells if not is_blank(cell)), "")
        for name, cells in table.columns.items()
    }
    return {name: "path" if _is_file_cell(cell) else "text" for name, cell in first_cells.items()}


def _is_file_cell(cell: object) -> bool:
    if isinstance(cell, str):
        is_single_line = len(cell) <= MAX_FILE_PATH_LENGTH and "\n" not in cell.strip()
        return is_single_line and infer_sample_kind(Path(cell.strip())) is not None
    return isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)
