"""The charts and galleries of `arena audit`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import ceil

from modeltell.corpus.sample import Sample
from modeltell.report.charts.bar_plots import render_bar_chart, render_column_chart
from modeltell.report.charts.heatmap import build_confusion_chart
from modeltell.report.charts.thumbnails import (
    GALLERY_THUMBNAIL_SIZE,
    MAX_GALLERY_IMAGE_COUNT,
    make_thumbnail_url,
)
from modeltell.report.charts.types import (
    Chart,
    ChartGrid,
    Figure,
    GalleryFigure,
    GalleryItem,
    ReportFigures,
)
from modeltell.report.charts.vega_spec import (
    COUNT_FORMAT,
    ERROR_BAR_NOTE,
    ChartAxis,
    ChartBar,
    ChartPoint,
    ReferenceLine,
    make_estimate_bar,
    make_percent_axis,
)
from modeltell.report.charts.xy_plots import render_cluster_scatter_plot, render_xy_chart
from modeltell.report.studies.audit.findings import DEFENSE_LABELS, describe_arena
from modeltell.report.studies.audit.tables import MODEL_ACCESS_NOTE, get_reference_unit
from modeltell.studies.arena.audit.attacks import CENTROID_METHOD
from modeltell.studies.arena.audit.detection import DetectionMetrics, TargetDetectionResults
from modeltell.studies.arena.audit.separability import PromptProjection, SeparabilityAnalysis
from modeltell.studies.arena.audit.study import Audit
from modeltell.utils.formatting import format_count, format_percent, truncate_text

MAX_GALLERY_COUNT = 2
MAX_IMAGES_PER_MODEL = 5
MAX_SCATTER_POINT_COUNT = 1000
# The longest prompt, in characters, that each element shows in full.
MAX_TITLE_PROMPT_LENGTH = 60
MAX_TOOLTIP_PROMPT_LENGTH = 80
MAX_NOTE_PROMPT_LENGTH = 160
# Distinguishability is binned by rounding it to a multiple of 1 / BINS_PER_UNIT.
BINS_PER_UNIT = 10
DISTINGUISHABILITY_AXIS = ChartAxis("Distinguishability, D", ".1f", domain=(0, 1))


def build_audit_figures(report: Audit) -> ReportFigures:
    """Build the HTML-only content of an arena audit."""
    prompts = "the references' own prompts" if report.has_known_prompts else "unseen prompts"
    protocol = f"{report.reference_count:,} references; {report.query_count:,} samples of {prompts}"
    metadata = [
        ("Adversaries", ", ".join(attack.method for attack in report.attacks)),
        ("Data", f"{report.corpus_name}: {', '.join(report.models)}"),
        ("Test", protocol),
        ("Vectors", report.embedding_name),
    ]
    if report.cost_target:
        metadata.append(("Costs", f"Simulated on {report.arena_description}."))
    if report.skipped_samples:
        metadata.append(("Skipped", format_count(len(report.skipped_samples), "unusable sample")))
    return ReportFigures(
        study_name="Arena audit",
        key_metrics=_build_key_metrics(report),
        figures=list(_iter_figures(report)),
        metadata=metadata,
    )


def _build_key_metrics(report: Audit) -> list[tuple[str, str]]:
    best_attack = report.attacks[0]
    undefended, *defenses = report.defences
    key_metrics = [
        (
            format_percent(best_attack.top[0].value),
            f"top-1 accuracy; chance is {format_percent(report.chance_accuracy)}",
        ),
        (f"{best_attack.one_vs_rest.pooled.auc:.3f}", "ROC-AUC in detecting one model"),
    ]
    if undefended.cost and (votes := undefended.cost.votes).value is not None:
        label = f"votes ({votes.low:,} to {votes.high:,}) gain one place {describe_arena(report)}"
        key_metrics.append((f"{votes.value:,}", label))
    for defense in defenses:
        if defense.accuracy and defense.name == report.recommendation.accuracy_defence:
            label = f"under the best defence: {DEFENSE_LABELS[defense.name]}"
            key_metrics.append((format_percent(defense.accuracy.value), label))
    return key_metrics


def _iter_figures(report: Audit) -> Iterator[Figure]:
    chance_line = ReferenceLine("chance", report.chance_accuracy)
    if report.example_samples:
        prompts = [projection.prompt for projection in report.maps]
        yield from _iter_galleries(report.example_samples, prompts)
    yield _build_defense_accuracy_chart(report, chance_line)
    yield from _iter_defense_cost_charts(report)
    yield _build_learning_curve_chart(report, chance_line)
    yield build_confusion_chart(report.confusion)
    if report.separability:
        yield _build_distinguishability_histogram(report.separability)
        yield _build_distinguishability_accuracy_chart(
            report.separability, report.attacks[0].method, chance_line
        )
    if report.maps:
        yield _build_cluster_grid(report)
    yield _build_roc_grid(report)


def _iter_galleries(
    samples: Sequence[Sample], prompt_order: Sequence[str]
) -> Iterator[GalleryFigure]:
    """Yield a gallery for each of the first prompts, starting with those in `prompt_order`."""
    samples_by_prompt: dict[str | None, list[Sample]] = {prompt: [] for prompt in prompt_order}
    for sample in samples:
        samples_by_prompt.setdefault(sample.prompt, []).append(sample)
    for prompt in list(samples_by_prompt)[:MAX_GALLERY_COUNT]:
        yield _build_gallery(prompt, samples_by_prompt[prompt])


def _build_gallery(prompt: str | None, samples: Sequence[Sample]) -> GalleryFigure:
    samples_by_model = defaultdict(list)
    for sample in samples:
        samples_by_model[str(sample.source)].append(sample)
    image_budget = MAX_GALLERY_IMAGE_COUNT // MAX_GALLERY_COUNT // len(samples_by_model)
    image_count = max(1, min(MAX_IMAGES_PER_MODEL, image_budget))
    rows = []
    for model in sorted(samples_by_model):
        items = [
            GalleryItem(image_url=make_thumbnail_url(sample.image, GALLERY_THUMBNAIL_SIZE))
            for sample in samples_by_model[model][:image_count]
        ]
        rows.append((model, items))
    if not prompt:
        return GalleryFigure("The models' images", "The first images of each model.", rows)
    note = f"Prompt: “{truncate_text(prompt, MAX_NOTE_PROMPT_LENGTH)}”"
    return GalleryFigure("Models by seeds", note, rows)


def _build_defense_accuracy_chart(report: Audit, chance_line: ReferenceLine) -> Chart:
    bars = [
        make_estimate_bar(DEFENSE_LABELS[defense.name], defense.accuracy)
        for defense in report.defences
        if defense.accuracy
    ]
    note = f"The adversary knows of the defence. {ERROR_BAR_NOTE}"
    if report.has_known_prompts:
        note += f" {MODEL_ACCESS_NOTE}"
    svg = render_bar_chart(bars, make_percent_axis("Top-1 accuracy"), chance_line)
    return Chart("Accuracy left under each defence", note, svg)


def _iter_defense_cost_charts(report: Audit) -> Iterator[Chart]:
    """Yield a chart of the attack's cost, unless no defense has a finite one."""
    costs = {
        DEFENSE_LABELS[defense.name]: defense.cost for defense in report.defences if defense.cost
    }
    bars = [
        ChartBar(label, cost.votes.value, cost.votes.low, cost.votes.high)
        for label, cost in costs.items()
        if cost.votes.value is not None
    ]
    if not bars:
        return
    note = (
        f"The votes that raise {report.cost_target} by one place {describe_arena(report)}. "
        f"{ERROR_BAR_NOTE}"
    )
    if any((cost.accounts.value or 0) > 1 for cost in costs.values()):
        note += " Some defences raise the number of accounts instead, which the table lists."
    if omitted_labels := [label for label, cost in costs.items() if cost.votes.value is None]:
        note += f" Out of reach or too uncertain to draw: {', '.join(omitted_labels)}."
    yield Chart("Votes per place", note, render_bar_chart(bars, ChartAxis("Votes", COUNT_FORMAT)))


