"""Probability calibration against scikit-learn and closed-form posteriors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

from modeltell.attribution.decision.calibration import (
    ProbabilityCalibrator,
    compute_out_of_fold_accuracy,
    compute_shrunk_class_means,
)
from tests.helpers.gaussian_scores import CLASS_COUNT, make_gaussian_predictions


def transform_scores(predictions, matrix, offset=0):
    scores = predictions.outputs.scores @ matrix + offset
    return replace(predictions, outputs=replace(predictions.outputs, scores=scores))


def test_calibrator_matches_sklearn_lda_on_correlated_scores():
    mixing_matrix = np.array([[1, 0.4, 0], [0, 0.8, 0.3], [0.2, 0, 1.2]])
    predictions = transform_scores(make_gaussian_predictions(3000), mixing_matrix, [0.5, 0, -0.3])
    scores = predictions.outputs.scores
    calibrator, _ = ProbabilityCalibrator.fit(predictions)
    lda = LinearDiscriminantAnalysis().fit(scores, predictions.labels)
    probabilities = calibrator.predict_proba(predictions.outputs)
    assert probabilities == pytest.approx(lda.predict_proba(scores), abs=0.03)


def test_temperature_scaling_recovers_the_bayes_posterior_and_preserves_the_ranking():
    noise_std = 0.7
    predictions = make_gaussian_predictions(3000, noise_std)
    scores = predictions.outputs.scores
    calibrator, _ = ProbabilityCalibrator.fit(predictions, temperature_only=True)
    probabilities = calibrator.predict_proba(predictions.outputs)
    assert probabilities == pytest.approx(softmax(scores / noise_std**2, axis=1), abs=0.03)
    np.testing.assert_array_equal(probabilities.argsort(axis=1), scores.argsort(axis=1))


@pytest.mark.parametrize(
    ("covariate", "noisy_value", "clean_value"),
    [("input_sizes", 20, 200), ("degradation_scores", 1.0, 0.0)],
)
def test_temperature_follows_a_covariate_that_predicts_noise(covariate, noisy_value, clean_value):
    is_noisy = np.arange(3000) % 2 == 0
    predictions = make_gaussian_predictions(3000, noise_std=np.where(is_noisy, 1.0, 0.5))
    outputs = replace(
        predictions.outputs, **{covariate: np.where(is_noisy, noisy_value, clean_value)}
    )
    _, (probabilities,) = ProbabilityCalibrator.fit(replace(predictions, outputs=outputs))
    is_correct = probabilities.argmax(axis=1) == predictions.labels
    for mask in (is_noisy, ~is_noisy):
        mean_confidence = probabilities[mask].max(axis=1).mean()
        assert mean_confidence == pytest.approx(is_correct[mask].mean(), abs=0.03)


def test_confidence_on_separable_classes_increases_with_the_reference_count():
    mean_confidences = []
    for sample_count in (15, 300):
        predictions = make_gaussian_predictions(sample_count, noise_std=0.01)
        _, (probabilities,) = ProbabilityCalibrator.fit(predictions)
        mean_confidences.append(probabilities.max(axis=1).mean())
    assert mean_confidences[0] < 0.99 < mean_confidences[1]


def test_out_of_fold_accuracy_is_balanced_accuracy():
    predictions = make_gaussian_predictions(600, noise_std=0.7)
    imbalanced = predictions[(predictions.labels == 0) | (np.arange(600) < 90)]
    expected = balanced_accuracy_score(imbalanced.labels, imbalanced.outputs.scores.argmax(axis=1))
    accuracy = compute_out_of_fold_accuracy(imbalanced, temperature_only=True)
    assert accuracy == pytest.approx(expected)


@pytest.mark.parametrize("prior_sample_count", [0, 10])
def test_shrunk_class_means_match_the_naive_formula(prior_sample_count):
    predictions = make_gaussian_predictions(30)
    scores, labels = predictions.outputs.scores, predictions.labels
    is_target = labels[:, None] == np.arange(CLASS_COUNT)
    means = compute_shrunk_class_means(scores, predictions, prior_sample_count)
    for label, column in np.ndindex(means.shape):
        prior = scores[is_target if label == column else ~is_target].mean()
        observations = [*scores[labels == label, column], *[prior] * prior_sample_count]
        assert means[label, column] == pytest.approx(np.mean(observations))
