"""The fit of `TileRidgeHead`: two ridge regressions that share their window contrasts.

A window contrast is the mean of 2 x 2 tiles minus the mean of their image. Its variation is mostly
due to image content. The edit filters regress the edit masks on the contrasts. The classifier gets
them as rows with zero targets, which suppresses the directions in which content varies.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.regions.tiles.edit_maps import compute_scan_statistics
from modeltell.attribution.regions.tiles.edit_masks import find_edit_masks
from modeltell.attribution.training.training_set import LazyEncodedBatches, TrainingSet
from modeltell.corpus.skip_warnings import log_warning
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.image.tiles import TILE_COUNT, TILES_PER_SIDE
from modeltell.numerics.preprocessing import regularize_scale, softmax
from modeltell.numerics.ridge_dense import solve_ridge_dense

# The tiles of this many references are kept in memory. The others contribute only their means.
MAX_CONTRAST_IMAGE_COUNT = 320
WINDOW_SIDE_TILES = 2
WINDOW_COUNT = TILE_COUNT // WINDOW_SIDE_TILES**2
# Per image with contrasts, for features that have unit variance across tiles.
CLASSIFIER_ALPHA = 0.002
FILTER_ALPHA = 0.15
# The candidate weights of the scan statistics, with both terms at unit standard deviation.
RELATIVE_SCAN_WEIGHTS = (0, 0.15, 0.3, 0.6, 1.2, 2.4)
INVERSE_TEMPERATURES = np.geomspace(0.25, 16, 19)

FALSE_POSITIVE_RATE = 0.03
# The maximum of n unedited references is exceeded at a rate of 1 / (n + 1), here 5%.
MIN_UNEDITED_COUNT = 19


@dataclass(frozen=True)
class TileModelFit:
    """The result of `fit_tile_model`. `TileRidgeHead` describes the parameters.

    Attributes:
        image_means: The mean of each row's tiles, of shape (row_count, feature_count).
        input_sizes: The shorter side of each row's image, in pixels.
        holdout_scores: For each holdout mask, the scores of its rows from a fit without them.
    """

    coef: FloatArray
    intercept: FloatArray
    edit_filters: FloatArray
    scan_weight: float
    edit_threshold: float | None
    image_means: FloatArray
    input_sizes: NDArray[np.int64]
    holdout_scores: list[FloatArray]


@dataclass(frozen=True)
class _WindowContrasts:
    """The window contrasts of some rows of the training set.

    Attributes:
        features: Divided by `scale` and by the square root of `WINDOW_COUNT`, so that each image
            has a total weight of 1. Shape (image_count * WINDOW_COUNT, feature_count).
        scale: The regularized standard deviation of each feature across tiles.
        row_indices: The row of each image.
    """

    features: FloatArray
    scale: FloatArray
    row_indices: IndexArray

    def expand_mask(self, row_mask: BoolArray) -> BoolArray:
        """Convert a mask over the training set's rows to one over the contrasts."""
        return np.repeat(row_mask[self.row_indices], WINDOW_COUNT)


def fit_tile_model(training_set: TrainingSet) -> TileModelFit:
    """Fit the edit filters and the classifier on all rows, and without each holdout mask."""
    order = _order_rows(training_set)
    samples = [training_set.samples[index] for index in order]
    stored_samples = samples[:MAX_CONTRAST_IMAGE_COUNT]
    edit_masks = find_edit_masks(
        stored_samples, training_set.samples, training_set.protected_sources
    )
    _warn_about_edit_masks(edit_masks)
    stored_batches = list(LazyEncodedBatches(training_set.encoder, stored_samples))
    contrasts = _compute_window_contrasts(stored_batches, order[:MAX_CONTRAST_IMAGE_COUNT])
    filters_by_fit = _fit_edit_filters(training_set, contrasts, edit_masks)

    other_batches = LazyEncodedBatches(training_set.encoder, samples[MAX_CONTRAST_IMAGE_COUNT:])
    summaries = _summarize_batches(chain(stored_batches, other_batches), filters_by_fit[1:])
    image_means, input_sizes, scan_statistics = (
        np.concatenate(chunks)[np.argsort(order)] for chunks in zip(*summaries, strict=True)
    )
    del stored_batches
    coef, intercept, holdout_scores = _fit_classifier(training_set, contrasts, image_means)
    holdout_scans = [
        scan_statistics[mask, index] for index, mask in enumerate(training_set.holdout_masks)
    ]

    is_editor = filters_by_fit[0].any(axis=0)
    scan_weight, scan_mean, edit_threshold = _fit_scan_term(
        training_set, holdout_scores, holdout_scans, is_editor
    )
    intercept[: len(scan_mean)] -= scan_weight * scan_mean
    for scores, scans in zip(holdout_scores, holdout_scans, strict=True):
        scores[:, : len(scan_mean)] += scan_weight * (scans - scan_mean)
    return TileModelFit(
        coef=coef,
        intercept=intercept,
        edit_filters=filters_by_fit[0],
        scan_weight=scan_weight,
        edit_threshold=edit_threshold,
        image_means=image_means,
        input_sizes=input_sizes,
        holdout_scores=holdout_scores,
    )


