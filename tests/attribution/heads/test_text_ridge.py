"""The text ridge head's solver for large corpora, forced on a small corpus."""

import numpy as np
import pytest

import modeltell
from modeltell.attribution.heads import text_ridge
from modeltell.numerics import ridge_sparse
from tests.helpers.array_comparison import compute_relative_error
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus


def force_block_solver(monkeypatch):
    """Make every corpus count as large, and make the single-matrix solver fail if it is called."""
    monkeypatch.setattr(text_ridge, "MAX_SINGLE_MATRIX_ROW_COUNT", 0)
    monkeypatch.setattr(ridge_sparse, "solve_ridge_sparse", None)


def test_block_solver_matches_single_matrix_solver(monkeypatch):
    references = make_text_corpus(prompts=range(150), strength=0.1)
    test_corpus = make_text_corpus(prompts=range(200, 300), strength=0.1)
    expected = modeltell.fit(references)
    force_block_solver(monkeypatch)
    actual = modeltell.fit(references)

    assert np.array_equal(actual.state.head.feature_hashes, expected.state.head.feature_hashes)
    actual_scores = actual.predict_outputs(test_corpus)[0].scores[:, : len(SOURCES)]
    expected_scores = expected.predict_outputs(test_corpus)[0].scores[:, : len(SOURCES)]
    assert compute_relative_error(actual_scores, expected_scores) < 0.05
    assert actual.state.decision_model.thresholds.max_ood_score == pytest.approx(
        expected.state.decision_model.thresholds.max_ood_score
    )
    result_pairs = zip(actual.identify(test_corpus), expected.identify(test_corpus), strict=True)
    agreement = np.mean([(a.source, a.verdict) == (b.source, b.verdict) for a, b in result_pairs])
    assert agreement > 0.9


def test_explain_uses_block_solver_for_large_corpus(monkeypatch):
    force_block_solver(monkeypatch)
    assert modeltell.explain(make_text_corpus()).class_similarity.accuracy.value > 0.8
