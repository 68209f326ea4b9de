"""Ridge classification of texts on IDF-weighted hashed n-grams: `default` and `words`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.heads.ngram_vocabulary import (
    INTERCEPT_SCALING,
    NgramVocabulary,
    build_column_lookup,
    compute_oov_rate,
    iter_row_hashes,
    remap_columns,
)
from modeltell.attribution.heads.per_prompt_ridge import PerPromptRidgeMixin
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import LazyEncodedBatches, TrainingSet
from modeltell.encoders.base import EncodedBatch, iter_batches
from modeltell.encoders.text.ngrams import UNIGRAM_COLUMN_COUNT
from modeltell.numerics.hashing import hash_features
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress

RIDGE_ALPHA = 0.3
# The limits on the weight of one augmented copy relative to a reference, and of all copies relative
# to all references. Heavier excerpts cost accuracy on whole texts.
MAX_COPY_WEIGHT = 0.36
MAX_TOTAL_COPY_WEIGHT = 0.075
MAX_FEATURE_COUNT = 1_200_000
MAX_COEF_COUNT = 24_000_000  # features times classes
# A training set that exceeds either limit is fitted in row blocks.
MAX_SINGLE_MATRIX_ROW_COUNT = 20_000
MAX_SINGLE_MATRIX_CHARACTER_COUNT = 32_000_000
MIN_BLOCK_COUNT = 16
BLOCK_CHARACTER_COUNT = 4_000_000
MAX_INT8 = 127
MIN_COEF_SCALE = 1e-4  # a normal float16


@dataclass(frozen=True)
class TextRidgeHead(PerPromptRidgeMixin):
    """Class-balanced ridge regression from hashed n-grams to one-hot and auxiliary targets.

    The features are the n-grams that occur in at least two groups, which are usually prompts. The
    out-of-distribution score is the fraction of a text's distinct unigrams that are not features.

    `fit` selects the solver by the size of the training set, including augmented copies:

    - Up to `ridge_sparse.MAX_DIRECT_SOLVE_ROW_COUNT` rows, the dual is solved exactly.
    - Up to `MAX_SINGLE_MATRIX_ROW_COUNT` rows, the dual is solved by block conjugate gradients.
    - With more rows, or more than `MAX_SINGLE_MATRIX_CHARACTER_COUNT` characters in any number of
      rows, dual coordinate descent runs over compressed row blocks. This encodes the texts twice,
      but never holds the entire feature matrix uncompressed. The scores of protected sources
      then have the squared hinge loss, which carries over to other genres better.

    Attributes:
        feature_hashes: The sorted hashes of the selected n-grams, of shape (ngram_count,).
        coef: The weights, including the IDF factors, of shape (ngram_count + 1, score_count). The
            first row is for out-of-vocabulary n-grams, and is zero.
        intercept: The biases, of shape (score_count,).
        coef_scale: If `coef` is quantized to int8, the factor of each of its rows.
    """

    feature_hashes: NDArray[np.int32]
    coef: NDArray[np.float16] | NDArray[np.int8]
    intercept: FloatArray
    coef_scale: NDArray[np.float16] | None = None

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        references_per_copy = training_set.reference_count / max(training_set.is_augmented.sum(), 1)
        copy_weight = min(MAX_COPY_WEIGHT, MAX_TOTAL_COPY_WEIGHT * references_per_copy)
        augmentation_factors = np.where(training_set.is_augmented, np.sqrt(copy_weight), 1)
        sqrt_weights = training_set.sqrt_sample_weights * augmentation_factors.astype(np.float32)
        max_feature_count = min(MAX_FEATURE_COUNT, MAX_COEF_COUNT // training_set.class_count)
        character_count = sum(len(sample.text) for sample in training_set.samples)
        if (
            len(training_set.samples) > MAX_SINGLE_MATRIX_ROW_COUNT
            or character_count > MAX_SINGLE_MATRIX_CHARACTER_COUNT
        ):
            result = _fit_row_blocks(training_set, sqrt_weights, max_feature_count, character_count)
        else:
            result = _fit_single_matrix(training_set, sqrt_weights, max_feature_count)

        head = cls(
            feature_hashes=result.feature_hashes,
            coef=result.coef[:-1].astype(np.float16),
            intercept=result.coef[-1] * INTERCEPT_SCALING,
        )
        return head, [
            _build_outputs(scores, result.input_sizes[mask], result.oov_rates[mask])
            for scores, mask in zip(result.holdout_scores, training_set.holdout_masks, strict=True)
        ]

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        hashed_ngrams = encoded_batch.vectors
        features = remap_columns(hashed_ngrams, self._column_lookup, len(self.feature_hashes))
        if (
            features.shape[0] == 1
        ):  # For one text, converting all of `coef` would dominate the time.
            scores = features.data[None] @ self._dequantize_rows(features.col)
        else:
            scores = features @ self._float32_coef
        oov_rates = compute_oov_rate(hashed_ngrams, self._column_lookup)
        return _build_outputs(scores + self.intercept, encoded_batch.input_sizes, oov_rates)

    def compress(self, max_ngram_count: int, frequencies: FloatArray) -> Self:
        """Return a head with int8 weights for the `max_ngram_count` most influential n-grams.

        All unigrams are retained, because the out-of-distribution score depends on them.

        Args:
            max_ngram_count: The number of n-grams to retain.
            frequencies: The document frequency of each of `feature_hashes`.
        """
        coef = self._float32_coef[1:]
        influences = np.vecdot(coef, coef) * frequencies
        influences[self.feature_hashes < UNIGRAM_COLUMN_COUNT] = np.inf
        indices = np.sort(np.argsort(-influences, kind="stable")[:max_ngram_count])
        coef = self._float32_coef[np.append(0, indices + 1)]
        scale = np.maximum(abs(coef).max(axis=1) / MAX_INT8, MIN_COEF_SCALE).astype(np.float16)
        return replace(
            self,
            feature_hashes=self.feature_hashes[indices],
            coef=np.rint(coef / scale[:, None]).clip(-MAX_INT8, MAX_INT8).astype(np.int8),
            coef_scale=scale,
        )

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Reduce all n-grams, in or out of the vocabulary, by signed feature hashing."""
        ngrams = encoded_batch.vectors
        return hash_features(ngrams.data, ngrams.col, ngrams.row, ngrams.shape[0])

    @cached_property
    def _column_lookup(self) -> NDArray[np.int32]:
        return build_column_lookup(self.feature_hashes)

    @cached_property
    def _float32_coef(self) -> FloatArray:
        return self._dequantize_rows(slice(None))

    def _dequantize_rows(self, rows: slice | IndexArray) -> FloatArray:
        coef = self.coef[rows].astype(np.float32)
        if self.coef_scale is not None:
            coef *= self.coef_scale[rows, None].astype(np.float32)
        return coef


