"""Access to the columns of a vote table, with errors that identify the invalid cell."""

from collections.abc import Iterable, Mapping

import polars as pl

from modeltell.array_types import FloatArray
from modeltell.corpus.tables.loader import warn_skipped_rows
from modeltell.corpus.tables.table import InputTable
from modeltell.errors import ModeltellError
from modeltell.messages import MessageText

VOTE_COLUMN_ROLES = ("model_a", "model_b", "winner", "count", "voter", "prompt", "blind")
BOOLEANS_BY_LABEL = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
MAX_VOTES_PER_CELL = 1e9
MAX_QUOTED_CELL_LENGTH = 80
MAX_COLUMN_LIST_LENGTH = 200


def normalize_label(text: str) -> str:
    """Convert a column name or an outcome label to lowercase words joined by underscores.

    Unlike `normalize_column_name`, this treats all punctuation as a separator, so that
    "tie (bothbad)" becomes "tie_bothbad".
    """
    characters = (character if character.isalnum() else " " for character in text.lower())
    return "_".join("".join(characters).split())


class VoteTable:
    """A table of votes whose columns are addressed by normalized name or by role.

    Args:
        name: The table's name in error messages.
        table: The cells.
        column_overrides: Normalized column names by role. An empty name disables the role.

    Attributes:
        columns: The column of `table` for each normalized name and each overridden role.

    Raises:
        ModeltellError: A row is malformed, or an override has an unknown role or column.
    """

    def __init__(self, name: str, table: InputTable, column_overrides: Mapping[str, str]) -> None:
        if table.row_errors:
            row_index, error = next(iter(table.row_errors.items()))
            raise ModeltellError(error).add_prefix(
                f"{name}: {table.format_row_location(row_index)}: "
            )
        warn_skipped_rows(table, name)
        self.name = name
        self._table = table
        self._column_overrides = column_overrides
        self.columns = self._resolve_columns()

    def __len__(self) -> int:
        return len(self._table)

    def get_text_column(self, column: str) -> pl.Series:
        """Return a column in Unicode NFC with whitespace collapsed. Blank cells are null."""
        cells = pl.Series(column, self._table.get_column_strings(self.columns[column]), pl.String)
        # Most columns have few distinct values, and normalization is slower than a lookup.
        distinct = cells.unique()
        normalized = distinct.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
        return cells.replace(distinct, normalized.replace("", None))

    def get_optional_column(self, role: str, default_columns: Iterable[str]) -> pl.Series:
        """Return the override for `role`, else the first present default column, else nulls."""
        for column in [role] if role in self._column_overrides else default_columns:
            if column in self.columns:
                return self.get_text_column(column)
        return pl.Series([None] * len(self), dtype=pl.String)

    def parse_boolean_column(self, role: str, default_columns: Iterable[str]) -> pl.Series:
        """Parse the column that `get_optional_column` returns. Blank cells are null."""
        cells = self.get_optional_column(role, default_columns)
        booleans = cells.str.to_lowercase().replace_strict(
            BOOLEANS_BY_LABEL, default=None, return_dtype=pl.Boolean
        )
        self.check_cells(
            cells,
            cells.is_null() | booleans.is_not_null(),
            cause="is not a Boolean",
            hint="use true or false",
        )
        return booleans

    def parse_count_column(self, column: str, allow_blank: bool = False) -> FloatArray:
        """Parse nonnegative integers and booleans. A blank cell is 0 if `allow_blank` is set."""
        cells = self.get_text_column(column)
        digits = cells.str.to_lowercase().replace({"true": "1", "false": "0"})
        digits = digits.fill_null("0" if allow_blank else "")
        counts = digits.str.replace(",", ".").cast(pl.Float64, strict=False)
        # "1.000" and "1,000" mean one in some locales and a thousand in others.
        is_ambiguous = digits.str.contains("[.,]000$")
        is_valid = counts.is_between(0, MAX_VOTES_PER_CELL) & (counts % 1 == 0) & ~is_ambiguous
        self.check_cells(
            cells,
            is_valid.fill_null(False),
            cause="is not a number of votes",
            hint="use plain digits, such as 0 or 1200",
        )
        return counts.to_numpy()

    def check_cells(self, cells: pl.Series, is_valid: pl.Series, *, cause: str, hint: str) -> None:
        """Raise `ModeltellError` for the first invalid cell. `cause` follows the cell's value."""
        invalid_rows = (~is_valid).arg_true()
        if invalid_rows.is_empty():
            return
        cell = cells[invalid_rows[0]]
        quoted_cell = "(empty)" if cell is None else repr(cell)[:MAX_QUOTED_CELL_LENGTH]
        location = self._table.format_row_location(invalid_rows[0])
        if len(invalid_rows) > 1:
            hint += f" ({len(invalid_rows):,} such rows)"
        raise ModeltellError(
            f"{self.name}: {location}: {cells.name} {quoted_cell} {cause}", hint=hint
        )

    def build_missing_column_error(self, description: str, hint: MessageText) -> ModeltellError:
        """Return an error that says "no `description`" and lists the table's columns."""
        column_list = ", ".join(self._table.columns)[:MAX_COLUMN_LIST_LENGTH] or "nothing"
        return ModeltellError(f"{self.name}: no {description} among {column_list}", hint=hint)

    def _resolve_columns(self) -> dict[str, str]:
        # In reverse, so that the first of several columns with one normalized name is used.
        all_columns = {normalize_label(column): column for column in reversed(self._table.columns)}
        overridden = {*self._column_overrides, *self._column_overrides.values()}
        columns = {key: column for key, column in all_columns.items() if key not in overridden}
        for role, key in self._column_overrides.items():
            if role not in VOTE_COLUMN_ROLES:
                raise ModeltellError(
                    f"no column role '{role}'", hint=f"choose from {', '.join(VOTE_COLUMN_ROLES)}"
                )
            if not key:
                continue
            if key not in all_columns:
                raise self.build_missing_column_error(
                    f"column named {key}", hint=f"choose one of those for the role {role}"
                )
            columns[role] = all_columns[key]
        return columns
