"""Folds that hold out entire collections, since a new sample comes from none of them."""

from collections.abc import Sequence

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Sample
from modeltell.model_selection.folds import Fold, find_connected_components, make_folds

COLLECTION_COLUMN = "collection"


def encode_collections(samples: Sequence[Sample]) -> IndexArray:
    """Return consecutive IDs for the values of the `collection` column. Empty cells share one."""
    names = [sample.columns.get(COLLECTION_COLUMN) or "" for sample in samples]
    id_by_name = {name: index for index, name in enumerate(sorted(set(names)))}
    return np.array([id_by_name[name] for name in names], np.intp)


def make_collection_folds(
    collection_ids: IndexArray,
    group_ids: IndexArray,
    duplicate_cluster_ids: IndexArray,
    labels: IndexArray,
    fold_count: int,
) -> list[Fold] | None:
    """Split samples into folds that share no collection or group with their training rows.

    Collections that share a group, such as a prompt, are held out together. If that links all of
    them, each fold tests some groups of some collections, and excludes both from training.

    A class whose collections are all held out together would be missing from the training rows, so
    its samples are split by group alone.

    Returns:
        The folds, or None if no class occurs in collections that can be held out separately.
    """
    collection_count = collection_ids.max() + 1
    if collection_count == 1:
        return None
    component_ids = find_connected_components(
        collection_count + group_ids.max() + 1, collection_ids, collection_count + group_ids
    )[collection_ids]
    is_linked = not component_ids.any()
    collection_folds = make_folds(
        collection_ids if is_linked else component_ids, duplicate_cluster_ids, labels, fold_count
    )
    group_folds = make_folds(
        group_ids, duplicate_cluster_ids, labels, fold_count if is_linked else len(collection_folds)
    )
    is_class_confined = np.zeros(labels.max() + 1, bool)
    for fold in collection_folds:
        is_class_confined |= np.bincount(labels, ~fold.excluded_mask) == 0
    if is_class_confined.all():
        return None

    is_confined = is_class_confined[labels]
    folds = []
    for index in range(max(len(collection_folds), len(group_folds))):
        collection_fold = collection_folds[index % len(collection_folds)]
        group_fold = group_folds[index % len(group_folds)]
        test_mask, excluded_mask = collection_fold.test_mask, collection_fold.excluded_mask
        if is_linked:
            test_mask = test_mask & group_fold.test_mask
            excluded_mask = excluded_mask | group_fold.excluded_mask
        folds.append(
            Fold(
                test_mask=np.where(is_confined, group_fold.test_mask, test_mask),
                excluded_mask=np.where(is_confined, group_fold.excluded_mask, excluded_mask),
            )
        )
    return [fold for fold in folds if fold.test_mask.any()]
