"""How well each prompt separates the models: sections 3.3 and 4.3 of the Signatures paper.

A model's separability on a prompt is the leave-one-out 1-nearest-neighbor accuracy of its
references among all references of that prompt. The prompt's distinguishability D is the fraction
of models whose separability exceeds a threshold tau.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.numerics.centroids import compute_centroid_distances
from modeltell.studies.arena.audit.labeled_embeddings import LabeledEmbeddings
from modeltell.studies.bootstrap import Estimate, estimate_proportion

CONTROLLED_PROMPT_COUNT = 5
MIN_CORRELATION_PROMPT_COUNT = 3
DISTANCE_CHUNK_SIZE = 1000
# Distances are rounded so that floating-point error does not break ties.
DISTANCE_DECIMALS = 7


@dataclass(frozen=True)
class PromptSeparability:
    """The separability of the models on one prompt.

    Attributes:
        prompt: The prompt.
        distinguishability: D, the fraction of the values of `separability` that exceed tau.
        separability: The separability of each model with two or more references for the prompt.
        query_count: The number of test samples with the prompt.
        accuracy: Each attack method's accuracy on those samples. It is empty if there are none.
    """

    prompt: str
    distinguishability: float
    separability: dict[str, float]
    query_count: int
    accuracy: dict[str, float]


@dataclass(frozen=True)
class SeparabilityAnalysis:
    """The ranking of prompts by distinguishability, and the prompt-controlled attack.

    Attributes:
        tau: The separability above which a model counts as separable.
        prompts: The prompts in descending order of D, and then of mean separability.
        distribution: Pairs of a value of D and its number of prompts, in ascending order.
        correlation: For each attack method, Spearman's correlation of D with the per-prompt
            accuracy, or None if there are too few tested prompts or either variable is constant.
        controlled_prompts: The top-ranked prompts, which a prompt-controlled attack submits.
        controlled: Each method's accuracy on those prompts, or None if they have no test samples.
    """

    tau: float
    prompts: tuple[PromptSeparability, ...]
    distribution: tuple[tuple[float, int], ...]
    correlation: dict[str, float | None]
    controlled_prompts: tuple[str, ...]
    controlled: dict[str, Estimate | None]


@dataclass(frozen=True)
class PromptProjection:
    """The samples of one prompt, projected on their first two principal components.

    Attributes:
        prompt: The prompt.
        explained_variance_ratio: The fraction of the variance that the two components explain.
        points: A tuple (model, x, y) for each sample.
    """

    prompt: str
    explained_variance_ratio: float
    points: tuple[tuple[str, float, float], ...]


def has_same_class_neighbor(vectors: FloatArray, labels: IndexArray) -> BoolArray:
    """Return whether each vector's nearest neighbor has its label. A tie counts as False."""
    has_neighbor = np.empty(len(labels), bool)
    for start in range(0, len(labels), DISTANCE_CHUNK_SIZE):
        indices = np.arange(start, min(start + DISTANCE_CHUNK_SIZE, len(labels)))
        distances = compute_centroid_distances(vectors[indices], vectors).round(DISTANCE_DECIMALS)
        distances[indices - start, indices] = np.inf
        is_same_class = labels[indices, None] == labels
        same_class_distances = np.where(is_same_class, distances, np.inf).min(axis=1)
        other_class_distances = np.where(is_same_class, np.inf, distances).min(axis=1)
        has_neighbor[indices] = same_class_distances < other_class_distances
    return has_neighbor


