"""Sparse vectors of hashed features (the hashing trick), with a column range per view.

An occurrence of a feature is packed into a 32-bit key, `(column << SAMPLE_INDEX_BITS) +
sample_index`, so that one sort deduplicates the features of all texts and orders them by column.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modeltell.numerics.hashing import HashArray

FEATURE_HASH_BITS = 24
SAMPLE_INDEX_BITS = 8

KeyArray = NDArray[np.uint32]
# Yields a view's name, hashes of shape (n,) or (row_count, n), and sample indices of shape (n,).
HashedFeatureIterator = Iterator[tuple[str, HashArray, NDArray[np.uint32]]]


class NgramView(NamedTuple):
    """A family of features.

    Attributes:
        hash_bits: The view occupies `2**hash_bits` columns of the feature matrix.
        weight: The view's relative contribution to the squared norm of a text's vector.
    """

    hash_bits: int
    weight: float


class FeatureSpace:
    """Assigns consecutive column ranges to views, and builds matrices of their features.

    A feature that is present has the value `sqrt(w / n)`, where `w` is the normalized weight of its
    view and `n` is the number of distinct features that the text has in that view. Each view
    therefore has a fixed L2 norm, regardless of the text's length.

    Attributes:
        column_bounds: View i occupies the columns from `column_bounds[i]` up to the next bound.
    """

    def __init__(self, views: Mapping[str, NgramView]) -> None:
        column_counts = [1 << view.hash_bits for view in views.values()]
        self.column_bounds = np.cumsum([0, *column_counts], dtype=np.int32)
        key_offsets = self.column_bounds[:-1].astype(np.uint32) << SAMPLE_INDEX_BITS
        weights = np.array([view.weight for view in views.values()])
        self._views = views
        self._key_offsets = dict(zip(views, key_offsets, strict=True))
        self._weights = weights / weights.sum()

    def compute_keys(self, features: HashedFeatureIterator) -> KeyArray:
        """Return the sorted distinct keys of the features."""
        key_arrays = []
        for view_name, hashes, sample_indices in features:
            keys: NDArray[Any] = hashes >> (32 - self._views[view_name].hash_bits)
            keys <<= SAMPLE_INDEX_BITS
            keys += sample_indices + self._key_offsets[view_name]
            key_arrays.append(keys)
        return merge_unique_keys(key_arrays)

    def build_matrix(self, keys: KeyArray, sample_count: int) -> Any:
        """Return the COO matrix of sorted distinct keys, with `2**FEATURE_HASH_BITS` columns.

        Its entries are sorted by column, so that a head reads its weights sequentially.
        """
        from scipy.sparse import coo_array

        assert sample_count <= 1 << SAMPLE_INDEX_BITS
        columns = (keys >> SAMPLE_INDEX_BITS).view(np.int32)
        rows = (keys & ((1 << SAMPLE_INDEX_BITS) - 1)).view(np.int32)
        values = self._compute_feature_values(rows, columns)
        return coo_array((values, (rows, columns)), shape=(sample_count, 1 << FEATURE_HASH_BITS))

    def _compute_feature_values(
        self, rows: NDArray[np.int32], columns: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Return the value of each matrix entry, given entries that are sorted by column."""
        values = np.empty(len(rows), np.float32)
        view_bounds = columns.searchsorted(self.column_bounds).tolist()
        for weight, (start, end) in zip(self._weights, pairwise(view_bounds), strict=True):
            if start < end:
                view_rows = rows[start:end].astype(np.intp)
                value_table = np.sqrt(weight / np.maximum(np.bincount(view_rows), 1))
                # No index is out of range; "wrap" merely avoids a buffered copy.
                value_table.astype(np.float32).take(view_rows, out=values[start:end], mode="wrap")
        return values


def merge_unique_keys(key_arrays: list[KeyArray]) -> KeyArray:
    """Return the sorted distinct keys of all arrays, as a faster `np.unique`."""
    keys = np.concatenate([np.empty(0, np.uint32), *key_arrays], axis=None)
    keys.sort()
    is_first_occurrence = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first_occurrence[1:])
    return keys.compress(is_first_occurrence)
