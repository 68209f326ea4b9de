"""Tests of the ranking by level of detail."""

import numpy as np

from modeltell.studies.explain.detail_ranking import rank_detail_by_feature


def test_feature_ranking_divides_tied_ranks_equally():
    ranking = rank_detail_by_feature("words", np.array([[5, 5, 1], [2, 3, 9]]), "abc")

    assert ranking.rank_distributions == {
        "a": (0.25, 0.25, 0.5),
        "b": (0.25, 0.75, 0),
        "c": (0.5, 0, 0.5),
    }
