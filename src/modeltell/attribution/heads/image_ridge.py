"""Gated ridge classification of images on texture features: `default` and `thorough`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.heads.image_mixing import (
    FORMAT_1_GATE_BOUNDS,
    GATE_BOUNDS,
    GATE_COUNT,
    compute_confirmation_weights,
    compute_degradation_scores,
)
from modeltell.attribution.heads.per_prompt_ridge import PerPromptRidgeMixin
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import MISMATCH_REASONS
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch
from modeltell.numerics.hashing import hash_features
from modeltell.numerics.preprocessing import compute_mean_clipped_z_scores, regularize_scale
from modeltell.utils.parallel import parallel_map

ResultT = TypeVar("ResultT")

CLEAN_RIDGE_ALPHA = 0.025
AUGMENTED_RIDGE_ALPHA = 0.07
# Three orthogonal contrasts, which span the differences of four quadrants from their mean.
QUADRANT_CONTRASTS = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32) / 2
MAX_CONTRAST_IMAGE_COUNT = 1500  # of the references, and again of the augmented copies

DOWNSCALED_SIZE_RATIO = 0.8  # A copy below this fraction of its reference's side is downscaled.

# The primal is solved if the row count exceeds both limits. Up to the first, the dual is faster
# however few the features are.
MIN_PRIMAL_ROW_COUNT = 12_000
PRIMAL_ROWS_PER_FEATURE = 1.5
ROW_CHUNK_SIZE = 512


@dataclass(frozen=True)
class ImageRidgeHead(PerPromptRidgeMixin):
    """A gated mixture of two class-balanced ridge regressions on standardized features.

    The clean regression is fitted on the references, and the augmented regression also on their
    degraded copies. The latter has two more targets, the gates, which determine a degradation score
    from 0 to 1. The scores are `(1 - w) * clean + w * augmented`, where `w` is the larger of the
    degradation score and the confirmation weight (see `image_mixing`).

    Differences between the quadrants of an image reflect its content rather than its source. Both
    regressions therefore get quadrant contrasts as extra rows with a target of zero, which
    penalizes those directions as within-class covariance normalization does.

    `fit` solves the dual, through the Gram matrix of the rows, unless the augmented regression has
    more than `MIN_PRIMAL_ROW_COUNT` rows and more than `PRIMAL_ROWS_PER_FEATURE` rows per feature.
    It then stores the features as float16, and solves the primal normal equations.

    Attributes:
        mean: The references' mean, of shape (feature_count,). The last feature is a constant 1 for
            the intercept, with a mean of 0 and a scale of 1.
        scale: The regularized standard deviation times the square root of `feature_count`, which
            gives a standardized row a norm of about 1.
        clean_coef: The clean regression's weights, of shape (feature_count, score_count).
        augmented_coef: The augmented regression's weights, with the gates as two more columns.
        gate_bounds: The lower and the upper bound of each gate. None selects those of format 1.
        class_count: The number of scores that belong to classes. It is None in format 1, which has
            no confirmation weight.
    """

    mean: FloatArray
    scale: FloatArray
    clean_coef: FloatArray
    augmented_coef: FloatArray
    gate_bounds: FloatArray | None
    class_count: int | None

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        features = _ImageFeatures.from_training_set(training_set)
        mean, scale = features.standardize_in_place(training_set.reference_count)
        targets = _build_targets_with_gates(training_set, features)
        fit_regressions = _fit_primal if features.uses_primal_solver else _fit_dual
        clean_coefs, augmented_coefs = fit_regressions(training_set, features, targets)
        head, *holdout_heads = (
            cls(
                mean=mean,
                scale=scale,
                clean_coef=np.ascontiguousarray(clean_coef),
                augmented_coef=np.ascontiguousarray(augmented_coef),
                gate_bounds=GATE_BOUNDS,
                class_count=training_set.class_count,
            )
            for clean_coef, augmented_coef in zip(clean_coefs, augmented_coefs, strict=True)
        )
        return head, _predict_holdouts(features, training_set.holdout_masks, holdout_heads)

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        return self.predict_rows(
            self._standardize_batch(encoded_batch),
            encoded_batch.input_sizes,
            _get_differences(encoded_batch),
        )

    def predict_rows(
        self, rows: FloatArray, input_sizes: NDArray[np.int64], differences: NDArray[np.int64]
    ) -> HeadOutput:
        """Return the outputs for standardized rows, given each one's `ProcessingDifference`."""
        clean_scores = np.einsum("nd,dk->nk", rows, self.clean_coef)
        augmented_scores, gates = np.hsplit(
            np.einsum("nd,dk->nk", rows, self.augmented_coef), [-GATE_COUNT]
        )
        gate_bounds = FORMAT_1_GATE_BOUNDS if self.gate_bounds is None else self.gate_bounds
        weights = degradation_scores = compute_degradation_scores(gates, gate_bounds, differences)
        if self.class_count is not None:
            confirmation_weights = compute_confirmation_weights(
                clean_scores[:, : self.class_count], augmented_scores[:, : self.class_count]
            )
            weights = np.maximum(degradation_scores, confirmation_weights)
        return HeadOutput(
            scores=clean_scores + weights[:, None] * (augmented_scores - clean_scores),
            input_sizes=input_sizes,
            ood_scores=_compute_ood_scores(rows),
            degradation_scores=degradation_scores,
            mismatch_reasons=np.array([MISMATCH_REASONS.get(code) for code in differences], object),
        )

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Reduce the standardized features by signed feature hashing."""
        rows = self._standardize_batch(encoded_batch)
        row_count, feature_count = rows.shape
        return hash_features(
            rows, np.arange(feature_count), np.arange(row_count)[:, None], row_count
        )

    def _standardize_batch(self, batch: EncodedBatch) -> FloatArray:
        """Average each image's quadrants, append the constant feature, and standardize."""
        pooled = batch.vectors.mean(axis=1, dtype=np.float32)
        rows = np.concatenate([pooled, np.ones((len(pooled), 1), np.float32)], axis=1)
        return np.asarray((rows - self.mean) / self.scale)


