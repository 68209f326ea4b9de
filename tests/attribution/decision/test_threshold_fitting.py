"""Threshold fitting against SciPy, naive formulas, and error rates on simulated scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from modeltell.attribution.decision.risk_control import (
    RISK_BOUND_CONFIDENCE_LEVEL,
    UNREACHABLE_CONFIDENCE,
    compute_lower_weighted_quantile,
    compute_upper_weighted_quantile,
    find_risk_controlled_threshold,
)
from modeltell.attribution.decision.threshold_fitting import (
    UNKNOWN_CLASS_MATCH_RATE_FACTOR,
    ScoredCalibrationData,
    _find_common_inlier_score,
    fit_prediction_set_threshold,
    fit_thresholds,
)
from modeltell.attribution.decision.thresholds import ScoredBatch
from modeltell.attribution.predictions import CalibrationData
from tests.helpers.gaussian_scores import CLASS_COUNT, make_gaussian_predictions

ERROR_RATE = 0.05
SAMPLE_COUNT = 3000
NOISE_STD = 0.5


def score_predictions(predictions, logit_scale, inlier_mean=0):
    """Return a batch whose probabilities are overconfident if `logit_scale` exceeds 1."""
    logits = logit_scale * predictions.outputs.scores / NOISE_STD**2
    return ScoredBatch(
        outputs=predictions.outputs,
        probabilities=softmax(logits, axis=1),
        inlier_features=np.random.default_rng(0).normal(inlier_mean, size=(len(logits), 4)),
    )


def make_calibration_data(logit_scale=1, augmented_noise_std=NOISE_STD, has_unknown_class=False):
    clean = make_gaussian_predictions(SAMPLE_COUNT, NOISE_STD, seed=1)
    augmented = make_gaussian_predictions(SAMPLE_COUNT, augmented_noise_std, seed=2)
    held_out_classes = []
    if has_unknown_class:
        unknown_labels = np.append(clean.labels, np.full(SAMPLE_COUNT, -1))
        global_labels = np.append(clean.labels, np.full(SAMPLE_COUNT, CLASS_COUNT))
        held_out_classes = [replace(clean, labels=unknown_labels, global_labels=global_labels)]
    return ScoredCalibrationData(
        predictions=CalibrationData(
            clean=clean, augmented=augmented, held_out_classes=held_out_classes
        ),
        clean=score_predictions(clean, logit_scale),
        augmented=score_predictions(augmented, logit_scale),
        unknown_classes=[
            score_predictions(predictions, logit_scale, inlier_mean=-0.3)
            for predictions in held_out_classes
        ],
        is_protected=np.zeros(CLASS_COUNT, bool),
    )


def compute_clopper_pearson_bound(is_correct):
    test = binomtest(int((~is_correct).sum()), len(is_correct), alternative="less")
    return test.proportion_ci(RISK_BOUND_CONFIDENCE_LEVEL, method="exact").high


@pytest.mark.parametrize("tail_fraction", [0, 0.05, 0.5])
def test_weighted_quantiles_are_the_tightest_thresholds_within_the_tail_fraction(tail_fraction):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(0, 40, 200).astype(float), rng.random(200)
    max_weight = tail_fraction * weights.sum()
    upper = compute_upper_weighted_quantile(values, weights, tail_fraction)
    assert weights[values >= upper].sum() <= max_weight < weights[values >= upper - 1e-6].sum()
    lower = compute_lower_weighted_quantile(values, weights, tail_fraction)
    assert weights[values <= lower].sum() <= max_weight < weights[values <= lower + 1e-6].sum()


def test_risk_controlled_threshold_matches_scipy_clopper_pearson_bounds():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.6, 1, 80)
    is_correct = rng.random(80) < confidence
    bounds = {
        threshold: compute_clopper_pearson_bound(is_correct[confidence >= threshold])
        for threshold in confidence
    }
    threshold = find_risk_controlled_threshold(confidence, is_correct, np.ones(80), 0.15)
    assert threshold == min(candidate for candidate, bound in bounds.items() if bound <= 0.15)


@pytest.mark.parametrize(
    ("sample_count", "expected"),
    [(0, UNREACHABLE_CONFIDENCE), (27, UNREACHABLE_CONFIDENCE), (28, 0)],
)
def test_risk_controlled_threshold_needs_28_correct_samples_for_five_percent(
    sample_count, expected
):
    confidence, is_correct = np.linspace(0.9, 1, sample_count), np.ones(sample_count, bool)
    threshold = find_risk_controlled_threshold(
        confidence, is_correct, np.ones(sample_count), max_risk=0.05
    )
    assert threshold == expected


def test_fit_thresholds_limits_selective_risk_of_overconfident_probabilities():
    data = make_calibration_data(logit_scale=3, augmented_noise_std=0.01)
    thresholds = fit_thresholds(data, "text", ERROR_RATE)
    is_match = thresholds.is_match(data.clean, data.is_protected)
    assert 0.8 * ERROR_RATE < np.mean(~data.is_correct[is_match]) <= ERROR_RATE


def test_fit_thresholds_limits_wrong_matches_of_augmented_samples():
    data = make_calibration_data(augmented_noise_std=0.7)
    thresholds = fit_thresholds(data, "text", ERROR_RATE)
    is_wrong = data.augmented.predicted_labels != data.predictions.augmented.labels
    rate = np.mean(is_wrong[thresholds.is_match(data.augmented, data.is_protected)])
    assert ERROR_RATE <= rate <= 1.25 * ERROR_RATE


def test_errors_on_degraded_samples_raise_only_their_own_threshold():
    data = make_calibration_data(augmented_noise_std=0.7)
    outputs = data.augmented.outputs
    outputs = replace(outputs, degradation_scores=np.ones(len(outputs)))
    data = replace(data, augmented=replace(data.augmented, outputs=outputs))
    thresholds = fit_thresholds(data, "image", ERROR_RATE)
    is_wrong = data.augmented.predicted_labels != data.predictions.augmented.labels
    assert np.mean(is_wrong[thresholds.is_match(data.augmented, data.is_protected)]) < ERROR_RATE
    assert thresholds.min_confidence < thresholds.min_degraded_confidence


def test_fit_thresholds_limits_matches_of_unknown_classes():
    data = make_calibration_data(has_unknown_class=True)
    thresholds = fit_thresholds(data, "text", ERROR_RATE)
    rate = np.mean(thresholds.is_match(data.unknown_classes[0], data.is_protected))
    assert rate == pytest.approx(UNKNOWN_CLASS_MATCH_RATE_FACTOR * ERROR_RATE, abs=2e-3)


def test_prediction_sets_cover_the_true_class_of_new_unmatched_samples():
    data = make_calibration_data(logit_scale=2)
    thresholds = fit_thresholds(data, "text", ERROR_RATE)
    no_families = np.zeros((SAMPLE_COUNT, CLASS_COUNT), bool)
    thresholds = fit_prediction_set_threshold(thresholds, data, no_families)
    test_predictions = make_gaussian_predictions(SAMPLE_COUNT, NOISE_STD, seed=3)
    batch = score_predictions(test_predictions, logit_scale=2)
    is_unmatched = ~thresholds.is_match(batch, data.is_protected)
    true_class_probabilities = batch.probabilities[np.arange(SAMPLE_COUNT), test_predictions.labels]
    is_covered = true_class_probabilities >= thresholds.prediction_set_threshold
    assert 1 - ERROR_RATE <= is_covered[is_unmatched].mean() < 0.98


@pytest.mark.parametrize(("twin_count", "is_raised"), [(2, False), (4, True)])
def test_one_pair_of_twins_does_not_raise_the_common_threshold(twin_count, is_raised):
    labels = np.repeat(np.arange(8), 100)
    scores = np.where(labels < twin_count, np.random.default_rng(0).random(800), -5.0)
    threshold = _find_common_inlier_score(scores, labels, np.full(800, 1 / 800), max_rate=0.075)
    assert (threshold > 0.5) == is_raised
