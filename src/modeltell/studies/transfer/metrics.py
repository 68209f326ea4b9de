"""Balanced accuracies and their differences, with a paired cluster bootstrap over originals."""

import numpy as np
from numpy.typing import ArrayLike

from modeltell.array_types import FloatArray
from modeltell.studies.bootstrap import Estimate, bootstrap_statistic, estimate_proportion
from modeltell.studies.metrics import compute_confusion_matrix
from modeltell.studies.transfer.cross_validation import TransferPredictions
from modeltell.studies.transfer.results import AccuracyMetrics, TransferGap
from modeltell.studies.transfer.samples import get_group_ids

# The predictions for captions and for the images generated from them, aligned row by row.
PairedPredictions = tuple[TransferPredictions, TransferPredictions]


def compute_accuracy_metrics(predictions: TransferPredictions) -> AccuracyMetrics:
    """Estimate the balanced accuracy, which is the mean recall over sources, and each recall."""
    groups, sources = get_group_ids(predictions.test_corpus), predictions.sources
    labels, is_correct = predictions.true_labels, predictions.is_correct
    balanced = bootstrap_statistic(
        groups, _build_source_columns(predictions, is_correct), _compute_macro_average
    )
    # The bootstrap interval of a perfect score has zero width. The margins are therefore at least
    # those of the unweighted accuracy, whose interval includes the Wilson interval.
    unweighted = estimate_proportion(groups, is_correct)
    assert unweighted is not None
    low = min(balanced.low, balanced.value - (unweighted.value - unweighted.low))
    high = max(balanced.high, balanced.value + (unweighted.high - unweighted.value))
    recalls = {
        source: estimate_proportion(groups, is_correct, labels == label)
        for label, source in enumerate(sources)
    }
    return AccuracyMetrics(
        sample_count=len(labels),
        chance_accuracy=1 / len(sources),
        balanced_accuracy=Estimate(value=balanced.value, low=max(0, low), high=min(1, high)),
        per_source={source: recall for source, recall in recalls.items() if recall is not None},
        confusion=compute_confusion_matrix(labels, predictions.predicted_labels, sources),
    )


def compute_transfer_gap(pair: PairedPredictions) -> TransferGap:
    """Compare the balanced accuracy on captions with that on the images generated from them."""
    captions, images = pair
    groups, gap_columns = get_group_ids(images.test_corpus), _build_gap_columns(pair)
    caption_metrics = compute_accuracy_metrics(captions)
    source_count = len(images.sources)
    return TransferGap(
        captions=caption_metrics,
        images=compute_accuracy_metrics(images),
        gap=bootstrap_statistic(groups, gap_columns, _compute_macro_average),
        gap_per_source={
            source: bootstrap_statistic(
                groups, gap_columns[:, [label, source_count + label]], _compute_macro_average
            )
            for label, source in enumerate(images.sources)
        },
        retained_fraction=(
            _estimate_retained_fraction(pair, caption_metrics.chance_accuracy)
            if caption_metrics.is_above_chance
            else None
        ),
    )


def compute_gap_difference(first: PairedPredictions, second: PairedPredictions) -> Estimate:
    """Estimate the gap of `first` minus that of `second`, resampling their originals jointly."""
    from scipy.linalg import block_diag

    def compute_difference(sums: FloatArray) -> FloatArray:
        first_sums, second_sums = np.split(sums, 2, axis=-1)
        return _compute_macro_average(first_sums) - _compute_macro_average(second_sums)

    groups = np.concatenate([get_group_ids(images.test_corpus) for _, images in (first, second)])
    columns = block_diag(_build_gap_columns(first), _build_gap_columns(second))
    return bootstrap_statistic(groups, columns, compute_difference)


def _estimate_retained_fraction(pair: PairedPredictions, chance_accuracy: float) -> Estimate:
    """Estimate `(image accuracy - chance) / (caption accuracy - chance)`."""

    def compute_ratio(sums: FloatArray) -> FloatArray:
        caption_accuracy, image_accuracy = map(_compute_macro_average, np.split(sums, 2, axis=-1))
        return (image_accuracy - chance_accuracy) / (caption_accuracy - chance_accuracy)

    _, images = pair
    columns = np.hstack([_build_source_columns(side, side.is_correct) for side in pair])
    return bootstrap_statistic(get_group_ids(images.test_corpus), columns, compute_ratio)


def _build_gap_columns(pair: PairedPredictions) -> FloatArray:
    captions, images = pair
    return _build_source_columns(images, captions.is_correct.astype(float) - images.is_correct)


def _build_source_columns(predictions: TransferPredictions, values: ArrayLike) -> FloatArray:
    """Return `[one_hot * values, one_hot]` for the true sources, shape (rows, 2 * sources)."""
    one_hot = np.eye(len(predictions.sources))[predictions.true_labels]
    return np.hstack([one_hot * np.asarray(values, float)[:, None], one_hot])


def _compute_macro_average(sums: FloatArray) -> FloatArray:
    """Average the means of the sources that occur, from the sums of `_build_source_columns`."""
    totals, counts = np.split(sums, 2, axis=-1)
    return np.asarray((totals / np.maximum(counts, 1)).sum(axis=-1) / (counts > 0).sum(axis=-1))
