"""The rule for selective classification of single samples, with open-set rejection."""

from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput

# No sample is matched if its probability of an error exceeds this multiple of the error rate.
MAX_ERROR_PROBABILITY_FACTOR = 2
UNMATCHABLE_SCORE = 1e9
MIN_DEGRADATION_SCORE = 0.5  # from which a sample counts as degraded


@dataclass(frozen=True)
class ScoredBatch:
    """The quantities that the thresholds are applied to, with one row per sample.

    Attributes:
        outputs: The head's outputs.
        probabilities: The calibrated probabilities, of shape (sample_count, class_count).
        inlier_features: The result of `ClassGaussians.compute_inlier_features`.
    """

    outputs: HeadOutput
    probabilities: FloatArray
    inlier_features: FloatArray

    @property
    def predicted_labels(self) -> IndexArray:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def confidence(self) -> FloatArray:
        """The probability of the predicted class."""
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def is_degraded(self) -> BoolArray:
        return self.outputs.degradation_scores >= MIN_DEGRADATION_SCORE


@dataclass(frozen=True)
class DecisionThresholds:
    """The thresholds that decide between "match", "unsure" and "unknown" for a single sample.

    The argument `is_protected` of the methods has one entry per class, and marks human sources.

    Attributes:
        error_rate: The target for the fraction of matches that are wrong (the selective risk).
        min_achievable_error_rate: The lowest error rate at which the references support a match.
        inlier_coef: The weights that combine the inlier features into the inlier score.
        min_input_size: A smaller sample is "unknown".
        max_ood_score: A sample with a higher out-of-distribution score is "unknown".
        unknown_threshold: A sample with a lower inlier score is "unknown".
        min_inlier_score: The inlier score that a match requires.
        min_confidence: The confidence that a match requires. Above 1, nothing is matched.
        max_protected_probability: The highest total probability of the protected classes at which
            another class can be matched. Only format-1 files limit it; in others, the authorship
            test protects human work.
        prediction_set_threshold: The probability from which a class is a candidate.
        class_inlier_scores: Per class, the inlier score that a match with it requires, if that is
            above `min_inlier_score`. It is `UNMATCHABLE_SCORE` for a class that is never matched.
            Format-1 files have None.
        max_false_positive_rate: A limit on the authorship test's false-positive rate, which
            otherwise follows `error_rate`. Only the built-in attributor has this limit.
        max_symbol_rate: A text with more brackets and operators per word is "unknown". Only the
            built-in attributor has this limit.
        min_degraded_confidence: The confidence that a match of a degraded sample also requires.
            Format-1 files have None.
    """

    error_rate: float
    min_achievable_error_rate: float
    inlier_coef: FloatArray
    min_input_size: float
    max_ood_score: float
    unknown_threshold: float
    min_inlier_score: float
    min_confidence: float
    max_protected_probability: float
    prediction_set_threshold: float
    class_inlier_scores: FloatArray | None = None
    max_false_positive_rate: float | None = None
    max_symbol_rate: float | None = None
    min_degraded_confidence: float | None = None

    def compute_inlier_scores(self, batch: ScoredBatch) -> FloatArray:
        return np.asarray((batch.inlier_features * self.inlier_coef).sum(axis=1))

    def is_too_small(self, outputs: HeadOutput) -> BoolArray:
        return outputs.input_sizes < self.min_input_size

    def is_out_of_distribution(self, outputs: HeadOutput) -> BoolArray:
        return outputs.ood_scores > self.max_ood_score

    def is_rejected(self, outputs: HeadOutput) -> BoolArray:
        """Mark the samples whose size, kind or processing is unlike the references'."""
        is_rejected = self.is_too_small(outputs) | self.is_out_of_distribution(outputs)
        if outputs.mismatch_reasons is None:
            return is_rejected
        return np.asarray(is_rejected | outputs.mismatch_reasons.astype(bool))

    @property
    def unmatchable_labels(self) -> IndexArray:
        """The classes that are never matched."""
        if self.class_inlier_scores is None:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self.class_inlier_scores >= UNMATCHABLE_SCORE)

    def is_outlier(self, batch: ScoredBatch) -> BoolArray:
        return self.compute_inlier_scores(batch) < self.unknown_threshold

    def is_confident(self, batch: ScoredBatch) -> BoolArray:
        """Mark the samples that are not rejected and reach the confidence that they require."""
        is_confident = batch.confidence >= self.min_confidence
        if self.min_degraded_confidence is not None:
            is_confident &= ~batch.is_degraded | (batch.confidence >= self.min_degraded_confidence)
        return ~self.is_rejected(batch.outputs) & is_confident

    def is_human_plausible(self, batch: ScoredBatch, is_protected: BoolArray) -> BoolArray:
        """Mark the samples attributed to a model although a protected class is not ruled out."""
        protected_probabilities = batch.probabilities[:, is_protected].sum(axis=1)
        exceeds_limit = protected_probabilities > self.max_protected_probability
        return np.asarray(~is_protected[batch.predicted_labels] & exceeds_limit)

    def is_match(self, batch: ScoredBatch, is_protected: BoolArray) -> BoolArray:
        """Mark the samples that pass every threshold."""
        inlier_scores = self.compute_inlier_scores(batch)
        is_inlier = inlier_scores >= max(self.min_inlier_score, self.unknown_threshold)
        if self.class_inlier_scores is not None:
            is_inlier &= inlier_scores >= self.class_inlier_scores[batch.predicted_labels]
        return self.is_confident(batch) & is_inlier & ~self.is_human_plausible(batch, is_protected)
