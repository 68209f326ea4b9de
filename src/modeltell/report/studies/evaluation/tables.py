"""The findings and tables of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modeltell.report.cells import (
    MISSING,
    Cell,
    Count,
    Duration,
    MatrixCount,
    Number,
    Percent,
    PercentInterval,
    make_percent_cell,
)
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.studies.bootstrap import Estimate
from modeltell.studies.evaluation.coarse_metrics import CoarseMetrics
from modeltell.studies.evaluation.confused_pairs import compute_pair_confusion_rate
from modeltell.studies.evaluation.group_metrics import GroupMetrics
from modeltell.studies.evaluation.open_set_metrics import OpenSetMetrics
from modeltell.studies.evaluation.study import Evaluation, MethodEvaluation
from modeltell.studies.metrics import ClassificationMetrics
from modeltell.utils.formatting import format_percent

MAX_CONFUSION_TABLE_SOURCE_COUNT = 12
COVERAGE_LEVELS = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
PAIR_CONFUSION_THRESHOLD = 0.25
MAX_LISTED_SOURCE_COUNT = 4
SEPARABILITY_DEFINITION = (
    "A source counts as told apart when its recall is at least halfway from chance to 100%, and "
    f"it is in no pair of sources with {PAIR_CONFUSION_THRESHOLD:.0%} or more of their samples "
    "misattributed to each other."
)


def build_evaluation_document(report: Evaluation) -> ReportDocument:
    """Describe the most accurate method's result, and tabulate the metrics of every method."""
    best_result = get_best_method_result(report)
    tables = [_build_summary_table(report.methods)]
    for result in report.methods:
        suffix = f" ({result.method})" if len(report.methods) > 1 else ""
        for table in _iter_method_tables(report, result):
            tables.append(replace(table, title=table.title + suffix))
    if best_result.shortcuts:
        tables.append(_build_shortcut_table(best_result))
    return ReportDocument(
        title=f"{report.corpus_name}, {report.split_description}",
        findings=list(_iter_findings(report, best_result)),
        blocks=[*tables, *report.notes],
    )


def get_best_method_result(report: Evaluation) -> MethodEvaluation:
    """Return the result with the highest top-1 accuracy."""
    return max(report.methods, key=lambda result: result.scores.top[0].value)


def _iter_findings(report: Evaluation, best_result: MethodEvaluation) -> Iterator[str]:
    scores = best_result.scores
    yield from _iter_separability_findings(scores, report.chance_accuracy)
    method = f" with {best_result.method}" if len(report.methods) > 1 else ""
    yield (
        f"The likeliest of {len(report.sources)} sources is right for "
        f"{format_percent(scores.top[0].value)} of {scores.sample_count:,} samples{method}; "
        f"chance is {format_percent(report.chance_accuracy)}."
    )
    if scores.match_rate and scores.match_precision:
        yield (
            f"{format_percent(scores.match_rate.value)} get a match, and "
            f"{format_percent(scores.match_precision.value)} of those are right."
        )


def _iter_separability_findings(
    scores: ClassificationMetrics, chance_accuracy: float
) -> Iterator[str]:
    """State which of the tested sources meet `SEPARABILITY_DEFINITION`."""
    recalls = {
        source: metrics.recall
        for source, metrics in scores.per_source.items()
        if metrics.sample_count
    }
    inseparable = _find_inseparable_sources(scores, recalls, chance_accuracy)
    tested_count = len(recalls)
    noun = "sources" if tested_count == len(scores.per_source) else "tested sources"
    partial_result = f"{tested_count - len(inseparable)} of {tested_count} {noun} can be told apart"
    if tested_count == 1:
        verb = "cannot" if inseparable else "can"
        yield f"The one tested source {verb} be told from the others."
    elif not inseparable:
        determiner = "The" if tested_count == 2 else "All"
        yield f"{determiner} {tested_count} {noun} can be told apart."
    elif len(inseparable) == tested_count:
        yield f"The {tested_count} {noun} cannot be told apart reliably."
    elif len(inseparable) <= MAX_LISTED_SOURCE_COUNT:
        yield f"{partial_result}; {_join_names(inseparable)} cannot."
    else:
        hardest = _join_names(inseparable[:MAX_LISTED_SOURCE_COUNT])
        yield f"{partial_result}."
        yield f"The hardest of the other {len(inseparable)} are {hardest}."


def _find_inseparable_sources(
    scores: ClassificationMetrics, recalls: Mapping[str, float], chance_accuracy: float
) -> list[str]:
    """Return the sources of `recalls` that fail `SEPARABILITY_DEFINITION`, lowest recall first."""
    min_recall = (1 + chance_accuracy) / 2
    sources = []
    for source, recall in recalls.items():
        pair_rates = (
            compute_pair_confusion_rate(scores.confusion, source, other_source) or 0
            for other_source in recalls
            if other_source != source
        )
        if recall < min_recall or any(rate >= PAIR_CONFUSION_THRESHOLD for rate in pair_rates):
            sources.append(source)
    return sorted(sources, key=lambda source: recalls[source])


