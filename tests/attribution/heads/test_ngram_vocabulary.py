"""Feature selection for hashed n-grams."""

import numpy as np
import pytest

from modeltell.attribution.heads.ngram_vocabulary import LARGE_GROUP_MIN_SIZE, NgramVocabulary


@pytest.mark.parametrize(("max_feature_count", "expected_count"), [(500, 100), (50, 10)])
def test_fit_ranks_by_document_frequency_if_groups_are_few(max_feature_count, expected_count):
    """Hashes 0 to 9 are in every row, 10 to 99 in one row per group, and others in one group."""
    groups = np.repeat(np.arange(5), LARGE_GROUP_MIN_SIZE)
    row_hashes = []
    for row_index, group in enumerate(groups):
        is_first_in_group = row_index % LARGE_GROUP_MIN_SIZE == 0
        shared_hashes = range(100 if is_first_in_group else 10)
        row_hashes.append(np.array([*shared_hashes, 100 + group], np.int32))
    vocabulary = NgramVocabulary.fit(row_hashes, groups, max_feature_count)
    assert vocabulary.feature_hashes.tolist() == list(range(expected_count))
