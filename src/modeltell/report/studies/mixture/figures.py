"""The chart and the gallery of `mixture`."""

from modeltell.attribution.mixture.results import Mixture
from modeltell.corpus.sample import Sample
from modeltell.report.charts.bar_plots import render_bar_chart
from modeltell.report.charts.thumbnails import GALLERY_THUMBNAIL_SIZE, make_thumbnail_url
from modeltell.report.charts.types import Chart, Figure, GalleryFigure, GalleryItem, ReportFigures
from modeltell.report.charts.vega_spec import ERROR_BAR_NOTE, ChartBar, make_percent_axis
from modeltell.report.studies.mixture.tables import UNKNOWN_LABEL, select_listed_shares

METHOD = (
    "Expectation-maximization on the calibrated probabilities, with further components for "
    "sources that are not enrolled. The intervals resample prompts."
)


def build_mixture_figures(report: Mixture) -> ReportFigures:
    """Build the HTML-only content of a mixture."""
    unknown, listed_shares = report.unknown, select_listed_shares(report)
    bars = [ChartBar(share.source, share.share, share.low, share.high) for share in listed_shares]
    bars.append(ChartBar(UNKNOWN_LABEL, unknown.share, unknown.low, unknown.high))
    chart = render_bar_chart(bars, make_percent_axis("Share of the batch"))
    figures: list[Figure] = [Chart("Shares", ERROR_BAR_NOTE, chart)]
    if report.clusters:
        rows = [
            (
                f"Cluster {number}",
                [_make_item(report.examples[key]) for key in cluster.ids if key in report.examples],
            )
            for number, cluster in enumerate(report.clusters, start=1)
        ]
        note = "The samples nearest to each cluster's center."
        figures.append(GalleryFigure("Typical samples", note, rows))
    return ReportFigures(
        study_name="Mixture",
        key_metrics=[
            *((f"{share.share:.0%}", share.source) for share in listed_shares[:1]),
            (f"{unknown.share:.0%}", UNKNOWN_LABEL),
            (f"{report.sample_count:,}", "distinct samples"),
        ],
        figures=figures,
        metadata=[("Method", METHOD)],
    )


def _make_item(sample: Sample) -> GalleryItem:
    if isinstance(sample.content, str):
        return GalleryItem(text=sample.content, label=sample.id)
    image_url = make_thumbnail_url(sample.content, GALLERY_THUMBNAIL_SIZE)
    return GalleryItem(image_url=image_url, label=sample.id)
