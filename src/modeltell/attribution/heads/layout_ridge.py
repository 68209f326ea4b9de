"""The default text head: ridge regression on the canonical form, and on each level of layout."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.heads.ngram_vocabulary import (
    NgramVocabulary,
    build_column_lookup,
    remap_columns,
)
from modeltell.attribution.heads.text_ridge import TextRidgeHead
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch, iter_batches
from modeltell.encoders.text.canonical import canonicalize_texts
from modeltell.encoders.text.layout_views import LAYOUT_LEVELS, LEVEL_COLUMN_COUNT, encode_layout
from modeltell.encoders.text.ngrams import LayoutEncodedBatch
from modeltell.encoders.text.tokenizer import CHARACTER_CHUNK_SIZE
from modeltell.numerics.sampling import shuffle_round_robin_by_class
from modeltell.utils.parallel import parallel_map

LEVEL_COUNT = len(LAYOUT_LEVELS)
# The encoder divides a squared norm of 1 among the levels, so this is 1 relative to a level's norm.
LAYOUT_RIDGE_ALPHA = 1 / LEVEL_COUNT
MAX_LAYOUT_FEATURE_COUNT = 60_000
MAX_LAYOUT_COEF_COUNT = 2_000_000  # features times classes
MAX_LAYOUT_ROW_COUNT = 30_000
MAX_LAYOUT_CLASS_COUNT = 160  # The cost of the calibrator's corrections is quadratic in this.
MIN_LEVEL_ROW_COUNT = 20
MAX_DIRECT_SOLVE_ROW_COUNT = 2000  # The rows are so sparse that iterating is faster above this.


@dataclass(frozen=True)
class LayoutRidgeHead(TextRidgeHead):
    """A `TextRidgeHead` on canonical features, with one more ridge regression per layout level.

    The layout affects only `HeadOutput.layout_scores`, so the scores, the out-of-distribution
    scores and the embeddings are the same for all forms of a text. Each level is fitted on the rows
    that have it. The attributes below are None if there is one class, or too many.

    Attributes:
        layout_hashes: The sorted columns of the selected layout features, of all levels.
        layout_coef: Their weights, of shape (len(layout_hashes) + 1, class_count). The first row
            is for out-of-vocabulary features, and is zero.
    """

    layout_hashes: NDArray[np.int32] | None = None
    layout_coef: NDArray[np.float16] | None = None

    def __post_init__(self) -> None:
        row_count = 0 if self.layout_coef is None else len(self.layout_coef)
        expected_count = 0 if self.layout_hashes is None else len(self.layout_hashes) + 1
        if row_count != expected_count:
            raise ValueError(f"layout_coef has {row_count} rows, expected {expected_count}")

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        head, holdout_outputs = super().fit(training_set)
        if not 1 < training_set.class_count <= MAX_LAYOUT_CLASS_COUNT:
            return head, holdout_outputs
        layout_vectors = _encode_training_rows(training_set)
        has_layout = _find_levels(layout_vectors)
        has_layout &= has_layout.sum(axis=0) >= MIN_LEVEL_ROW_COUNT
        hashes, coef, holdout_scores = _fit_levels(training_set, layout_vectors, has_layout)
        return replace(head, layout_hashes=hashes, layout_coef=coef.astype(np.float16)), [
            replace(outputs, layout_scores=scores, has_layout=has_layout[mask])
            for outputs, scores, mask in zip(
                holdout_outputs, holdout_scores, training_set.holdout_masks, strict=True
            )
        ]

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        outputs = super().predict_outputs(encoded_batch)
        if self.layout_hashes is None or self.layout_coef is None:
            return outputs
        assert isinstance(encoded_batch, LayoutEncodedBatch)
        vectors = encoded_batch.layout_vectors
        level_rows = vectors.row * LEVEL_COUNT + vectors.col // LEVEL_COLUMN_COUNT
        features = type(vectors)(
            (vectors.data, (level_rows, self._layout_lookup.take(vectors.col))),
            shape=(len(outputs) * LEVEL_COUNT, len(self.layout_coef)),
        )
        scores = (features @ self._float32_layout_coef).reshape(len(outputs), LEVEL_COUNT, -1)
        return replace(outputs, layout_scores=scores, has_layout=_find_levels(vectors))

    @cached_property
    def _layout_lookup(self) -> NDArray[np.int32]:
        assert self.layout_hashes is not None
        return build_column_lookup(self.layout_hashes)

    @cached_property
    def _float32_layout_coef(self) -> FloatArray:
        return np.asarray(self.layout_coef, np.float32)


def _encode_training_rows(training_set: TrainingSet) -> Any:
    """Return the COO layout matrix. Rows beyond a class-balanced subsample are left empty."""
    from scipy import sparse

    def encode_batch(samples: list[Sample]) -> Any:
        texts = [sample.text[:CHARACTER_CHUNK_SIZE] for sample in samples]
        return encode_layout(canonicalize_texts(texts))

    rows = np.sort(shuffle_round_robin_by_class(training_set.labels)[:MAX_LAYOUT_ROW_COUNT])
    batches = iter_batches(training_set.samples[row] for row in rows)
    vectors = sparse.vstack(list(parallel_map(encode_batch, batches)), format="coo")
    shape = (len(training_set.samples), vectors.shape[1])
    return sparse.coo_array((vectors.data, (rows[vectors.row], vectors.col)), shape=shape)


def _find_levels(layout_vectors: Any) -> BoolArray:
    """Return a mask of shape (row_count, LEVEL_COUNT) of the levels in which a row has features."""
    has_layout = np.zeros((layout_vectors.shape[0], LEVEL_COUNT), bool)
    has_layout[layout_vectors.row, layout_vectors.col // LEVEL_COLUMN_COUNT] = True
    return has_layout


def _fit_levels(
    training_set: TrainingSet, layout_vectors: Any, has_layout: BoolArray
) -> tuple[NDArray[np.int32], FloatArray, list[FloatArray]]:
    """Return `layout_hashes`, `layout_coef`, and the `layout_scores` of each holdout mask."""
    from modeltell.numerics.ridge_sparse import solve_ridge_sparse

    class_count, holdout_masks = training_set.class_count, training_set.holdout_masks
    vocabulary = _fit_vocabulary(layout_vectors.tocsr(), training_set.groups, class_count)
    hashes, sqrt_idf = vocabulary.feature_hashes, vocabulary.sqrt_idf[:-1]
    features = remap_columns(layout_vectors, vocabulary.column_lookup, len(hashes)).tocsr()
    features.data *= sqrt_idf[features.indices]
    level_bounds = 1 + hashes.searchsorted(np.arange(LEVEL_COUNT + 1) * LEVEL_COLUMN_COUNT)

    coef = np.zeros((len(hashes) + 1, class_count), np.float32)
    holdout_scores = [
        np.zeros((mask.sum(), LEVEL_COUNT, class_count), np.float32) for mask in holdout_masks
    ]
    for level in np.flatnonzero(has_layout.any(axis=0)):
        rows, columns = has_layout[:, level], slice(*level_bounds[level : level + 2])
        # Centered targets need no intercept, and the calibrator corrects each class's offset.
        targets = np.eye(class_count, dtype=np.float32)[training_set.labels[rows]]
        coef[columns], level_scores = solve_ridge_sparse(
            features[rows][:, columns],
            targets - np.float32(1 / class_count),
            LAYOUT_RIDGE_ALPHA,
            [mask[rows] for mask in holdout_masks],
            max_direct_row_count=MAX_DIRECT_SOLVE_ROW_COUNT,
        )
        for scores, mask, predictions in zip(
            holdout_scores, holdout_masks, level_scores, strict=True
        ):
            scores[rows[mask], level] = predictions
    return hashes, coef * sqrt_idf[:, None], holdout_scores


def _fit_vocabulary(layout_vectors: Any, groups: IndexArray, class_count: int) -> NgramVocabulary:
    row_hashes = np.split(layout_vectors.indices, layout_vectors.indptr[1:-1])
    return NgramVocabulary.fit(
        (row_hashes[row] for row in np.argsort(groups)),
        groups,
        min(MAX_LAYOUT_FEATURE_COUNT, MAX_LAYOUT_COEF_COUNT // class_count),
    )
