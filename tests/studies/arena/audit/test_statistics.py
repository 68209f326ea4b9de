"""The audit's vectorized statistics, against naive implementations with loops."""

from collections import Counter
from itertools import product
from statistics import mean, stdev

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modeltell.numerics.centroids import compute_centroid_distances, compute_centroids
from modeltell.numerics.preprocessing import l2_normalize_rows
from modeltell.numerics.sampling import shuffle_within_groups
from modeltell.studies.arena.audit import separability
from modeltell.studies.arena.audit.detection import (
    compute_centroid_similarities,
    compute_detection_metrics,
    compute_target_only_margins,
    evaluate_one_vs_rest,
)
from modeltell.studies.arena.audit.labeled_embeddings import (
    LabeledEmbeddings,
    compute_centroid_scores,
    compute_prompt_model_ids,
)
from modeltell.studies.arena.audit.learning_curve import compute_learning_curve
from modeltell.studies.arena.audit.separability import (
    compute_prompt_projection,
    compute_separability,
    has_same_class_neighbor,
)

MODELS, PROMPTS = "abcd", "pqrstuv"
SEEDS = st.integers(0, 2**32 - 1)


def make_references_and_queries(seed, min_reference_count=1, unseen_prompt_count=0):
    """Draw up to five references and exactly two queries for each prompt-model pair.

    The first prompt always has two or more references per model, so every model has some.
    """
    rng = np.random.default_rng(seed)
    model_count, prompt_count = int(rng.integers(2, 5)), int(rng.integers(1, 7))
    means = rng.normal(size=(prompt_count + unseen_prompt_count, model_count, 5))

    def draw_samples(pairs):
        prompt_indices, labels = np.array(pairs)[rng.permutation(len(pairs))].T
        noise = rng.normal(size=(len(pairs), 5)) * 0.7
        return LabeledEmbeddings(
            matrix=l2_normalize_rows(means[prompt_indices, labels] + noise),
            row_indices=np.arange(len(pairs)),
            labels=labels,
            prompt_indices=prompt_indices,
            model_count=model_count,
        )

    reference_pairs = [
        (prompt_index, label)
        for prompt_index, label in product(range(prompt_count), range(model_count))
        for _ in range(rng.integers(min_reference_count if prompt_index else 2, 6))
    ]
    query_pairs = 2 * list(product(range(len(means)), range(model_count)))
    return draw_samples(reference_pairs), draw_samples(query_pairs)


def select_vectors(samples, label, prompt_index=None):
    """Return a model's vectors for one prompt, or for all prompts."""
    rows = zip(samples.vectors, samples.labels, samples.prompt_indices, strict=True)
    return [
        vector
        for vector, row_label, row_prompt_index in rows
        if row_label == label and prompt_index in (None, row_prompt_index)
    ]


def compute_naive_centroid(samples, label, prompt_index=None):
    vectors = select_vectors(samples, label, prompt_index)
    return sum(vectors) / len(vectors)


def compute_naive_matrix(queries, compute_entry):
    """Evaluate `compute_entry(vector, label, prompt_index)` for every query and model."""
    return np.array(
        [
            [compute_entry(vector, label, prompt_index) for label in range(queries.model_count)]
            for vector, prompt_index in zip(queries.vectors, queries.prompt_indices, strict=True)
        ]
    )


def compute_cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def compute_naive_separability(references):
    is_correct_by_model = {MODELS[label]: [] for label in range(references.model_count)}
    for index, (vector, label) in enumerate(
        zip(references.vectors, references.labels, strict=True)
    ):
        _, neighbor_index = min(
            (np.linalg.norm(vector - other_vector), other_index)
            for other_index, other_vector in enumerate(references.vectors)
            if other_index != index
        )
        is_correct_by_model[MODELS[label]].append(references.labels[neighbor_index] == label)
    return {model: np.mean(is_correct) for model, is_correct in is_correct_by_model.items()}


def test_centroid_of_empty_class_is_infinitely_distant():
    centroids = compute_centroids(np.float16([[0, 0], [6, 8]]), np.array([1, 1]), 2)

    assert compute_centroid_distances(np.zeros((1, 2)), centroids).tolist() == [[np.inf, 5]]


