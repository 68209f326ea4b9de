"""Tests of the conversion of report tables to data frames."""

import polars as pl
import pytest

from modeltell.report.cells import MISSING, Count, Number, Percent, PercentInterval
from modeltell.report.document import ReportTable
from modeltell.report.renderers.dataframes import build_dataframe


@pytest.mark.parametrize(
    ("cells", "expected_dtype", "expected_values"),
    [
        ([Count(1234), MISSING, ""], pl.Int64, [1234, None, None]),
        ([Count(2), Number(0.256, decimals=2), Percent(0.5)], pl.Float64, [2, 0.26, 0.5]),
        ([Count(1234), "never"], pl.String, ["1,234", "never"]),
        ([MISSING, ""], pl.String, ["-", ""]),
        # Source names that look like numbers.
        (["4", "3.50"], pl.String, ["4", "3.50"]),
    ],
)
def test_build_dataframe_infers_dtype_from_cell_types(cells, expected_dtype, expected_values):
    table = ReportTable("Title", ["Label", "Value"], [["row", cell] for cell in cells])

    column = build_dataframe(table)["Value"]

    assert column.dtype == expected_dtype
    assert column.to_list() == expected_values


def test_build_dataframe_expands_intervals_and_deduplicates_names():
    row = ["a", PercentInterval(0.5, 0.4, 0.6), Percent(0.1)]

    dataframe = build_dataframe(ReportTable("Title", ["", "Gap", "Gap"], [row]))

    assert dataframe.to_dicts() == [
        {"Name": "a", "Gap": 0.5, "Gap low": 0.4, "Gap high": 0.6, "Gap 2": 0.1}
    ]
