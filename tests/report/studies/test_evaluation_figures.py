"""Tests of the charts of `evaluate`."""

import pytest
from scipy.stats import binomtest

from modeltell.report.studies.evaluation.figures import _make_reliability_point


@pytest.mark.parametrize("sample_count", [1, 5, 19, 1000])
def test_reliability_point_has_wilson_interval_within_axis_range(sample_count):
    for correct_count in (0, sample_count // 3, sample_count):
        point = _make_reliability_point(0.5, correct_count / sample_count, sample_count)

        expected = binomtest(correct_count, sample_count).proportion_ci(method="wilson")
        assert (point.low, point.high) == pytest.approx(tuple(expected), abs=1e-4)
        assert 0 <= point.low < point.high <= 1
