"""The few phrases of a text that speak most for and against its attribution.

Candidates come from the references' phrase frequencies, or without references from the passages
with the largest occlusion weights. Every occurrence of a candidate is then deleted, so a phrase is
reported only if the attributor itself weighs it in the reported direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.attributor import Attributor
from modeltell.corpus.sample import Sample
from modeltell.studies.explain.occlusion import (
    WEIGHT_DECIMALS,
    Passage,
    compute_log_odds_deltas,
    get_max_occlusion_count,
    predict_occluded_probabilities,
)
from modeltell.studies.explain.phrase_matching import PhraseCounter, Span, find_phrases

MAX_SEARCHED_CHARACTER_COUNT = 30_000
MAX_CANDIDATE_COUNT = 160
MAX_SUPPORTING_PHRASE_COUNT = 8
MAX_OPPOSING_PHRASE_COUNT = 3
MIN_REFERENCE_COUNT = 3
MIN_FREQUENCY_RATIO = 2
MIN_FREQUENCY_DIFFERENCE = 0.05
FREQUENCY_SMOOTHING = 0.01
# A phrase must change the odds by about 2%.
MIN_WEIGHT = 0.02


@dataclass(frozen=True)
class KeyPhrase:
    """A phrase of a text that speaks for or against its attribution.

    Attributes:
        text: The first occurrence, with its whitespace collapsed.
        spans: The start and end offsets of each occurrence.
        weight: The decrease in the log-odds of `SampleEvidence.target_sources` when every
            occurrence is deleted.
        source_weights: The decrease in each source's log-probability, minus the sources' mean.
        frequencies: The fraction of each source's references that contain the phrase. It is empty
            without labeled references.
    """

    text: str
    spans: tuple[Span, ...]
    weight: float
    source_weights: dict[str, float]
    frequencies: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, without empty `frequencies`."""
        return {key: value for key, value in vars(self).items() if value != {}}


def find_key_phrases(
    attributor: Attributor,
    sample: Sample,
    target_sources: Sequence[str],
    passages: Sequence[Passage],
    counter: PhraseCounter | None,
) -> tuple[KeyPhrase, ...]:
    """Return phrases that do not overlap: the supporting ones first, each kind strongest first.

    Args:
        attributor: A text attributor.
        sample: The text.
        target_sources: The sources that are weighed together against all others.
        passages: The text's passages with their occlusion weights.
        counter: The references. They are ignored unless they cover a target and another source.
    """
    spans_by_key = find_phrases(sample.text[:MAX_SEARCHED_CHARACTER_COUNT])
    if not spans_by_key:
        return ()
    occlusions = list(spans_by_key.values())
    is_counted_target = np.isin(counter.sources if counter else (), target_sources)
    if counter and is_counted_target.any() and not is_counted_target.all():
        counts = counter.count_references(list(spans_by_key))
        counted_sources, frequencies = counter.sources, counts / counter.reference_counts
        scores = _score_by_frequency(counts, frequencies, is_counted_target)
    else:
        counted_sources, frequencies = (), np.zeros((len(occlusions), 0))
        scores = _score_by_passage(occlusions, passages)
    max_count = min(MAX_CANDIDATE_COUNT, get_max_occlusion_count(sample.text))
    rows = np.argsort(-abs(scores), kind="stable")[: min(max_count, np.count_nonzero(scores))]

    probabilities = predict_occluded_probabilities(
        attributor, sample, [occlusions[row] for row in rows]
    )
    weights = compute_log_odds_deltas(probabilities, np.isin(attributor.sources, target_sources))
    log_deltas = np.log(probabilities[0]) - np.log(probabilities[1:])
    source_weights = log_deltas - log_deltas.mean(axis=1, keepdims=True)
    # Frequencies rank the phrases that the attributor confirms. Without them, its weights do.
    strengths = np.where(weights * scores[rows] > 0, abs(scores[rows]), 0)
    if not counted_sources:
        strengths = abs(weights)
    phrases = [
        KeyPhrase(
            text=" ".join(sample.text[slice(*occlusions[rows[index]][0])].split()),
            spans=tuple(occlusions[rows[index]]),
            weight=round(float(weights[index]), WEIGHT_DECIMALS),
            source_weights=_round_by_source(attributor.sources, source_weights[index]),
            frequencies=_round_by_source(counted_sources, frequencies[rows[index]]),
        )
        for index in np.argsort(-strengths, kind="stable")
        if strengths[index] and abs(weights[index]) >= MIN_WEIGHT
    ]
    return _select_disjoint_phrases(phrases)


def _score_by_frequency(
    counts: IndexArray, frequencies: FloatArray, is_target: BoolArray
) -> FloatArray:
    """Return `max(p, q) * log2(p / q)` per phrase, or 0 if it is rare or p and q are similar.

    p and q are the phrase's mean frequencies in the target sources and in the others, smoothed.
    """
    target_frequencies = frequencies[:, is_target].mean(axis=1) + FREQUENCY_SMOOTHING
    other_frequencies = frequencies[:, ~is_target].mean(axis=1) + FREQUENCY_SMOOTHING
    log_ratios = np.log2(target_frequencies / other_frequencies)
    is_distinctive = abs(log_ratios) >= np.log2(MIN_FREQUENCY_RATIO)
    is_distinctive &= abs(target_frequencies - other_frequencies) >= MIN_FREQUENCY_DIFFERENCE
    is_distinctive &= counts.sum(axis=1) >= MIN_REFERENCE_COUNT
    return np.where(
        is_distinctive, np.maximum(target_frequencies, other_frequencies) * log_ratios, 0
    )


def _score_by_passage(
    occlusions: Sequence[Sequence[Span]], passages: Sequence[Passage]
) -> FloatArray:
    """Return, per phrase, the mean weight of the passages in which its occurrences start."""
    starts = [passage.start for passage in passages]
    weights = np.array([passage.weight for passage in passages])
    return np.array(
        [
            weights[np.searchsorted(starts, [start for start, _ in spans], "right") - 1].mean()
            for spans in occlusions
        ]
    )


def _select_disjoint_phrases(phrases: Sequence[KeyPhrase]) -> tuple[KeyPhrase, ...]:
    supporting: list[KeyPhrase] = []
    opposing: list[KeyPhrase] = []
    used_offsets: set[int] = set()
    for phrase in phrases:
        selected, max_count = (
            (supporting, MAX_SUPPORTING_PHRASE_COUNT)
            if phrase.weight > 0
            else (opposing, MAX_OPPOSING_PHRASE_COUNT)
        )
        offsets = {offset for span in phrase.spans for offset in range(*span)}
        if len(selected) < max_count and used_offsets.isdisjoint(offsets):
            selected.append(phrase)
            used_offsets |= offsets
    return (*supporting, *opposing)


def _round_by_source(sources: Sequence[str], values: FloatArray) -> dict[str, float]:
    return dict(zip(sources, values.round(WEIGHT_DECIMALS).tolist(), strict=True))
