"""Folds that hold out entire collections."""

from itertools import product

import numpy as np

from modeltell.model_selection.collections import make_collection_folds


def make_test_folds(rows):
    """Return the folds and the columns of (collection, group, label) rows."""
    collections, groups, labels = np.array(rows).T
    folds = make_collection_folds(collections, groups, np.arange(len(rows)), labels, 5)
    return folds, collections, groups, labels


def assert_disjoint(fold, values):
    assert not set(values[fold.test_mask]) & set(values[~fold.excluded_mask])


def test_collections_with_their_own_groups_are_each_tested_once():
    rows = [(c, 10 * c + g, label) for c, g, label in product(range(3), range(10), range(2))]
    folds, collections, _, _ = make_test_folds(rows)
    assert (np.sum([fold.test_mask for fold in folds], axis=0) == 1).all()
    for fold in folds:
        assert_disjoint(fold, collections)


def test_collections_with_shared_groups_share_neither_with_the_training_rows():
    folds, collections, groups, _ = make_test_folds(list(product(range(2), range(10), range(2))))
    assert len(folds) == 5
    for fold in folds:
        assert_disjoint(fold, collections)
        assert_disjoint(fold, groups)


def test_class_of_a_single_collection_stays_in_every_training_set():
    rows = [(c, 10 * c + g, label) for c, g, label in product(range(3), range(10), range(2))]
    rows += [(3, 100 + group, 2) for group in range(10)]
    folds, _, _, labels = make_test_folds(rows)
    for fold in folds:
        assert set(labels[~fold.excluded_mask]) == {0, 1, 2}
    assert np.any([fold.test_mask for fold in folds], axis=0).all()


def test_one_collection_per_class_gives_no_folds():
    assert (
        make_test_folds([(label, group, label) for label, group in product((0, 1), range(9))])[0]
        is None
    )
