"""The tables of `arena audit`, and the export of its retired prompts."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_letters

import numpy as np

from modeltell.messages import Message, Parameter
from modeltell.report.cells import (
    MISSING,
    Cell,
    Count,
    CountInterval,
    Number,
    Percent,
    PercentInterval,
    PercentWithDeviation,
    make_percent_cell,
)
from modeltell.report.document import Block, ReportDocument, ReportTable, Row
from modeltell.report.escape import escape_for_spreadsheet
from modeltell.report.studies.audit.findings import iter_audit_findings
from modeltell.studies.arena.audit.attacks import CENTROID_METHOD
from modeltell.studies.arena.audit.defenses import DefenseResult
from modeltell.studies.arena.audit.detection import TargetDetectionResults
from modeltell.studies.arena.audit.separability import (
    PromptProjection,
    PromptSeparability,
    SeparabilityAnalysis,
)
from modeltell.studies.arena.audit.study import Audit, AuditAttackResult
from modeltell.studies.arena.simulation.attack_cost import CountEstimate
from modeltell.studies.arena.simulation.confusion_posterior import MIN_SAMPLES_PER_MODEL
from modeltell.studies.evaluation.confused_pairs import compute_pair_confusion_rate
from modeltell.utils.files import atomic_write
from modeltell.utils.formatting import format_percent, truncate_text

MAX_PAIR_COUNT = 12
# The number of prompts that are listed from each end of the ranking.
EXTREME_PROMPT_COUNT = 5
MAX_PROMPT_LENGTH = 48
DISTINGUISHABILITY_BIN_COUNT = 5
# Prevents floating-point error from moving a value on a bin's lower edge into the previous bin.
BIN_EDGE_TOLERANCE = 1e-9
# The mean number of references is shown if it is below this fraction of the requested number.
REFERENCE_SHORTFALL_FRACTION = 0.95
# The size of a scatter plot in the terminal, in characters.
SCATTER_ROW_COUNT, SCATTER_COLUMN_COUNT = 14, 26
MIN_COORDINATE_RANGE = 1e-9
EMPTY_SYMBOL, OVERLAP_SYMBOL = "·", "*"
MODEL_ACCESS_NOTE = (
    "Rotating prompts and limiting generations do not stop an adversary who can call the models "
    "to generate references."
)
SYNTHETIC_ARENA_NOTE = Message(
    "The synthetic arena's costs only compare the defences",
    ("for those of your own arena, give its log with ", Parameter("votes"), "."),
)
TARGET_ONLY_NOTE = "With few references the threshold is too strict, which lowers recall."
NO_SEPARABILITY_NOTE = (
    "Separability, D, the ranking of prompts and the prompt-controlled attack need two "
    "references or more per prompt and model. Generate each prompt several times."
)


def build_audit_document(report: Audit, include_maps: bool = False) -> ReportDocument:
    """Describe how well an adversary can identify the models, and what each defense changes.

    Args:
        report: The audit's result.
        include_maps: Whether to add a scatter plot of each prompt in `report.maps`, drawn with
            characters for the terminal.
    """
    title = f"{report.corpus_name}: {len(report.models)} models"
    if report.prompt_count:
        title += f", {report.prompt_count:,} prompts"
    if report.is_arena_synthetic and report.cost_target:
        title += ", simulated arena"
    return ReportDocument(
        title=title,
        findings=list(iter_audit_findings(report)),
        blocks=[*_iter_blocks(report, include_maps), *report.notes],
    )


def write_retired_prompts(report: Audit, path: Path) -> None:
    """Write the prompts that should be retired, and their distinguishability, as CSV."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["prompt", "distinguishability"])
    ranked_prompts = report.separability.prompts if report.separability else ()
    for score in ranked_prompts[: len(report.retired)]:
        writer.writerow([escape_for_spreadsheet(score.prompt), round(score.distinguishability, 4)])
    with atomic_write(path) as file:
        file.write(buffer.getvalue().encode(errors="backslashreplace"))


