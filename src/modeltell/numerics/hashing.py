"""Integer hashing, and signed feature hashing (the hashing trick, or count sketch).

Encoder identities and .tell files depend on the outputs of `hash_uint32` and `hash_features`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray

HashArray = NDArray[np.uint32]

HASHED_FEATURE_COUNT = 1024
SPARSE_HASH_DIMENSION = 2048


def hash_uint32(values: NDArray[np.integer]) -> HashArray:
    """Hash each integer to 32 bits with two multiply-xorshift rounds. Zero is mapped to zero."""
    hashes = values.astype(np.uint32, copy=False) * np.uint32(0x9E3779B1)
    hashes ^= hashes >> 15
    hashes *= np.uint32(0x85EBCA6B)
    hashes ^= hashes >> 13
    return hashes


def hash_features(
    values: FloatArray, columns: NDArray[np.integer], rows: NDArray[np.integer], row_count: int
) -> FloatArray:
    """Project a matrix in coordinate format to `HASHED_FEATURE_COUNT` columns.

    The hash of an entry's column selects its output column and its sign, which preserves inner
    products in expectation.

    Args:
        values: The entries of the matrix.
        columns: The column index of each entry, broadcastable to the shape of `values`.
        rows: The row index of each entry, broadcastable to the shape of `values`.
        row_count: The number of rows of the matrix.

    Returns:
        A float32 array of shape (row_count, HASHED_FEATURE_COUNT).
    """
    hashes = hash_uint32(columns + 1)
    flat_indices = rows * HASHED_FEATURE_COUNT + (hashes >> 1) % HASHED_FEATURE_COUNT
    signed_values = values * (1 - 2.0 * (hashes & 1))
    return _accumulate_entries(flat_indices, signed_values, row_count, HASHED_FEATURE_COUNT)


def hash_sparse_to_dense(matrix: Any) -> FloatArray:
    """Project a SciPy COO matrix to `SPARSE_HASH_DIMENSION` dense float32 columns.

    Euclidean distances are approximately preserved. The output column and the sign come from other
    bits of the hash than in `hash_features`, so the two are not interchangeable.
    """
    hashes = hash_uint32(matrix.col)
    flat_indices = matrix.row * SPARSE_HASH_DIMENSION + hashes % SPARSE_HASH_DIMENSION
    signed_values = np.where(hashes >> 31, matrix.data, -matrix.data)
    return _accumulate_entries(flat_indices, signed_values, matrix.shape[0], SPARSE_HASH_DIMENSION)


def _accumulate_entries(
    flat_indices: NDArray[np.integer], values: FloatArray, row_count: int, column_count: int
) -> FloatArray:
    """Sum `values` into a float32 matrix at the row-major positions `flat_indices`."""
    sums = np.bincount(flat_indices.ravel(), values.ravel(), minlength=row_count * column_count)
    return sums.reshape(row_count, column_count).astype(np.float32)
