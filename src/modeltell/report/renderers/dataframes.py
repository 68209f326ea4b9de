"""Conversion of a report's tables to Polars data frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from modeltell.report.cells import MISSING, Cell, Component, NumericCell
from modeltell.report.document import ReportTable
from modeltell.report.registry import build_document

if TYPE_CHECKING:
    import polars as pl

    from modeltell.studies.base import Report

DEFAULT_COLUMN_NAME = "Name"
NULL_CELLS = ("", MISSING)


def build_dataframes(report: Report) -> dict[str, pl.DataFrame]:
    """Return a data frame for each table of the report, by title."""
    return {
        block.title: build_dataframe(block)
        for block in build_document(report).blocks
        if isinstance(block, ReportTable) and not block.is_terminal_only
    }


def build_dataframe(table: ReportTable) -> pl.DataFrame:
    """Convert `table`. A repeated column name gets the column's index as a suffix."""
    import polars as pl

    columns: dict[str, pl.Series] = {}
    for index, column_name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        for series in _convert_column(column_name or DEFAULT_COLUMN_NAME, cells):
            unique_name = f"{series.name} {index}" if series.name in columns else series.name
            columns[unique_name] = series
    return pl.DataFrame(columns)


def _convert_column(name: str, cells: Sequence[Cell]) -> Iterator[pl.Series]:
    """Yield a series for each component of a numeric column, or one string series.

    A column is numeric if it has a numeric cell, and all of its other cells are in `NULL_CELLS`.
    """
    import polars as pl

    numeric_cells = [cell for cell in cells if isinstance(cell, NumericCell)]
    has_text = any(isinstance(cell, str) and cell not in NULL_CELLS for cell in cells)
    if has_text or not numeric_cells:
        yield pl.Series(name, [str(cell) for cell in cells], pl.String)
        return

    dtype = pl.Int64 if all(cell.is_integer for cell in numeric_cells) else pl.Float64
    rows = [cell.get_components() if isinstance(cell, NumericCell) else {} for cell in cells]
    for component in get_args(Component):
        if any(component in row for row in rows):
            series_name = name if component == "value" else f"{name} {component}"
            values = [row.get(component) for row in rows]
            yield pl.Series(series_name, values, pl.Float64).cast(dtype)
