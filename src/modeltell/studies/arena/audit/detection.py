"""Binary detection of one target model's samples: section 4.4 and appendix B of Signatures.

One-vs-rest detection uses the references of all models. Target-only detection is a one-class test
that uses only the target's references.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.numerics.preprocessing import l2_normalize_rows
from modeltell.studies.arena.audit.labeled_embeddings import (
    LabeledEmbeddings,
    iter_prompt_centroids,
    iter_prompt_references,
)

# Steps of 0.005 up to 0.1, and then of 0.02 up to 1.
ROC_FALSE_POSITIVE_RATES = np.concatenate([np.arange(20) / 200, np.arange(5, 51) / 50])
# Target-only detection accepts a cosine distance up to this quantile of the target's references'.
DISTANCE_THRESHOLD_QUANTILE = 0.8


@dataclass(frozen=True)
class DetectionMetrics:
    """The quality of a binary detector whose positive class is the target model.

    Attributes:
        accuracy: The fraction of correct decisions on all samples.
        recall: The fraction of the target's samples that are detected.
        auc: The area under the ROC curve.
        tpr_at_2_percent_fpr: The highest true-positive rate with at most 2% false positives.
        tpr_at_5_percent_fpr: The highest true-positive rate with at most 5% false positives.
        roc_curve: Pairs of a false-positive rate and the highest true-positive rate within it.
    """

    accuracy: float
    recall: float
    auc: float
    tpr_at_2_percent_fpr: float
    tpr_at_5_percent_fpr: float
    roc_curve: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class TargetDetectionResults:
    """The detection metrics with each model as the target.

    Attributes:
        pooled: The micro-average over every combination of sample and target. It is the limit of
            drawing a random target for each sample many times.
        per_target: The metrics of each model that has both positive and negative samples.
    """

    pooled: DetectionMetrics
    per_target: dict[str, DetectionMetrics]


def compute_centroid_similarities(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> FloatArray:
    """Return the cosine similarities to the centroids, of shape (queries, models)."""
    similarities = np.empty((len(queries), references.model_count))
    for indices, centroids in iter_prompt_centroids(references, queries):
        similarities[indices] = queries[indices].vectors @ l2_normalize_rows(centroids).T
    return similarities


def evaluate_one_vs_rest(
    scores: FloatArray, predicted_labels: IndexArray, labels: IndexArray, models: Sequence[str]
) -> TargetDetectionResults:
    """Evaluate the detector that is positive if the predicted model is the target.

    `scores` has the shape (queries, models). The ROC curve thresholds the margin of the target's
    score over the highest other score.
    """
    second_scores, top_scores = np.hsplit(np.sort(scores, axis=1)[:, -2:], 2)
    margins = scores - np.where(scores == top_scores, second_scores, top_scores)
    is_detected = predicted_labels[:, None] == np.arange(len(models))
    return _evaluate_targets(margins, is_detected, labels, models)


def evaluate_target_only(
    references: LabeledEmbeddings, queries: LabeledEmbeddings, models: Sequence[str]
) -> TargetDetectionResults:
    """Evaluate the detector that is positive if `compute_target_only_margins` is at least 0."""
    margins = compute_target_only_margins(references, queries)
    return _evaluate_targets(margins, margins >= 0, queries.labels, models)


def compute_target_only_margins(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> FloatArray:
    """Return the cosine similarity to each model's centroid, minus that model's threshold.

    The threshold is the similarity that the fraction `DISTANCE_THRESHOLD_QUANTILE` of the model's
    references reach. The references are those of the query's prompt, or all of the model's if it
    has none for that prompt. The shape is (queries, models), and each column depends only on that
    model's references.
    """
    margins = np.empty((len(queries), references.model_count))
    for indices, prompt_references in iter_prompt_references(references, queries):
        margins[indices] = _compute_threshold_margins(prompt_references, queries[indices].vectors)
    incomplete_rows = np.flatnonzero(np.isnan(margins).any(axis=1))
    if len(incomplete_rows):
        prompt_margins = margins[incomplete_rows]
        global_margins = _compute_threshold_margins(references, queries[incomplete_rows].vectors)
        margins[incomplete_rows] = np.where(
            np.isnan(prompt_margins), global_margins, prompt_margins
        )
    return margins


def compute_detection_metrics(
    margins: FloatArray, is_detected: BoolArray, is_target: BoolArray
) -> DetectionMetrics:
    """Compute the accuracy and recall from `is_detected`, and the ROC curve from `margins`."""
    from sklearn.metrics import auc, roc_curve

    false_positive_rates, true_positive_rates, _ = roc_curve(
        is_target, margins, drop_intermediate=False
    )

    def get_tpr_at_fpr(max_false_positive_rate: float) -> float:
        index = np.searchsorted(false_positive_rates, max_false_positive_rate, side="right") - 1
        return float(true_positive_rates[index])

    return DetectionMetrics(
        accuracy=float((is_detected == is_target).mean()),
        recall=float(is_detected[is_target].mean()),
        auc=float(auc(false_positive_rates, true_positive_rates)),
        tpr_at_2_percent_fpr=get_tpr_at_fpr(0.02),
        tpr_at_5_percent_fpr=get_tpr_at_fpr(0.05),
        roc_curve=tuple((rate, get_tpr_at_fpr(rate)) for rate in ROC_FALSE_POSITIVE_RATES.tolist()),
    )


def _compute_threshold_margins(
    references: LabeledEmbeddings, query_vectors: FloatArray
) -> FloatArray:
    """Return the margins for one set of references. They are NaN for a model that it lacks."""
    centroids = l2_normalize_rows(references.class_centroids)
    distances = 1 - np.vecdot(references.vectors, centroids[references.labels])
    thresholds = np.full(references.model_count, np.nan)
    for label in np.unique(references.labels):
        model_distances = distances[references.labels == label]
        thresholds[label] = 1 - np.quantile(model_distances, DISTANCE_THRESHOLD_QUANTILE)
    return np.asarray(query_vectors @ centroids.T - thresholds)


def _evaluate_targets(
    margins: FloatArray, is_detected: BoolArray, labels: IndexArray, models: Sequence[str]
) -> TargetDetectionResults:
    """Evaluate each column of two arrays of shape (queries, models), and all columns pooled."""
    is_target = labels[:, None] == np.arange(len(models))
    per_target = {
        model: compute_detection_metrics(
            margins[:, label], is_detected[:, label], is_target[:, label]
        )
        for label, model in enumerate(models)
        if 0 < is_target[:, label].sum() < len(labels)
    }
    pooled = compute_detection_metrics(margins.ravel(), is_detected.ravel(), is_target.ravel())
    return TargetDetectionResults(pooled=pooled, per_target=per_target)
