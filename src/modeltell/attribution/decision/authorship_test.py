"""The test of model against human authorship, at a stated false-positive rate.

A linear discriminant maps a head's scores to one score, which is higher for model output. A sample
is attributed to one side if that score rules out the other side and is plausible for its own. The
score does not depend on a text's layout.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.decision.class_gaussians import stack_score_features
from modeltell.attribution.decision.null_distribution import NullDistribution
from modeltell.attribution.predictions import CalibrationData, HeadOutput
from modeltell.numerics.logistic import fit_logistic_coef

# The rate at which human work is called "model" or "mixed", as a multiple of the error rate.
FALSE_POSITIVE_RATE_FACTOR = 0.2
# The rate at which model output is called "human", as a multiple of the false-positive rate.
FALSE_NEGATIVE_RATE_FACTOR = 2.5
# The test of the entire sample spends this fraction of the false-positive rate. The search for
# model-written passages needs the rest.
WHOLE_SAMPLE_RATE_FRACTION = 0.9
# A sample that is implausible for both sides is assigned to neither. The limit is stricter for a
# sample that is unlike every known source.
MIN_PLAUSIBLE_P_VALUE = 1e-3
MIN_PLAUSIBLE_OUTLIER_P_VALUE = 0.05
MAX_LOG_RATIO = 4
PRIOR_COEF = 2  # per standard deviation of the scores, for the column of a protected source
DISCRIMINANT_PENALTY = 1e-3


@dataclass(frozen=True)
class AuthorshipRule:
    """The weights of `stack_score_features` in the authorship score."""

    coef: FloatArray

    def compute_scores(self, outputs: HeadOutput) -> FloatArray:
        return np.asarray(np.vecdot(stack_score_features(outputs), self.coef))


@dataclass(frozen=True)
class AuthorshipTest:
    """The authorship score, and its distribution on both sides.

    Attributes:
        rule: Computes the score.
        human_null: The upper tail of the score for human work.
        model_null: The upper tail of the negated score for model output.
    """

    rule: AuthorshipRule
    human_null: NullDistribution
    model_null: NullDistribution

    @classmethod
    def fit(cls, data: CalibrationData, is_protected: BoolArray) -> AuthorshipTest | None:
        """Fit the test, or return None unless both sides have out-of-fold predictions."""
        is_human_reference = is_protected[data.clean.labels]
        if is_human_reference.all() or not is_human_reference.any():
            return None
        outputs = HeadOutput.concatenate([data.clean.outputs, data.augmented.outputs])
        is_human = np.append(is_human_reference, is_protected[data.augmented.labels])
        fold_indices = np.append(data.clean.fold_indices, data.augmented.fold_indices)

        features = stack_score_features(outputs)
        scale = features[:, : len(is_protected)].std() + 1e-8
        prior_coef = np.zeros(features.shape[1])
        prior_coef[: len(is_protected)] = -PRIOR_COEF * is_protected
        coef = fit_logistic_coef(
            features[~is_human] / scale,
            features[is_human] / scale,
            prior_coef,
            base_penalty=DISCRIMINANT_PENALTY,
        )
        rule = AuthorshipRule(coef / scale)
        scores = rule.compute_scores(outputs)

        def fit_null(row_mask: BoolArray, sign: int) -> NullDistribution:
            return NullDistribution.fit(
                sign * scores[row_mask],
                outputs.input_sizes[row_mask],
                reference_count=int(row_mask[: len(is_human_reference)].sum()),
                fold_indices=fold_indices[row_mask] if data.holds_out_collections else None,
            )

        return cls(
            rule=rule,
            human_null=fit_null(is_human, 1),
            model_null=fit_null(~is_human, -1),
        )

    def compute_p_values(self, outputs: HeadOutput) -> tuple[FloatArray, FloatArray]:
        """Return each sample's p-value under human authorship, and under model authorship."""
        scores = self.rule.compute_scores(outputs)
        return (
            self.human_null.compute_p_values(scores, outputs.input_sizes),
            self.model_null.compute_p_values(-scores, outputs.input_sizes),
        )

    def compute_log_likelihood_ratios(self, outputs: HeadOutput) -> FloatArray:
        """Return the clipped log ratios of two Gaussians of equal variance, model to human."""
        scores = self.rule.compute_scores(outputs)
        human_means, human_scales = self.human_null.compute_moments(outputs.input_sizes)
        negated_model_means, model_scales = self.model_null.compute_moments(outputs.input_sizes)
        log_ratios = ((scores - human_means) ** 2 - (scores + negated_model_means) ** 2) / (
            human_scales**2 + model_scales**2
        )
        return np.asarray(np.clip(log_ratios, -MAX_LOG_RATIO, MAX_LOG_RATIO))

    def classify_samples(
        self,
        outputs: HeadOutput,
        is_outlier: BoolArray,
        false_positive_rate: float | FloatArray,
        false_negative_rate: float | FloatArray,
    ) -> tuple[BoolArray, BoolArray]:
        """Return the masks of the samples that are model output, and that are human work.

        Args:
            outputs: The head's outputs.
            is_outlier: Whether each sample is unlike every known source.
            false_positive_rate: The significance level at which human work is ruled out.
            false_negative_rate: The significance level at which model output is ruled out.
        """
        human_p_values, model_p_values = self.compute_p_values(outputs)
        min_p_values = np.where(is_outlier, MIN_PLAUSIBLE_OUTLIER_P_VALUE, MIN_PLAUSIBLE_P_VALUE)
        # Human work is never ruled out at a size for which it was not measured.
        is_measured = outputs.input_sizes >= self.human_null.size_range[0] / 2
        is_model = (human_p_values <= false_positive_rate) & is_measured
        is_human = model_p_values <= false_negative_rate
        return (
            is_model & (model_p_values >= np.maximum(min_p_values, human_p_values)),
            is_human & (human_p_values > np.maximum(min_p_values, model_p_values)),
        )
