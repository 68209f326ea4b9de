"""Feature selection and IDF weighting for hashed n-grams.

A feature matrix has one column for all out-of-vocabulary n-grams, which comes first, and one per
n-gram of the vocabulary. For fitting, it has a last, constant column for the intercept.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.text.feature_space import FEATURE_HASH_BITS
from modeltell.encoders.text.ngrams import UNIGRAM_COLUMN_COUNT, VIEW_COLUMN_BOUNDS

HASH_SPACE_SIZE = 1 << FEATURE_HASH_BITS
OOV_COLUMN = 0
INTERCEPT_SCALING = 0.3  # the value of the constant column
MIN_GROUP_FREQUENCY = 2
GROUP_FREQUENCY_SATURATION = 60_000  # keeps the frequencies within uint16
# Above this fraction of the groups, a cutoff on group frequency is too coarse to rank n-grams.
MAX_GROUP_CUTOFF_FRACTION = 0.25
# A group of this many rows is counted row by row, instead of concatenating its rows.
LARGE_GROUP_MIN_SIZE = 256


@dataclass(frozen=True)
class NgramVocabulary:
    """The selected n-gram hashes and their inverse document frequencies.

    Attributes:
        feature_hashes: The sorted hashes of the selected n-grams, of shape (ngram_count,).
        column_lookup: The column of every possible hash, as from `build_column_lookup`.
        sqrt_idf: The square root of each column's smoothed IDF, of shape (ngram_count + 2,).
        is_in_vocabulary: Per unigram hash, whether it would be selected without any one group.
    """

    feature_hashes: NDArray[np.int32]
    column_lookup: NDArray[np.int32]
    sqrt_idf: FloatArray
    is_in_vocabulary: BoolArray

    @classmethod
    def fit(
        cls, row_hashes: Iterable[NDArray[np.int32]], groups: IndexArray, max_feature_count: int
    ) -> NgramVocabulary:
        """Select the n-grams that occur in the most groups, and in at least two.

        If there are too few groups to rank the n-grams, they are ranked by document frequency.

        Args:
            row_hashes: The distinct n-gram hashes of each row, with the rows sorted by group.
            groups: The group of each row, in any order.
            max_feature_count: The maximum number of n-grams to select.
        """
        group_frequency, document_frequency = _count_ngrams(iter(row_hashes), np.bincount(groups))
        group_cutoff = _find_frequency_cutoff(
            group_frequency[group_frequency >= MIN_GROUP_FREQUENCY], max_feature_count
        )
        if group_cutoff > MAX_GROUP_CUTOFF_FRACTION * groups.max():
            document_cutoff = _find_frequency_cutoff(
                document_frequency[group_frequency >= MIN_GROUP_FREQUENCY], max_feature_count
            )
            group_frequency[document_frequency < document_cutoff] = 0
            group_cutoff = MIN_GROUP_FREQUENCY
        feature_hashes = np.flatnonzero(group_frequency >= group_cutoff).astype(np.int32)
        return cls(
            feature_hashes=feature_hashes,
            column_lookup=build_column_lookup(feature_hashes),
            sqrt_idf=_compute_sqrt_idf(document_frequency[feature_hashes], len(groups)),
            is_in_vocabulary=group_frequency[:UNIGRAM_COLUMN_COUNT] > group_cutoff,
        )

    @property
    def view_bounds(self) -> IndexArray:
        """The first column of each of the encoder's n-gram views, and then the constant column."""
        return 1 + np.searchsorted(self.feature_hashes, VIEW_COLUMN_BOUNDS)

    def transform(
        self, batches: Iterable[EncodedBatch]
    ) -> tuple[Any, NDArray[np.int64], FloatArray]:
        """Build the feature matrix of the training rows, without IDF weighting.

        Returns:
            A CSR matrix of shape (row_count, ngram_count + 2), whose out-of-vocabulary column is
            empty; the rows' input sizes; and their out-of-vocabulary rates.
        """
        from scipy import sparse

        feature_chunks, size_chunks, oov_rate_chunks = [], [], []
        for batch in batches:
            hashed_ngrams = batch.vectors.tocoo()
            # A training row has added its own n-grams to the vocabulary, as a new text would not
            # have. The leave-one-group-out vocabulary makes their rates comparable.
            oov_rate_chunks.append(compute_oov_rate(hashed_ngrams, self.is_in_vocabulary))
            size_chunks.append(batch.input_sizes)
            features = remap_columns(hashed_ngrams, self.column_lookup, len(self.feature_hashes))
            features.data[features.col == OOV_COLUMN] = 0
            features.eliminate_zeros()
            constant = np.full((features.shape[0], 1), INTERCEPT_SCALING, np.float32)
            feature_chunks.append(
                sparse.hstack([features.tocsr(), sparse.csr_array(constant)], format="csr")
            )
        features = sparse.vstack(feature_chunks, format="csr")
        return features, np.concatenate(size_chunks), np.concatenate(oov_rate_chunks)


