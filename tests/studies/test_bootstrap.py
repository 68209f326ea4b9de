"""Tests of the cluster bootstrap and the Wilson interval."""

import numpy as np
import pytest
from scipy.stats import binomtest

from modeltell.studies.bootstrap import compute_wilson_interval, estimate_proportion


def test_estimate_proportion_resamples_groups_not_rows():
    is_success = np.repeat(np.arange(10) % 2, 100)

    group_estimate = estimate_proportion(np.arange(1000) // 100, is_success)
    row_estimate = estimate_proportion(np.arange(1000), is_success)

    assert group_estimate.high - group_estimate.low > 0.5
    assert row_estimate.high - row_estimate.low < 0.08


@pytest.mark.parametrize("success_count", [0, 7, 20])
def test_wilson_interval_matches_scipy(success_count):
    expected = binomtest(success_count, 20).proportion_ci(method="wilson")

    interval = compute_wilson_interval(success_count / 20, 20)

    assert interval == pytest.approx(tuple(expected), abs=1e-4)