def _build_learning_curve_chart(report: Audit, chance_line: ReferenceLine) -> Chart:
    # Top-k accuracy is always 100% when k is the number of models.
    series_count = min(len(report.curve[0].accuracy_mean), len(report.models) - 1)
    series = defaultdict(list)
    for index in range(series_count):
        for point in report.curve:
            mean, std = point.accuracy_mean[index], point.accuracy_std[index]
            low, high = max(0, mean - std), min(1, mean + std)
            series[f"top-{index + 1}"].append(
                ChartPoint(point.max_reference_count, mean, low, high)
            )
    reference_axis = ChartAxis(
        f"References per {get_reference_unit(report)}, k",
        COUNT_FORMAT,
        is_logarithmic=True,
        ticks=[point.max_reference_count for point in report.curve],
    )
    return Chart(
        title="Accuracy against k",
        note="Nearest-centroid classification with k references. "
        "Error bars are one standard deviation over five random draws.",
        svg=render_xy_chart(
            series, reference_axis, make_percent_axis("Accuracy"), reference_line=chance_line
        ),
    )


def _build_distinguishability_histogram(analysis: SeparabilityAnalysis) -> Chart:
    bin_counts = Counter(
        round(score.distinguishability * BINS_PER_UNIT) for score in analysis.prompts
    )
    counts = {
        f"{index / BINS_PER_UNIT:.1f}": bin_counts[index] for index in range(BINS_PER_UNIT + 1)
    }
    return Chart(
        title="How revealing the prompts are",
        note="D is the fraction of models whose samples of a prompt form a separate cluster.",
        svg=render_column_chart(
            counts, DISTINGUISHABILITY_AXIS.title, ChartAxis("Prompts", COUNT_FORMAT)
        ),
    )


