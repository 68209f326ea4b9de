"""The verdict on a group of samples that are assumed to have one source."""

from collections import Counter

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.decision.class_gaussians import stack_score_features
from modeltell.attribution.decision.group_test import (
    MIN_REFERENCES_FOR_MATCH,
    PROMPT_SHIFT_VARIANCE,
    GroupThresholds,
    compute_group_posterior,
)
from modeltell.attribution.decision.model import Decision, DecisionModel
from modeltell.attribution.decision.routing_likelihood import (
    PROBABILITY_FLOOR,
    compute_likelihood_ratios,
    compute_log_bayes_factor,
    compute_routing_terms,
)
from modeltell.attribution.decision.thresholds import MIN_DEGRADATION_SCORE
from modeltell.attribution.observations import average_by_prompt
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import OUT_OF_DISTRIBUTION_REASONS, Reason
from modeltell.attribution.results import Attribution, Verdict
from modeltell.numerics.preprocessing import softmax

# A group's posterior rules out a class if its probability is below the error rate divided by this.
RULE_OUT_ERROR_RATE_DIVISOR = 25

# The Bayes factors from which a group is mixed. A match with human work requires that the evidence
# is against any admixture.
MIXED_BAYES_FACTOR = 20
MIXED_PROTECTED_BAYES_FACTOR = 1
MAX_MIXED_TEST_SIZE = 2000
MAX_MISMATCH_FRACTION = 0.25
GROUP_POSTERIOR_WEIGHT = 0.25
SAMPLE_PROBABILITY_FLOOR = 1e-3

SUGGESTED_GROUP_SIZES = (5, 10, 20, 40, 80, 160)
MIN_SUGGESTED_SIZE_FACTOR = 1.5  # times the current group size
# Margins that make a match likely at the suggested size: on the posterior probability of an error,
# and on the ratio of the acceptance threshold to the expected nonconformity.
SUGGESTION_ERROR_RATE_DIVISOR = 5
SUGGESTION_ACCEPT_MARGIN = 1.4


def classify_group(
    model: DecisionModel, group_id: str, outputs: HeadOutput, prompt_indices: IndexArray
) -> Attribution:
    """Return the result for a group of samples from one source.

    Without a match, the candidates are the smallest credible set whose posterior probability is at
    least `1 - error_rate / 2`.

    Args:
        model: The fitted decision model.
        group_id: The ID of the result.
        outputs: The head's outputs for the group's usable, distinct samples.
        prompt_indices: Each sample's prompt index. The samples of a prompt are one observation.
    """
    score_features = average_by_prompt(stack_score_features(outputs), prompt_indices)
    group_size = len(score_features)
    nonconformity, probabilities = compute_group_posterior(
        model.class_gaussians, score_features.mean(axis=0), group_size
    )
    if outputs.layout_scores is not None:
        probabilities = _pool_with_sample_posteriors(model, outputs, prompt_indices, probabilities)
    label, family = int(probabilities.argmax()), None
    verdict: Verdict
    reason: str | None
    if np.median(score_features[:, -1]) > model.thresholds.max_ood_score:
        verdict, reason = "unknown", OUT_OF_DISTRIBUTION_REASONS[model.kind]
    elif len(model.sources) == 1:
        verdict, reason = "unsure", Reason.SINGLE_SOURCE
    else:
        verdict, reason = _decide_group(model, group_size, nonconformity, probabilities)
        objection = None if verdict == "unknown" else find_mismatch_reason(outputs)
        if not objection and _is_mixed(model, outputs, label, verdict):
            objection = Reason.MIXED_SOURCES
        if objection:
            verdict, reason = "unknown" if verdict == "unknown" else "unsure", objection
        elif nonconformity[label] <= _get_group_thresholds(model, group_size, label).accept:
            family = _find_family(model, probabilities)

    candidate_count = 1
    if verdict != "match":
        cumulative_probabilities = np.cumsum(np.sort(probabilities)[::-1])
        credible_level = 1 - model.thresholds.error_rate / 2
        candidate_count += int((cumulative_probabilities < credible_level).sum())
    (result,) = model.build_results(
        [group_id], probabilities[None], [candidate_count], [(verdict, reason)], families=[family]
    )
    return result


def find_mismatch_reason(outputs: HeadOutput) -> str | None:
    """Return the most frequent mismatch, if more than `MAX_MISMATCH_FRACTION` of rows have one."""
    if outputs.mismatch_reasons is None:
        return None
    counts = Counter(filter(None, outputs.mismatch_reasons))
    if counts.total() <= MAX_MISMATCH_FRACTION * len(outputs):
        return None
    return str(counts.most_common(1)[0][0])


def mark_degraded_images(model: DecisionModel, outputs: HeadOutput) -> BoolArray:
    """Mark the resampled or edited images, whose scores all shift away from the references'."""
    return (outputs.degradation_scores >= MIN_DEGRADATION_SCORE) & (model.kind == "image")


