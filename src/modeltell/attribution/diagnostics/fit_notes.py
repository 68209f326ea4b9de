"""The notes in which `fit` reports an attributor's accuracy and limitations.

The notes are stored in .tell files as plain text.
"""

import math

import numpy as np

from modeltell.attribution.data.references import ReferenceSet
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.decision.risk_control import RISK_BOUND_CONFIDENCE_LEVEL
from modeltell.attribution.decision.thresholds import MAX_ERROR_PROBABILITY_FACTOR
from modeltell.attribution.predictions import CalibrationData, OutOfFoldPredictions
from modeltell.utils.formatting import format_count, format_truncated_list

MIN_RECOMMENDED_REFERENCE_COUNT = 30
MAX_LISTED_SOURCE_COUNT = 12
# The estimate of the references that a match needs assumes that at least this fraction of them will
# be confident, and asks for at least this multiple of the present number.
MIN_CONFIDENT_FRACTION = 0.15
MIN_REFERENCE_GROWTH = 1.5
REFERENCE_COUNT_STEP = 10


def build_fit_notes(
    references: ReferenceSet, decision_model: DecisionModel, data: CalibrationData, accuracy: float
) -> list[str]:
    """Return the notes on a fitted attributor.

    Args:
        references: The references that it was fitted on.
        decision_model: Its decision model.
        data: The out-of-fold predictions on which that was fitted.
        accuracy: Its out-of-fold balanced accuracy.
    """
    source_counts = references.corpus.source_counts
    if len(source_counts) == 1:
        return ["With one source, nothing can be told apart: use verify to test a claim."]
    holdout_unit = "collections" if data.holds_out_collections else "references"
    notes = [f"On held-out {holdout_unit}, the likeliest source is right for about {accuracy:.0%}."]
    if decision_model.thresholds.min_confidence > 1:
        notes.append(_describe_missing_evidence(decision_model, data.clean))
    else:
        notes.append(_describe_match_rates(decision_model, data.clean))
        notes += _describe_unmatchable_sources(decision_model)
    small_sources = [
        source for source, count in source_counts.items() if count < MIN_RECOMMENDED_REFERENCE_COUNT
    ]
    if small_sources:
        notes.append(
            f"Fewer than {MIN_RECOMMENDED_REFERENCE_COUNT} references: "
            f"{format_truncated_list(small_sources, MAX_LISTED_SOURCE_COUNT)}."
        )
    if not data.held_out_classes:
        notes.append("The risk of matching a source that is not enrolled is only estimated.")
    if not decision_model.protected_sources:
        notes.append("No source is named 'human' or 'real', so human work cannot be recognized.")
    if references.duplicate_count:
        repeats = format_count(references.duplicate_count, "repeat")
        notes.append(f"Repeated references were counted once: {repeats}.")
    return notes


def _describe_match_rates(decision_model: DecisionModel, predictions: OutOfFoldPredictions) -> str:
    row_count = len(predictions.labels)
    results = decision_model.classify_samples(
        [""] * row_count, predictions.outputs, [None] * row_count
    )
    is_match = np.array([result.verdict == "match" for result in results])
    is_family_only = np.array([result.family is not None for result in results]) & ~is_match
    match_rate, family_rate = np.average(
        [is_match, is_family_only], axis=1, weights=predictions.sample_weights
    )
    thresholds = decision_model.thresholds
    note = (
        f"At an error rate of {_format_rate(thresholds.error_rate)}, {match_rate:.0%} get a match"
    )
    if round(family_rate, 2):
        note += f" and another {family_rate:.0%} a family"
    return f"{note}. {_describe_supported_rate(thresholds.min_achievable_error_rate)}"


def _describe_missing_evidence(
    decision_model: DecisionModel, predictions: OutOfFoldPredictions
) -> str:
    """Say that nothing is matched, and estimate the number of references that would change it."""
    thresholds = decision_model.thresholds
    error_rate = thresholds.error_rate
    confidence = decision_model.calibrator.predict_proba(predictions.outputs).max(axis=1)
    confident_fraction = np.mean(confidence >= 1 - MAX_ERROR_PROBABILITY_FACTOR * error_rate)
    # The Clopper-Pearson bound reaches the error rate after this many matches without an error.
    match_count = math.log(1 - RISK_BOUND_CONFIDENCE_LEVEL) / math.log(1 - error_rate)
    reference_count = max(
        match_count / max(float(confident_fraction), MIN_CONFIDENT_FRACTION),
        MIN_REFERENCE_GROWTH * len(confidence),
    )
    step_count = math.ceil(reference_count / predictions.class_count / REFERENCE_COUNT_STEP)
    return (
        f"At an error rate of {_format_rate(error_rate)}, no single sample will get a match: that "
        f"would need about {step_count * REFERENCE_COUNT_STEP:,} references per source or more. "
        f"{_describe_supported_rate(thresholds.min_achievable_error_rate)} "
        "Several samples can still be judged together."
    )


def _describe_supported_rate(error_rate: float) -> str:
    if error_rate >= 1:
        return "These references support no error rate."
    return f"These references support error rates down to {_format_rate(error_rate)}."


def _describe_unmatchable_sources(decision_model: DecisionModel) -> list[str]:
    labels = decision_model.thresholds.unmatchable_labels
    if not len(labels):
        return []
    sources = [decision_model.sources[label] for label in labels]
    families = decision_model.families
    descriptions = [
        f"{source} (family {families[source]})" if source in families else source
        for source in sources
    ]
    return [
        "These sources can never get a match from one sample: "
        f"{format_truncated_list(descriptions, MAX_LISTED_SOURCE_COUNT)}."
    ]


def _format_rate(rate: float) -> str:
    return f"{100 * rate:.3g}%"