@dataclass(frozen=True)
class _TextRidgeSolution:
    """The result of either solver route.

    Attributes:
        feature_hashes: The hashes of the vocabulary.
        coef: The full fit's weights times the IDF factors, with the constant column's row last.
        holdout_scores: Per holdout mask, the out-of-fold scores of its rows.
        input_sizes: The word count of every row.
        oov_rates: The out-of-vocabulary rate of every row.
    """

    feature_hashes: NDArray[np.int32]
    coef: FloatArray
    holdout_scores: list[FloatArray]
    input_sizes: NDArray[np.int64]
    oov_rates: FloatArray


def _build_outputs(
    scores: FloatArray, input_sizes: NDArray[np.int64], oov_rates: FloatArray
) -> HeadOutput:
    return HeadOutput(
        scores=scores,
        input_sizes=input_sizes,
        ood_scores=oov_rates,
        degradation_scores=np.zeros_like(oov_rates),
    )


def _fit_single_matrix(
    training_set: TrainingSet, sqrt_weights: FloatArray, max_feature_count: int
) -> _TextRidgeSolution:
    """Encode the texts once, and solve the regression on one sparse matrix."""
    from modeltell.numerics.ridge_sparse import solve_ridge_sparse

    batches = [replace(batch, vectors=batch.vectors.tocsr()) for batch in training_set.batches]
    row_hashes = list(iter_row_hashes(batches))
    hashes_by_group = (row_hashes[row] for row in np.argsort(training_set.groups))
    vocabulary = NgramVocabulary.fit(hashes_by_group, training_set.groups, max_feature_count)
    # To limit the peak memory, each large array is released as soon as it has been used.
    row_hashes.clear()
    consumed_batches = (batches.pop(0) for _ in range(len(batches)))
    features, input_sizes, oov_rates = vocabulary.transform(consumed_batches)
    feature_hashes, sqrt_idf = vocabulary.feature_hashes, vocabulary.sqrt_idf
    del vocabulary

    features.data *= sqrt_idf[features.indices]
    targets = training_set.build_regression_targets(features)
    features.data *= np.repeat(sqrt_weights, np.diff(features.indptr))
    coef, holdout_scores = solve_ridge_sparse(
        features, targets * sqrt_weights[:, None], RIDGE_ALPHA, training_set.holdout_masks
    )
    for scores, mask in zip(holdout_scores, training_set.holdout_masks, strict=True):
        scores /= sqrt_weights[mask, None]
    coef *= sqrt_idf[:, None]
    return _TextRidgeSolution(
        feature_hashes=feature_hashes,
        coef=coef,
        holdout_scores=holdout_scores,
        input_sizes=input_sizes,
        oov_rates=oov_rates,
    )


