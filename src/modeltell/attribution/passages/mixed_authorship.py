"""Detection of model-written passages in a text, with the false-positive rate held per text.

Short blocks are scored and smoothed into runs. Each run is then scored again as a text of its own,
and tested at a level that is divided by the number of such passages that the text could hold
(a Bonferroni correction).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from modeltell.attribution.decision.authorship_test import (
    FALSE_NEGATIVE_RATE_FACTOR,
    AuthorshipTest,
)
from modeltell.attribution.head_outputs import predict_head_outputs
from modeltell.attribution.passages.segmentation import find_block_bounds, find_runs
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.reasons import Reason
from modeltell.attribution.results import Attribution, Authorship, Segment
from modeltell.attribution.state import AttributorState
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import iter_batches

MIN_PASSAGE_WORD_COUNT = 40
MIN_TEXT_WORD_COUNT = 100
# The fraction of the false-positive rate at which passages are tested. With the test of the entire
# text it exceeds 1, because both tests tend to fail on the same texts.
PASSAGE_RATE_FRACTION = 0.5
# A text is called human only if the log-likelihood ratio of every window of this many blocks is
# below this value.
WINDOW_BLOCK_COUNT = 4
MAX_HUMAN_WINDOW_LOG_RATIO = -1
# A passage within model output counts as human at this fraction of the level for an entire text.
HUMAN_PASSAGE_RATE_FRACTION = 0.1
# A text above this multiple of the longest calibrated size is judged by its passages alone.
LONG_TEXT_FACTOR = 1.5


@dataclass(frozen=True)
class _Passage:
    """A run of blocks in the text at `row` of the batch, from offset `start` to `end`."""

    row: int
    start: int
    end: int


@dataclass(frozen=True)
class _PassageFinding:
    """A passage, its outputs of length 1, and the result of its tests."""

    passage: _Passage
    outputs: HeadOutput
    authorship: Authorship


def revise_for_passages(
    state: AttributorState,
    samples: Sequence[Sample],
    outputs: HeadOutput,
    results: list[Attribution],
) -> list[Attribution]:
    """Return `results`, revised for the texts that a model may have written in part."""
    decision_model = state.decision_model
    test = decision_model.authorship_test
    if test is None or decision_model.kind != "text":
        return results
    is_eligible = outputs.input_sizes >= MIN_TEXT_WORD_COUNT
    is_eligible &= ~decision_model.thresholds.is_rejected(outputs)
    texts = {row: samples[row].text for row in np.flatnonzero(is_eligible).tolist()}
    if not texts:
        return results
    max_size = max(test.human_null.size_range[1], MIN_TEXT_WORD_COUNT)
    is_long = outputs.input_sizes > LONG_TEXT_FACTOR * max_size
    passages, suspicious_rows = _propose_passages(state, test, texts, max_size)

    findings_by_row: dict[int, list[_PassageFinding]] = {}
    for finding in _test_passages(state, test, texts, passages, outputs, results):
        findings_by_row.setdefault(finding.passage.row, []).append(finding)
    revised_results = list(results)
    for row, findings in findings_by_row.items():
        revised_results[row] = _revise_result(state, results[row], findings, is_long[row])
    for row in suspicious_rows:
        if revised_results[row].authorship == "human":
            reason = Reason.MODEL_PASSAGE_PLAUSIBLE.value
            revised_results[row] = results[row].with_unsure_verdict(reason)
    return revised_results


def _predict_passages(
    state: AttributorState, texts: dict[int, str], passages: Sequence[_Passage]
) -> HeadOutput:
    samples = (Sample("", texts[passage.row][passage.start : passage.end]) for passage in passages)
    return HeadOutput.concatenate(
        [
            predict_head_outputs(state, batch, state.encoder.encode(batch))
            for batch in iter_batches(samples)
        ]
    )


def _propose_passages(
    state: AttributorState, test: AuthorshipTest, texts: dict[int, str], max_size: float
) -> tuple[list[_Passage], list[int]]:
    """Split each text into runs of at most about `max_size` words.

    Returns:
        The runs of the texts that have several, and the rows of the texts in which some window does
        not favor a human author.
    """
    bounds_by_row = {row: find_block_bounds(text) for row, text in texts.items()}
    blocks = [
        _Passage(row, start, end)
        for row, bounds in bounds_by_row.items()
        for start, end in pairwise(bounds)
    ]
    block_outputs = _predict_passages(state, texts, blocks)
    log_ratios = test.compute_log_likelihood_ratios(block_outputs).tolist()
    cumulative_ratios = [0, *accumulate(log_ratios)]
    cumulative_sizes = [0, *accumulate(block_outputs.input_sizes.tolist())]

    passages, suspicious_rows, first = [], [], 0
    for row, bounds in bounds_by_row.items():
        block_count = len(bounds) - 1
        window_size = min(WINDOW_BLOCK_COUNT, block_count)
        if any(
            cumulative_ratios[start + window_size] - cumulative_ratios[start]
            > MAX_HUMAN_WINDOW_LOG_RATIO
            for start in range(first, first + block_count - window_size + 1)
        ):
            suspicious_rows.append(row)
        cuts = [0]
        for start, end, _ in find_runs(log_ratios[first : first + block_count]):
            run_size = cumulative_sizes[first + end] - cumulative_sizes[first + start]
            piece_count = min(int(run_size / max_size + 0.5) or 1, end - start)
            cuts += [
                start + (end - start) * index // piece_count for index in range(1, piece_count + 1)
            ]
        if len(cuts) > 2:
            passages += [_Passage(row, bounds[start], bounds[end]) for start, end in pairwise(cuts)]
        first += block_count
    return passages, suspicious_rows


def _test_passages(
    state: AttributorState,
    test: AuthorshipTest,
    texts: dict[int, str],
    passages: Sequence[_Passage],
    text_outputs: HeadOutput,
    text_results: Sequence[Attribution],
) -> list[_PassageFinding]:
    if not passages:
        return []
    decision_model = state.decision_model
    outputs = _predict_passages(state, texts, passages)
    size_fractions = outputs.input_sizes / text_outputs.input_sizes[[item.row for item in passages]]
    rates = decision_model.false_positive_rate * size_fractions
    # A text that is unlike every source may merely be of another genre, whose passages can score
    # anywhere. They must then be typical of their side.
    is_in_outlier = np.array([text_results[item.row].verdict == "unknown" for item in passages])
    is_model, is_human = test.classify_samples(
        outputs,
        is_in_outlier,
        PASSAGE_RATE_FRACTION * rates,
        HUMAN_PASSAGE_RATE_FRACTION * FALSE_NEGATIVE_RATE_FACTOR * rates,
    )
    is_judged = outputs.input_sizes >= MIN_PASSAGE_WORD_COUNT
    is_judged &= ~decision_model.thresholds.is_rejected(outputs)
    authorships = np.select(
        [~is_judged, is_model, is_human], ["unsure", "model", "human"], "unsure"
    )
    return [
        _PassageFinding(passage, outputs[index : index + 1], authorship)
        for index, (passage, authorship) in enumerate(
            zip(passages, authorships.tolist(), strict=True)
        )
    ]


def _revise_result(
    state: AttributorState, result: Attribution, findings: list[_PassageFinding], is_long: bool
) -> Attribution:
    """Combine the verdict on the entire text with the findings for its passages."""
    authorships = [finding.authorship for finding in findings]
    model_length = sum(
        finding.passage.end - finding.passage.start
        for finding in findings
        if finding.authorship == "model"
    )
    is_mostly_model = model_length > findings[-1].passage.end / 2
    is_model = result.authorship == "model" and (is_mostly_model or not is_long)
    if is_model and not {"model", "human"} <= set(authorships):
        return result
    if not model_length:
        if result.authorship == "model":
            return result.with_unsure_verdict(Reason.HUMAN_PLAUSIBLE.value)
        return result

    false_positive_rate = state.decision_model.false_positive_rate
    segments = _build_segments(state, findings)
    has_human_segment = any(segment.authorship == "human" for segment in segments)
    if is_mostly_model and not has_human_segment and result.authorship != "human":
        return replace(result, authorship="model", false_positive_rate=false_positive_rate)
    return replace(
        result.with_unsure_verdict(Reason.MIXED_AUTHORSHIP.value),
        authorship="mixed",
        false_positive_rate=false_positive_rate,
        segments=segments,
    )


def _build_segments(state: AttributorState, findings: list[_PassageFinding]) -> tuple[Segment, ...]:
    """Attribute each passage, and merge neighbors that have the same authorship."""
    outputs = HeadOutput.concatenate([finding.outputs for finding in findings])
    results = state.decision_model.classify_samples(
        [""] * len(findings), outputs, [None] * len(findings)
    )
    segments: list[Segment] = []
    for finding, result in zip(findings, results, strict=True):
        is_model = finding.authorship == result.authorship == "model"
        authorship = finding.authorship
        if authorship == "unsure" and result.authorship == "human":
            authorship = "human"
        segment = Segment(
            start=finding.passage.start,
            end=finding.passage.end,
            authorship=authorship,
            source=result.source if is_model and result.verdict == "match" else None,
            family=result.family if is_model else None,
        )
        if segments and segments[-1].authorship == authorship:
            previous = segments.pop()
            segment = segment._replace(
                start=previous.start,
                source=segment.source if segment.source == previous.source else None,
                family=segment.family if segment.family == previous.family else None,
            )
        segments.append(segment)
    return tuple(segments)
