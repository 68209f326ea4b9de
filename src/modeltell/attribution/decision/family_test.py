"""Selective classification at the level of families, for samples whose source remains open.

A label is a family, or two families that the references cannot separate. Each sample's candidate
label is its most probable family, or the merged label if only that is probable enough. A logistic
score of the label's probability and the inlier features decides whether the label is established.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.decision.class_gaussians import MIN_ERROR_PROBABILITY
from modeltell.attribution.decision.risk_control import (
    LOWEST_SCORE,
    compute_upper_weighted_quantile,
    find_risk_controlled_threshold,
    limit_empirical_risk,
)
from modeltell.attribution.decision.threshold_fitting import (
    UNKNOWN_CLASS_MATCH_RATE_FACTOR,
    ScoredCalibrationData,
    compute_inlier_floor,
)
from modeltell.attribution.decision.thresholds import (
    MAX_ERROR_PROBABILITY_FACTOR,
    DecisionThresholds,
    ScoredBatch,
)
from modeltell.attribution.predictions import OutOfFoldPredictions
from modeltell.corpus.sample import SampleKind
from modeltell.numerics.logistic import fit_logistic_coef
from modeltell.numerics.preprocessing import sigmoid

NO_FAMILY = -1
# Two families are merged if their references give the other one this fraction, on average, of the
# probability that they give their own.
MIN_MERGE_CONFUSION = 0.4
# No family is established if its probability of an error exceeds this multiple of the error rate.
MAX_FAMILY_ERROR_PROBABILITY_FACTOR = 7
MIN_FAMILY_PROBABILITY = 0.5
# The rate at which models of no enrolled family may get one, as a multiple of the error rate. It is
# measured on held-out classes if this many have no relative.
UNRELATED_SOURCE_RATE_FACTOR = 1.8
MIN_UNRELATED_CLASS_COUNT = 2
FULL_INPUT_SIZE = 200  # in words or pixels
MAX_EXCERPT_SIZE = 150  # Few excerpts have more words.
ANY_SIZE = 1e9
# The features are the negative log probability of an error, whether the label is merged, the log
# size of a small sample, and the four inlier features.
ACCEPTANCE_COEF_PRIOR = np.array([1, -0.5, 0, 0.1, 0.5, 0, 0.1])
MIN_ACCEPTANCE_COEF = np.array([0.8, -3, 0, 0, 0.3, -0.2, 0])


@dataclass(frozen=True)
class FamilyCandidates:
    """Each sample's candidate label, and the evidence for it.

    Attributes:
        labels: The index of each sample's label.
        features: The input of the acceptance score, of shape (sample_count, 7).
        is_eligible: Whether the sample passes every check other than the acceptance score.
    """

    labels: IndexArray
    features: FloatArray
    is_eligible: BoolArray

    def compute_scores(self, coef: FloatArray) -> FloatArray:
        """Return the acceptance scores, which are `LOWEST_SCORE` for ineligible samples."""
        return np.where(self.is_eligible, sigmoid(np.vecdot(self.features, coef)), LOWEST_SCORE)


@dataclass(frozen=True)
class FamilyTest:
    """The family labels, and the thresholds that establish one.

    Attributes:
        family_ids: Each class's index among the families, or `NO_FAMILY`.
        merged_pairs: The families of each merged label, of shape (pair_count, 2).
        acceptance_coef: The weights of the features in the acceptance score.
        min_acceptance: The acceptance score, from 0 to 1, that a label requires.
        min_augmented_acceptance: The acceptance score that the augmented copies call for.
        max_augmented_size: The input size up to which that applies. The copies of a text are
            excerpts, which say nothing about longer texts.
        min_inlier_score: The inlier score that a label requires.
    """

    family_ids: IndexArray
    merged_pairs: IndexArray
    acceptance_coef: FloatArray
    min_acceptance: float
    min_augmented_acceptance: float
    max_augmented_size: float
    min_inlier_score: float

    @classmethod
    def fit(
        cls,
        data: ScoredCalibrationData,
        thresholds: DecisionThresholds,
        family_ids: IndexArray,
        kind: SampleKind,
        interpolate_classes: Callable[[IndexArray], ScoredBatch],
    ) -> FamilyTest | None:
        """Fit the test, so that matches and families together have the error rate of a match.

        Args:
            data: The out-of-fold predictions.
            thresholds: The thresholds of a match.
            family_ids: Each class's index among the families, or `NO_FAMILY`.
            kind: Whether the samples are texts or images.
            interpolate_classes: Returns simulated rows that lie between classes with different IDs.

        Returns:
            The test, or None if no class could be held out, or if the references show no model
            outside a family, so that it could not be told from any other.
        """
        model_family_ids = np.unique(family_ids[~data.is_protected])
        if not data.unknown_classes or len(model_family_ids) < 2:
            return None
        test = cls(
            family_ids=family_ids,
            merged_pairs=_find_inseparable_pairs(data, family_ids),
            acceptance_coef=ACCEPTANCE_COEF_PRIOR,
            min_acceptance=0,
            min_augmented_acceptance=0,
            max_augmented_size=MAX_EXCERPT_SIZE if kind == "text" else ANY_SIZE,
            min_inlier_score=max(
                compute_inlier_floor(data, thresholds.inlier_coef), thresholds.unknown_threshold
            ),
        )
        predictions = data.predictions
        clean = test._judge_rows(data, data.clean, predictions.clean, thresholds)
        augmented = test._judge_rows(data, data.augmented, predictions.augmented, thresholds)
        unknown = [
            test._judge_rows(data, batch, split, thresholds)
            for batch, split in zip(data.unknown_classes, predictions.held_out_classes, strict=True)
        ]
        coef = fit_logistic_coef(
            np.vstack([rows.select_features(is_correct=True) for rows in (clean, augmented)]),
            np.vstack(
                [rows.select_features(is_correct=False) for rows in (clean, augmented, *unknown)]
            ),
            ACCEPTANCE_COEF_PRIOR,
            MIN_ACCEPTANCE_COEF,
        )

        error_rate = thresholds.error_rate
        wrong_unknown_scores = [
            np.where(rows.is_correct, LOWEST_SCORE, rows.candidates.compute_scores(coef))
            for rows in unknown
        ]
        unrelated_scores = test._score_unrelated_sources(
            data, thresholds, unknown, coef, interpolate_classes
        )
        min_acceptance = max(
            compute_upper_weighted_quantile(
                unrelated_scores,
                np.ones(len(unrelated_scores)),
                UNRELATED_SOURCE_RATE_FACTOR * error_rate,
            ),
            find_risk_controlled_threshold(*clean.select_accepted(coef), error_rate),
            compute_upper_weighted_quantile(
                np.concatenate(wrong_unknown_scores),
                data.unknown_sample_weights,
                UNKNOWN_CLASS_MATCH_RATE_FACTOR * error_rate,
            ),
        )
        return replace(
            test,
            acceptance_coef=coef,
            min_acceptance=min_acceptance,
            min_augmented_acceptance=limit_empirical_risk(
                *augmented.select_accepted(coef), error_rate
            ),
        )

    @cached_property
    def membership(self) -> BoolArray:
        """Whether each class belongs to each label. The merged labels follow the families."""
        is_in_family = self.family_ids[:, None] == np.arange(self.family_ids.max() + 1)
        return np.hstack([is_in_family, is_in_family[:, self.merged_pairs].any(axis=2)])

    def predict_labels(
        self, batch: ScoredBatch, thresholds: DecisionThresholds, is_protected: BoolArray
    ) -> IndexArray:
        """Return each sample's established column of `membership`, or `NO_FAMILY`."""
        candidates = self._find_candidates(batch, thresholds, is_protected, self.membership)
        scores = candidates.compute_scores(self.acceptance_coef)
        is_established = scores >= self.min_acceptance
        is_established &= (scores >= self.min_augmented_acceptance) | (
            batch.outputs.input_sizes > self.max_augmented_size
        )
        return np.where(is_established, candidates.labels, NO_FAMILY)

    def _find_candidates(
        self,
        batch: ScoredBatch,
        thresholds: DecisionThresholds,
        is_protected: BoolArray,
        membership: BoolArray,
    ) -> FamilyCandidates:
        error_rate, rows = thresholds.error_rate, np.arange(len(batch.probabilities))
        probabilities = np.einsum("nj,jk->nk", batch.probabilities, membership.astype(np.float64))
        is_merged = np.arange(membership.shape[1]) > self.family_ids.max()
        error_factors = np.where(
            is_merged, MAX_ERROR_PROBABILITY_FACTOR, MAX_FAMILY_ERROR_PROBABILITY_FACTOR
        )
        min_probabilities = np.maximum(1 - error_factors * error_rate, MIN_FAMILY_PROBABILITY)
        # The label must include the most probable source, which heads the candidates.
        is_probable = (probabilities > min_probabilities) & membership[batch.predicted_labels]
        labels = is_probable.argmax(axis=1)
        error_probabilities = np.maximum(1 - probabilities[rows, labels], MIN_ERROR_PROBABILITY)
        size_fractions = np.minimum((batch.outputs.input_sizes + 1) / FULL_INPUT_SIZE, 1)
        return FamilyCandidates(
            labels=labels,
            features=np.column_stack(
                [
                    -np.log(error_probabilities),
                    is_merged[labels],
                    np.log(size_fractions),
                    batch.inlier_features,
                ]
            ),
            is_eligible=is_probable[rows, labels]
            & ~thresholds.is_rejected(batch.outputs)
            & ~thresholds.is_human_plausible(batch, is_protected)
            & (thresholds.compute_inlier_scores(batch) >= self.min_inlier_score),
        )

    def _score_unrelated_sources(
        self,
        data: ScoredCalibrationData,
        thresholds: DecisionThresholds,
        unknown: list[_JudgedRows],
        coef: FloatArray,
        interpolate_classes: Callable[[IndexArray], ScoredBatch],
    ) -> FloatArray:
        """Return the acceptance scores of samples from models of no enrolled family.

        These are the held-out models without a relative among the known classes. If there are too
        few, samples are simulated between the families instead.
        """
        labels = data.unknown_labels
        has_relative = np.concatenate(
            [
                np.isin(
                    self.family_ids[split.global_labels[split.labels < 0]],
                    self.family_ids[split.known_global_labels],
                )
                for split in data.predictions.held_out_classes
            ]
        )
        is_unrelated = ~data.is_protected[labels] & (
            ~has_relative | (self.family_ids[labels] == NO_FAMILY)
        )
        if len(np.unique(labels[is_unrelated])) >= MIN_UNRELATED_CLASS_COUNT:
            scores = np.concatenate([rows.candidates.compute_scores(coef) for rows in unknown])
            return np.asarray(scores[is_unrelated])
        batch = interpolate_classes(self.family_ids)
        candidates = self._find_candidates(batch, thresholds, data.is_protected, self.membership)
        return candidates.compute_scores(coef)

    def _judge_rows(
        self,
        data: ScoredCalibrationData,
        batch: ScoredBatch,
        predictions: OutOfFoldPredictions,
        thresholds: DecisionThresholds,
    ) -> _JudgedRows:
        """Compare the candidates for `batch` with the true classes.

        If `predictions` leave classes out, `batch` holds the rows of those classes.
        """
        is_known = predictions.labels >= 0
        known_classes = np.arange(len(self.family_ids))
        if not is_known.all():
            known_classes = predictions.known_global_labels
            predictions = predictions[~is_known]
        is_protected = data.is_protected[known_classes]
        candidates = self._find_candidates(
            batch, thresholds, is_protected, self.membership[known_classes]
        )
        return _JudgedRows(
            candidates=candidates,
            is_correct=self.membership[predictions.global_labels, candidates.labels],
            sample_weights=predictions.sample_weights,
        )


