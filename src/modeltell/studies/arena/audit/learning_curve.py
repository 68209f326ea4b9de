"""The nearest-centroid accuracy by number of references: Figure 2 of the Signatures paper."""

from dataclasses import dataclass

import numpy as np

from modeltell.numerics.sampling import shuffle_within_groups
from modeltell.studies.arena.audit.labeled_embeddings import (
    LabeledEmbeddings,
    compute_centroid_scores,
    compute_prompt_model_ids,
)
from modeltell.utils.progress import track_progress

SUBSAMPLE_REPEAT_COUNT = 5
REFERENCE_COUNT_GRID = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100, 300, 1000)
MAX_TOP_K = 5


@dataclass(frozen=True)
class LearningCurvePoint:
    """The accuracy with a limited number of references per prompt-model pair.

    Attributes:
        max_reference_count: The limit.
        mean_reference_count: The mean number of references per pair, which is below the limit if
            some pairs have fewer.
        accuracy_mean: The top-1, top-2, ... accuracies, averaged over the random subsamples.
        accuracy_std: Their sample standard deviations over the subsamples.
    """

    max_reference_count: int
    mean_reference_count: float
    accuracy_mean: tuple[float, ...]
    accuracy_std: tuple[float, ...]


def compute_learning_curve(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> tuple[LearningCurvePoint, ...]:
    """Evaluate nested random subsamples of the references. The last point uses all of them."""
    pair_ids = compute_prompt_model_ids(references.labels, references.prompt_indices)
    pair_sizes = np.bincount(pair_ids)
    max_pair_size = int(pair_sizes.max())
    shuffles = [shuffle_within_groups(pair_ids, seed) for seed in range(SUBSAMPLE_REPEAT_COUNT)]
    limits = [*(limit for limit in REFERENCE_COUNT_GRID if limit < max_pair_size), max_pair_size]

    points = []
    for limit in track_progress(limits, "Drawing references", len(limits), "sizes"):
        if limit == max_pair_size:
            means = _compute_top_k_accuracies(references, queries)
            deviations = [0.0] * len(means)
        else:
            subsamples = (references[positions < limit] for positions in shuffles)
            accuracies = np.array(
                [_compute_top_k_accuracies(subsample, queries) for subsample in subsamples]
            )
            means = accuracies.mean(axis=0).tolist()
            deviations = accuracies.std(axis=0, ddof=1).tolist()
        points.append(
            LearningCurvePoint(
                max_reference_count=limit,
                mean_reference_count=float(np.minimum(pair_sizes, limit).mean()),
                accuracy_mean=tuple(means),
                accuracy_std=tuple(deviations),
            )
        )
    return tuple(points)


def _compute_top_k_accuracies(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> list[float]:
    model_order = np.argsort(-compute_centroid_scores(references, queries), axis=1, kind="stable")
    true_model_ranks = np.argmax(model_order == queries.labels[:, None], axis=1)
    max_k = min(MAX_TOP_K, references.model_count)
    return [float((true_model_ranks < k).mean()) for k in range(1, max_k + 1)]