def compute_edit_margins(scores: FloatArray, is_editor: BoolArray) -> FloatArray:
    """Return each row's highest score of an editor minus its highest score of another class."""
    class_scores = scores[:, : len(is_editor)]
    return np.asarray(class_scores[:, is_editor].max(1) - class_scores[:, ~is_editor].max(1))


def _order_rows(training_set: TrainingSet) -> IndexArray:
    """Order the rows so that any prefix has all classes, and their annotated rows if possible.

    Within a class, rows are ordered by group, so that a prefix has originals with their edits.
    """
    is_unannotated = [
        sample.mask is None and not sample.columns.get("parent") for sample in training_set.samples
    ]
    groups, labels = training_set.groups, training_set.labels
    group_ranks = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
    order = np.lexsort((group_ranks, np.array(is_unannotated), labels))
    sorted_labels = labels[order]
    class_ranks = np.arange(len(order)) - np.searchsorted(sorted_labels, sorted_labels)
    return order[np.argsort(class_ranks, kind="stable")]


def _warn_about_edit_masks(edit_masks: list[FloatArray | None]) -> None:
    edited_fractions = [mask.mean() for mask in edit_masks if mask is not None]
    if not edited_fractions:
        log_warning(
            "no reference has a known edit, so images are attributed as a whole",
            hint="to localize edits, add a 'mask' column, or the originals as the source 'real'",
        )
    elif (median_fraction := np.median(edited_fractions)) > 0.5:
        log_warning(
            f"the median edit covers {median_fraction:.0%} of its image",
            hint="check that the masks are white where the images were edited",
        )


def _compute_window_means(tile_values: FloatArray) -> FloatArray:
    """Map (image_count, TILE_COUNT, n) to centered means, (image_count * WINDOW_COUNT, n)."""
    side = TILES_PER_SIDE // WINDOW_SIDE_TILES
    shape = (len(tile_values), side, WINDOW_SIDE_TILES, side, WINDOW_SIDE_TILES, -1)
    means = tile_values.reshape(shape).mean(axis=(2, 4), dtype=np.float32)
    means -= means.mean(axis=(1, 2), keepdims=True)
    return np.asarray(means.reshape(len(tile_values) * WINDOW_COUNT, -1))


def _compute_window_contrasts(
    batches: list[EncodedBatch], row_indices: IndexArray
) -> _WindowContrasts:
    variances = [batch.vectors.var(axis=1, dtype=np.float32) for batch in batches]
    scale = regularize_scale(np.sqrt(np.concatenate(variances).mean(axis=0)))
    features = np.concatenate([_compute_window_means(batch.vectors) for batch in batches])
    features /= scale * math.sqrt(WINDOW_COUNT)
    return _WindowContrasts(features=features, scale=scale, row_indices=row_indices)


def _fit_edit_filters(
    training_set: TrainingSet, contrasts: _WindowContrasts, edit_masks: list[FloatArray | None]
) -> FloatArray:
    """Return the filters of the full fit and of each holdout fit, with responses of equal variance.

    Returns:
        Shape (1 + holdout_count, feature_count, class_count).
    """
    image_count, class_count = len(edit_masks), training_set.class_count
    tile_targets = np.zeros((image_count, TILE_COUNT, class_count), np.float32)
    for index, mask in enumerate(edit_masks):
        if mask is not None:
            label = training_set.labels[contrasts.row_indices[index]]
            # The divisor keeps the largest edits from dominating.
            tile_targets[index, :, label] = mask / np.sqrt(1 + mask.sum())
    holdout_masks = list(map(contrasts.expand_mask, training_set.holdout_masks))
    filters = np.zeros((1 + len(holdout_masks), len(contrasts.scale), class_count), np.float32)
    if not tile_targets.any():
        return filters

    targets = _compute_window_means(tile_targets)
    coefs = solve_ridge_dense(
        contrasts.features, targets, FILTER_ALPHA * image_count, holdout_masks
    )
    train_masks = [np.ones(len(targets), bool), *(~mask for mask in holdout_masks)]
    for fit_filters, coef, train_mask in zip(filters, coefs, train_masks, strict=True):
        has_edits = targets[train_mask].any(axis=0)
        response_stds = (contrasts.features @ coef[:, has_edits]).std(axis=0)
        fit_filters[:, has_edits] = coef[:, has_edits] / np.maximum(response_stds, 1e-12)
    return np.asarray(filters / (contrasts.scale[:, None] * math.sqrt(WINDOW_COUNT)))