@dataclass(frozen=True)
class _ImageFeatures:
    """The feature matrices of a training set.

    Attributes:
        pooled: Each row's mean over its quadrants and then a constant 1, of shape
            (row_count, feature_count). It is float16 for the primal solver, and otherwise float32.
        input_sizes: The shorter side of each image, in pixels.
        differences: The `ProcessingDifference` of each image.
        contrasts: Three quadrant contrasts for each of a random subset of the rows, of shape
            (contrast_count, feature_count). Their constant feature is 0.
        contrast_rows: The row of each contrast, in increasing order.
    """

    pooled: FloatArray
    input_sizes: NDArray[np.int64]
    differences: NDArray[np.int64]
    contrasts: FloatArray
    contrast_rows: IndexArray

    @classmethod
    def from_training_set(cls, training_set: TrainingSet) -> _ImageFeatures:
        """Encode the samples, keeping the quadrants of only one batch in memory at a time."""
        is_augmented = training_set.is_augmented
        has_contrasts = _sample_contrast_rows(~is_augmented) | _sample_contrast_rows(is_augmented)
        contrast_rows = np.repeat(np.flatnonzero(has_contrasts), len(QUADRANT_CONTRASTS))
        row_count = len(is_augmented)
        augmented_fit_row_count = row_count + int(is_augmented[contrast_rows].sum())
        input_sizes, differences = np.zeros((2, row_count), np.int64)

        start = 0
        for batch in training_set.batches:
            quadrants = batch.vectors.astype(np.float32)
            batch_size, _, channel_count = quadrants.shape
            if start == 0:  # The feature count is unknown until a batch has been encoded.
                feature_count = channel_count + 1
                dtype = _select_storage_dtype(augmented_fit_row_count, feature_count)
                pooled: FloatArray = np.ones((row_count, feature_count), dtype)
                contrasts = np.zeros((len(contrast_rows), feature_count), np.float32)
            span = slice(start, start + batch_size)
            pooled[span, :-1] = quadrants.mean(axis=1)
            input_sizes[span], differences[span] = batch.input_sizes, _get_differences(batch)
            batch_contrasts = QUADRANT_CONTRASTS @ quadrants[has_contrasts[span]]
            contrast_start, contrast_stop = np.searchsorted(contrast_rows, [span.start, span.stop])
            contrasts[contrast_start:contrast_stop, :-1] = batch_contrasts.reshape(
                -1, channel_count
            )
            start = span.stop
        return cls(
            pooled=pooled,
            input_sizes=input_sizes,
            differences=differences,
            contrasts=contrasts,
            contrast_rows=contrast_rows,
        )

    @property
    def uses_primal_solver(self) -> bool:
        return bool(self.pooled.dtype == np.float16)

    def map_chunks(
        self, function: Callable[[FloatArray, slice], ResultT], row_count: int | None = None
    ) -> Iterator[ResultT]:
        """Lazily yield `function(rows, span)` for consecutive chunks of `pooled`, as float32.

        If `row_count` is given, only that many leading rows are used.
        """
        row_count = row_count or len(self.pooled)
        spans = (
            slice(start, min(start + ROW_CHUNK_SIZE, row_count))
            for start in range(0, row_count, ROW_CHUNK_SIZE)
        )
        return parallel_map(
            lambda span: function(self.pooled[span].astype(np.float32, copy=False), span), spans
        )

    def standardize_in_place(self, reference_count: int) -> tuple[FloatArray, FloatArray]:
        """Standardize by the first `reference_count` rows, and return their mean and scale."""

        def sum_moments(rows: FloatArray, _: slice) -> FloatArray:
            sums_of_squares = np.einsum("nd,nd->d", rows, rows, dtype=np.float64)
            return np.array([rows.sum(axis=0, dtype=np.float64), sums_of_squares])

        moment_sums = np.asarray(sum(self.map_chunks(sum_moments, reference_count)))
        first_moment, second_moment = moment_sums / reference_count
        std = np.sqrt(np.maximum(second_moment - first_moment**2, 0), dtype=np.float32)
        mean = first_moment.astype(np.float32)
        scale = regularize_scale(std) * np.sqrt(len(mean), dtype=np.float32)
        mean[-1], scale[-1] = 0, 1  # The constant feature stays 1.

        def standardize_chunk(rows: FloatArray, span: slice) -> None:
            self.pooled[span] = (rows - mean) / scale

        list(self.map_chunks(standardize_chunk))
        self.contrasts[:] /= scale
        return mean, scale

    def to_linear_operator(self) -> Any:
        """Return `pooled` as an operator whose products convert it to float32 chunk by chunk."""
        from scipy.sparse.linalg import LinearOperator

        def multiply_matrix(operand: FloatArray) -> FloatArray:
            return np.concatenate(list(self.map_chunks(lambda rows, _: rows @ operand)))

        def multiply_transpose(operand: FloatArray) -> FloatArray:
            return np.asarray(sum(self.map_chunks(lambda rows, span: rows.T @ operand[span])))

        return LinearOperator(
            self.pooled.shape,
            matvec=multiply_matrix,
            matmat=multiply_matrix,
            rmatvec=multiply_transpose,
            rmatmat=multiply_transpose,
            dtype=np.float32,
        )


