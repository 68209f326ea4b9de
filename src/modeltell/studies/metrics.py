"""Classification, calibration and selective-prediction metrics of labeled attributions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.results import Attribution
from modeltell.studies.bootstrap import Estimate, bootstrap_statistic, estimate_proportion

CALIBRATION_BIN_COUNT = 10
RISK_COVERAGE_POINT_COUNT = 50


@dataclass(frozen=True)
class SourceMetrics:
    """One-vs-rest metrics of one source's top-1 predictions. An undefined ratio is 0."""

    sample_count: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class ClassificationMetrics:
    """Metrics on test samples whose sources the attributor was fitted on.

    The prediction is the most probable source, whatever the verdict, and the confidence is its
    probability. A rate is None if its denominator is 0.

    Attributes:
        sample_count: The number of test samples.
        top: `top[k - 1]` is the top-k accuracy, for k up to 5.
        macro_f1: The unweighted mean F1 score of the sources that have test samples.
        calibration_error: The expected calibration error (ECE) over ten equal-width confidence
            bins: the sum of `bin size / sample_count * |accuracy - mean confidence|`.
        match_rate: The fraction of samples with the verdict `match`.
        match_precision: The fraction of matches that name the true source.
        false_match_rate: The fraction of all samples that are matched to a wrong source.
        unknown_rate: The fraction of samples with the verdict `unknown`.
        prediction_set_coverage: The fraction of samples whose candidates include the true source.
        mean_prediction_set_size: The mean number of candidates.
        protected_false_match_rate: The fraction of the protected (human) sources' samples that
            are matched to an unprotected source.
        per_source: Precision, recall and F1 score by source.
        confusion: `confusion[true][predicted]` is a number of samples.
        reliability_curve: (mean confidence, accuracy, sample count) of each non-empty bin.
        risk_coverage_curve: (coverage, risk) pairs. The risk is the error rate on the most
            confident samples, and the coverage is the fraction of all samples that those make up.
    """

    sample_count: int
    top: tuple[Estimate, ...]
    macro_f1: Estimate
    calibration_error: Estimate
    match_rate: Estimate | None
    match_precision: Estimate | None
    false_match_rate: Estimate | None
    unknown_rate: Estimate | None
    prediction_set_coverage: Estimate | None
    mean_prediction_set_size: float
    protected_false_match_rate: Estimate | None
    per_source: dict[str, SourceMetrics]
    confusion: dict[str, dict[str, int]]
    reliability_curve: tuple[tuple[float, float, int], ...]
    risk_coverage_curve: tuple[tuple[float, float], ...]


def compute_metrics(
    attributions: Sequence[Attribution],
    labels: IndexArray,
    groups: IndexArray,
    sources: Sequence[str],
    protected_sources: Sequence[str],
) -> ClassificationMetrics:
    """Score attributions against their true sources.

    Args:
        attributions: One per sample. One without probabilities counts as a uniform distribution.
        labels: The index in `sources` of each sample's true source, shape (samples,).
        groups: The bootstrap cluster of each sample, shape (samples,).
        sources: The sources that the attributor was fitted on.
        protected_sources: The sources that are human.
    """
    probabilities = _stack_probabilities(attributions, sources)
    predicted_labels, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    is_correct = predicted_labels == labels
    is_match = has_verdict(attributions, "match")
    is_protected = np.isin(sources, protected_sources)
    is_in_prediction_set = [
        sources[label] in attribution.candidates
        for attribution, label in zip(attributions, labels, strict=True)
    ]
    prediction_set_sizes = [len(attribution.candidates) for attribution in attributions]
    f1_columns = _build_f1_columns(labels, predicted_labels, len(sources))
    bin_indicators = _assign_confidence_bins(confidences)
    return ClassificationMetrics(
        sample_count=len(attributions),
        top=compute_top_k_accuracy(probabilities, labels, groups),
        macro_f1=bootstrap_statistic(groups, f1_columns, _compute_macro_f1),
        calibration_error=_estimate_calibration_error(
            confidences, is_correct, bin_indicators, groups
        ),
        match_rate=estimate_proportion(groups, is_match),
        match_precision=estimate_proportion(groups, is_correct, is_match),
        false_match_rate=estimate_proportion(groups, is_match & ~is_correct),
        unknown_rate=estimate_proportion(groups, has_verdict(attributions, "unknown")),
        prediction_set_coverage=estimate_proportion(groups, is_in_prediction_set),
        mean_prediction_set_size=float(np.mean(prediction_set_sizes)),
        protected_false_match_rate=estimate_proportion(
            groups, is_match & ~is_protected[predicted_labels], is_protected[labels]
        ),
        per_source=_compute_source_metrics(f1_columns, sources),
        confusion=compute_confusion_matrix(labels, predicted_labels, sources),
        reliability_curve=_compute_reliability_curve(confidences, is_correct, bin_indicators),
        risk_coverage_curve=_compute_risk_coverage_curve(confidences, is_correct),
    )