def compute_separability(
    references: LabeledEmbeddings,
    queries: LabeledEmbeddings,
    is_correct_by_method: Mapping[str, BoolArray],
    models: Sequence[str],
    prompts: Sequence[str],
    tau: float,
) -> SeparabilityAnalysis | None:
    """Rank the prompts by their references, and relate the ranking to the attacks' accuracy.

    Args:
        references: The samples from which the ranking is computed.
        queries: The test samples, which do not influence the ranking.
        is_correct_by_method: Whether each attack method predicted each query correctly.
        models: The name for each label.
        prompts: The prompt for each prompt index.
        tau: The separability above which a model counts as separable.

    Returns:
        The analysis, or None if no prompt has two references from each of two models.
    """
    results: dict[int, PromptSeparability] = {}
    for prompt_index, reference_indices in references.iter_prompts():
        separability = _compute_model_separability(references[reference_indices], models)
        if not separability:
            continue
        query_indices = queries.indices_by_prompt.get(prompt_index, np.empty(0, np.intp))
        results[prompt_index] = PromptSeparability(
            prompt=prompts[prompt_index],
            distinguishability=float(np.mean([value > tau for value in separability.values()])),
            separability=separability,
            query_count=len(query_indices),
            accuracy={
                method: float(is_correct[query_indices].mean())
                for method, is_correct in is_correct_by_method.items()
                if len(query_indices)
            },
        )
    if not results:
        return None

    prompt_order = sorted(results, key=lambda index: _compute_ranking_key(results[index]))
    ranking = tuple(results[index] for index in prompt_order)
    controlled_indices = prompt_order[:CONTROLLED_PROMPT_COUNT]
    is_controlled = np.isin(queries.prompt_indices, controlled_indices)
    prompt_counts = Counter(result.distinguishability for result in ranking)
    return SeparabilityAnalysis(
        tau=tau,
        prompts=ranking,
        distribution=tuple(sorted(prompt_counts.items())),
        correlation={
            method: _compute_rank_correlation(ranking, method) for method in is_correct_by_method
        },
        controlled_prompts=tuple(prompts[index] for index in controlled_indices),
        controlled={
            method: estimate_proportion(
                queries.prompt_indices[is_controlled], is_correct[is_controlled]
            )
            for method, is_correct in is_correct_by_method.items()
        },
    )


def compute_prompt_projection(
    prompt: str, samples: LabeledEmbeddings, models: Sequence[str]
) -> PromptProjection:
    """Project `samples` by PCA, which is unsupervised and so cannot exaggerate their separation."""
    centered = samples.vectors - samples.vectors.mean(axis=0)
    left_singular_vectors, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
    # With one sample or one dimension, there is only one component, and y stays 0.
    coordinates = np.zeros((len(samples), 2))
    coordinates[:, : len(singular_values)] = (left_singular_vectors * singular_values)[:, :2]
    total_variation = float((singular_values**2).sum())
    explained_variation = float((coordinates**2).sum())
    return PromptProjection(
        prompt=prompt,
        explained_variance_ratio=explained_variation / total_variation if total_variation else 1.0,
        points=tuple(
            (models[label], x, y)
            for label, (x, y) in zip(samples.labels, coordinates.tolist(), strict=True)
        ),
    )


def _compute_model_separability(
    references: LabeledEmbeddings, models: Sequence[str]
) -> dict[str, float]:
    """Score the models with several references for one prompt, or none if fewer than two have."""
    class_counts = references.class_counts
    scored_labels = np.flatnonzero(class_counts > 1).tolist()
    if len(scored_labels) < 2:
        return {}
    is_correct = has_same_class_neighbor(references.vectors, references.labels)
    correct_counts = np.bincount(references.labels, is_correct)
    return {
        models[label]: float(correct_counts[label] / class_counts[label]) for label in scored_labels
    }


def _compute_ranking_key(result: PromptSeparability) -> tuple[float, float]:
    values = result.separability.values()
    return -result.distinguishability, -sum(values) / len(values)


def _compute_rank_correlation(results: Sequence[PromptSeparability], method: str) -> float | None:
    """Return Spearman's correlation of D with the accuracy of `method`, if it is meaningful."""
    from scipy.stats import spearmanr

    tested_results = [result for result in results if result.query_count]
    distinguishabilities = [result.distinguishability for result in tested_results]
    accuracies = [result.accuracy[method] for result in tested_results]
    if len(tested_results) < MIN_CORRELATION_PROMPT_COUNT:
        return None
    if np.ptp(distinguishabilities) == 0 or np.ptp(accuracies) == 0:
        return None
    return float(spearmanr(distinguishabilities, accuracies).statistic)
