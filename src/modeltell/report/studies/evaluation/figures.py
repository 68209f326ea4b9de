"""The charts of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence

from modeltell.report.charts.bar_plots import render_bar_chart, render_stacked_bar_chart
from modeltell.report.charts.heatmap import build_confusion_chart
from modeltell.report.charts.types import Chart, ReportFigures
from modeltell.report.charts.vega_spec import (
    ERROR_BAR_NOTE,
    ChartAxis,
    ChartBar,
    ChartPoint,
    ReferenceLine,
    make_estimate_bar,
    make_percent_axis,
)
from modeltell.report.charts.xy_plots import render_xy_chart
from modeltell.report.studies.evaluation.tables import (
    SEPARABILITY_DEFINITION,
    get_best_method_result,
)
from modeltell.studies.bootstrap import compute_wilson_interval
from modeltell.studies.evaluation.open_set_metrics import OpenSetMetrics
from modeltell.studies.evaluation.study import Evaluation, MethodEvaluation
from modeltell.studies.metrics import ClassificationMetrics
from modeltell.utils.formatting import format_percent

MAX_RECALL_BAR_COUNT = 20
MIN_RISK_AXIS_LIMIT = 0.1
RISK_AXIS_MARGIN_FACTOR = 1.1


def build_evaluation_figures(report: Evaluation) -> ReportFigures:
    """Build the HTML-only content of an evaluation."""
    best_result = get_best_method_result(report)
    return ReportFigures(
        study_name="Evaluation",
        key_metrics=_build_key_metrics(report, best_result),
        figures=list(_iter_charts(report, best_result)),
        metadata=_build_metadata(report, best_result),
    )


def _build_key_metrics(report: Evaluation, result: MethodEvaluation) -> list[tuple[str, str]]:
    scores, open_set = result.scores, result.open_set_metrics
    estimates = {
        f"top-1 accuracy; chance is {format_percent(report.chance_accuracy)}": scores.top[0],
        "get a match": scores.match_rate,
        "of matches are right": scores.match_precision,
        "of human work is matched to a model": scores.protected_false_match_rate,
        "of unenrolled sources' work gets a match": open_set.false_match_rate if open_set else None,
    }
    return [
        (format_percent(estimate.value), label) for label, estimate in estimates.items() if estimate
    ]


def _build_metadata(report: Evaluation, best_result: MethodEvaluation) -> list[tuple[str, str]]:
    methods = ", ".join(result.method for result in report.methods)
    if len(report.methods) > 1:
        methods += f". Charts of one method show {best_result.method}, the most accurate."
    metadata = [
        ("Method", methods),
        ("Data", f"{report.corpus_name}: {report.kind}s from {', '.join(report.sources)}"),
        ("Test", f"{best_result.scores.sample_count:,} samples, {report.split_description}"),
        ("Told apart", SEPARABILITY_DEFINITION),
        ("Intervals", "95%, from resampling prompts."),
    ]
    if report.skipped_samples:
        metadata.append(("Skipped", f"{len(report.skipped_samples):,} unusable samples"))
    return metadata


def _iter_charts(report: Evaluation, best_result: MethodEvaluation) -> Iterator[Chart]:
    yield build_confusion_chart(best_result.scores.confusion)
    yield _build_recall_chart(report, best_result.scores)
    yield _build_reliability_chart(report)
    yield _build_risk_coverage_chart(report)
    if len(report.methods) > 1:
        bars = [make_estimate_bar(result.method, result.scores.top[0]) for result in report.methods]
        note = f"On the same splits. {ERROR_BAR_NOTE}"
        yield Chart("Methods", note, _render_accuracy_bars(report, bars))
    if best_result.scores_by_slice:
        yield _build_slice_chart(report)
    if best_result.scores_by_transform:
        yield _build_transform_chart(report)
    if open_set_metrics := best_result.open_set_metrics:
        yield _build_open_set_chart("Sources that were never enrolled", open_set_metrics)
    if leave_out_metrics := best_result.leave_one_source_out_metrics:
        yield _build_open_set_chart("Each source left out in turn", leave_out_metrics)
    if best_result.shortcuts:
        yield _build_shortcut_chart(report, best_result)


def _render_accuracy_bars(
    report: Evaluation, bars: Sequence[ChartBar], axis_title: str = "Top-1 accuracy"
) -> str:
    chance_line = ReferenceLine("chance", report.chance_accuracy)
    return render_bar_chart(bars, make_percent_axis(axis_title), chance_line)


def _build_recall_chart(report: Evaluation, scores: ClassificationMetrics) -> Chart:
    bars = [
        ChartBar(source, metrics.recall)
        for source, metrics in scores.per_source.items()
        if metrics.sample_count
    ]
    bars.sort(key=lambda bar: bar.value)
    note = "How often a source is the likeliest one for its own samples, lowest first."
    if len(bars) > MAX_RECALL_BAR_COUNT:
        note += f" The table lists all {len(bars)}."
    svg = _render_accuracy_bars(report, bars[:MAX_RECALL_BAR_COUNT], "Recall")
    return Chart("Recall by source", note, svg)


def _build_reliability_chart(report: Evaluation) -> Chart:
    series = {
        result.method: [_make_reliability_point(*row) for row in result.scores.reliability_curve]
        for result in report.methods
    }
    return Chart(
        title="Reliability",
        note="On the dashed line, the probabilities are calibrated. Below it, the attributor is "
        "overconfident. Long error bars indicate few samples.",
        svg=render_xy_chart(
            series,
            make_percent_axis("Predicted probability"),
            make_percent_axis("Accuracy"),
            show_diagonal=True,
        ),
    )


def _make_reliability_point(confidence: float, accuracy: float, sample_count: int) -> ChartPoint:
    """Return a confidence bin's point, with the 95% Wilson interval of its accuracy."""
    low, high = compute_wilson_interval(accuracy, sample_count)
    # At an accuracy of 0 or 1, rounding errors can put a bound outside the axis range.
    return ChartPoint(
        confidence,
        accuracy,
        low=max(0, low),
        high=min(1, high),
        tooltip=f"{sample_count:,} samples",
    )