def _get_differences(batch: EncodedBatch) -> NDArray[np.int64]:
    """Return each image's `ProcessingDifference`, which is NONE if the encoder measures none."""
    return np.zeros_like(batch.input_sizes) if batch.differences is None else batch.differences


def _select_storage_dtype(row_count: int, feature_count: int) -> type[np.floating[Any]]:
    """Return float16 if a regression of this size uses the primal solver, and otherwise float32."""
    max_dual_row_count = max(MIN_PRIMAL_ROW_COUNT, PRIMAL_ROWS_PER_FEATURE * feature_count)
    return np.float16 if row_count > max_dual_row_count else np.float32


def _sample_contrast_rows(candidate_mask: BoolArray) -> BoolArray:
    """Return a mask of up to `MAX_CONTRAST_IMAGE_COUNT` random rows from `candidate_mask`."""
    shuffled_indices = np.random.default_rng(0).permutation(np.flatnonzero(candidate_mask))
    return np.isin(np.arange(len(candidate_mask)), shuffled_indices[:MAX_CONTRAST_IMAGE_COUNT])


def _build_targets_with_gates(training_set: TrainingSet, features: _ImageFeatures) -> FloatArray:
    """Return the regression targets, followed by a binary column for each gate."""
    targets = training_set.build_regression_targets(features.to_linear_operator())
    reference_sizes = features.input_sizes[training_set.original_indices]
    is_downscaled = features.input_sizes < DOWNSCALED_SIZE_RATIO * reference_sizes
    return np.column_stack([targets, training_set.is_augmented, is_downscaled]).astype(np.float32)


def _split_contrasts(features: _ImageFeatures, reference_count: int) -> tuple[slice, slice]:
    """Return the spans of the references' contrasts and of the augmented copies' contrasts."""
    boundary = np.searchsorted(features.contrast_rows, reference_count)
    return slice(boundary), slice(boundary, None)


