"""Grouping by the `parent` column, which keeps an image's content out of the other folds."""

from itertools import product

import numpy as np

from modeltell import Sample
from modeltell.model_selection.folds import compute_group_ids, make_folds


def test_make_folds_assigns_original_and_edits_to_same_fold():
    samples = [
        Sample(
            id=f"{source} {index}",
            content=b"",
            source=source,
            prompt=f"{source} {index}",
            columns={"parent": "" if source == "human" else f"human {index}"},
        )
        for index, source in product(range(10), ("human", "alpha", "beta"))
    ]
    duplicate_cluster_ids, labels = np.arange(30), np.arange(30) % 3
    group_ids = compute_group_ids(samples, duplicate_cluster_ids)
    folds = make_folds(group_ids, duplicate_cluster_ids, labels, 5)
    assert len(folds) == 5
    for fold in folds:
        np.testing.assert_array_equal(fold.test_mask, np.repeat(fold.test_mask[::3], 3))
