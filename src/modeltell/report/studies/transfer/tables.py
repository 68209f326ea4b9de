"""The findings and tables of `transfer`."""

from collections.abc import Iterator

from modeltell.report.cells import (
    Cell,
    Count,
    Number,
    Percent,
    PercentagePointInterval,
    PercentInterval,
)
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.studies.transfer.results import AccuracyMetrics, Transfer
from modeltell.utils.formatting import format_percent

ACCURACY_COLUMNS = ("Tested", "Accuracy", "Chance")
ACCURACY_NOTE = (
    "Accuracy is the mean over sources. In brackets: 95% intervals from resampling the same "
    "groups that the data was split by."
)


def build_transfer_document(report: Transfer) -> ReportDocument:
    """Compare the attribution of captions and of their images. Empty tables are omitted."""
    tables = [
        _build_generator_table(report),
        _build_per_source_table(report),
        _build_image_ablation_table(report),
        _build_originals_table(report),
        _build_caption_transform_table(report),
        _build_text_probe_table(report),
    ]
    return ReportDocument(
        title=f"{report.corpus_name}, {report.split_description}",
        findings=list(_iter_findings(report)),
        blocks=[*(table for table in tables if table.rows), ACCURACY_NOTE, *report.notes],
    )


def _iter_findings(report: Transfer) -> Iterator[str]:
    caption_accuracy = format_percent(report.caption_accuracy.balanced_accuracy.value)
    yield (
        f"Among {len(report.sources)} sources, the right one is named for {caption_accuracy} "
        f"of captions; chance is {format_percent(report.chance_accuracy)}."
    )
    if not report.generators:
        yield "The table has no images, so transfer was not measured."
        return
    if not report.caption_accuracy.is_above_chance:
        yield "That is not clearly above chance, so a gap says nothing about prompt following."
        return

    best = report.generators[0]
    image_accuracy = format_percent(best.crossing.images.balanced_accuracy.value)
    comparison = " and the smallest" if len(report.generators) > 1 else ""
    yield (
        f"For the images by {best.generator} it is {image_accuracy}, "
        f"a gap of {100 * best.crossing.gap.value:.1f} points{comparison}."
    )
    generators_above_chance = [
        result.generator for result in report.generators if result.crossing.images.is_above_chance
    ]
    if generators_above_chance:
        names = ", ".join(generators_above_chance)
        yield f"The sources' fingerprints reach the images by: {names}."
    else:
        yield "No generator's images are clearly above chance."


def _build_generator_table(report: Transfer) -> ReportTable:
    rows: list[Row] = [
        [
            result.generator,
            Count(result.crossing.images.sample_count),
            PercentInterval.from_estimate(result.crossing.captions.balanced_accuracy),
            PercentInterval.from_estimate(result.crossing.images.balanced_accuracy),
            PercentagePointInterval.from_estimate(result.crossing.gap),
            PercentagePointInterval.from_estimate(result.gap_difference_from_best),
            PercentagePointInterval.from_estimate(result.crossing.retained_fraction),
        ]
        for result in report.generators
    ]
    columns = ["Generator", "Tested", "Captions", "Images", "Gap", "Behind the best", "Carried, %"]
    note = (
        "Gap: caption accuracy minus image accuracy, in percentage points. A generator is clearly "
        "behind the best where that column's interval is above 0. Carried: the percentage of the "
        "captions' accuracy above chance that the images retain."
    )
    title = f"Prompt following, best first (images by method '{report.method}')"
    return ReportTable(title, columns, rows, note)


def _build_per_source_table(report: Transfer) -> ReportTable:
    columns = ["Source", "Captions"]
    for result in report.generators:
        columns += [f"Images by {result.generator}", "Gap"]
    rows = []
    for source in report.sources:
        row = [source, PercentInterval.from_estimate(report.caption_accuracy.per_source[source])]
        for result in report.generators:
            row += [
                PercentInterval.from_estimate(result.crossing.images.per_source[source]),
                PercentagePointInterval.from_estimate(result.crossing.gap_per_source[source]),
            ]
        rows.append(row)
    return ReportTable("Sources", columns, rows)


def _build_accuracy_row(label: str, metrics: AccuracyMetrics) -> list[Cell]:
    return [
        label,
        Count(metrics.sample_count),
        PercentInterval.from_estimate(metrics.balanced_accuracy),
        Percent(metrics.chance_accuracy),
    ]


def _build_image_ablation_table(report: Transfer) -> ReportTable:
    rows = []
    for result in report.generators:
        ablations = {
            "linear probe": result.linear_probe,
            "originals as a further class": result.accuracy_with_originals,
        }
        if result.keyword_gap:
            ablations["keyword prompts"] = result.keyword_gap.captions
            ablations["images from keyword prompts"] = result.keyword_gap.images
        if result.caption_retrieval:
            ablations["image to prompt, learned"] = result.caption_retrieval.learned_projection
            ablations["image to prompt, by similarity"] = result.caption_retrieval.zero_shot
        rows += [
            _build_accuracy_row(f"{result.generator}: {name}", metrics)
            for name, metrics in ablations.items()
            if metrics
        ]
    if report.control_accuracy:
        rows.append(_build_accuracy_row("Control: natural image sources", report.control_accuracy))
    return ReportTable("Ablations on images", ["", *ACCURACY_COLUMNS], rows)


def _build_originals_table(report: Transfer) -> ReportTable:
    """Tabulate the per-class accuracy when the original images form an additional class."""
    estimates_by_generator = {
        result.generator: result.accuracy_with_originals.per_source
        for result in report.generators
        if result.accuracy_with_originals
    }
    rows = []
    for class_name in next(iter(estimates_by_generator.values()), {}):
        estimates = [per_class[class_name] for per_class in estimates_by_generator.values()]
        rows.append([class_name, *map(PercentInterval.from_estimate, estimates)])
    columns = ["Class", *estimates_by_generator]
    return ReportTable("With the originals as a further class", columns, rows)


def _build_caption_transform_table(report: Transfer) -> ReportTable:
    conditions = {"As written": report.caption_accuracy, **report.accuracy_by_transform}
    rows = [_build_accuracy_row(name, metrics) for name, metrics in conditions.items()]
    return ReportTable("Captions after edits, refitted", ["", *ACCURACY_COLUMNS], rows)


def _build_text_probe_table(report: Transfer) -> ReportTable:
    rows: list[Row] = [
        [
            *_build_accuracy_row(probe.encoder, probe.accuracy),
            Number(probe.max_token_count),
            Count(sum(probe.truncated_counts.values())),
        ]
        for probe in report.text_probes
    ]
    return ReportTable(
        title="Linear probes on text encoders",
        columns=["Encoder", *ACCURACY_COLUMNS, "Tokens read", "Cut short"],
        rows=rows,
        note="Cut short: how many of all the captions exceed the encoder's token limit.",
    )
