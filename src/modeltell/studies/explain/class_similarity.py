"""Similarity between sources: confusion rates and average-linkage hierarchical clustering."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from modeltell.array_types import FloatArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.studies.explain.results import ClassSimilarity, DendrogramMerge
from modeltell.studies.metrics import compute_confusion_matrix, compute_top_k_accuracy

LOG_EPSILON = 1e-300
NORM_EPSILON = 1e-12


def compute_class_similarity(
    references: ReferenceSet, probabilities: FloatArray
) -> ClassSimilarity:
    """Compare the sources by out-of-fold `probabilities`, shape (samples, sources)."""
    labels, sources = references.labels, references.sources
    confusion = compute_confusion_matrix(labels, probabilities.argmax(axis=1), sources)
    rates = {
        source: {predicted: count / sum(row.values()) for predicted, count in row.items()}
        for source, row in confusion.items()
    }
    error_rates = {source: row | {source: 0.0} for source, row in rates.items()}
    merges = _cluster_sources(probabilities, sources)
    return ClassSimilarity(
        accuracy=compute_top_k_accuracy(probabilities, labels, references.groups, max_k=1)[0],
        recall={source: rates[source][source] for source in sources},
        misclassification_rates=error_rates,
        false_positive_fractions=_compute_false_positive_fractions(error_rates),
        merges=tuple(merges),
        leaf_order=merges[-1].left + merges[-1].right,
    )


def _compute_false_positive_fractions(error_rates: dict[str, dict[str, float]]) -> dict[str, float]:
    """Normalize the column sums of `error_rates`, and sort them in descending order."""
    column_sums = {
        source: sum(row[source] for row in error_rates.values()) for source in error_rates
    }
    total = sum(column_sums.values()) or 1
    ranking = sorted(column_sums, key=lambda source: -column_sums[source])
    return {source: column_sums[source] / total for source in ranking}


def _cluster_sources(probabilities: FloatArray, sources: Sequence[str]) -> list[DendrogramMerge]:
    """Run average linkage (UPGMA) on the correlation distance `(1 - r) / 2` between sources.

    r is the Pearson correlation, across samples, of two sources' centered log-probabilities. A
    distance based on confusion counts would instead separate a source with a strong fingerprint
    from related sources with weak ones.
    """
    logits = np.log(probabilities + LOG_EPSILON)
    logits -= logits.mean(axis=1, keepdims=True)
    logits -= logits.mean(axis=0)
    logits /= np.linalg.norm(logits, axis=0) + NORM_EPSILON
    distances = squareform(np.clip((1 - logits.T @ logits) / 2, 0, 1), checks=False)
    clusters: list[tuple[str, ...]] = [(source,) for source in sources]
    merges = []
    for left_index, right_index, distance, _ in linkage(distances, "average").tolist():
        left, right = clusters[int(left_index)], clusters[int(right_index)]
        merges.append(DendrogramMerge(left=left, right=right, distance=distance))
        clusters.append(left + right)
    return merges
