"""Hypothesis tests on the mean score features of a group of samples from one source.

The test statistic is the nonconformity of the group's mean with a class. Its null distribution for
any group size is bootstrapped from the references' out-of-fold residuals. Distances are in the unit
of `ClassGaussians.compute_mahalanobis`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.decision.class_gaussians import ClassGaussians, stack_score_features
from modeltell.attribution.predictions import CalibrationData, OutOfFoldPredictions
from modeltell.numerics.preprocessing import softmax

# New prompts shift all samples of a group alike, so this variance does not decrease with its size.
PROMPT_SHIFT_VARIANCE = 1 / 60
# A group on a single topic can lie this many standard deviations further out, along one axis, than
# a group with mixed topics.
TOPIC_SHIFT_STDS = 4
LOW_TARGET_SCORE_PENALTY = 0.4
MIN_REFERENCES_FOR_MATCH = 10

MAX_RESIDUAL_COUNT = 2000
BOOTSTRAP_RESAMPLE_COUNT = 1500
MAX_RESAMPLE_SIZE = 100

NULL_TAIL_ERROR_RATE_DIVISOR = 10
UNKNOWN_CLASS_MATCH_RATE_FACTOR = 2  # times the error rate
MAX_UNKNOWN_CLASS_TAIL_PROBABILITY = 0.25
# The lower bound of the acceptance threshold is this quantile of the null distribution. The level
# is reduced in proportion for smaller groups and for classes with fewer references.
ACCEPT_FLOOR_QUANTILE = 0.6
ACCEPT_FLOOR_FULL_GROUP_SIZE = 20
ACCEPT_FLOOR_FULL_REFERENCE_COUNT = 60

# The Student-t likelihood has heavier tails for small groups, whose means are less Gaussian.
BASE_DEGREES_OF_FREEDOM = 10
DEGREES_OF_FREEDOM_PER_SAMPLE = 5


@dataclass(frozen=True)
class GroupThresholds:
    """Thresholds on the nonconformity, for one group size and one class.

    Attributes:
        reject: Above this, the class is rejected. It is `topic_shift` plus a margin for groups on a
            single topic.
        topic_shift: An upper quantile of the null distribution, for groups whose topics vary as
            those of the references do.
        accept: Up to this, a match is allowed. Groups from unknown classes are seldom below it.
    """

    reject: float
    topic_shift: float
    accept: float


@dataclass(frozen=True)
class GroupNullModel:
    """The data from which the thresholds for any group size are bootstrapped.

    Attributes:
        residuals: One row for each of up to `MAX_RESIDUAL_COUNT` references: its standardized
            residuals, followed by its target z-score.
        unknown_class_distances: For each held-out class, the nonconformity of its mean with the
            nearest remaining class.
    """

    residuals: FloatArray
    unknown_class_distances: FloatArray

    @classmethod
    def fit(cls, data: CalibrationData, gaussians: ClassGaussians) -> GroupNullModel:
        """Collect the residuals of `data.clean`, on which `gaussians` was fitted."""
        features, labels = stack_score_features(data.clean.outputs), data.clean.labels
        residuals = np.column_stack(
            [
                gaussians.standardize_residuals(features, labels),
                gaussians.compute_target_z_scores(features, labels),
            ]
        )
        # In-sample residuals are smaller than those of new samples.
        parameter_count = residuals.shape[1] + data.clean.class_count
        optimism_correction = np.sqrt(1 + 2 * parameter_count / len(residuals))
        subsample = np.random.default_rng(0).permutation(residuals)[:MAX_RESIDUAL_COUNT]
        distances = [
            distance
            for predictions in data.held_out_classes
            for distance in _compute_unknown_class_distances(predictions)
        ]
        return cls(
            residuals=(subsample * optimism_correction).astype(np.float32),
            unknown_class_distances=np.array(distances),
        )

    def get_thresholds(
        self, group_size: int, reference_count: float, error_rate: float
    ) -> GroupThresholds:
        """Return the thresholds for a class with `reference_count` references, and cache them."""
        key = group_size, reference_count, error_rate
        if key not in self._threshold_cache:
            self._threshold_cache[key] = self._bootstrap_thresholds(*key)
        return self._threshold_cache[key]

    @cached_property
    def _threshold_cache(self) -> dict[tuple[int, float, float], GroupThresholds]:
        return {}

    def _bootstrap_thresholds(
        self, group_size: int, reference_count: float, error_rate: float
    ) -> GroupThresholds:
        scaled_means = _bootstrap_scaled_means(self.residuals, group_size)
        residual_means, target_z_scores = scaled_means[:, :-1], scaled_means[:, -1]
        null_statistics = _compute_nonconformity((residual_means**2).mean(axis=1), target_z_scores)
        null_statistics *= compute_group_mean_variance(group_size, reference_count)

        # No threshold excludes a near copy of a known class, so large groups always get a floor.
        floor_level = (
            ACCEPT_FLOOR_QUANTILE
            * min(1, group_size / ACCEPT_FLOOR_FULL_GROUP_SIZE)
            * min(1, reference_count / ACCEPT_FLOOR_FULL_REFERENCE_COUNT)
        )
        # A new unknown class may be closer than the few held-out ones, so there is also a ceiling.
        held_out_count = len(self.unknown_class_distances)
        tail_probability = min(MAX_UNKNOWN_CLASS_TAIL_PROBABILITY, 2 / (held_out_count + 1))
        ceiling_level = 1 - max(error_rate, tail_probability)
        topic_shift_level = 1 - error_rate / NULL_TAIL_ERROR_RATE_DIVISOR
        accept_ceiling, topic_shift, accept_floor = np.quantile(
            null_statistics, [ceiling_level, topic_shift_level, floor_level]
        )

        accept = accept_floor
        if held_out_count:
            unknown_class_quantile = np.quantile(
                self._simulate_unknown_class_distances(scaled_means, group_size, reference_count),
                min(1, UNKNOWN_CLASS_MATCH_RATE_FACTOR * error_rate),
            )
            accept = min(max(unknown_class_quantile, accept_floor), accept_ceiling)
        return GroupThresholds(
            reject=topic_shift + TOPIC_SHIFT_STDS**2 / residual_means.shape[1],
            topic_shift=topic_shift,
            accept=accept,
        )

    def _simulate_unknown_class_distances(
        self, scaled_means: FloatArray, group_size: int, reference_count: float
    ) -> FloatArray:
        """Return the mean squared residuals of simulated groups from unknown classes.

        Each is sampling noise plus the offset of a held-out class, with random signs per feature.
        """
        offsets = np.sqrt(np.resize(self.unknown_class_distances, BOOTSTRAP_RESAMPLE_COUNT))
        signs = np.random.default_rng(1).choice([-1, 1], scaled_means.shape)
        noise = scaled_means * np.sqrt(1 / group_size + 1 / reference_count)
        return np.asarray(((noise + offsets[:, None] * signs) ** 2).mean(axis=1))


def compute_group_mean_variance(group_size: int, reference_count: float | FloatArray) -> FloatArray:
    """Return the variance of a group's mean around the estimated class mean.

    The unit is the variance of a single sample.
    """
    return np.asarray(1 / group_size + 1 / reference_count + PROMPT_SHIFT_VARIANCE)


def compute_group_posterior(
    gaussians: ClassGaussians, group_mean: FloatArray, group_size: int
) -> tuple[FloatArray, FloatArray]:
    """Compare the mean score features of a group with every class.

    The posterior has a uniform prior and a multivariate Student-t likelihood, which is tempered by
    the exponent `group_size / (group_size + 1)`.

    Returns:
        The nonconformity with each class, and the posterior probability of each class.
    """
    labels: IndexArray = np.arange(len(gaussians.means))
    dimension = len(group_mean)
    distances = gaussians.compute_mahalanobis(group_mean, labels)
    variances = compute_group_mean_variance(group_size, gaussians.class_counts / 2)
    degrees_of_freedom = BASE_DEGREES_OF_FREEDOM + DEGREES_OF_FREEDOM_PER_SAMPLE * group_size
    exponent = -(degrees_of_freedom + dimension) / 2
    log_likelihoods = exponent * np.log1p(distances * dimension / variances / degrees_of_freedom)
    log_likelihoods -= np.log(gaussians.stds).sum(axis=1) + dimension / 2 * np.log(variances)
    nonconformity = _compute_nonconformity(
        distances, gaussians.compute_target_z_scores(group_mean, labels)
    )
    return nonconformity, softmax(log_likelihoods * group_size / (group_size + 1))


def _compute_nonconformity(distances: FloatArray, target_z_scores: FloatArray) -> FloatArray:
    """Add a penalty for a negative target z-score, the main sign of an unknown class."""
    return np.asarray(distances + LOW_TARGET_SCORE_PENALTY * np.minimum(target_z_scores, 0) ** 2)


def _bootstrap_scaled_means(residuals: FloatArray, group_size: int) -> FloatArray:
    """Return the means of bootstrap resamples, scaled to the variance of a single row.

    The distribution of the scaled mean converges, so the resample size is capped.
    """
    resample_size = min(group_size, MAX_RESAMPLE_SIZE)
    draw_counts = np.random.default_rng(0).multinomial(
        resample_size, [1 / len(residuals)] * len(residuals), BOOTSTRAP_RESAMPLE_COUNT
    )
    return np.asarray(draw_counts.astype(np.float32) @ residuals / np.sqrt(resample_size))


def _compute_unknown_class_distances(predictions: OutOfFoldPredictions) -> list[float]:
    """Return each held-out class's smallest nonconformity, less its expected sampling noise."""
    is_known = predictions.labels >= 0
    gaussians = ClassGaussians.fit(predictions[is_known])
    distances = []
    for global_label in np.unique(predictions.global_labels[~is_known]):
        class_outputs = predictions.outputs[predictions.global_labels == global_label]
        features = stack_score_features(class_outputs)
        nonconformity, _ = compute_group_posterior(gaussians, features.mean(axis=0), len(features))
        nearest_label = nonconformity.argmin()
        sampling_variance = 1 / len(features) + 1 / max(gaussians.class_counts[nearest_label], 1)
        distances.append(max(0, float(nonconformity[nearest_label] - sampling_variance)))
    return distances