def _build_distinguishability_accuracy_chart(
    analysis: SeparabilityAnalysis, method: str, chance_line: ReferenceLine
) -> Chart:
    points = [
        ChartPoint(
            score.distinguishability,
            score.accuracy[method],
            tooltip=truncate_text(score.prompt, MAX_TOOLTIP_PROMPT_LENGTH),
        )
        for score in analysis.prompts
        if score.query_count
    ]
    stride = max(1, ceil(len(points) / MAX_SCATTER_POINT_COUNT))
    note = (
        f"Each point is a prompt, with the accuracy of {method}; "
        "the gray line connects the means of bins of D."
    )
    if stride > 1:
        note += f" One prompt in {stride} is drawn."
    correlation = analysis.correlation[method]
    if correlation is not None:
        note += f" Rank correlation: {correlation:.2f}."
    svg = render_xy_chart(
        {"": points[::stride]},
        DISTINGUISHABILITY_AXIS,
        make_percent_axis("Top-1 accuracy"),
        show_lines=False,
        reference_line=chance_line,
        background_lines=[_compute_bin_means(points[::-1])],
    )
    return Chart("D against accuracy", note, svg)


def _compute_bin_means(points: Sequence[ChartPoint]) -> list[ChartPoint]:
    """Bin `points` by x, and return the mean of each bin in order of first appearance."""
    bins = defaultdict(list)
    for point in points:
        bins[round(point.x * BINS_PER_UNIT)].append(point)
    return [
        ChartPoint(
            sum(point.x for point in members) / len(members),
            sum(point.y for point in members) / len(members),
        )
        for members in bins.values()
    ]


def _build_cluster_grid(report: Audit) -> ChartGrid:
    scores = report.separability.prompts if report.separability else ()
    distinguishabilities = {score.prompt: score.distinguishability for score in scores}
    charts = [
        _build_cluster_chart(projection, distinguishabilities.get(projection.prompt))
        for projection in report.maps
    ]
    note = "A prompt's samples on the first two principal components of their vectors."
    return ChartGrid("Cluster maps", note, charts)


def _build_cluster_chart(projection: PromptProjection, distinguishability: float | None) -> Chart:
    clusters = defaultdict(list)
    for model, x, y in sorted(projection.points):
        clusters[model].append(ChartPoint(x, y))
    title = f"“{truncate_text(projection.prompt, MAX_TITLE_PROMPT_LENGTH)}”"
    if distinguishability is not None:
        title += f", D = {distinguishability:.2f}"
    x_title = f"These axes explain {projection.explained_variance_ratio:.0%} of the variance"
    svg = render_cluster_scatter_plot(
        clusters, ChartAxis(x_title, format=""), ChartAxis("", format="")
    )
    return Chart(title, "", svg)


def _build_roc_grid(report: Audit) -> ChartGrid:
    best_attack = report.attacks[0]
    charts = []
    if best_attack.method != CENTROID_METHOD:
        charts.append(_build_roc_chart(f"Method: {best_attack.method}", best_attack.one_vs_rest))
    charts.append(_build_roc_chart("All models' centroids", report.one_vs_rest))
    charts.append(_build_roc_chart("The target's references alone", report.target_only))
    note = (
        "Detection of one target model's samples. "
        "Gray lines are individual targets; the dashed line is chance."
    )
    return ChartGrid("ROC curves", note, charts)


def _build_roc_chart(title: str, results: TargetDetectionResults) -> Chart:
    svg = render_xy_chart(
        {"a random target": _make_roc_points(results.pooled)},
        make_percent_axis("False-positive rate"),
        make_percent_axis("True-positive rate"),
        show_points=False,
        show_diagonal=True,
        background_lines=[_make_roc_points(metrics) for metrics in results.per_target.values()],
    )
    return Chart(f"{title}, AUC {results.pooled.auc:.3f}", "", svg)


def _make_roc_points(metrics: DetectionMetrics) -> list[ChartPoint]:
    return [ChartPoint(fpr, tpr) for fpr, tpr in metrics.roc_curve]
