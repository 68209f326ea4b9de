"""The findings and tables of `verify`."""

from collections.abc import Iterator

from modeltell.attribution.verification.outcome import MAX_EFFECT_SIZE, MIN_REPORTED_P_VALUE
from modeltell.attribution.verification.results import HypothesisTest, Verification
from modeltell.report.cells import MISSING, Cell, Count, Number, PercentInterval, QValue
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.utils.formatting import format_count

HEADLINES = {
    "consistent": "The samples are consistent with {claim}.",
    "refuted": "The claim of {claim} is refuted.",
    "inconclusive": "The claim of {claim} is neither confirmed nor refuted.",
}
PAIRED_TEST_NAME = "Paired test"
ROUTING_TEST_NAME = "Routing test"


def build_verification_document(report: Verification) -> ReportDocument:
    """State the outcome, and tabulate the tests behind it."""
    sample_count = format_count(report.attribution.samples or 0, "distinct sample")
    reason = report.reason
    return ReportDocument(
        title=f"Claim: {report.claim}, {sample_count}",
        findings=[
            HEADLINES[report.outcome].format(claim=report.claim),
            f"{reason if reason.startswith(report.claim) else reason[0].upper() + reason[1:]}.",
        ],
        blocks=[*_iter_tables(report), *report.notes],
    )


def _iter_tables(report: Verification) -> Iterator[ReportTable]:
    paired_test, routing_test = report.paired_test, report.routing_test
    named_tests = [(PAIRED_TEST_NAME, paired_test), (ROUTING_TEST_NAME, routing_test)]
    if report.tests:
        yield ReportTable(
            title="Tests",
            columns=["Test", "Refutes", "p-value at most", "Level", "Samples", "Prompts"],
            rows=[_build_test_row(name, test) for name, test in named_tests if test],
            note="Over all tests, the probability of refuting a true claim is at most "
            f"{100 * report.false_refutation_rate:g}%.",
        )
    if paired_test:
        yield ReportTable(
            title="Difference from the references",
            columns=["Source", "Effect size", "Upper bound"],
            rows=[
                [
                    report.claim,
                    Number(paired_test.effect_size, 3),
                    Number(paired_test.effect_size_high, 3),
                ]
            ],
            note="The effect size is the z-score that each shared prompt contributes. That of two "
            f"distinct models is seldom below {MAX_EFFECT_SIZE}.",
        )
    if routing_test:
        share = PercentInterval(routing_test.share, routing_test.low, routing_test.high)
        yield ReportTable(
            title="Share from other enrolled sources",
            columns=["Likeliest other source", "Share of all others"],
            rows=[[routing_test.rival, share]],
        )
    if report.interim_tests:
        yield ReportTable(
            title="Interim tests",
            columns=["Calls", "Smallest p-value", "Level", "Outcome"],
            rows=[
                [
                    Count(test.call_count),
                    _make_probability_cell(test.p_value),
                    _make_probability_cell(test.significance_level),
                    test.outcome,
                ]
                for test in report.interim_tests
            ],
        )


def _build_test_row(name: str, test: HypothesisTest) -> Row:
    return [
        name,
        "yes" if test.is_significant else "no",
        _make_probability_cell(test.p_value),
        _make_probability_cell(test.significance_level),
        Count(test.sample_count),
        Count(test.prompt_count),
    ]


def _make_probability_cell(probability: float | None) -> Cell:
    return MISSING if probability is None else QValue(max(probability, MIN_REPORTED_P_VALUE))