def _join_names(names: Sequence[str]) -> str:
    """Join names as `a, b and c`."""
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _build_summary_table(results: Sequence[MethodEvaluation]) -> ReportTable:
    columns = [_build_summary_column(result) for result in results]
    labels = list(columns[0])
    if not results[0].scores.protected_false_match_rate:
        labels.remove("Human work matched to a model")
        labels.remove("Human work called model or mixed")
    if not results[0].coarse_metrics.model_authorship_rate:
        labels.remove("Models' work called model")
    if not results[0].fit_seconds:
        labels.remove("Fit")
    return ReportTable(
        title="Summary",
        columns=["", *(result.method for result in results)],
        rows=[[label, *(column[label] for column in columns)] for label in labels],
        note="In brackets: 95% intervals from resampling prompts.",
    )


def _build_summary_column(result: MethodEvaluation) -> dict[str, Cell]:
    """Return one method's cells by row label."""
    scores, coarse_metrics = result.scores, result.coarse_metrics
    make_cell = PercentInterval.from_estimate
    return {
        **{f"Top-{k}": make_cell(accuracy) for k, accuracy in enumerate(scores.top, start=1)},
        "Macro F1": make_cell(scores.macro_f1),
        "Calibration error": make_cell(scores.calibration_error),
        "Get a match": make_cell(scores.match_rate),
        "Matches that are right": make_cell(scores.match_precision),
        "Get a match or a family": make_cell(coarse_metrics.match_or_family_rate),
        "Of those, right": make_cell(coarse_metrics.match_or_family_precision),
        "Get unknown": make_cell(scores.unknown_rate),
        "Candidates hold the source": make_cell(scores.prediction_set_coverage),
        "Candidates, on average": Number(scores.mean_prediction_set_size, decimals=1),
        "Human work matched to a model": make_cell(scores.protected_false_match_rate),
        "Models' work called model": make_cell(coarse_metrics.model_authorship_rate),
        "Human work called model or mixed": make_cell(coarse_metrics.human_false_positive_rate),
        "Fit": Duration(result.fit_seconds),
        "Identify": Duration(result.identify_seconds),
    }


def _iter_method_tables(report: Evaluation, result: MethodEvaluation) -> Iterator[ReportTable]:
    yield _build_per_source_table(result.scores)
    if len(report.sources) <= MAX_CONFUSION_TABLE_SOURCE_COUNT:
        yield _build_confusion_table(result.scores)
    yield _build_risk_coverage_table(result.scores)
    if result.scores_by_slice:
        yield _build_condition_table(f"By {report.slice_column}", result.scores_by_slice)
    if result.scores_by_transform:
        protocol = "refitted on edited" if report.is_refitted else "fitted on unedited"
        title = f"After edits, {protocol} references"
        yield _build_condition_table(title, result.scores_by_transform)
        yield _build_coarse_table(result.coarse_metrics_by_transform)
    if result.open_set_metrics:
        yield _build_open_set_table("Sources that were never enrolled", result.open_set_metrics)
    if result.leave_one_source_out_metrics:
        title = "Each source left out in turn"
        yield _build_open_set_table(title, result.leave_one_source_out_metrics)
    if result.group_metrics:
        yield _build_group_table(result.group_metrics)


def _build_per_source_table(scores: ClassificationMetrics) -> ReportTable:
    rows: list[Row] = []
    for source, metrics in scores.per_source.items():
        if not metrics.sample_count and len(scores.per_source) > MAX_CONFUSION_TABLE_SOURCE_COUNT:
            continue
        error_count, confused_source = max(
            (count, predicted_source)
            for predicted_source, count in scores.confusion[source].items()
            if predicted_source != source
        )
        top_error = MISSING
        if error_count:
            top_error = f"{confused_source} ({error_count / metrics.sample_count:.0%})"
        rows.append(
            [
                source,
                Count(metrics.sample_count),
                make_percent_cell(metrics.recall),
                make_percent_cell(metrics.f1),
                top_error,
            ]
        )
    columns = ["Source", "Samples", "Recall", "F1", "Most often taken for"]
    return ReportTable("Sources", columns, rows)


def _build_confusion_table(scores: ClassificationMetrics) -> ReportTable:
    rows: list[Row] = [
        [f"{index} {source}", *map(MatrixCount, counts.values())]
        for index, (source, counts) in enumerate(scores.confusion.items(), start=1)
    ]
    columns = ["True source", *map(str, range(1, len(rows) + 1))]
    return ReportTable("Confusion", columns, rows, "Columns: the likeliest source, by number.")