def get_reference_unit(report: Audit) -> str:
    """Return what the learning curve's reference count is per."""
    return "prompt and model" if report.has_known_prompts else "model"


def _iter_blocks(report: Audit, include_maps: bool) -> Iterator[Block]:
    yield _build_attack_table(report)
    for method, reason in report.skipped_methods.items():
        yield Message(
            (f"A real adversary may do better, because {method} did not run: ", reason, ".")
        )
    yield _build_defense_table(report)
    if report.is_arena_synthetic and report.cost_target:
        yield SYNTHETIC_ARENA_NOTE
    for defense in report.defences:
        if defense.note:
            yield Message((f"{defense.description}: ", defense.note, "."))
    if report.attacks[0].pairs:
        yield _build_confused_pair_table(report.attacks)
    yield _build_learning_curve_table(report)
    if report.separability:
        yield _build_prompt_ranking_table(report.separability, report.embedding_name)
        yield _build_distinguishability_bin_table(report.separability)
        yield _build_prompt_control_table(report.separability)
    else:
        yield NO_SEPARABILITY_NOTE
    if include_maps:
        for projection in report.maps:
            yield _build_text_scatter_plot(projection, report.models)
    yield from _iter_detection_tables(report)


def _make_top_k_columns(max_k: int) -> list[str]:
    return [f"Top-{k}" for k in range(1, max_k + 1)]


def _build_chance_row(report: Audit, max_k: int) -> Row:
    return ["chance", *(Percent(report.chance_accuracy * k) for k in range(1, max_k + 1))]


def _build_attack_table(report: Audit) -> ReportTable:
    max_k = len(report.attacks[0].top)
    rows: list[Row] = [
        [
            attack.method,
            PercentInterval.from_estimate(attack.top[0]),
            *(Percent(accuracy.value) for accuracy in attack.top[1:]),
        ]
        for attack in report.attacks
    ]
    return ReportTable(
        title="Adversaries",
        columns=["Method", *_make_top_k_columns(max_k)],
        rows=[*rows, _build_chance_row(report, max_k)],
        note=f"Each was fitted on {report.reference_count:,} references. "
        "In brackets: 95% intervals from resampling prompts.",
    )


def _build_defense_table(report: Audit) -> ReportTable:
    rows: list[Row] = [
        [
            defense.description,
            PercentInterval.from_estimate(defense.accuracy),
            defense.method or MISSING,
            *_build_cost_cells(defense),
        ]
        for defense in report.defences
    ]
    columns = ["", "Accuracy left", "Strongest", "Votes per place", "Visits", "Accounts"]
    note = "The adversary knows of each defence. "
    if report.cost_target:
        note += (
            f"Costs are those of moving {report.cost_target}, the model with the median cost, and "
            f"are simulated on {report.arena_description}. In brackets: 95% intervals."
        )
    else:
        note += (
            f"Costs need {MIN_SAMPLES_PER_MODEL} test samples of most models, and of one that is "
            "not in first place."
        )
    if report.has_known_prompts:
        note += f" {MODEL_ACCESS_NOTE}"
    return ReportTable("Defences", columns, rows, note)


def _build_cost_cells(defense: DefenseResult) -> list[Cell]:
    if defense.cost is None:
        return [MISSING, MISSING, MISSING]
    cost = defense.cost
    return [_make_cost_cell(estimate) for estimate in (cost.votes, cost.visits, cost.accounts)]


def _make_cost_cell(estimate: CountEstimate) -> Cell:
    if estimate.low is None:
        return "out of reach"
    if estimate.high is None:
        return f"at least {estimate.low:,}"
    if estimate.value is None:
        return f"{estimate.low:,} to {estimate.high:,}"
    if estimate.low == estimate.high:
        return Count(estimate.value)
    return CountInterval(estimate.value, estimate.low, estimate.high)