def _summarize_batches(
    batches: Iterator[EncodedBatch], filters_by_fit: FloatArray
) -> Iterator[tuple[FloatArray, NDArray[np.int64], FloatArray]]:
    """Yield mean features, input sizes and scan statistics of shape (images, fits, classes)."""
    fit_count, _, class_count = filters_by_fit.shape
    stacked_filters = np.hstack(list(filters_by_fit))
    for batch in batches:
        tile_features = batch.vectors.astype(np.float32)
        statistics = compute_scan_statistics(tile_features, stacked_filters)
        yield (
            tile_features.mean(axis=1),
            batch.input_sizes,
            statistics.reshape(-1, fit_count, class_count),
        )


def _fit_classifier(
    training_set: TrainingSet, contrasts: _WindowContrasts, image_means: FloatArray
) -> tuple[FloatArray, FloatArray, list[FloatArray]]:
    """Return the coefficients and intercepts for centered mean features, and the holdout scores."""
    row_count, feature_count = image_means.shape
    standardized = (image_means - image_means.mean(axis=0)) / contrasts.scale
    image_rows = np.column_stack([standardized, np.ones(row_count, np.float32)])
    image_targets = training_set.build_regression_targets(standardized)
    sqrt_weights = training_set.sqrt_sample_weights[:, None]

    total_count = row_count + len(contrasts.features)
    features = np.zeros((total_count, feature_count + 1), np.float32)
    features[:row_count], features[row_count:, :-1] = image_rows * sqrt_weights, contrasts.features
    targets = np.zeros((total_count, image_targets.shape[1]), np.float32)
    targets[:row_count] = image_targets * sqrt_weights
    full_coef, *holdout_coefs = solve_ridge_dense(
        features,
        targets,
        CLASSIFIER_ALPHA * len(contrasts.row_indices),
        [np.append(mask, contrasts.expand_mask(mask)) for mask in training_set.holdout_masks],
    )
    holdout_scores = [
        image_rows[mask] @ coef
        for mask, coef in zip(training_set.holdout_masks, holdout_coefs, strict=True)
    ]
    return full_coef[:-1] / contrasts.scale[:, None], full_coef[-1].copy(), holdout_scores


def _fit_scan_term(
    training_set: TrainingSet,
    holdout_scores: list[FloatArray],
    holdout_scans: list[FloatArray],
    is_editor: BoolArray,
) -> tuple[float, FloatArray, float | None]:
    """Return the scan statistics' weight and mean, and the threshold on the resulting margins."""
    labels, class_count = training_set.labels, training_set.class_count
    # A holdout mask that leaves out a class has no valid scores for it.
    folds = [
        (labels[mask], scores[:, :class_count], scans)
        for mask, scores, scans in zip(
            training_set.holdout_masks, holdout_scores, holdout_scans, strict=True
        )
        if len(np.unique(labels[~mask])) == class_count
    ]
    if not folds or not is_editor.any():
        return 0.0, np.zeros(class_count, np.float32), None
    fold_labels, fold_scores, fold_scans = map(np.concatenate, zip(*folds, strict=True))
    scan_mean = fold_scans.mean(axis=0)
    centered_scans = fold_scans - scan_mean
    scan_weight = _select_scan_weight(fold_scores, centered_scans, fold_labels)
    combined_scores = fold_scores + scan_weight * centered_scans
    return scan_weight, scan_mean, _fit_edit_threshold(combined_scores, fold_labels, is_editor)


def _select_scan_weight(scores: FloatArray, scans: FloatArray, labels: IndexArray) -> float:
    """Return the weight of `scans` that minimizes the cross-entropy at its best temperature."""
    if min(scores.std(), scans.std()) == 0:
        return 0.0

    def compute_cross_entropy(weight: float) -> float:
        logits = scores + weight * scans
        probabilities = softmax(INVERSE_TEMPERATURES[:, None, None] * logits / logits.std())
        true_probabilities = probabilities[:, np.arange(len(labels)), labels]
        return -float(np.log(true_probabilities + 1e-12).mean(axis=1).max())

    unit_weight = float(scores.std() / scans.std())
    weights = [relative_weight * unit_weight for relative_weight in RELATIVE_SCAN_WEIGHTS]
    return min(weights, key=compute_cross_entropy)


def _fit_edit_threshold(
    scores: FloatArray, labels: IndexArray, is_editor: BoolArray
) -> float | None:
    """Return the split conformal threshold on the edit margin, for the worst unedited class.

    For `n` out-of-fold margins it is the one of rank `ceil((n + 1) (1 - FALSE_POSITIVE_RATE))`, or
    their maximum. The result is None unless a class has `MIN_UNEDITED_COUNT` unedited references.
    """
    class_sizes = np.bincount(labels, minlength=len(is_editor))
    if class_sizes[~is_editor].max(initial=0) < MIN_UNEDITED_COUNT:
        return None
    margins = compute_edit_margins(scores, is_editor)
    thresholds = []
    for label in np.flatnonzero(~is_editor & (class_sizes > 0)):
        size = class_sizes[label]
        rank = min(size, math.ceil((size + 1) * (1 - FALSE_POSITIVE_RATE)))
        thresholds.append(np.sort(margins[labels == label])[rank - 1])
    return float(max(thresholds))