def _fit_dual(
    training_set: TrainingSet, features: _ImageFeatures, targets: FloatArray
) -> tuple[list[FloatArray], list[FloatArray]]:
    """Fit the clean and the augmented regression in the dual.

    The clean regression uses the references and their contrasts. The augmented regression uses all
    rows and the contrasts of the augmented copies.

    Returns:
        The clean and the augmented weights. Each list has those of the full fit, followed by those
        of the fit without each holdout mask.
    """
    from modeltell.numerics.ridge_dense import solve_ridge_dual

    def fit_regression(
        row_targets: FloatArray, contrast_span: slice, alpha: float
    ) -> list[FloatArray]:
        """Fit on as many leading rows as `row_targets` has, and on the given contrasts."""
        row_count = len(row_targets)
        row_indices = np.concatenate([np.arange(row_count), features.contrast_rows[contrast_span]])
        sqrt_weights = training_set.sqrt_sample_weights[row_indices, None]
        rows = np.concatenate([features.pooled[:row_count], features.contrasts[contrast_span]])
        rows *= sqrt_weights
        weighted_targets = row_targets[row_indices] * sqrt_weights
        weighted_targets[row_count:] = 0
        holdout_masks = [mask[row_indices] for mask in training_set.holdout_masks]
        return solve_ridge_dual(rows, weighted_targets, alpha, holdout_masks)

    reference_count = training_set.reference_count
    reference_contrasts, augmented_contrasts = _split_contrasts(features, reference_count)
    clean_coefs = fit_regression(
        targets[:reference_count, :-GATE_COUNT], reference_contrasts, CLEAN_RIDGE_ALPHA
    )
    return clean_coefs, fit_regression(targets, augmented_contrasts, AUGMENTED_RIDGE_ALPHA)


def _fit_primal(
    training_set: TrainingSet, features: _ImageFeatures, targets: FloatArray
) -> tuple[list[FloatArray], list[FloatArray]]:
    """Fit the same regressions as `_fit_dual` by accumulating their normal equations.

    The clean equations are updated into the augmented ones, so the references are added only once.
    """
    from modeltell.numerics.normal_equations import NormalEquations, chunk_fits_by_memory

    row_count, feature_count = features.pooled.shape
    sqrt_weights, reference_count = training_set.sqrt_sample_weights, training_set.reference_count
    reference_contrasts, augmented_contrasts = _split_contrasts(features, reference_count)

    def fit_chunk(train_masks: BoolArray) -> tuple[list[FloatArray], list[FloatArray]]:
        equations = NormalEquations(
            len(train_masks), feature_count, targets.shape[1], CLEAN_RIDGE_ALPHA
        )

        def add_images(span: slice) -> None:
            equations.add_rows(
                features.pooled[span], sqrt_weights[span], targets[span], train_masks[:, span]
            )

        def add_contrasts(span: slice, sign: int) -> None:
            rows = features.contrast_rows[span]
            equations.add_rows(
                features.contrasts[span], sqrt_weights[rows], None, train_masks[:, rows], sign
            )

        add_images(slice(reference_count))
        add_contrasts(reference_contrasts, sign=1)
        clean_coefs = [coef[:, :-GATE_COUNT] for coef in equations.solve()]
        add_contrasts(reference_contrasts, sign=-1)
        equations.add_penalty(AUGMENTED_RIDGE_ALPHA - CLEAN_RIDGE_ALPHA)
        add_images(slice(reference_count, None))
        add_contrasts(augmented_contrasts, sign=1)
        return clean_coefs, equations.solve()

    all_train_masks = ~np.array([np.zeros(row_count, bool), *training_set.holdout_masks])
    all_clean_coefs, all_augmented_coefs = [], []
    for mask_chunk in chunk_fits_by_memory(feature_count, all_train_masks):
        clean_chunk, augmented_chunk = fit_chunk(mask_chunk)
        all_clean_coefs += clean_chunk
        all_augmented_coefs += augmented_chunk
    return all_clean_coefs, all_augmented_coefs


def _predict_holdouts(
    features: _ImageFeatures,
    holdout_masks: list[BoolArray],
    holdout_heads: Sequence[ImageRidgeHead],
) -> list[HeadOutput]:
    """Predict the rows of each holdout mask with the head that was fitted without them."""

    def predict_chunk(rows: FloatArray, span: slice) -> list[HeadOutput]:
        input_sizes, differences = features.input_sizes[span], features.differences[span]
        return [
            head.predict_rows(rows[mask[span]], input_sizes[mask[span]], differences[mask[span]])
            for mask, head in zip(holdout_masks, holdout_heads, strict=True)
        ]

    chunks_by_holdout = zip(*features.map_chunks(predict_chunk), strict=True)
    return [HeadOutput.concatenate(chunks) for chunks in chunks_by_holdout]


def _compute_ood_scores(rows: FloatArray) -> FloatArray:
    """Return the clipped z-score of standardized rows, without the constant feature."""
    # `scale` includes the square root of the feature count, which a z-score does not.
    return compute_mean_clipped_z_scores(rows[:, :-1] * np.sqrt(rows.shape[1], dtype=np.float32))