def _build_confused_pair_table(attacks: Sequence[AuditAttackResult]) -> ReportTable:
    rows: list[Row] = []
    for pair in attacks[0].pairs[:MAX_PAIR_COUNT]:
        rates = [compute_pair_confusion_rate(attack.confusion, *pair.models) for attack in attacks]
        family_cell = "yes" if pair.is_same_family else ""
        rows.append([" / ".join(pair.models), family_cell, *map(make_percent_cell, rates)])
    return ReportTable(
        title="Models taken for each other",
        columns=["Pair", "Siblings", *(attack.method for attack in attacks)],
        rows=rows,
        note="The fraction of a pair's samples that are attributed to the other model of the pair. "
        "Siblings are models whose names start alike.",
    )


def _build_learning_curve_table(report: Audit) -> ReportTable:
    rows: list[Row] = []
    has_shortfall = False
    for point in report.curve:
        label = f"{point.max_reference_count:,}"
        if point.mean_reference_count < REFERENCE_SHORTFALL_FRACTION * point.max_reference_count:
            label += f" ({point.mean_reference_count:,.1f})"
            has_shortfall = True
        statistics = zip(point.accuracy_mean, point.accuracy_std, strict=True)
        rows.append([label, *(PercentWithDeviation(mean, std) for mean, std in statistics)])

    note = "Mean and standard deviation over five random draws of the references."
    if has_shortfall:
        note += " In brackets: the average number used, where some have fewer than k."
    if not report.has_known_prompts:
        note += " References from the query's own prompt need several samples per prompt and model."
    max_k = len(report.curve[0].accuracy_mean)
    return ReportTable(
        title=f"Accuracy with k references per {get_reference_unit(report)} "
        f"(centroids of {report.embedding_name})",
        columns=["k", *_make_top_k_columns(max_k)],
        rows=[*rows, _build_chance_row(report, max_k)],
        note=note,
    )


def _build_prompt_ranking_table(analysis: SeparabilityAnalysis, embedding_name: str) -> ReportTable:
    methods = list(analysis.controlled)
    rows: list[Row] = [
        [
            f"{rank}. {truncate_text(score.prompt, MAX_PROMPT_LENGTH)}",
            Number(score.distinguishability, decimals=2),
            *_build_pooled_accuracy_cells([score], methods),
        ]
        for rank, score in enumerate(analysis.prompts, start=1)
        if rank <= EXTREME_PROMPT_COUNT or rank > len(analysis.prompts) - EXTREME_PROMPT_COUNT
    ]
    note = (
        f"D is the fraction of models for which over {analysis.tau:.0%} of references have their "
        f"nearest neighbor from the same model, in {embedding_name}. The JSON ranks all prompts."
    )
    columns = ["Prompt", "D", "Tested", *methods]
    return ReportTable("Most and least revealing prompts", columns, rows, note)


def _build_distinguishability_bin_table(analysis: SeparabilityAnalysis) -> ReportTable:
    methods, bin_count = list(analysis.controlled), DISTINGUISHABILITY_BIN_COUNT
    bins: list[list[PromptSeparability]] = [[] for _ in range(bin_count)]
    for score in analysis.prompts:
        index = int(score.distinguishability * bin_count + BIN_EDGE_TOLERANCE)
        bins[min(index, bin_count - 1)].append(score)
    rows: list[Row] = [
        [
            f"{index / bin_count:.1f} to {(index + 1) / bin_count:.1f}",
            Count(len(bins[index])),
            *_build_pooled_accuracy_cells(bins[index], methods),
        ]
        for index in reversed(range(bin_count))
    ]
    correlation_cells: list[Cell] = [
        MISSING if correlation is None else Number(correlation, decimals=2)
        for correlation in analysis.correlation.values()
    ]
    rows.append(["Rank correlation", "", "", *correlation_cells])
    return ReportTable("D against accuracy", ["D", "Prompts", "Tested", *methods], rows)


