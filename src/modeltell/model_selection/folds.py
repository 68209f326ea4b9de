"""Stratified group k-fold splitting, on which every train-test split in the package is built.

Samples that share a prompt, a parent or their content never fall on both sides of a split. Quiz
IDs are hashes of the held-out samples, so a change to the fold assignment orphans quiz logs.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.corpus.sample import Sample

GROUP_SHUFFLE_SEED = 0
# Breaks ties between folds in favor of the one that is smallest over all classes.
FOLD_SIZE_TIE_BREAK_WEIGHT = 1e-6


@dataclass(frozen=True)
class Fold:
    """One cross-validation fold.

    Attributes:
        test_mask: The samples that the fold scores, of shape (sample_count,).
        excluded_mask: The samples to exclude from training: the test samples and their
            near-duplicates.
    """

    test_mask: BoolArray
    excluded_mask: BoolArray


def find_connected_components(
    node_count: int,
    left_nodes: Sequence[int] | IndexArray,
    right_nodes: Sequence[int] | IndexArray,
) -> IndexArray:
    """Return each node's component ID, given undirected edges `zip(left_nodes, right_nodes)`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array(
        (np.ones(len(left_nodes), bool), (left_nodes, right_nodes)), shape=(node_count, node_count)
    )
    _, component_ids = connected_components(adjacency, directed=False)
    return np.asarray(component_ids, np.intp)


def compute_group_ids(
    samples: Sequence[Sample], duplicate_cluster_ids: IndexArray, group_by_prompt: bool = True
) -> IndexArray:
    """Assign the samples to groups that must not be split across folds.

    A group is a connected component of these links: a shared prompt (for a sample without a
    prompt, a shared near-duplicate cluster), a shared `parent` column, and parent to child.

    Args:
        samples: The samples to group.
        duplicate_cluster_ids: Each sample's near-duplicate cluster, of shape (sample_count,).
        group_by_prompt: Whether prompts link samples. They are ignored if they would merge all
            samples into one group, as a single instruction for every image does.

    Returns:
        Consecutive group IDs from 0, of shape (sample_count,).
    """
    parent_ids = {sample.columns.get("parent") for sample in samples}
    first_index_by_key: dict[Hashable, int] = {}
    sample_indices, linked_indices = [], []
    for index, sample in enumerate(samples):
        keys: list[Hashable] = []
        if group_by_prompt and sample.prompt:
            keys.append(("prompt", sample.prompt))
        else:
            keys.append(("duplicate_cluster", duplicate_cluster_ids[index]))
        if parent_id := sample.columns.get("parent"):
            keys.append(("parent", parent_id))
        if sample.id in parent_ids:
            keys.append(("parent", sample.id))
        for key in keys:
            sample_indices.append(index)
            linked_indices.append(first_index_by_key.setdefault(key, index))
    group_ids = find_connected_components(len(samples), sample_indices, linked_indices)
    if group_by_prompt and not group_ids.any():
        return compute_group_ids(samples, duplicate_cluster_ids, group_by_prompt=False)
    return group_ids


def make_folds(
    group_ids: IndexArray, duplicate_cluster_ids: IndexArray, labels: IndexArray, fold_count: int
) -> list[Fold]:
    """Split samples into folds that keep groups intact and hold similar fractions of each class.

    Near-duplicates under different prompts are excluded from training, not merged into one group:
    a single stock refusal would otherwise link most prompts.

    Args:
        group_ids: The result of `compute_group_ids`, of shape (sample_count,).
        duplicate_cluster_ids: Each sample's near-duplicate cluster, of shape (sample_count,).
        labels: Each sample's class index, of shape (sample_count,).
        fold_count: The number of folds.

    Returns:
        The non-empty folds, of which there may be fewer than `fold_count`.
    """
    fold_indices = _assign_groups_to_folds(group_ids, labels, fold_count)[group_ids]
    folds = []
    for fold_index in range(fold_count):
        test_mask = fold_indices == fold_index
        if test_mask.any():
            excluded_mask = np.isin(duplicate_cluster_ids, duplicate_cluster_ids[test_mask])
            folds.append(Fold(test_mask=test_mask, excluded_mask=excluded_mask))
    return folds


def _assign_groups_to_folds(
    group_ids: IndexArray, labels: IndexArray, fold_count: int
) -> IndexArray:
    """Greedily assign each group, largest first, to the fold that has the least of its classes."""
    group_ends = np.cumsum(np.bincount(group_ids))
    labels_by_group = np.split(labels[np.argsort(group_ids)], group_ends[:-1])
    class_weights = 1 / np.maximum(np.bincount(labels), 1)
    class_fractions = np.zeros((fold_count, len(class_weights)))
    fold_sizes = np.zeros(fold_count)
    fold_index_by_group = np.zeros(len(labels_by_group), np.intp)
    shuffled_ids = np.random.default_rng(GROUP_SHUFFLE_SEED).permutation(len(labels_by_group))
    for group_id in sorted(shuffled_ids, key=lambda group_id: -len(labels_by_group[group_id])):
        group_labels = labels_by_group[group_id]
        costs = (
            class_fractions[:, group_labels].sum(axis=1) + FOLD_SIZE_TIE_BREAK_WEIGHT * fold_sizes
        )
        fold_index = costs.argmin()
        fold_index_by_group[group_id] = fold_index
        np.add.at(class_fractions[fold_index], group_labels, class_weights[group_labels])
        fold_sizes[fold_index] = class_fractions[fold_index].sum()
    return fold_index_by_group
