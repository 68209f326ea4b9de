"""Monte Carlo evaluation of attribution and claim verification on same-source sample groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.predictions import HeadOutput
from modeltell.corpus.sample import Corpus

GROUP_COUNT_PER_SOURCE = 50


@dataclass(frozen=True)
class GroupTrial:
    """The outcome for one random group.

    Attributes:
        is_known_source: Whether the attributor was fitted on the group's source. If not, only
            `is_match` is used.
        is_correct: Whether the most probable source is the true one.
        is_match: Whether the verdict is `match`.
        is_in_prediction_set: Whether the candidates include the true source.
        confidence: The probability of the most probable source.
        is_true_claim_refuted: Whether a claim of the true source is refuted.
        is_false_claim_refuted: Whether a claim of a random other source is refuted.
    """

    is_known_source: bool
    is_correct: bool
    is_match: bool
    is_in_prediction_set: bool
    confidence: float
    is_true_claim_refuted: bool
    is_false_claim_refuted: bool


@dataclass(frozen=True)
class GroupMetrics:
    """Means over random groups. The groups overlap, so the means have no confidence intervals.

    All but the last attribute are measured on groups from known sources. A mean over no groups is
    None.

    Attributes:
        group_size: The number of samples in each group.
        group_count: The number of groups from known sources.
        accuracy: The top-1 accuracy.
        mean_confidence: The mean probability of the most probable source.
        match_rate: The fraction of groups with the verdict `match`.
        match_precision: The fraction of matches that name the true source.
        prediction_set_coverage: The fraction of groups whose candidates include the true source.
        true_claim_refutation_rate: The type I error rate of claim verification.
        false_claim_refutation_rate: The power of claim verification.
        unknown_class_match_rate: The fraction of groups from unknown sources that are matched.
    """

    group_size: int
    group_count: int
    accuracy: float | None
    mean_confidence: float | None
    match_rate: float | None
    match_precision: float | None
    prediction_set_coverage: float | None
    true_claim_refutation_rate: float | None
    false_claim_refutation_rate: float | None
    unknown_class_match_rate: float | None


def run_group_trials(
    attributor: Attributor, corpus: Corpus, group_size: int
) -> Iterator[GroupTrial]:
    """Attribute `GROUP_COUNT_PER_SOURCE` random groups of each source in `corpus`.

    Each group is drawn without replacement. Sources with fewer than `group_size` usable samples
    are skipped.
    """
    rng = np.random.default_rng(0)
    outputs, _ = attributor.predict_outputs(corpus)
    is_usable = ~attributor.state.decision_model.thresholds.is_too_small(outputs)
    sample_sources = np.array([sample.source for sample in corpus], object)
    for source in dict.fromkeys(sample_sources):
        source_rows = np.flatnonzero(is_usable & (sample_sources == source))
        if len(source_rows) < group_size:
            continue
        other_sources = [other for other in attributor.sources if other != source]
        for _ in range(GROUP_COUNT_PER_SOURCE):
            group_outputs = outputs[rng.choice(source_rows, group_size, replace=False)]
            false_claim = other_sources[rng.integers(len(other_sources))]
            yield _run_trial(attributor, group_outputs, source, false_claim)


def compute_group_metrics(trials: Sequence[GroupTrial], group_size: int) -> GroupMetrics:
    """Average the outcomes of `trials`, whose groups each held `group_size` samples."""
    known = [trial for trial in trials if trial.is_known_source]
    unknown = [trial for trial in trials if not trial.is_known_source]
    return GroupMetrics(
        group_size=group_size,
        group_count=len(known),
        accuracy=_compute_mean([trial.is_correct for trial in known]),
        mean_confidence=_compute_mean([trial.confidence for trial in known]),
        match_rate=_compute_mean([trial.is_match for trial in known]),
        match_precision=_compute_mean([trial.is_correct for trial in known if trial.is_match]),
        prediction_set_coverage=_compute_mean([trial.is_in_prediction_set for trial in known]),
        true_claim_refutation_rate=_compute_mean([trial.is_true_claim_refuted for trial in known]),
        false_claim_refutation_rate=_compute_mean(
            [trial.is_false_claim_refuted for trial in known]
        ),
        unknown_class_match_rate=_compute_mean([trial.is_match for trial in unknown]),
    )


def _run_trial(
    attributor: Attributor, outputs: HeadOutput, source: str | None, false_claim: str
) -> GroupTrial:
    attribution = attributor.classify_group("", outputs)

    def is_refuted(claim: str) -> bool:
        return attributor.is_claim_refuted(claim, outputs)

    is_known_source = source in attributor.sources
    return GroupTrial(
        is_known_source=is_known_source,
        is_correct=attribution.source == source,
        is_match=attribution.verdict == "match",
        is_in_prediction_set=source in attribution.candidates,
        confidence=max((attribution.probabilities or {}).values()),
        is_true_claim_refuted=is_known_source and source is not None and is_refuted(source),
        is_false_claim_refuted=is_refuted(false_claim),
    )


def _compute_mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
