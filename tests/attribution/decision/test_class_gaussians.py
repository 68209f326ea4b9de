"""Class-conditional Gaussians against SciPy and naive formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from scipy.stats import zscore

from modeltell.attribution.decision.class_gaussians import ClassGaussians, stack_score_features
from tests.helpers.gaussian_scores import CLASS_COUNT, make_gaussian_predictions


@pytest.fixture(scope="module")
def predictions():
    """Correlated scores, with twice the noise in class 0 as in the other classes."""
    noise_stds = np.where(np.arange(6000) % CLASS_COUNT == 0, 0.4, 0.2)
    uncorrelated = make_gaussian_predictions(6000, noise_stds)
    mixing_matrix = np.array([[0.7, 0.2, 0], [0, 0.7, 0.1], [0.1, 0, 0.7]])
    outputs = replace(uncorrelated.outputs, scores=uncorrelated.outputs.scores @ mixing_matrix)
    return replace(uncorrelated, outputs=outputs)


@pytest.fixture(scope="module")
def gaussians(predictions):
    return ClassGaussians.fit(predictions)


@pytest.mark.parametrize("label", range(CLASS_COUNT))
def test_standardized_residuals_have_zero_mean_and_identity_covariance(
    predictions, gaussians, label
):
    class_rows = predictions[predictions.labels == label]
    features = stack_score_features(class_rows.outputs)
    residuals = gaussians.standardize_residuals(features, class_rows.labels)
    assert residuals.mean(axis=0) == pytest.approx(0, abs=1e-3)
    assert np.cov(residuals.T) == pytest.approx(np.eye(CLASS_COUNT + 1), abs=0.07)


@pytest.mark.parametrize("label", range(CLASS_COUNT))
def test_target_z_scores_match_scipy(predictions, gaussians, label):
    class_rows = predictions[predictions.labels == label]
    features = stack_score_features(class_rows.outputs)
    z_scores = gaussians.compute_target_z_scores(features, class_rows.labels)
    assert z_scores == pytest.approx(zscore(features[:, label]), rel=0.01, abs=1e-3)


def test_mahalanobis_matches_scipy_for_a_low_target_score(predictions, gaussians):
    class_features = stack_score_features(predictions.outputs[predictions.labels == 1])
    mean, precision = class_features.mean(axis=0), np.linalg.inv(np.cov(class_features.T))
    point = mean + np.array([0.2, -0.5, 0.1, 0.2])
    (distance,) = gaussians.compute_mahalanobis(point, np.array([1]))
    assert distance == pytest.approx(mahalanobis(point, mean, precision) ** 2 / 4, rel=0.06)


@pytest.mark.parametrize("interpolation_weight", [0, 0.5, 1])
def test_mahalanobis_is_zero_for_better_than_average_scores(gaussians, interpolation_weight):
    one_hot_with_zero_ood_score = np.eye(CLASS_COUNT, CLASS_COUNT + 1)
    points = gaussians.means + interpolation_weight * (
        one_hot_with_zero_ood_score - gaussians.means
    )
    distances = gaussians.compute_mahalanobis(points, np.arange(CLASS_COUNT))
    assert distances == pytest.approx(0, abs=1e-9)


def test_inlier_features_are_all_lower_for_an_unknown_class(predictions, gaussians):
    outputs = replace(
        predictions.outputs[:2],
        scores=np.array([gaussians.means[1, :-1], [0.2, 0.3, 0.2]]),
        ood_scores=np.array([1, 1.5]),
    )
    probabilities = np.array([[0.01, 0.98, 0.01], [0.25, 0.5, 0.25]])
    known_features, unknown_features = gaussians.compute_inlier_features(outputs, probabilities)
    assert (unknown_features < known_features).all()


def test_class_without_rows_has_a_positive_count():
    predictions = make_gaussian_predictions(60)
    assert ClassGaussians.fit(predictions[predictions.labels != 0]).class_counts.min() == 1