def _pool_with_sample_posteriors(
    model: DecisionModel, outputs: HeadOutput, prompt_indices: IndexArray, posterior: FloatArray
) -> FloatArray:
    """Combine the posterior of the mean scores with the samples' own, by logarithmic pooling.

    Only the samples' calibrated probabilities include the evidence of their layout.
    """
    log_probabilities = np.log(model.calibrator.predict_proba(outputs) + SAMPLE_PROBABILITY_FLOOR)
    prompt_means = average_by_prompt(log_probabilities, prompt_indices)
    effective_size = 1 / (1 / len(prompt_means) + PROMPT_SHIFT_VARIANCE)
    return softmax(
        GROUP_POSTERIOR_WEIGHT * np.log(np.maximum(posterior, np.finfo(float).tiny))
        + (1 - GROUP_POSTERIOR_WEIGHT) * effective_size * prompt_means.mean(axis=0)
    )


def _find_family(model: DecisionModel, probabilities: FloatArray) -> str | None:
    """Return the first family whose members leave the other classes a negligible probability."""
    min_probability = 1 - model.thresholds.error_rate / RULE_OUT_ERROR_RATE_DIVISOR
    for family, members in model.family_members.items():
        if probabilities[np.isin(model.sources, members)].sum() >= min_probability:
            return family
    return None


def _is_mixed(model: DecisionModel, outputs: HeadOutput, label: int, verdict: Verdict) -> bool:
    """Return whether two sources explain the samples better than any single source does.

    `label` and `verdict` are the decision under the assumption of a single source.
    """
    rows = np.random.default_rng(0).permutation(len(outputs))[:MAX_MIXED_TEST_SIZE]
    probabilities = model.calibrator.predict_proba(outputs[rows])
    min_bayes_factor = MIXED_BAYES_FACTOR
    if verdict == "match" and model.is_protected[label]:
        min_bayes_factor = MIXED_PROTECTED_BAYES_FACTOR
    else:
        label = int(np.log(probabilities + PROBABILITY_FLOOR).sum(axis=0).argmax())
    terms = compute_routing_terms(compute_likelihood_ratios(probabilities, label))
    return bool(compute_log_bayes_factor(terms.sum(axis=0)) >= np.log(min_bayes_factor))


def _decide_group(
    model: DecisionModel, group_size: int, nonconformity: FloatArray, probabilities: FloatArray
) -> Decision:
    """Return the decision on the most probable class of a group."""
    label = int(probabilities.argmax())
    group_thresholds = _get_group_thresholds(model, group_size, label)
    if nonconformity[label] > group_thresholds.reject:
        return "unknown", Reason.OUTLIER
    if model.class_gaussians.class_counts[label] < MIN_REFERENCES_FOR_MATCH:
        return "unsure", Reason.ERROR_RATE_UNSUPPORTED
    if nonconformity[label] > group_thresholds.topic_shift:
        return "unsure", Reason.TOPIC_SHIFT_PLAUSIBLE

    error_rate = model.thresholds.error_rate
    is_human_plausible = (
        not model.is_protected[label]
        and probabilities[model.is_protected].sum() > error_rate / RULE_OUT_ERROR_RATE_DIVISOR
    )
    if probabilities[label] < 1 - error_rate or is_human_plausible:
        return "unsure", _suggest_sample_size(model, group_size, label)
    if nonconformity[label] > group_thresholds.accept:
        suggestion = _suggest_sample_size(model, group_size, label)
        return "unsure", f"{Reason.UNKNOWN_CLASS_PLAUSIBLE}; {suggestion}"
    return "match", None


def _get_group_thresholds(model: DecisionModel, group_size: int, label: int) -> GroupThresholds:
    reference_count = float(model.class_gaussians.class_counts[label])
    return model.group_null_model.get_thresholds(
        group_size, reference_count, model.thresholds.error_rate
    )


def _suggest_sample_size(model: DecisionModel, group_size: int, label: int) -> str:
    """Name the next group size at which a typical group of class `label` would be matched."""
    gaussians = model.class_gaussians
    min_size = max(MIN_SUGGESTED_SIZE_FACTOR * group_size, MIN_REFERENCES_FOR_MATCH)
    min_probability = 1 - model.thresholds.error_rate / SUGGESTION_ERROR_RATE_DIVISOR
    for size in SUGGESTED_GROUP_SIZES:
        if size < min_size:
            continue
        _, probabilities = compute_group_posterior(gaussians, gaussians.means[label], size)
        expected_nonconformity = 1 / size + 1 / gaussians.class_counts[label]
        if probabilities[label] > min_probability and (
            _get_group_thresholds(model, size, label).accept
            > SUGGESTION_ACCEPT_MARGIN * expected_nonconformity
        ):
            return f"about {size} samples would probably settle it"
    return "more samples are unlikely to settle it; add references"
