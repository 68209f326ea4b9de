"""The findings and tables of `mixture`."""

from modeltell.attribution.mixture.results import Mixture, ShareEstimate, SourceShare
from modeltell.report.cells import Count, PercentInterval
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.utils.formatting import format_count, format_truncated_list

UNKNOWN_LABEL = "not enrolled"
MIN_LISTED_SHARE = 0.005
MAX_UNSTATED_UNKNOWN_SHARE = 0.25
MAX_HEADLINE_SOURCE_COUNT = 4


def build_mixture_document(report: Mixture) -> ReportDocument:
    """Name the largest shares, and tabulate the shares and the clusters."""
    listed_shares = select_listed_shares(report)
    note = "With 95% intervals."
    if omitted_shares := report.shares[len(listed_shares) :]:
        note += (
            f" Not listed: {format_count(len(omitted_shares), 'source')} with an estimate under "
            f"{MIN_LISTED_SHARE:.1%} and an upper bound of at most "
            f"{max(share.high for share in omitted_shares):.1%}."
        )
    rows: list[Row] = [[share.source, _make_share_cell(share)] for share in listed_shares]
    rows.append([UNKNOWN_LABEL, _make_share_cell(report.unknown)])
    tables = [ReportTable("Shares", ["Source", "Share"], rows, note)]
    findings = [_describe_largest_shares(report)]
    if report.clusters:
        tables.append(_build_cluster_table(report))
        clusters = format_count(len(report.clusters), "cluster")
        findings.append(f"The samples from no enrolled source form {clusters}.")
    if report.unknown.high - report.unknown.share > MAX_UNSTATED_UNKNOWN_SHARE:
        findings.append(
            f"Up to {report.unknown.high:.0%} may be from sources that are not enrolled."
        )
    return ReportDocument(
        title=f"Mixture of {format_count(report.sample_count, 'distinct sample')}",
        findings=findings,
        blocks=[*tables, *report.notes],
    )


def select_listed_shares(report: Mixture) -> list[SourceShare]:
    """Return the shares that are large enough to show."""
    return [share for share in report.shares if share.share >= MIN_LISTED_SHARE]


def _describe_largest_shares(report: Mixture) -> str:
    shares = [(share.source, share.share) for share in report.shares]
    shares.append((UNKNOWN_LABEL, report.unknown.share))
    largest = sorted(shares, key=lambda item: -item[1])[:MAX_HEADLINE_SOURCE_COUNT]
    parts = [f"{share:.0%} {name}" for name, share in largest if share >= MIN_LISTED_SHARE]
    return f"The largest shares are about {', '.join(parts)}."


def _build_cluster_table(report: Mixture) -> ReportTable:
    return ReportTable(
        title="Clusters from sources that are not enrolled",
        columns=["Cluster", "Share", "Samples", "Most like", "Typical samples"],
        rows=[
            [
                str(number),
                _make_share_cell(cluster),
                Count(len(cluster.ids)),
                cluster.nearest_source,
                format_truncated_list(cluster.ids),
            ]
            for number, cluster in enumerate(report.clusters, start=1)
        ],
        note="The JSON report lists every member. To enroll a cluster, label its members as a new "
        "source and fit again.",
    )


def _make_share_cell(estimate: ShareEstimate) -> PercentInterval:
    return PercentInterval(estimate.share, estimate.low, estimate.high)
