"""Class centroids and Euclidean distances for nearest-centroid classification.

This is the arithmetic of Algorithm 1 in the Signatures paper (see docs/papers.md).
"""

import numpy as np

from modeltell.array_types import FloatArray, IndexArray


def compute_centroids(vectors: FloatArray, labels: IndexArray, class_count: int) -> FloatArray:
    """Return the mean vector of each class, of shape (class_count, feature_count).

    The row of a class without samples is NaN. Sums are accumulated in float32 or wider.
    """
    from scipy.sparse import csr_array

    row_count = len(labels)
    membership = csr_array(
        (np.ones(row_count, np.float32), (labels, np.arange(row_count))), (class_count, row_count)
    )
    sums = membership @ vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
    class_counts = np.bincount(labels, minlength=class_count)[:, None].astype(sums.dtype)
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / class_counts)


def compute_centroid_distances(vectors: FloatArray, centroids: FloatArray) -> FloatArray:
    """Return the Euclidean distances, of shape (row_count, class_count).

    The distance to a NaN centroid is infinite, so an empty class is never the nearest.
    """
    vectors, centroids = np.asarray(vectors, float), np.asarray(centroids, float)
    squared_distances = np.vecdot(vectors, vectors)[:, None] + np.vecdot(centroids, centroids)
    squared_distances -= 2 * vectors @ centroids.T
    return np.sqrt(np.where(np.isnan(squared_distances), np.inf, np.maximum(squared_distances, 0)))


def impute_missing_centroids(
    prompt_centroids: FloatArray, global_centroids: FloatArray
) -> FloatArray:
    """Fill in the NaN rows of one prompt's class centroids, assuming an additive prompt effect.

    A class without references for the prompt gets its global centroid plus the mean of
    `prompt_centroids - global_centroids` over the other classes.
    """
    is_present = ~np.isnan(prompt_centroids[:, 0])
    offsets = (prompt_centroids - global_centroids)[is_present]
    prompt_effect = offsets.sum(axis=0) / max(1, np.count_nonzero(is_present))
    return np.where(is_present[:, None], prompt_centroids, global_centroids + prompt_effect)
