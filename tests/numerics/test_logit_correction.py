"""Tests of the logistic correction of logits."""

import numpy as np
import pytest

from modeltell.numerics.logit_correction import fit_logit_correction
from modeltell.numerics.preprocessing import softmax


def draw_labels(logits, rng):
    return (softmax(logits).cumsum(axis=1) < rng.random((len(logits), 1))).sum(axis=1)


def test_correction_recovers_the_generating_parameters():
    rng = np.random.default_rng(0)
    logits, features = rng.normal(0, 2, (20_000, 3)), rng.normal(size=(20_000, 2))
    expected_coef = np.array([[1, -1, 0], [0, 0.5, -0.5]])
    labels = draw_labels(0.5 * logits + features @ expected_coef, rng)

    scale, coef = fit_logit_correction(logits, features, labels, np.ones(len(labels)))

    assert scale == pytest.approx(0.5, abs=0.03)
    assert coef == pytest.approx(expected_coef, abs=0.06)


def test_few_rows_move_coef_only_along_the_direction():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 4))
    labels = draw_labels(2 * features, rng)

    _, coef = fit_logit_correction(np.zeros((60, 4)), features, labels, np.ones(60), np.eye(4))

    assert np.diag(coef).min() > 0.7
    assert abs(coef[~np.eye(4, dtype=bool)]).max() < 0.15


def test_no_rows_give_the_identity():
    scale, coef = fit_logit_correction(
        np.zeros((0, 3)), np.zeros((0, 2)), np.zeros(0, int), np.zeros(0)
    )
    assert scale == 1
    assert not coef.any()
