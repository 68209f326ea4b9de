"""Seeded permutations for stratified subsampling."""

import numpy as np

from modeltell.array_types import IndexArray


def shuffle_round_robin_by_class(labels: IndexArray) -> IndexArray:
    """Return a fixed random permutation of the sample indices that cycles through the classes.

    Every prefix of the permutation is as balanced as the class sizes allow.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels))
    class_order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ranks = _rank_within_groups(labels[class_order])
    return class_order[np.argsort(ranks, kind="stable")]


def shuffle_within_groups(groups: IndexArray, seed: int) -> IndexArray:
    """Return each sample's rank in a random permutation of its group.

    The mask `shuffle_within_groups(groups, seed) < k` selects up to `k` samples per group.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(groups)), groups))
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = _rank_within_groups(groups[order])
    return ranks


def _rank_within_groups(sorted_groups: IndexArray) -> IndexArray:
    """Return each element's offset from the first element of its group."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)
