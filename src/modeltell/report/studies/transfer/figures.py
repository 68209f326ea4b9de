"""The charts and the gallery of `transfer`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from modeltell.report.charts.bar_plots import render_bar_chart
from modeltell.report.charts.heatmap import build_confusion_chart
from modeltell.report.charts.thumbnails import MAX_GALLERY_IMAGE_COUNT, make_thumbnail_url
from modeltell.report.charts.types import Chart, Figure, GalleryFigure, GalleryItem, ReportFigures
from modeltell.report.charts.vega_spec import (
    ERROR_BAR_NOTE,
    ChartAxis,
    ChartBar,
    ReferenceLine,
    make_estimate_bar,
    make_percent_axis,
)
from modeltell.report.redaction import redact_paths
from modeltell.studies.transfer.results import AccuracyMetrics, GalleryRow, Transfer
from modeltell.utils.formatting import format_percent, truncate_text

MAX_GENERATOR_COUNT = 4
# The captions and the best generator's images.
CONFUSION_CHART_COUNT = 2
THUMBNAIL_SIZE = 256
# These thumbnails are larger than those of other galleries, so there are fewer.
MAX_GALLERY_ITEM_COUNT = MAX_GALLERY_IMAGE_COUNT // 2
MAX_CAPTION_LENGTH = 320
MAX_ROW_LABEL_LENGTH = 120


def build_transfer_figures(report: Transfer) -> ReportFigures:
    """Build the HTML-only content of a transfer study."""
    key_metrics = [
        (
            format_percent(report.caption_accuracy.balanced_accuracy.value),
            f"of captions attributed correctly; chance is {format_percent(report.chance_accuracy)}",
        )
    ]
    if report.generators:
        best = report.generators[0]
        image_accuracy = best.crossing.images.balanced_accuracy.value
        key_metrics += [
            (format_percent(image_accuracy), f"of {best.generator}'s images"),
            (f"{100 * best.crossing.gap.value:.1f}", "percentage points of transfer gap"),
        ]
    corpus_description = f"{report.original_count:,} originals; {', '.join(report.sources)}"
    return ReportFigures(
        study_name="Transfer",
        key_metrics=key_metrics,
        figures=list(_iter_figures(report)),
        metadata=[
            ("Method", f"Images by {report.method}. Accuracy is the mean over sources."),
            ("Data", f"{report.corpus_name}: {corpus_description}"),
            ("Test", report.split_description),
        ],
    )


def _iter_figures(report: Transfer) -> Iterator[Figure]:
    metrics_by_input = {"captions": report.caption_accuracy}
    for result in report.generators[:MAX_GENERATOR_COUNT]:
        metrics_by_input[f"images: {result.generator}"] = result.crossing.images

    if report.generators:
        yield _build_transfer_gap_chart(report)
    yield _build_per_source_chart(report, metrics_by_input)
    if report.gallery and report.generators:
        yield _build_gallery(report.gallery, [result.generator for result in report.generators])
    for input_name, metrics in list(metrics_by_input.items())[:CONFUSION_CHART_COUNT]:
        yield build_confusion_chart(metrics.confusion, f"Confusion of {input_name}")
    if len(report.generators) > 1:
        yield _build_generator_chart(report)
    if report.accuracy_by_transform or report.text_probes:
        yield _build_caption_ablation_chart(report)


def _render_accuracy_bars(report: Transfer, bars: Sequence[ChartBar]) -> str:
    chance_line = ReferenceLine("chance", report.chance_accuracy)
    return render_bar_chart(bars, make_percent_axis("Accuracy"), chance_line)


def _build_transfer_gap_chart(report: Transfer) -> Chart:
    bars = []
    for result in report.generators:
        captions, images = result.crossing.captions, result.crossing.images
        bars.append(make_estimate_bar(result.generator, captions.balanced_accuracy, "captions"))
        bars.append(make_estimate_bar(result.generator, images.balanced_accuracy, "images"))
    note = f"The same captions, attributed as text and as each generator's images. {ERROR_BAR_NOTE}"
    if control := report.control_accuracy:
        note += (
            f" Natural images reach {format_percent(control.balanced_accuracy.value)}, "
            f"where chance is {format_percent(control.chance_accuracy)}."
        )
    return Chart("The transfer gap", note, _render_accuracy_bars(report, bars))


def _build_per_source_chart(
    report: Transfer, metrics_by_input: Mapping[str, AccuracyMetrics]
) -> Chart:
    bars = [
        make_estimate_bar(source, metrics.per_source[source], input_name)
        for source in report.sources
        for input_name, metrics in metrics_by_input.items()
    ]
    note = ERROR_BAR_NOTE
    if len(report.generators) > MAX_GENERATOR_COUNT:
        note = f"The best {MAX_GENERATOR_COUNT} generators. {note}"
    return Chart("Accuracy by source", note, _render_accuracy_bars(report, bars))


def _build_generator_chart(report: Transfer) -> Chart:
    bars = [
        make_estimate_bar(result.generator, result.crossing.gap) for result in report.generators
    ]
    note = f"A smaller gap means that more of each caption reaches the image. {ERROR_BAR_NOTE}"
    return Chart("Generators, best first", note, render_bar_chart(bars, ChartAxis("Gap", ".0%")))


def _build_caption_ablation_chart(report: Transfer) -> Chart:
    ablations = report.accuracy_by_transform | {
        probe.encoder: probe.accuracy for probe in report.text_probes
    }
    bars = [
        make_estimate_bar(name, metrics.balanced_accuracy)
        for name, metrics in [("unedited", report.caption_accuracy), *ablations.items()]
    ]
    title = "Captions after edits, and through text encoders"
    return Chart(title, ERROR_BAR_NOTE, _render_accuracy_bars(report, bars))


def _build_gallery(gallery_rows: Sequence[GalleryRow], generators: Sequence[str]) -> GalleryFigure:
    """Show originals with their captions and images. `generators` are ordered best first."""
    rows = []
    remaining_item_count = MAX_GALLERY_ITEM_COUNT
    for gallery_row in gallery_rows:
        items = _build_gallery_items(gallery_row, generators)
        rows.append((truncate_text(redact_paths(gallery_row.name), MAX_ROW_LABEL_LENGTH), items))
        remaining_item_count -= len(items)
        if remaining_item_count < len(items):
            break
    note = (
        "Each image is from the best generator that rendered that caption. "
        "Long captions are truncated."
    )
    return GalleryFigure("Originals, captions and their images", note, rows)


def _build_gallery_items(row: GalleryRow, generators: Sequence[str]) -> list[GalleryItem]:
    items = []
    if row.original_path:
        thumbnail_url = make_thumbnail_url(Path(row.original_path), THUMBNAIL_SIZE)
        items.append(GalleryItem(image_url=thumbnail_url, label="original"))
    for caption in row.captions:
        generator = next((name for name in generators if name in caption.image_paths), "")
        thumbnail_url, label = "", caption.source
        if image_path := caption.image_paths.get(generator):
            thumbnail_url = make_thumbnail_url(Path(image_path), THUMBNAIL_SIZE)
            label = f"{caption.source} → {generator}"
        text = truncate_text(caption.text, MAX_CAPTION_LENGTH)
        items.append(GalleryItem(image_url=thumbnail_url, text=text, label=label))
    return items
