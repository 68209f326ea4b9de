"""The charts of `verify`, which show the evidence against the number of prompts."""

import math
from collections.abc import Iterable, Iterator

from modeltell.attribution.verification.results import Verification
from modeltell.attribution.verification.routing_test import MIN_BAYES_FACTOR
from modeltell.report.charts.types import Chart, ReportFigures
from modeltell.report.charts.vega_spec import ChartAxis, ChartPoint, ReferenceLine
from modeltell.report.charts.xy_plots import render_xy_chart
from modeltell.report.studies.verification.tables import PAIRED_TEST_NAME, ROUTING_TEST_NAME

PAIRED_METHOD = (
    "Each sample is compared with the claimed source's references for the same prompt, so the "
    "topic cancels out. Exchanging the two sides within each prompt gives the p-value."
)
ROUTING_METHOD = (
    "A classifier gives each sample's likelihood under every enrolled source. The statistic is the "
    "Bayes factor of a mixture with another source. Exchanging samples with held-out references of "
    "the claimed source gives the p-value."
)


def build_verification_figures(report: Verification) -> ReportFigures:
    """Build the HTML-only content of a verification."""
    key_metrics = [
        (report.outcome, f"claim of {report.claim}"),
        (f"{report.attribution.samples or 0:,}", "distinct samples"),
    ]
    if report.interim_tests:
        key_metrics.append((f"{report.interim_tests[-1].call_count:,}", "calls"))
    methods = [
        (PAIRED_TEST_NAME, PAIRED_METHOD, report.paired_test),
        (ROUTING_TEST_NAME, ROUTING_METHOD, report.routing_test),
    ]
    return ReportFigures(
        study_name="Verification",
        key_metrics=key_metrics,
        figures=list(_iter_evidence_charts(report)),
        metadata=[(name, method) for name, method, test in methods if test],
    )


def _iter_evidence_charts(report: Verification) -> Iterator[Chart]:
    if paired_test := report.paired_test:
        yield Chart(
            "Evidence of a difference from the references",
            "For the claimed source, the z-score stays within about 2 of zero. For another source, "
            "it grows with every prompt.",
            _render_trace(paired_test.z_scores, "z-score", ReferenceLine("no difference", 0)),
        )
    if routing_test := report.routing_test:
        yield Chart(
            "Evidence of another enrolled source",
            "The curve falls while the samples favor the claimed source, and rises with each "
            "sample that favors another.",
            _render_trace(
                (value / math.log(10) for value in routing_test.log_bayes_factors),
                "log10 Bayes factor",
                ReferenceLine("required to refute", math.log10(MIN_BAYES_FACTOR)),
            ),
        )


def _render_trace(values: Iterable[float], title: str, reference_line: ReferenceLine) -> str:
    return render_xy_chart(
        {title: [ChartPoint(count, value) for count, value in enumerate(values, start=1)]},
        ChartAxis("Prompts answered", "d"),
        ChartAxis(title),
        show_points=False,
        reference_line=reference_line,
    )
