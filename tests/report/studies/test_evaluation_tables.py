"""Tests of the findings of an evaluation report."""

import pytest

from modeltell.report.studies.evaluation.tables import build_evaluation_document
from tests.helpers.reports import make_evaluation


@pytest.mark.parametrize(
    ("source_count", "confusions", "expected_finding"),
    [
        (20, {"m3": "m4", "m4": "m3"}, "18 of 20 sources can be told apart; m3 and m4 cannot."),
        (3, {"m0": "m1"}, "1 of 3 sources can be told apart; m0 and m1 cannot."),
        (2, {"m0": "m1", "m1": "m0"}, "The 2 sources cannot be told apart reliably."),
        (4, {}, "All 4 sources can be told apart."),
    ],
)
def test_first_finding_names_inseparable_sources(source_count, confusions, expected_finding):
    sources = tuple(f"m{index}" for index in range(source_count))

    document = build_evaluation_document(make_evaluation(sources, confusions))

    assert document.findings[0] == expected_finding
    assert document.summary.startswith(expected_finding)