@dataclass(frozen=True)
class _JudgedRows:
    """Candidate labels for out-of-fold rows, and whether each includes the row's true class."""

    candidates: FamilyCandidates
    is_correct: BoolArray
    sample_weights: FloatArray

    def select_features(self, is_correct: bool) -> FloatArray:
        row_mask = self.candidates.is_eligible & (self.is_correct == is_correct)
        return np.asarray(self.candidates.features[row_mask])

    def select_accepted(self, coef: FloatArray) -> tuple[FloatArray, BoolArray, FloatArray]:
        """Return the acceptance scores, correctness and weights of the eligible rows."""
        row_mask = self.candidates.is_eligible
        scores = self.candidates.compute_scores(coef)
        return scores[row_mask], self.is_correct[row_mask], self.sample_weights[row_mask]


def encode_families(families: Sequence[str | None]) -> tuple[list[str], IndexArray]:
    """Return the sorted family names, and the index of each of `families` or `NO_FAMILY`."""
    names = sorted({family for family in families if family})
    return names, np.array([names.index(family) if family else NO_FAMILY for family in families])


def _find_inseparable_pairs(data: ScoredCalibrationData, family_ids: IndexArray) -> IndexArray:
    """Pair the families greedily, the most confused first. A pair never covers every family."""
    predictions = data.predictions.clean
    family_count = family_ids.max() + 1
    membership = (family_ids[:, None] == np.arange(family_count)).astype(np.float64)
    row_weights = membership[predictions.labels] * predictions.sample_weights[:, None]
    confusion = row_weights.T @ data.clean.probabilities @ membership
    ratios = confusion / (np.diag(confusion)[:, None] + 1e-12)
    ratios = (ratios + ratios.T) / 2
    candidate_pairs = combinations(range(family_count), 2) if family_count > 2 else ()
    pairs: list[tuple[int, int]] = []
    for pair in sorted(
        (pair for pair in candidate_pairs if ratios[pair] >= MIN_MERGE_CONFUSION),
        key=lambda pair: -ratios[pair],
    ):
        if not any(set(pair) & set(merged_pair) for merged_pair in pairs):
            pairs.append(pair)
    return np.array(pairs, np.intp).reshape(-1, 2)