@given(SEEDS)
def test_centroid_scores_are_negative_distances(seed):
    references, queries = make_references_and_queries(seed)

    def compute_distance(vector, label, prompt_index):
        return np.linalg.norm(vector - compute_naive_centroid(references, label, prompt_index))

    expected = compute_naive_matrix(queries, compute_distance)
    np.testing.assert_allclose(-compute_centroid_scores(references, queries), expected, atol=1e-6)


@given(SEEDS)
def test_centroid_scores_impute_missing_centroids_from_global_ones(seed):
    references, queries = make_references_and_queries(
        seed, min_reference_count=0, unseen_prompt_count=1
    )

    def compute_distance(vector, label, prompt_index):
        prompt_centroids = {
            other_label: compute_naive_centroid(references, other_label, prompt_index)
            for other_label in range(queries.model_count)
            if select_vectors(references, other_label, prompt_index)
        }
        if label in prompt_centroids:
            return np.linalg.norm(vector - prompt_centroids[label])
        offsets = [
            centroid - compute_naive_centroid(references, other_label)
            for other_label, centroid in prompt_centroids.items()
        ]
        mean_offset = sum(offsets) / max(len(offsets), 1)
        return np.linalg.norm(vector - compute_naive_centroid(references, label) - mean_offset)

    expected = compute_naive_matrix(queries, compute_distance)
    np.testing.assert_allclose(-compute_centroid_scores(references, queries), expected, atol=1e-6)


@settings(max_examples=12)
@given(SEEDS)
def test_learning_curve_matches_naive_subsampling(seed):
    references, queries = make_references_and_queries(seed)
    pair_ids = compute_prompt_model_ids(references.labels, references.prompt_indices)
    pair_sizes = Counter(pair_ids)

    curve = compute_learning_curve(references, queries)

    limits = [point.max_reference_count for point in curve]
    assert limits == list(range(1, max(pair_sizes.values()) + 1))
    for limit, point in zip(limits, curve, strict=True):
        accuracies = []
        for subsample_seed in range(5):
            is_selected = shuffle_within_groups(pair_ids, subsample_seed) < limit
            expected_sizes = {pair_id: min(size, limit) for pair_id, size in pair_sizes.items()}
            assert Counter(pair_ids[is_selected]) == expected_sizes
            scores = compute_centroid_scores(references[is_selected], queries)
            ranks = [
                sum(row > row[label]) for row, label in zip(scores, queries.labels, strict=True)
            ]
            accuracies.append([np.mean(np.less(ranks, k + 1)) for k in range(queries.model_count)])
        accuracies_by_k = list(zip(*accuracies, strict=True))
        assert point.accuracy_mean == pytest.approx([mean(values) for values in accuracies_by_k])
        assert point.accuracy_std == pytest.approx([stdev(values) for values in accuracies_by_k])


@given(SEEDS, st.sampled_from([0.25, 0.5, 0.75]))
def test_separability_and_controlled_attack_match_naive_computation(seed, tau):
    references, queries = make_references_and_queries(seed, min_reference_count=2)
    is_correct = np.random.default_rng(seed).random(len(queries)) < 0.6

    analysis = compute_separability(references, queries, {"x": is_correct}, MODELS, PROMPTS, tau)

    for result in analysis.prompts:
        prompt_index = PROMPTS.index(result.prompt)
        expected = compute_naive_separability(references[references.prompt_indices == prompt_index])
        assert result.separability == pytest.approx(expected)
        separable_count = sum(value > tau for value in expected.values())
        assert result.distinguishability == separable_count / references.model_count
        expected_accuracy = is_correct[queries.prompt_indices == prompt_index].mean()
        assert result.accuracy["x"] == pytest.approx(expected_accuracy)

    distinguishabilities = [result.distinguishability for result in analysis.prompts]
    assert distinguishabilities == sorted(distinguishabilities, reverse=True)
    assert dict(analysis.distribution) == Counter(distinguishabilities)
    assert analysis.controlled_prompts == tuple(result.prompt for result in analysis.prompts[:5])
    is_controlled = [PROMPTS[i] in analysis.controlled_prompts for i in queries.prompt_indices]
    assert analysis.controlled["x"].value == pytest.approx(is_correct[is_controlled].mean())

    # The test results must not influence the choice of prompts.
    inverted = compute_separability(references, queries, {"x": ~is_correct}, MODELS, PROMPTS, tau)
    assert inverted.controlled_prompts == analysis.controlled_prompts


