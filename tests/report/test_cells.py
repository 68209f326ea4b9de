"""Tests of the text and the numbers of typed table cells."""

import numpy as np
import pytest

from modeltell.report.cells import (
    Count,
    CountInterval,
    Duration,
    MatrixCount,
    Number,
    Percent,
    PercentagePointInterval,
    PercentInterval,
    PercentWithDeviation,
    QValue,
)


@pytest.mark.parametrize(
    ("cell", "expected_text", "expected_numbers"),
    [
        (Count(1234), "1,234", [1234]),
        (MatrixCount(1234), "1234", [1234]),
        (MatrixCount(0), "·", [0]),
        (Number(1033.6), "1034", [1034]),
        (Number(1234.56, decimals=1, group_thousands=True), "1,234.6", [1234.6]),
        # NumPy would round this value up to 2.68.
        (Number(np.float64(2.675), decimals=2), "2.67", [2.67]),
        (QValue(2.4e-7), "2e-07", [2e-7]),
        (Duration(1.26), "1.3 s", [1.3]),
        (Percent(0.52549), "52.5%", [0.525]),
        (PercentWithDeviation(0.5, 0.0123), "50.0% ± 1.2", [0.5, 0.012]),
        (PercentInterval(0.5254, 0.5011, 0.55), "52.5% (50.1-55.0)", [0.525, 0.501, 0.55]),
        (PercentagePointInterval(0.0254, -0.01, 0.06), "2.5 (-1.0 to 6.0)", [2.5, -1, 6]),
        (CountInterval(12, 5, 1300), "12 (5 to 1,300)", [12, 5, 1300]),
    ],
)
def test_cell_numbers_are_rounded_as_in_text(cell, expected_text, expected_numbers):
    assert str(cell) == expected_text
    assert list(cell.get_components().values()) == expected_numbers