def iter_row_hashes(batches: Iterable[EncodedBatch]) -> Iterator[NDArray[np.int32]]:
    """Yield the distinct n-gram hashes of each row."""
    for batch in batches:
        hashed_ngrams = batch.vectors.tocsr()
        yield from np.split(hashed_ngrams.indices, hashed_ngrams.indptr[1:-1])


def build_column_lookup(feature_hashes: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return an array that maps `feature_hashes[i]` to `i + 1`, and others to `OOV_COLUMN`."""
    column_lookup = np.zeros(HASH_SPACE_SIZE, np.int32)
    column_lookup[feature_hashes] = np.arange(1, len(feature_hashes) + 1, dtype=np.int32)
    return column_lookup


def remap_columns(hashed_ngrams: Any, column_lookup: NDArray[np.int32], ngram_count: int) -> Any:
    """Convert a COO matrix with a column per hash to one with `ngram_count + 1` columns."""
    # No index is out of range; "wrap" is merely the fastest mode.
    columns = column_lookup.take(hashed_ngrams.col, mode="wrap")
    shape = (hashed_ngrams.shape[0], ngram_count + 1)
    return type(hashed_ngrams)((hashed_ngrams.data, (hashed_ngrams.row, columns)), shape=shape)


def compute_oov_rate(hashed_ngrams: Any, vocabulary_lookup: NDArray[np.generic]) -> FloatArray:
    """Return the fraction of each row's distinct unigrams that are out of vocabulary.

    Args:
        hashed_ngrams: A COO matrix with a column per hash.
        vocabulary_lookup: An array, indexed by hash, that is zero for out-of-vocabulary unigrams.
    """
    is_unigram = hashed_ngrams.col < UNIGRAM_COLUMN_COUNT
    row_indices = hashed_ngrams.row[is_unigram]
    is_oov = vocabulary_lookup.take(hashed_ngrams.col[is_unigram]) == 0
    return np.asarray(np.bincount(row_indices, is_oov) / np.bincount(row_indices), np.float32)


def _count_ngrams(
    row_hashes: Iterator[NDArray[np.int32]], group_sizes: IndexArray
) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
    """Return, for every possible hash, the number of groups and of rows in which it occurs."""
    group_frequency = np.zeros(HASH_SPACE_SIZE, np.uint16)
    document_frequency = np.zeros(HASH_SPACE_SIZE, np.int32)
    for group_size in group_sizes[group_sizes > 0].tolist():
        if group_size < LARGE_GROUP_MIN_SIZE:
            group_hashes = np.concatenate(list(islice(row_hashes, group_size)), dtype=np.intp)
            np.add.at(document_frequency, group_hashes, np.int32(1))
        else:
            previous_frequency = document_frequency.copy()
            for hashes in islice(row_hashes, group_size):
                np.add.at(document_frequency, hashes, np.int32(1))
            group_hashes = np.flatnonzero(document_frequency != previous_frequency)
        # Unlike `np.add.at`, an assignment increments a repeated hash only once.
        group_frequency[group_hashes] = (
            np.minimum(group_frequency.take(group_hashes), GROUP_FREQUENCY_SATURATION) + 1
        )
    return group_frequency, document_frequency


def _find_frequency_cutoff(frequencies: NDArray[np.integer], max_count: int) -> int:
    """Return the lowest cutoff from `MIN_GROUP_FREQUENCY` up that at most `max_count` reach."""
    if len(frequencies) <= max_count:
        return MIN_GROUP_FREQUENCY
    return int(np.sort(frequencies)[-max_count - 1]) + 1


def _compute_sqrt_idf(document_frequency: NDArray[np.int32], row_count: int) -> FloatArray:
    """Return the root of `1 + log((1 + row_count) / (1 + frequency))` for every column.

    All but the constant column are rescaled, so that the mean IDF of the nonzero entries is near 1.
    """
    frequencies = np.concatenate([[0], document_frequency, [row_count]], dtype=np.int32)
    sqrt_idf = np.sqrt(1 + np.log((1 + row_count) / (1 + frequencies)), dtype=np.float32)
    sqrt_idf[:-1] /= np.sqrt(np.average(sqrt_idf**2, weights=frequencies))
    return np.asarray(sqrt_idf)