def test_same_class_neighbor_handles_chunks_and_ties(monkeypatch):
    monkeypatch.setattr(separability, "DISTANCE_CHUNK_SIZE", 2)
    vectors = np.array([[0.0], [1], [2], [10], [11]])

    has_neighbor = has_same_class_neighbor(vectors, np.array([0, 0, 1, 1, 1]))

    assert has_neighbor.tolist() == [True, False, False, True, True]


@given(SEEDS)
def test_one_vs_rest_uses_cosine_margins(seed):
    references, queries = make_references_and_queries(seed)

    def compute_similarity(vector, label, prompt_index):
        return compute_cosine(vector, compute_naive_centroid(references, label, prompt_index))

    similarities = compute_naive_matrix(queries, compute_similarity)
    np.testing.assert_allclose(
        compute_centroid_similarities(references, queries), similarities, atol=1e-9
    )
    predicted_labels = compute_centroid_scores(references, queries).argmax(axis=1)
    models = MODELS[: queries.model_count]

    results = evaluate_one_vs_rest(similarities, predicted_labels, queries.labels, models)

    for label, model in enumerate(models):
        margins = np.array([row[label] - max(np.delete(row, label)) for row in similarities])
        assert results.per_target[model] == compute_detection_metrics(
            margins, predicted_labels == label, queries.labels == label
        )
    mean_accuracy = mean(metrics.accuracy for metrics in results.per_target.values())
    assert results.pooled.accuracy == pytest.approx(mean_accuracy)


@given(SEEDS)
def test_target_only_margins_match_naive_thresholds(seed):
    references, queries = make_references_and_queries(
        seed, min_reference_count=0, unseen_prompt_count=1
    )

    def compute_margin(query_vector, label, prompt_index):
        vectors = select_vectors(references, label, prompt_index)
        vectors = vectors or select_vectors(references, label)
        centroid = sum(vectors) / len(vectors)
        distances = [1 - compute_cosine(vector, centroid) for vector in vectors]
        return compute_cosine(query_vector, centroid) - (1 - np.percentile(distances, 80))

    expected = compute_naive_matrix(queries, compute_margin)
    np.testing.assert_allclose(
        compute_target_only_margins(references, queries), expected, atol=1e-9
    )


@given(SEEDS)
def test_detection_metrics_handle_tied_margins(seed):
    is_target = np.arange(130) < 30
    margins = (np.random.default_rng(seed).normal(size=130) + 2 * is_target).round(1)
    positives, negatives = margins[is_target], margins[~is_target]

    def compute_best_tpr(max_false_positive_rate):
        return max(
            (positives >= threshold).mean()
            for threshold in [*margins, np.inf]
            if (negatives >= threshold).mean() <= max_false_positive_rate
        )

    metrics = compute_detection_metrics(margins, margins >= 1, is_target)

    expected_auc = np.mean([(p > n) + (p == n) / 2 for p in positives for n in negatives])
    assert metrics.auc == pytest.approx(expected_auc)
    assert metrics.tpr_at_2_percent_fpr == pytest.approx(compute_best_tpr(0.02))
    assert metrics.tpr_at_5_percent_fpr == pytest.approx(compute_best_tpr(0.05))
    assert metrics.accuracy == pytest.approx(((positives >= 1).sum() + (negatives < 1).sum()) / 130)
    assert metrics.recall == pytest.approx((positives >= 1).mean())
    assert dict(metrics.roc_curve)[0.5] == pytest.approx(compute_best_tpr(0.5))


@given(SEEDS)
def test_prompt_projection_matches_sklearn_pca(seed):
    from sklearn.decomposition import PCA

    samples, _ = make_references_and_queries(seed)
    pca = PCA(2).fit(samples.vectors)

    projection = compute_prompt_projection("p", samples, MODELS)

    # The sign of each principal component is arbitrary.
    coordinates = np.abs([point[1:] for point in projection.points])
    np.testing.assert_allclose(coordinates, np.abs(pca.transform(samples.vectors)), atol=1e-6)
    assert projection.explained_variance_ratio == pytest.approx(pca.explained_variance_ratio_.sum())