def compute_top_k_accuracy(
    scores: FloatArray, labels: IndexArray, groups: IndexArray, max_k: int = 5
) -> tuple[Estimate, ...]:
    """Estimate the top-1 to top-`max_k` accuracy of `scores`, shape (samples, sources).

    Of two sources with equal scores, the earlier ranks higher, as in an `Attribution`.
    """
    ranks = np.argmax(np.argsort(-scores, axis=1, kind="stable") == labels[:, None], axis=1)
    k_values = range(1, min(max_k, scores.shape[1]) + 1)
    estimates = (estimate_proportion(groups, ranks < k) for k in k_values)
    return tuple(estimate for estimate in estimates if estimate is not None)


def compute_confusion_matrix(
    labels: IndexArray, predicted_labels: IndexArray, sources: Sequence[str]
) -> dict[str, dict[str, int]]:
    """Count the samples by true source and then by predicted source."""
    source_count = len(sources)
    counts = np.bincount(labels * source_count + predicted_labels, minlength=source_count**2)
    rows = counts.reshape(source_count, source_count).tolist()
    return {
        source: dict(zip(sources, row, strict=True))
        for source, row in zip(sources, rows, strict=True)
    }


def has_verdict(attributions: Sequence[Attribution], verdict: str) -> BoolArray:
    """Return the mask of the attributions whose verdict is `verdict`."""
    return np.array([attribution.verdict == verdict for attribution in attributions], bool)


def _stack_probabilities(attributions: Sequence[Attribution], sources: Sequence[str]) -> FloatArray:
    uniform = dict.fromkeys(sources, 1 / len(sources))
    distributions = (attribution.probabilities or uniform for attribution in attributions)
    return np.array([[row[source] for source in sources] for row in distributions])


def _build_f1_columns(
    labels: IndexArray, predicted_labels: IndexArray, source_count: int
) -> BoolArray:
    """Return one-hot blocks for true positive, predicted and true source, side by side."""
    one_hot = np.eye(source_count, dtype=bool)
    is_true, is_predicted = one_hot[labels], one_hot[predicted_labels]
    return np.hstack([is_true & is_predicted, is_predicted, is_true])


def _compute_macro_f1(sums: FloatArray) -> FloatArray:
    """Average `2 TP / (predicted + true)` over sources, from the sums of `_build_f1_columns`."""
    true_positives, predicted_counts, true_counts = np.split(sums, 3, axis=-1)
    f1_scores = 2 * true_positives / np.maximum(predicted_counts + true_counts, 1)
    return np.asarray(f1_scores.sum(axis=-1) / (true_counts > 0).sum(axis=-1))


def _compute_source_metrics(
    f1_columns: BoolArray, sources: Sequence[str]
) -> dict[str, SourceMetrics]:
    counts = f1_columns.sum(axis=0).reshape(3, -1).T.tolist()
    return {
        source: SourceMetrics(
            sample_count=true_count,
            precision=true_positives / max(predicted_count, 1),
            recall=true_positives / max(true_count, 1),
            f1=2 * true_positives / max(predicted_count + true_count, 1),
        )
        for source, (true_positives, predicted_count, true_count) in zip(
            sources, counts, strict=True
        )
    }


def _assign_confidence_bins(confidences: FloatArray) -> FloatArray:
    """Return the one-hot equal-width bin of each confidence, shape (samples, bins)."""
    bin_indices = (confidences * CALIBRATION_BIN_COUNT).astype(int)
    bin_indices = np.minimum(bin_indices, CALIBRATION_BIN_COUNT - 1)
    return np.asarray(np.eye(CALIBRATION_BIN_COUNT)[bin_indices])


def _estimate_calibration_error(
    confidences: FloatArray, is_correct: BoolArray, bin_indicators: FloatArray, groups: IndexArray
) -> Estimate:
    """Estimate the ECE as `sum over bins of |sum of (correct - confidence)| / sample count`."""
    binned_residuals = bin_indicators * (is_correct - confidences)[:, None]
    columns = np.column_stack([binned_residuals, np.ones(len(is_correct))])
    return bootstrap_statistic(
        groups, columns, lambda sums: abs(sums[..., :-1]).sum(axis=-1) / sums[..., -1]
    )


def _compute_reliability_curve(
    confidences: FloatArray, is_correct: BoolArray, bin_indicators: FloatArray
) -> tuple[tuple[float, float, int], ...]:
    return tuple(
        (float(confidences @ indicator / size), float(is_correct @ indicator / size), int(size))
        for indicator, size in zip(bin_indicators.T, bin_indicators.sum(axis=0), strict=True)
        if size
    )


def _compute_risk_coverage_curve(
    confidences: FloatArray, is_correct: BoolArray
) -> tuple[tuple[float, float], ...]:
    sample_count = len(is_correct)
    cumulative_errors = np.cumsum(~is_correct[np.argsort(-confidences, kind="stable")])
    grid = np.linspace(0, sample_count, RISK_COVERAGE_POINT_COUNT + 1)[1:]
    covered_counts = np.unique(grid.round().clip(1)).astype(int).tolist()
    return tuple(
        (count / sample_count, float(cumulative_errors[count - 1] / count))
        for count in covered_counts
    )
