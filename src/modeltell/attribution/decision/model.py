"""The decision model, which turns a head's outputs into verdicts and their reasons.

It combines probability calibration, open-set rejection, selective classification and prediction
sets for single samples. `group_verdict` applies it to groups of samples.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.families import MERGED_FAMILY_SEPARATOR
from modeltell.attribution.decision.authorship_test import (
    FALSE_NEGATIVE_RATE_FACTOR,
    FALSE_POSITIVE_RATE_FACTOR,
    WHOLE_SAMPLE_RATE_FRACTION,
    AuthorshipTest,
)
from modeltell.attribution.decision.calibration import ProbabilityCalibrator
from modeltell.attribution.decision.class_gaussians import ClassGaussians
from modeltell.attribution.decision.family_test import NO_FAMILY, FamilyTest, encode_families
from modeltell.attribution.decision.group_test import GroupNullModel
from modeltell.attribution.decision.interpolation import interpolate_unknown_classes
from modeltell.attribution.decision.threshold_fitting import (
    ScoredCalibrationData,
    fit_prediction_set_threshold,
    fit_thresholds,
)
from modeltell.attribution.decision.thresholds import (
    MAX_ERROR_PROBABILITY_FACTOR,
    DecisionThresholds,
    ScoredBatch,
)
from modeltell.attribution.predictions import CalibrationData, HeadOutput, OutOfFoldPredictions
from modeltell.attribution.reasons import (
    EMPTY_REASONS,
    OUT_OF_DISTRIBUTION_REASONS,
    TOO_SMALL_REASONS,
    Reason,
)
from modeltell.attribution.results import Attribution, Authorship, Verdict
from modeltell.corpus.sample import SampleKind

# A verdict and its reason, if it has one.
Decision = tuple[Verdict, str | None]


@dataclass(frozen=True)
class DecisionModel:
    """Gives verdicts on samples and on groups of samples.

    Attributes:
        kind: Whether the samples are texts or images.
        sources: The class names, in the order of the labels.
        protected_sources: The human sources, whose work must seldom be matched to a model.
        calibrator: Maps a head's outputs to class probabilities.
        class_gaussians: Measures how typical of a class a sample or a group is.
        thresholds: The decision rule for single samples.
        group_null_model: Supplies the thresholds for groups.
        families: The family of each source that has one.
        family_test: Establishes a family, if its error rate could be measured.
        authorship_test: Tells model from human authorship, if both are enrolled. A format-1 file
            has neither test.
    """

    kind: SampleKind
    sources: tuple[str, ...]
    protected_sources: tuple[str, ...]
    calibrator: ProbabilityCalibrator
    class_gaussians: ClassGaussians
    thresholds: DecisionThresholds
    group_null_model: GroupNullModel
    families: Mapping[str, str]
    family_test: FamilyTest | None
    authorship_test: AuthorshipTest | None

    @classmethod
    def fit(
        cls,
        data: CalibrationData,
        kind: SampleKind,
        sources: tuple[str, ...],
        protected_sources: tuple[str, ...],
        families: Mapping[str, str],
        error_rate: float,
        temperature_only: bool,
    ) -> DecisionModel:
        """Fit all components on a head's out-of-fold predictions.

        Args:
            data: The predictions for clean references, augmented references and held-out classes.
            kind: Whether the samples are texts or images.
            sources: The class names, in the order of the labels.
            protected_sources: The human sources among `sources`.
            families: The family of each source that has one.
            error_rate: The target for the fraction of matches that are wrong.
            temperature_only: Calibrate without LDA, which preserves the head's class ranking.
        """
        interleaved = data.interleave_folds()
        calibrator, (clean_probabilities, augmented_probabilities) = ProbabilityCalibrator.fit(
            interleaved.clean, interleaved.augmented, temperature_only
        )
        gaussians = ClassGaussians.fit(data.clean)

        def interpolate_classes(cluster_ids: IndexArray) -> ScoredBatch:
            outputs = interpolate_unknown_classes(data.clean, gaussians, cluster_ids)
            return _score_batch(outputs, calibrator.predict_proba(outputs), gaussians)

        interpolated = None
        if not data.held_out_classes and len(sources) > 1:
            interpolated = interpolate_classes(np.arange(len(sources)))
        scored_data = ScoredCalibrationData(
            predictions=data,
            clean=_score_batch(data.clean.outputs, clean_probabilities, gaussians),
            augmented=_score_batch(data.augmented.outputs, augmented_probabilities, gaussians),
            unknown_classes=[
                _score_held_out_classes(predictions, temperature_only)
                for predictions in interleaved.held_out_classes
            ],
            is_protected=np.isin(sources, protected_sources),
            interpolated=interpolated,
        )
        thresholds = fit_thresholds(scored_data, kind, error_rate)
        _, family_ids = encode_families([families.get(source) for source in sources])
        family_test = FamilyTest.fit(scored_data, thresholds, family_ids, kind, interpolate_classes)
        family_sets = np.zeros(clean_probabilities.shape, bool)
        if family_test:
            labels = family_test.predict_labels(
                scored_data.clean, thresholds, scored_data.is_protected
            )
            family_sets = family_test.membership.T[labels] & (labels != NO_FAMILY)[:, None]
        return cls(
            kind=kind,
            sources=sources,
            protected_sources=protected_sources,
            calibrator=calibrator,
            class_gaussians=gaussians,
            thresholds=fit_prediction_set_threshold(thresholds, scored_data, family_sets),
            group_null_model=GroupNullModel.fit(data, gaussians),
            families=families,
            family_test=family_test,
            authorship_test=AuthorshipTest.fit(data, scored_data.is_protected),
        )

    @cached_property
    def is_protected(self) -> BoolArray:
        """For each class, whether it is a protected source."""
        return np.isin(self.sources, self.protected_sources)

    @property
    def false_positive_rate(self) -> float:
        """The largest fraction of human work whose authorship may be "model" or "mixed"."""
        rate = round(FALSE_POSITIVE_RATE_FACTOR * float(self.thresholds.error_rate), 6)
        return min(rate, float(self.thresholds.max_false_positive_rate or rate))

    @cached_property
    def family_members(self) -> dict[str, tuple[str, ...]]:
        """The sources of each label of `family_test`, in the order of its labels."""
        if self.family_test is None:
            return {}
        names, _ = encode_families(list(self.families.values()))
        names += [
            MERGED_FAMILY_SEPARATOR.join(names[index] for index in pair)
            for pair in self.family_test.merged_pairs.tolist()
        ]
        return {
            name: tuple(compress(self.sources, is_member))
            for name, is_member in zip(names, self.family_test.membership.T, strict=True)
        }

    def classify_samples(
        self, ids: Sequence[str], outputs: HeadOutput, errors: Sequence[str | None]
    ) -> list[Attribution]:
        """Return one result per sample.

        Args:
            ids: The ID of each sample.
            outputs: The head's outputs. An input size of 0 marks an empty text or a blank image.
            errors: For each sample, the reason why it could not be read, or None.
        """
        probabilities = self.calibrator.predict_proba(outputs)
        batch = _score_batch(outputs, probabilities, self.class_gaussians)
        thresholds = self.thresholds
        authorships = self._decide_authorships(batch)
        # The false-positive rate covers every verdict that names a model.
        is_blocked = ~self.is_protected[batch.predicted_labels] & (authorships != "model")
        is_blocked &= self.authorship_test is not None
        is_match = thresholds.is_match(batch, self.is_protected) & ~is_blocked
        set_sizes = (probabilities >= thresholds.prediction_set_threshold).sum(axis=1)
        results = self.build_results(
            ids,
            probabilities,
            candidate_counts=np.where(is_match, 1, set_sizes).tolist(),
            decisions=self._decide_samples(batch, is_match, is_blocked),
            families=self._decide_families(batch, is_blocked),
            authorships=authorships.tolist(),
            is_rejected=thresholds.is_rejected(outputs).tolist(),
        )
        for index, (error, input_size) in enumerate(zip(errors, outputs.input_sizes, strict=True)):
            if error:
                results[index] = Attribution(id=ids[index], verdict="error", reason=error)
            elif not input_size:
                reason = EMPTY_REASONS[self.kind].value
                results[index] = Attribution(
                    id=ids[index],
                    verdict="unknown",
                    reason=reason,
                    authorship="unsure" if self.protected_sources else None,
                )
        return results

    def _decide_authorships(self, batch: ScoredBatch) -> NDArray[np.str_]:
        """Return "model", "human" or "unsure" for each sample."""
        thresholds = self.thresholds
        if self.authorship_test is None:
            return np.full(len(batch.outputs), "unsure")
        is_model, is_human = self.authorship_test.classify_samples(
            batch.outputs,
            thresholds.is_outlier(batch),
            false_positive_rate=WHOLE_SAMPLE_RATE_FRACTION * self.false_positive_rate,
            false_negative_rate=FALSE_NEGATIVE_RATE_FACTOR * self.false_positive_rate,
        )
        is_model &= batch.probabilities[:, self.is_protected].sum(axis=1) < 0.5
        is_rejected = thresholds.is_rejected(batch.outputs)
        return np.select([is_rejected, is_model, is_human], ["unsure", "model", "human"], "unsure")

    def _decide_families(self, batch: ScoredBatch, is_blocked: BoolArray) -> list[str | None]:
        if self.family_test is None:
            return [None] * len(is_blocked)
        labels = self.family_test.predict_labels(batch, self.thresholds, self.is_protected)
        names = [*self.family_members, None]  # `NO_FAMILY` selects the last entry.
        return [names[label] for label in np.where(is_blocked, NO_FAMILY, labels).tolist()]

    def _decide_samples(
        self, batch: ScoredBatch, is_match: BoolArray, is_blocked: BoolArray
    ) -> list[Decision]:
        """Return, for each sample, the decision of the first rule that applies to it."""
        thresholds, sample_count = self.thresholds, len(is_match)
        is_ambiguous = batch.confidence < 1 - MAX_ERROR_PROBABILITY_FACTOR * thresholds.error_rate
        is_single_source = np.full(sample_count, len(self.sources) == 1)
        is_unsupported = np.full(sample_count, thresholds.min_confidence > 1)
        is_unmatchable = np.isin(batch.predicted_labels, thresholds.unmatchable_labels)
        is_out_of_distribution = thresholds.is_out_of_distribution(batch.outputs)
        is_human_plausible = thresholds.is_human_plausible(batch, self.is_protected) | is_blocked
        too_small_decision: Decision = ("unknown", TOO_SMALL_REASONS[self.kind])
        rules: list[tuple[BoolArray, Decision]] = [
            (is_match, ("match", None)),
            (thresholds.is_too_small(batch.outputs), too_small_decision),
            (is_out_of_distribution, ("unknown", OUT_OF_DISTRIBUTION_REASONS[self.kind])),
            (thresholds.is_outlier(batch), ("unknown", Reason.OUTLIER)),
            (is_single_source, ("unsure", Reason.SINGLE_SOURCE)),
            (is_ambiguous, ("unsure", None)),
            (is_unsupported, ("unsure", Reason.ERROR_RATE_UNSUPPORTED)),
            (is_human_plausible, ("unsure", Reason.HUMAN_PLAUSIBLE)),
            (is_unmatchable, ("unsure", Reason.SOURCE_UNSUPPORTED)),
            (thresholds.is_confident(batch), ("unsure", Reason.UNKNOWN_CLASS_PLAUSIBLE)),
            (~is_match, ("unsure", None)),
        ]
        masks, decisions = zip(*rules, strict=True)
        sample_decisions = [decisions[index] for index in np.argmax(masks, axis=0).tolist()]
        if (mismatch_reasons := batch.outputs.mismatch_reasons) is None:
            return sample_decisions
        return [
            ("unknown", reason) if reason and decision != too_small_decision else decision
            for reason, decision in zip(mismatch_reasons, sample_decisions, strict=True)
        ]

    def build_results(
        self,
        ids: Sequence[str],
        probabilities: FloatArray,
        candidate_counts: Sequence[int],
        decisions: Sequence[Decision],
        families: Sequence[str | None] | None = None,
        authorships: Sequence[Authorship] | None = None,
        is_rejected: Sequence[bool] | None = None,
    ) -> list[Attribution]:
        """Return one result per row of `probabilities`, with the sources in descending order.

        A match implies its source's family and authorship. For the other verdicts, these come from
        `families`, whose entries are keys of `family_members`, and from `authorships`. `any_model`
        is None where `is_rejected` is true, which by default is for the verdict "unknown".
        """
        order = np.argsort(-probabilities, axis=1, kind="stable")
        ranked_sources = np.array(self.sources, object)[order].tolist()
        ranked_probabilities = np.take_along_axis(probabilities, order, axis=1).tolist()
        any_model = np.minimum(probabilities[:, ~self.is_protected].sum(axis=1), 1).tolist()
        false_positive_rate = self.false_positive_rate
        results = []
        for row, (result_id, (verdict, reason)) in enumerate(zip(ids, decisions, strict=True)):
            sources = ranked_sources[row]
            candidates = tuple(sources[: max(1, candidate_counts[row])])
            family = None
            if verdict == "match":
                family = self.families.get(sources[0])
            elif verdict == "unsure" and families and (family := families[row]):
                members = self.family_members[family]
                candidates = tuple(source for source in sources if source in members)

            authorship: Authorship | None = None
            has_any_model = False
            if self.protected_sources:
                authorship = authorships[row] if authorships else "unsure"
                if verdict == "match":
                    authorship = "human" if sources[0] in self.protected_sources else "model"
                has_any_model = not (is_rejected[row] if is_rejected else verdict == "unknown")
            results.append(
                Attribution(
                    id=result_id,
                    verdict=verdict,
                    source=sources[0],
                    candidates=candidates,
                    probabilities=dict(zip(sources, ranked_probabilities[row], strict=True)),
                    reason=None if reason is None else str(reason),
                    any_model=any_model[row] if has_any_model else None,
                    family=family,
                    authorship=authorship,
                    false_positive_rate=false_positive_rate if authorship == "model" else None,
                )
            )
        return results


def _score_batch(
    outputs: HeadOutput, probabilities: FloatArray, gaussians: ClassGaussians
) -> ScoredBatch:
    return ScoredBatch(
        outputs=outputs,
        probabilities=probabilities,
        inlier_features=gaussians.compute_inlier_features(outputs, probabilities),
    )


def _score_held_out_classes(
    predictions: OutOfFoldPredictions, temperature_only: bool
) -> ScoredBatch:
    """Score the samples of the held-out classes with components fitted on the other classes."""
    is_known = predictions.labels >= 0
    known_predictions, unknown_outputs = predictions[is_known], predictions.outputs[~is_known]
    calibrator, _ = ProbabilityCalibrator.fit(known_predictions, temperature_only=temperature_only)
    probabilities = calibrator.predict_proba(unknown_outputs)
    return _score_batch(unknown_outputs, probabilities, ClassGaussians.fit(known_predictions))
