"""Fitting the thresholds of selective classification and of the prediction sets.

All rates are estimated on out-of-fold predictions. Unknown classes are simulated by holding out
entire classes, or else by interpolating between known ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.decision.risk_control import (
    LOWEST_SCORE,
    compute_lower_weighted_quantile,
    compute_upper_weighted_quantile,
    find_risk_controlled_threshold,
    limit_empirical_risk,
)
from modeltell.attribution.decision.thresholds import (
    MAX_ERROR_PROBABILITY_FACTOR,
    UNMATCHABLE_SCORE,
    DecisionThresholds,
    ScoredBatch,
)
from modeltell.attribution.predictions import CalibrationData, HeadOutput
from modeltell.corpus.sample import SampleKind
from modeltell.numerics.logistic import fit_logistic_coef

# Target rates and limits, as multiples of the error rate.
UNKNOWN_CLASS_MATCH_RATE_FACTOR = 1.5
DEGRADED_ERROR_RATE_FACTOR = 0.5  # The rate must hold for each edit, and they are pooled.
INTERPOLATED_MATCH_RATE_FACTOR = 1

DEFAULT_MIN_INPUT_SIZES = {"text": 8, "image": 64}  # words, and pixels of the shorter side
MIN_INPUT_SIZE_QUANTILE = 0.005
MIN_OOD_SCORE_QUANTILE = 0.98
OOD_FENCE_FACTOR = 3  # times the distance from the median to the 90th percentile
UNKNOWN_THRESHOLD_QUANTILE = 0.01
UNKNOWN_THRESHOLD_MARGIN = 25  # divided by the number of references
# A new unknown class may be closer than all held-out ones, so the required inlier score is at least
# a quantile of the references' scores. It is the second one if enough classes were held out.
UNMEASURED_INLIER_FLOOR_QUANTILE = 0.25
MEASURED_INLIER_FLOOR_QUANTILE = 0.05
MIN_MEASURED_CLASS_COUNT = 5
MAX_CLASS_RATE_FRACTION = 0.47  # of the unknown-class match rate; below a half
MIN_MATCH_CONFIDENCE = 0.5
COVERAGE_MARGIN_STANDARD_ERRORS = 2
MIN_REFERENCES_FOR_EMPIRICAL_COVERAGE = 20
MIN_SET_THRESHOLD_FACTOR = 0.01  # keeps a prediction set from listing every class
INLIER_COEF_PRIOR = np.array([1.0, 1.0, 0.3, 0.1])
MIN_INLIER_COEF = INLIER_COEF_PRIOR / 3

# The lowest error rate that the references support is the first of these that allows a match.
ERROR_RATE_GRID = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5)
# Across collections, a class is matched only if it had correct matches in this many folds.
MIN_MATCHED_FOLD_COUNT = 2
WORST_ERROR_RATE = 1
MAX_PROBABILITY = 1


@dataclass(frozen=True)
class ScoredCalibrationData:
    """Out-of-fold predictions with their calibrated probabilities and inlier features.

    Attributes:
        predictions: Supplies the labels and the sample weights.
        clean: The rows of `predictions.clean`.
        augmented: The rows of `predictions.augmented`.
        unknown_classes: For each of `predictions.held_out_classes`, the rows of held-out classes.
        interpolated: If no class could be held out, rows that simulate unknown classes.
        is_protected: For each class, whether it is a human source.
    """

    predictions: CalibrationData
    clean: ScoredBatch
    augmented: ScoredBatch
    unknown_classes: list[ScoredBatch]
    is_protected: BoolArray
    interpolated: ScoredBatch | None = None

    @property
    def is_correct(self) -> BoolArray:
        """For each row of `clean`, whether the predicted class is the true one."""
        return np.asarray(self.clean.predicted_labels == self.predictions.clean.labels)

    @cached_property
    def unknown_labels(self) -> IndexArray:
        """The true class of each row of `unknown_classes`, concatenated."""
        splits = self.predictions.held_out_classes
        chunks = [split.global_labels[split.labels < 0] for split in splits]
        return np.concatenate([np.zeros(0, np.intp), *chunks])

    @property
    def unknown_sample_weights(self) -> FloatArray:
        """Weights for `unknown_labels` under which all held-out classes count equally."""
        return np.asarray(1 / np.bincount(self.unknown_labels)[self.unknown_labels])


def fit_thresholds(
    data: ScoredCalibrationData, kind: SampleKind, error_rate: float
) -> DecisionThresholds:
    """Fit thresholds at which the fraction of wrong matches is at most `error_rate`."""
    initial_thresholds = _initialize_thresholds(data, kind)
    supported_rates = (
        rate
        for rate in ERROR_RATE_GRID
        if _fit_match_thresholds(initial_thresholds, data, rate).min_confidence <= 1
    )
    thresholds = replace(
        _fit_match_thresholds(initial_thresholds, data, error_rate),
        min_achievable_error_rate=next(supported_rates, WORST_ERROR_RATE),
    )
    return _exclude_unreliable_classes(thresholds, data)


def compute_inlier_floor(data: ScoredCalibrationData, inlier_coef: FloatArray) -> float:
    """Return the lowest inlier score that a verdict may require."""
    is_measured = len(np.unique(data.unknown_labels)) >= MIN_MEASURED_CLASS_COUNT
    is_measured |= data.interpolated is not None
    level = MEASURED_INLIER_FLOOR_QUANTILE if is_measured else UNMEASURED_INLIER_FLOOR_QUANTILE
    return float(np.quantile(data.clean.inlier_features @ inlier_coef, level))


def _fit_match_thresholds(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, error_rate: float
) -> DecisionThresholds:
    """Tighten `thresholds` in stages, each of which uses the matches that the previous accept."""
    thresholds = replace(
        thresholds,
        error_rate=error_rate,
        min_confidence=max(MIN_MATCH_CONFIDENCE, 1 - MAX_ERROR_PROBABILITY_FACTOR * error_rate),
    )
    thresholds = _limit_unknown_class_matches(
        thresholds, data, max_rate=UNKNOWN_CLASS_MATCH_RATE_FACTOR * error_rate
    )
    thresholds = _limit_interpolated_matches(
        thresholds, data, max_rate=INTERPOLATED_MATCH_RATE_FACTOR * error_rate
    )
    thresholds = _limit_augmented_errors(thresholds, data, max_rate=error_rate)
    return _limit_selective_risk(thresholds, data, max_rate=error_rate)


def _initialize_thresholds(data: ScoredCalibrationData, kind: SampleKind) -> DecisionThresholds:
    """Fit the inlier score and the "unknown" thresholds, and set the others to their loosest."""
    unknown_batches = [data.interpolated] if data.interpolated else data.unknown_classes
    inlier_coef = fit_logistic_coef(
        data.clean.inlier_features[data.is_correct],
        np.vstack(
            [
                np.zeros((0, len(INLIER_COEF_PRIOR))),
                *(batch.inlier_features for batch in unknown_batches),
            ]
        ),
        INLIER_COEF_PRIOR,
        MIN_INLIER_COEF,
    )
    inlier_scores = data.clean.inlier_features @ inlier_coef
    unknown_margin = UNKNOWN_THRESHOLD_MARGIN / len(inlier_scores)

    all_outputs = HeadOutput.concatenate([data.clean.outputs, data.augmented.outputs])
    min_input_size = max(
        min(DEFAULT_MIN_INPUT_SIZES[kind], np.median(data.clean.outputs.input_sizes) / 2),
        np.quantile(all_outputs.input_sizes, MIN_INPUT_SIZE_QUANTILE) / 2,
    )
    ood_median, ood_upper_decile = np.quantile(all_outputs.ood_scores, [0.5, 0.9])
    max_ood_score = max(
        ood_median + OOD_FENCE_FACTOR * (ood_upper_decile - ood_median),
        float(np.quantile(all_outputs.ood_scores, MIN_OOD_SCORE_QUANTILE)),
    )
    return DecisionThresholds(
        error_rate=WORST_ERROR_RATE,
        min_achievable_error_rate=WORST_ERROR_RATE,
        inlier_coef=inlier_coef,
        min_input_size=min_input_size,
        max_ood_score=max_ood_score,
        unknown_threshold=np.quantile(inlier_scores, UNKNOWN_THRESHOLD_QUANTILE) - unknown_margin,
        min_inlier_score=compute_inlier_floor(data, inlier_coef),
        min_confidence=MIN_MATCH_CONFIDENCE,
        max_protected_probability=MAX_PROBABILITY,
        prediction_set_threshold=0,
    )


def _limit_unknown_class_matches(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, max_rate: float
) -> DecisionThresholds:
    """Raise the inlier thresholds until at most `max_rate` of unknown-class samples are matched.

    A new unknown class may resemble any known one, so the threshold of all classes comes first.
    What exceeds the rate after that is divided among the classes by water-filling: each class may
    attract the same weight of unknown samples, and what one does not use goes to the others.
    """
    class_scores = np.full(len(data.is_protected), LOWEST_SCORE)
    if not data.unknown_classes:
        return replace(thresholds, class_inlier_scores=class_scores)
    score_chunks, label_chunks = [], []
    for batch, split in zip(data.unknown_classes, data.predictions.held_out_classes, strict=True):
        scores = thresholds.compute_inlier_scores(batch)
        score_chunks.append(np.where(thresholds.is_confident(batch), scores, LOWEST_SCORE))
        label_chunks.append(split.known_global_labels[batch.predicted_labels])
    inlier_scores, labels = np.concatenate(score_chunks), np.concatenate(label_chunks)
    weights = data.unknown_sample_weights / data.unknown_sample_weights.sum()

    if len(np.unique(data.unknown_labels)) >= MIN_MEASURED_CLASS_COUNT:
        min_score = _find_common_inlier_score(inlier_scores, data.unknown_labels, weights, max_rate)
        # It rejects at most half of the confident references, and leaves the rest to the classes.
        is_confident = thresholds.is_confident(data.clean)
        if is_confident.any():
            confident_scores = thresholds.compute_inlier_scores(data.clean)[is_confident]
            min_score = min(min_score, float(np.median(confident_scores)))
        thresholds = replace(
            thresholds, min_inlier_score=max(thresholds.min_inlier_score, min_score)
        )
    is_match = inlier_scores >= thresholds.min_inlier_score
    class_rates = np.bincount(labels, weights * is_match, len(class_scores)).astype(np.float64)
    max_class_rate = _find_water_level(class_rates, max_rate)
    for label in np.flatnonzero(class_rates > max_class_rate):
        rows = is_match & (labels == label)
        class_scores[label] = compute_upper_weighted_quantile(
            inlier_scores[rows], weights[rows], max_class_rate / class_rates[label]
        )
    return replace(thresholds, class_inlier_scores=class_scores)


def _find_common_inlier_score(
    scores: FloatArray, labels: IndexArray, weights: FloatArray, max_rate: float
) -> float:
    """Return the threshold that `max_rate` of the weight exceeds, with each class's part capped.

    The cap keeps a single pair of nearly identical classes from raising the threshold of all.
    """
    capped_weights = weights.copy()
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        rows = rows[np.argsort(-scores[rows])]
        capped_weights[rows[np.cumsum(weights[rows]) > MAX_CLASS_RATE_FRACTION * max_rate]] = 0
    tail_fraction = max_rate / max(float(capped_weights.sum()), max_rate)
    return compute_upper_weighted_quantile(scores, capped_weights, tail_fraction)


def _find_water_level(rates: FloatArray, total_rate: float) -> float:
    """Return the highest `level` for which `sum(min(rates, level))` is at most `total_rate`."""
    if rates.sum() <= total_rate:
        return total_rate
    sorted_rates = np.sort(rates)
    remaining_rates = total_rate - (np.cumsum(sorted_rates) - sorted_rates)
    return float((remaining_rates / np.arange(len(rates), 0, -1)).max())


def _limit_interpolated_matches(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, max_rate: float
) -> DecisionThresholds:
    """Raise `min_inlier_score` until at most `max_rate` of the interpolated rows are matched."""
    if (batch := data.interpolated) is None:
        return thresholds
    scores = thresholds.compute_inlier_scores(batch)
    min_score = compute_upper_weighted_quantile(
        np.where(thresholds.is_confident(batch), scores, LOWEST_SCORE),
        np.ones(len(scores)),
        max_rate,
    )
    return replace(thresholds, min_inlier_score=max(thresholds.min_inlier_score, min_score))


def _limit_augmented_errors(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, max_rate: float
) -> DecisionThresholds:
    """Raise the required confidence until at most `max_rate` of augmented matches are wrong.

    Degraded samples get their own threshold, so that a harmful edit costs no match on the others.
    """
    batch, predictions = data.augmented, data.predictions.augmented
    is_match = thresholds.is_match(batch, data.is_protected)
    is_correct = batch.predicted_labels == predictions.labels

    def limit_risk(mask: BoolArray, max_risk: float) -> float:
        return limit_empirical_risk(
            batch.confidence[mask], is_correct[mask], predictions.sample_weights[mask], max_risk
        )

    min_confidence = limit_risk(is_match & ~batch.is_degraded, max_rate)
    return replace(
        thresholds,
        min_confidence=max(thresholds.min_confidence, min_confidence),
        min_degraded_confidence=limit_risk(
            is_match & batch.is_degraded, DEGRADED_ERROR_RATE_FACTOR * max_rate
        ),
    )


def _limit_selective_risk(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, max_rate: float
) -> DecisionThresholds:
    """Raise `min_confidence` until the bound on the fraction of wrong matches is `max_rate`."""
    predictions = data.predictions.clean
    # With one class every prediction is trivially correct, which is no evidence for a match.
    is_match = thresholds.is_match(data.clean, data.is_protected) & (predictions.class_count > 1)
    min_confidence = find_risk_controlled_threshold(
        confidence=data.clean.confidence[is_match],
        is_correct=data.is_correct[is_match],
        sample_weights=predictions.sample_weights[is_match],
        max_risk=max_rate,
    )
    return replace(thresholds, min_confidence=max(thresholds.min_confidence, min_confidence))


def _exclude_unreliable_classes(
    thresholds: DecisionThresholds, data: ScoredCalibrationData
) -> DecisionThresholds:
    """Forbid matches with the classes for which the references show no correct ones.

    If the folds hold out collections, each class must also meet the error rate on its own.
    """
    predictions, predicted_labels = data.predictions.clean, data.clean.predicted_labels
    is_match = thresholds.is_match(data.clean, data.is_protected)
    is_correct_match = is_match & data.is_correct
    is_matched_in_fold = np.zeros((predictions.class_count, predictions.fold_indices.max() + 1))
    is_matched_in_fold[
        predicted_labels[is_correct_match], predictions.fold_indices[is_correct_match]
    ] = 1
    fold_counts = is_matched_in_fold.sum(axis=1)
    is_reliable = fold_counts > 0
    if data.predictions.holds_out_collections:
        match_counts, correct_counts = (
            np.bincount(predicted_labels[row_mask], minlength=predictions.class_count)
            for row_mask in (is_match, is_correct_match)
        )
        is_reliable = (fold_counts >= MIN_MATCHED_FOLD_COUNT) & (
            correct_counts >= (1 - thresholds.error_rate) * match_counts
        )
    assert thresholds.class_inlier_scores is not None
    class_scores = np.where(is_reliable, thresholds.class_inlier_scores, UNMATCHABLE_SCORE)
    return replace(thresholds, class_inlier_scores=class_scores)


def fit_prediction_set_threshold(
    thresholds: DecisionThresholds, data: ScoredCalibrationData, family_sets: BoolArray
) -> DecisionThresholds:
    """Fit the least ambiguous set-valued classifier (LAC) on the references without a match.

    A prediction set holds the classes whose probability reaches the threshold. The threshold is a
    lower quantile of the true class's probability, at a level that is a safety margin below
    the error rate, and it is at most the error rate.

    Args:
        thresholds: The thresholds of a match.
        data: The out-of-fold predictions.
        family_sets: Per row of `data.clean`, the members of its established family, if any. They
            replace the row's prediction set, so the other rows make up for their errors.
    """
    miscoverage = thresholds.error_rate
    predictions = data.predictions.clean
    labels = predictions.labels
    is_unmatched = ~thresholds.is_match(data.clean, data.is_protected)
    standard_error = np.sqrt(miscoverage * (1 - miscoverage) / (is_unmatched.sum() + 1))
    quantile_level = miscoverage - COVERAGE_MARGIN_STANDARD_ERRORS * standard_error
    rows, has_family = np.arange(len(labels)), family_sets.any(axis=1)
    # A family covers the true class at every threshold or at none.
    true_class_probabilities = np.where(
        has_family, family_sets[rows, labels], data.clean.probabilities[rows, labels]
    )

    # If the probabilities are calibrated, this threshold guarantees the coverage by a union bound.
    # It is the limit when there are too few references to estimate the coverage.
    threshold = miscoverage / predictions.class_count
    if quantile_level > 0:
        if np.bincount(labels).min() >= MIN_REFERENCES_FOR_EMPIRICAL_COVERAGE:
            threshold = miscoverage
        empirical_threshold = compute_lower_weighted_quantile(
            true_class_probabilities[is_unmatched],
            predictions.sample_weights[is_unmatched],
            quantile_level,
        )
        threshold = min(max(empirical_threshold, threshold * MIN_SET_THRESHOLD_FACTOR), threshold)
    return replace(thresholds, prediction_set_threshold=threshold)