def _build_risk_coverage_chart(report: Evaluation) -> Chart:
    series = {
        result.method: [
            ChartPoint(coverage, risk) for coverage, risk in result.scores.risk_coverage_curve
        ]
        for result in report.methods
    }
    max_risk = max(point.y for points in series.values() for point in points)
    axis_limit = min(1, max(MIN_RISK_AXIS_LIMIT, RISK_AXIS_MARGIN_FACTOR * max_risk))
    return Chart(
        title="Risk against coverage",
        note="The error rate when only the most confident samples are answered.",
        svg=render_xy_chart(
            series,
            make_percent_axis("Samples answered"),
            ChartAxis("Wrong among those answered", ".0%", domain=(0, axis_limit)),
            show_points=False,
        ),
    )


def _build_slice_chart(report: Evaluation) -> Chart:
    bars = []
    for result in report.methods:
        bars += _make_condition_bars(result.method, result.scores_by_slice)
    title = f"Accuracy by {report.slice_column}"
    return Chart(title, ERROR_BAR_NOTE, _render_accuracy_bars(report, bars))


def _build_transform_chart(report: Evaluation) -> Chart:
    bars = []
    for result in report.methods:
        conditions = {"unedited": result.scores, **result.scores_by_transform}
        bars += _make_condition_bars(result.method, conditions)
    reference_state = "edited too" if report.is_refitted else "unedited"
    note = f"The references are {reference_state}. {ERROR_BAR_NOTE}"
    return Chart("Accuracy after edits", note, _render_accuracy_bars(report, bars))


def _make_condition_bars(
    method: str, scores_by_condition: Mapping[str, ClassificationMetrics]
) -> list[ChartBar]:
    return [
        make_estimate_bar(condition, scores.top[0], series=method)
        for condition, scores in scores_by_condition.items()
    ]


def _build_open_set_chart(title: str, metrics: OpenSetMetrics) -> Chart:
    verdict_rates = {}
    for source, source_metrics in metrics.per_source.items():
        match_rate, unknown_rate = source_metrics.false_match_rate, source_metrics.unknown_rate
        if match_rate and unknown_rate:
            verdict_rates[source] = {
                "wrong match": match_rate.value,
                "unsure": max(0, 1 - match_rate.value - unknown_rate.value),
                "unknown": unknown_rate.value,
            }
    note = "The attributor does not know these sources, so every match is wrong."
    return Chart(title, note, render_stacked_bar_chart(verdict_rates, "Verdicts"))


def _build_shortcut_chart(report: Evaluation, result: MethodEvaluation) -> Chart:
    bars = [
        make_estimate_bar(f"method: {result.method}", result.scores.top[0]),
        *(ChartBar(shortcut.cue, shortcut.accuracy) for shortcut in result.shortcuts),
    ]
    note = "If one cue is nearly as accurate as the method, the method may rely on that cue alone."
    return Chart("Trivial cues alone", note, _render_accuracy_bars(report, bars))