def _fit_row_blocks(
    training_set: TrainingSet,
    sqrt_weights: FloatArray,
    max_feature_count: int,
    character_count: int,
) -> _TextRidgeSolution:
    """Encode the texts once for the vocabulary, and again into blocks for coordinate descent."""
    from threadpoolctl import threadpool_limits

    from modeltell.numerics.ridge_coordinate_descent import (
        SparseRowBlock,
        solve_ridge_coordinate_descent,
        to_linear_operator,
    )

    encoder, samples, groups = training_set.encoder, training_set.samples, training_set.groups
    batches_by_group = LazyEncodedBatches(encoder, [samples[row] for row in np.argsort(groups)])
    vocabulary = NgramVocabulary.fit(iter_row_hashes(batches_by_group), groups, max_feature_count)
    input_sizes, oov_rates = np.zeros(len(samples), np.int64), np.zeros_like(sqrt_weights)

    def encode_block(row_indices: IndexArray) -> SparseRowBlock:
        batches = map(encoder.encode, iter_batches(samples[row] for row in row_indices))
        features, input_sizes[row_indices], oov_rates[row_indices] = vocabulary.transform(batches)
        return SparseRowBlock.from_sparse_rows(
            row_indices, features, vocabulary.sqrt_idf, vocabulary.view_bounds
        )

    is_protected = np.array([sample.source in training_set.protected_sources for sample in samples])
    # In the dual, weighting a row is equivalent to dividing its penalty by the weight. Human work
    # is one side of the authorship test, so class balancing must not reduce its weight.
    alphas = RIDGE_ALPHA / np.maximum(sqrt_weights, is_protected) ** 2
    hinge_columns = np.unique(training_set.labels[is_protected]).tolist()
    block_indices = _partition_rows(len(samples), character_count)
    # Idle BLAS threads would busy-wait, and so compete with the threads of the sparse products.
    with threadpool_limits(1, "blas"):
        lazy_blocks = parallel_map(encode_block, block_indices)
        blocks = list(track_progress(lazy_blocks, "Encoding", len(block_indices), "blocks"))
        targets = training_set.build_regression_targets(to_linear_operator(blocks))
        coef, holdout_scores = solve_ridge_coordinate_descent(
            blocks, targets, alphas, training_set.holdout_masks, hinge_columns
        )
    return _TextRidgeSolution(
        feature_hashes=vocabulary.feature_hashes,
        coef=coef * vocabulary.sqrt_idf[:, None],
        holdout_scores=holdout_scores,
        input_sizes=input_sizes,
        oov_rates=oov_rates,
    )


def _partition_rows(row_count: int, character_count: int) -> list[IndexArray]:
    """Split the row indices into random, non-empty blocks of nearly equal size."""
    from modeltell.numerics.ridge_coordinate_descent import BLOCK_ROW_COUNT

    block_count = max(
        MIN_BLOCK_COUNT, row_count // BLOCK_ROW_COUNT + 1, character_count // BLOCK_CHARACTER_COUNT
    )
    shuffled_indices = np.random.default_rng(0).permutation(row_count)
    return np.array_split(shuffled_indices, min(block_count, row_count))
