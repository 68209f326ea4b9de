"""Tests of the classification metrics against reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, f1_score, top_k_accuracy_score

from modeltell import Attribution
from modeltell.studies.metrics import compute_metrics
from tests.helpers.synthetic_corpora import SOURCES


@given(st.integers(0, 1000))
def test_compute_metrics_matches_reference_implementations(seed):
    labels = np.arange(40) % 4
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4), 40)
    predicted_labels, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
    attributions = [
        Attribution("", "unsure", None, (), dict(zip(SOURCES, row, strict=True)))
        for row in probabilities
    ]

    metrics = compute_metrics(attributions, labels, np.arange(40) // 2, SOURCES, ())

    for k in (1, 2, 3):
        expected_accuracy = top_k_accuracy_score(labels, probabilities, k=k)
        assert metrics.top[k - 1].value == pytest.approx(expected_accuracy)
    expected_f1 = f1_score(labels, predicted_labels, average=None)
    assert [source.f1 for source in metrics.per_source.values()] == pytest.approx(expected_f1)
    assert metrics.macro_f1.value == pytest.approx(expected_f1.mean())
    confusion = [list(row.values()) for row in metrics.confusion.values()]
    assert confusion == confusion_matrix(labels, predicted_labels).tolist()
    residuals = (predicted_labels == labels) - confidences
    bins = (confidences * 10).astype(int)
    expected_ece = sum(
        abs(residuals[bins == index].mean()) * (bins == index).mean() for index in set(bins)
    )
    assert metrics.calibration_error.value == pytest.approx(expected_ece)