def _build_risk_coverage_table(scores: ClassificationMetrics) -> ReportTable:
    """Tabulate the points of the risk-coverage curve that are nearest to `COVERAGE_LEVELS`."""
    points = [
        min(scores.risk_coverage_curve, key=lambda point: abs(point[0] - level))
        for level in COVERAGE_LEVELS
    ]
    return ReportTable(
        title="Risk against coverage, most confident answers first",
        columns=["Answered", *(f"{coverage:.0%}" for coverage, _ in points)],
        rows=[["Wrong", *(Percent(risk) for _, risk in points)]],
    )


def _build_condition_table(
    title: str, scores_by_condition: Mapping[str, ClassificationMetrics]
) -> ReportTable:
    rows: list[Row] = [
        [
            condition,
            Count(scores.sample_count),
            PercentInterval.from_estimate(scores.top[0]),
            PercentInterval.from_estimate(scores.match_rate),
            PercentInterval.from_estimate(scores.false_match_rate),
            _make_error_cell(scores.match_precision),
        ]
        for condition, scores in scores_by_condition.items()
    ]
    columns = ["", "Samples", "Top-1", "Get a match", "Get a wrong match", "Wrong among matches"]
    return ReportTable(title, columns, rows)


def _make_rate_cell(rate: Estimate | None) -> Cell:
    return make_percent_cell(None if rate is None else rate.value)


def _make_error_cell(precision: Estimate | None) -> Cell:
    return make_percent_cell(None if precision is None else 1 - precision.value)


def _build_coarse_table(metrics_by_transform: Mapping[str, CoarseMetrics]) -> ReportTable:
    """Tabulate the family rates, and the authorship rates if human work is enrolled."""
    columns = ["", "Match or family", "Wrong among those"]
    has_authorship = any(metrics.model_authorship_rate for metrics in metrics_by_transform.values())
    if has_authorship:
        columns += ["Models called model", "Human work flagged"]
    rows: list[Row] = []
    for chain, metrics in metrics_by_transform.items():
        cells = [
            _make_rate_cell(metrics.match_or_family_rate),
            _make_error_cell(metrics.match_or_family_precision),
            _make_rate_cell(metrics.model_authorship_rate),
            _make_rate_cell(metrics.human_false_positive_rate),
        ]
        rows.append([chain, *cells[: len(columns) - 1]])
    return ReportTable("Coarser answers after edits", columns, rows)


def _build_open_set_table(title: str, metrics: OpenSetMetrics) -> ReportTable:
    rows: list[Row] = [
        [
            source,
            PercentInterval.from_estimate(source_metrics.false_match_rate),
            PercentInterval.from_estimate(source_metrics.unknown_rate),
            f"{source_metrics.nearest_source} ({source_metrics.nearest_source_fraction:.0%})",
        ]
        for source, source_metrics in metrics.per_source.items()
    ]
    rows.append(["All", PercentInterval.from_estimate(metrics.false_match_rate), "", ""])
    note = "Every match here is wrong."
    if metrics.mutually_confused_sources:
        rate = PercentInterval.from_estimate(metrics.false_match_rate_excluding_confused)
        rows.append(["All but close siblings", rate, "", ""])
        siblings = ", ".join(metrics.mutually_confused_sources)
        note += f" Close siblings, each mostly attributed to the other: {siblings}."
    columns = ["Source", "Get a match", "Get unknown", "Nearest source"]
    return ReportTable(title, columns, rows, note)


def _build_group_table(metrics: GroupMetrics) -> ReportTable:
    rates = {
        "Likeliest source is right": metrics.accuracy,
        "Its mean probability": metrics.mean_confidence,
        "Get a match": metrics.match_rate,
        "Matches that are right": metrics.match_precision,
        "Candidates hold the source": metrics.prediction_set_coverage,
        "True claims refuted": metrics.true_claim_refutation_rate,
        "Claims of another source refuted": metrics.false_claim_refutation_rate,
        "Unseen sources' sets that get a match": metrics.unknown_class_match_rate,
    }
    return ReportTable(
        title=f"Sets of {metrics.group_size}",
        columns=["", f"Of {metrics.group_count:,} sets"],
        rows=[[label, make_percent_cell(rate)] for label, rate in rates.items()],
    )


def _build_shortcut_table(result: MethodEvaluation) -> ReportTable:
    rows: list[Row] = [
        [shortcut.cue, Percent(shortcut.accuracy), ", ".join(shortcut.gives_away)]
        for shortcut in result.shortcuts
    ]
    return ReportTable("Trivial cues alone", ["Cue", "Top-1", "Gives away"], rows)