def _build_pooled_accuracy_cells(
    scores: Sequence[PromptSeparability], methods: Sequence[str]
) -> list[Cell]:
    """Return the prompts' total query count, and each method's accuracy on those queries."""
    query_count = sum(score.query_count for score in scores)
    cells: list[Cell] = [Count(query_count)]
    for method in methods:
        correct_count = sum(
            score.accuracy[method] * score.query_count for score in scores if score.query_count
        )
        cells.append(Percent(correct_count / query_count) if query_count else MISSING)
    return cells


def _build_prompt_control_table(analysis: SeparabilityAnalysis) -> ReportTable:
    rows: list[Row] = [
        [method, PercentInterval.from_estimate(accuracy)]
        for method, accuracy in analysis.controlled.items()
    ]
    note = (
        f"It submits only the top prompts ({len(analysis.controlled_prompts)}), "
        "chosen on references alone."
    )
    return ReportTable("An adversary who chooses the prompts", ["Method", "Top-1"], rows, note)


def _build_text_scatter_plot(projection: PromptProjection, models: Sequence[str]) -> ReportTable:
    """Draw a prompt's projected samples on a character grid, with a letter for each model."""
    symbols = dict(zip(models, ascii_letters, strict=False))
    # Row indices increase downward, so y is negated.
    coordinates = np.array([(-y, x) for _, x, y in projection.points])
    ranges = np.maximum(np.ptp(coordinates, axis=0), MIN_COORDINATE_RANGE)
    normalized = (coordinates - coordinates.min(axis=0)) / ranges
    indices = (normalized * [SCATTER_ROW_COUNT - 1, SCATTER_COLUMN_COUNT - 1]).round().astype(int)

    grid = [[EMPTY_SYMBOL] * SCATTER_COLUMN_COUNT for _ in range(SCATTER_ROW_COUNT)]
    for (model, _, _), (row, column) in zip(projection.points, indices, strict=True):
        symbol = symbols.get(model, "?")
        is_overlapping = grid[row][column] not in (EMPTY_SYMBOL, symbol)
        grid[row][column] = OVERLAP_SYMBOL if is_overlapping else symbol
    legend = ", ".join(f"{symbol} {model}" for model, symbol in symbols.items())
    return ReportTable(
        title=f"Map of '{truncate_text(projection.prompt, MAX_PROMPT_LENGTH)}'",
        columns=[""] * SCATTER_COLUMN_COUNT,
        rows=grid,
        note=f"{legend}, {OVERLAP_SYMBOL} several. "
        f"The two axes explain {projection.explained_variance_ratio:.0%} of the variance.",
        is_terminal_only=True,
    )


def _iter_detection_tables(report: Audit) -> Iterator[ReportTable]:
    best_attack = report.attacks[0]
    if best_attack.method != CENTROID_METHOD:
        title = f"One model against the rest ({best_attack.method})"
        yield _build_detection_table(title, best_attack.one_vs_rest)
    centroids = f"centroids of {report.embedding_name}"
    yield _build_detection_table(
        f"One model against the rest ({centroids})",
        report.one_vs_rest,
        f"Rejecting every sample would be {format_percent(1 - report.chance_accuracy)} accurate.",
    )
    yield _build_detection_table(
        f"With the target's references alone ({centroids})", report.target_only, TARGET_ONLY_NOTE
    )


def _build_detection_table(
    title: str, results: TargetDetectionResults, note: str = ""
) -> ReportTable:
    ranked_targets = sorted(results.per_target.items(), key=lambda item: -item[1].auc)
    rows: list[Row] = [
        [
            target,
            make_percent_cell(metrics.accuracy),
            make_percent_cell(metrics.recall),
            Number(metrics.auc, decimals=3),
            make_percent_cell(metrics.tpr_at_2_percent_fpr),
            make_percent_cell(metrics.tpr_at_5_percent_fpr),
        ]
        for target, metrics in [("A random target", results.pooled), *ranked_targets]
    ]
    columns = ["Target", "Accuracy", "Recall", "ROC-AUC", "TPR at 2% FPR", "TPR at 5% FPR"]
    return ReportTable(title, columns, rows, note)
