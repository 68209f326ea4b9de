"""Mixture components for sources that are not enrolled, found in the space of the head's scores.

Every source is a multivariate Student-t distribution over the whitened score features. Those of the
enrolled sources are fixed. Further components, with free locations, are added one at a time for as
long as each raises the log-likelihood by more than a penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.decision.class_gaussians import ClassGaussians
from modeltell.attribution.mixture.shares import PROBABILITY_FLOOR, fit_mixture_weights

DEGREES_OF_FREEDOM = 10
DENSITY_CLASS_COUNT = 3  # The less probable classes add little to a sample's density.
MAX_LOG_RATIO = 15
MAX_COMPONENT_COUNT = 8
MIN_COMPONENT_SIZE = 5
# The penalty is that of the Bayesian information criterion, plus this much per sample. A component
# gains that on enrolled sources too, whose scores do not follow the t distribution exactly.
PENALTY_PER_SAMPLE = 0.1
# Samples of an unenrolled source are seldom matched, so a component with more matches is enrolled.
MAX_MATCH_FRACTION = 0.4

SEED_CANDIDATE_COUNT = 100
SEED_COUNT = 3
SEED_WEIGHT = 0.2
MAX_SEED_RATIO = 20
ITERATION_COUNT = 25


@dataclass(frozen=True)
class ScoreSpace:
    """Samples in the whitened score space.

    Attributes:
        points: The whitened score features, in units of the pooled standard deviations.
        known_log_densities: The log of the sum of the enrolled sources' densities at each point.
        known_likelihoods: Each source's part of that sum, from the calibrated probabilities.
    """

    points: FloatArray
    known_log_densities: FloatArray
    known_likelihoods: FloatArray

    @classmethod
    def from_scores(
        cls,
        gaussians: ClassGaussians,
        features: FloatArray,
        probabilities: FloatArray,
        is_degraded: BoolArray,
    ) -> "ScoreSpace":
        """Build the space from the samples' score features and calibrated probabilities.

        A sample that `is_degraded` is far from every source, so it gets an infinite known density.
        """
        dimension = features.shape[1]
        pooled_stds = np.sqrt((gaussians.stds**2).mean(axis=0))
        log_densities = [
            _compute_log_kernel(
                gaussians.compute_mahalanobis(features, labels) * dimension, dimension
            )
            - np.log(gaussians.stds[labels] / pooled_stds).sum(axis=1)
            for labels in np.argsort(-probabilities, axis=1).T[:DENSITY_CLASS_COUNT]
        ]
        return cls(
            points=features @ gaussians.whitening_matrix / pooled_stds,
            known_log_densities=np.where(is_degraded, np.inf, np.logaddexp.reduce(log_densities)),
            known_likelihoods=probabilities + PROBABILITY_FLOOR,
        )

    def __getitem__(self, rows: IndexArray) -> "ScoreSpace":
        return ScoreSpace(
            self.points[rows], self.known_log_densities[rows], self.known_likelihoods[rows]
        )

    def compute_squared_distances(self, locations: FloatArray) -> FloatArray:
        """Return an array of shape (sample_count, location_count)."""
        products = self.points @ locations.T
        distances = self._squared_norms[:, None] - 2 * products + np.vecdot(locations, locations)
        return np.asarray(np.maximum(distances, 0))

    def compute_ratios(self, locations: FloatArray) -> FloatArray:
        """Return the density of a component at each location, relative to the known density."""
        distances = self.compute_squared_distances(locations)
        log_ratios = _compute_log_kernel(distances, self.points.shape[1])
        log_ratios -= self.known_log_densities[:, None]
        return np.asarray(np.exp(np.clip(log_ratios, -MAX_LOG_RATIO, MAX_LOG_RATIO)))

    def compute_likelihoods(self, locations: FloatArray) -> FloatArray:
        """Return one column per enrolled source, and then one per location."""
        return np.column_stack([self.known_likelihoods, self.compute_ratios(locations)])

    @cached_property
    def _squared_norms(self) -> FloatArray:
        return np.asarray(np.vecdot(self.points, self.points))


def find_unknown_components(space: ScoreSpace, is_match: BoolArray) -> FloatArray:
    """Return the locations of the unenrolled components, of shape (component_count, dimension).

    `is_match` marks the samples that the attributor matches to an enrolled source.
    """
    sample_count, dimension = space.points.shape
    penalty = dimension / 2 * np.log(sample_count) + PENALTY_PER_SAMPLE * sample_count
    locations: FloatArray = np.zeros((0, dimension))
    likelihoods = space.compute_likelihoods(locations)
    weights = fit_mixture_weights(likelihoods)
    while len(locations) < MAX_COMPONENT_COUNT:
        densities = likelihoods @ weights
        fits = [
            _fit_components(space, np.vstack([locations, seed]), weights)
            for seed in _select_seeds(space, densities)
        ]
        log_likelihood, new_locations, new_weights = max(fits, key=lambda fit: fit[0])
        sizes = new_weights[-len(new_locations) :] * sample_count
        gain = log_likelihood - np.log(densities).sum()
        if sizes.min() < MIN_COMPONENT_SIZE or gain < penalty:
            break
        locations, weights = new_locations, new_weights
        likelihoods = space.compute_likelihoods(locations)
    responsibilities = (likelihoods * weights / (likelihoods @ weights)[:, None]).T
    member_weights = responsibilities[len(weights) - len(locations) :]
    is_unenrolled = member_weights @ is_match <= MAX_MATCH_FRACTION * member_weights.sum(axis=1)
    return np.asarray(locations[is_unenrolled])


def _compute_log_kernel(squared_distances: FloatArray, dimension: int) -> FloatArray:
    exponent = -(DEGREES_OF_FREEDOM + dimension) / 2
    return np.asarray(exponent * np.log1p(squared_distances / DEGREES_OF_FREEDOM))


def _select_seeds(space: ScoreSpace, densities: FloatArray) -> FloatArray:
    """Return the points at which a new component would raise the likelihood most."""
    candidates = np.random.default_rng(0).permutation(space.points)[:SEED_CANDIDATE_COUNT]
    ratios = np.minimum(space.compute_ratios(candidates) / densities[:, None], MAX_SEED_RATIO)
    gains = np.log(1 - SEED_WEIGHT + SEED_WEIGHT * ratios).sum(axis=0)
    return np.asarray(candidates[np.argsort(-gains)[:SEED_COUNT]])


def _fit_components(
    space: ScoreSpace, locations: FloatArray, previous_weights: FloatArray
) -> tuple[float, FloatArray, FloatArray]:
    """Run EM with a new last component, and return the log-likelihood, locations and weights."""
    weights = np.append(previous_weights * (1 - SEED_WEIGHT), SEED_WEIGHT)
    for _ in range(ITERATION_COUNT):
        joint = space.compute_likelihoods(locations) * weights
        responsibilities = joint / joint.sum(axis=1, keepdims=True)
        weights = responsibilities.mean(axis=0)
        scales = DEGREES_OF_FREEDOM + space.compute_squared_distances(locations)
        point_weights = responsibilities[:, -len(locations) :] / scales + 1e-30
        locations = point_weights.T @ space.points / point_weights.sum(axis=0)[:, None]
    return float(np.log(space.compute_likelihoods(locations) @ weights).sum()), locations, weights
