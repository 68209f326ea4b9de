"""Occlusion sensitivity: which parts of one sample support its attribution.

The weight of a part is `logit p(source | sample) - logit p(source | sample without the part)`,
where p is the attributor's calibrated probability and `logit p = log(p / (1 - p))`.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.attributor import Attributor
from modeltell.corpus.sample import Sample

OCCLUSION_GRID_SIZE = 5
# Up to six words, ending early at punctuation or a line break. Long unspaced runs are split.
PASSAGE_PATTERN = re.compile(r"(?:\S{1,24}?(?<![.,;:!?]) ){0,5}\S{1,24}\s*")
# The text is encoded once per passage, so this limits the number of passages of a long text.
MAX_ENCODED_CHARACTER_COUNT = 1_500_000
MIN_PASSAGE_LIMIT = 8
WEIGHT_DECIMALS = 4
LOG_EPSILON = 1e-300


@dataclass(frozen=True)
class Passage:
    """The span `sample.text[start:end]` and its occlusion weight."""

    start: int
    end: int
    weight: float


def get_max_occlusion_count(text: str) -> int:
    """Return the number of variants of `text` that may be encoded to explain it."""
    return max(MIN_PASSAGE_LIMIT, MAX_ENCODED_CHARACTER_COUNT // max(len(text), 1))


def find_passage_spans(text: str) -> list[tuple[int, int]]:
    """Split `text` into the (start, end) spans to occlude, merging neighbors in a long text."""
    starts = [match.start() for match in PASSAGE_PATTERN.finditer(text)]
    stride = max(1, math.ceil(len(starts) / get_max_occlusion_count(text)))
    return list(pairwise([*starts[::stride], len(text)]))


def compute_occlusion_deltas(
    attributor: Attributor,
    sample: Sample,
    source: str,
    occlusions: Sequence[Sequence[tuple[int, int]]],
) -> FloatArray:
    """Return the decrease in the log-odds of `source` under each occlusion, shape (occlusions,).

    Args:
        attributor: An attributor with at least two sources.
        sample: The sample to occlude.
        source: One of the attributor's sources.
        occlusions: Each is a set of parts to occlude together. For a text, these are (start, end)
            spans, which are deleted. For an image, they are (row, column) grid cells, which are
            blurred, or whose tiles are excluded if the attributor uses tiles.
    """
    probabilities = predict_occluded_probabilities(attributor, sample, occlusions)
    return compute_log_odds_deltas(probabilities, np.array(attributor.sources) == source)


def predict_occluded_probabilities(
    attributor: Attributor, sample: Sample, occlusions: Sequence[Sequence[tuple[int, int]]]
) -> FloatArray:
    """Return the sources' probabilities for the unmodified sample in row 0, then per occlusion."""
    if attributor.kind == "text":
        variants = (Sample("", _delete_spans(sample.text, spans)) for spans in [[], *occlusions])
        outputs, _ = attributor.predict_outputs(variants)
    else:
        outputs = attributor.predict_occluded(sample, occlusions, OCCLUSION_GRID_SIZE)
    # Input size and degradation only set the calibration temperature, so they are held constant.
    first_row = np.zeros(len(outputs), int)
    outputs = replace(
        outputs,
        input_sizes=outputs.input_sizes[first_row],
        degradation_scores=outputs.degradation_scores[first_row],
    )
    return np.asarray(attributor.calibrate_outputs(outputs).astype(float) + LOG_EPSILON)


def compute_log_odds_deltas(probabilities: FloatArray, is_target: BoolArray) -> FloatArray:
    """Return the decrease from row 0 to each later row in the log-odds of the target columns."""
    target_probabilities = probabilities[:, is_target].sum(axis=1)
    log_odds = np.log(target_probabilities) - np.log(probabilities[:, ~is_target].sum(axis=1))
    return np.asarray(log_odds[0] - log_odds[1:])


def compute_passage_weights(
    attributor: Attributor, sample: Sample, source: str
) -> tuple[Passage, ...]:
    spans = find_passage_spans(sample.text)
    deltas = compute_occlusion_deltas(attributor, sample, source, [[span] for span in spans])
    return tuple(
        Passage(start=start, end=end, weight=weight)
        for (start, end), weight in zip(spans, deltas.round(WEIGHT_DECIMALS).tolist(), strict=True)
    )


def compute_heat_map(
    attributor: Attributor, sample: Sample, source: str
) -> tuple[tuple[float, ...], ...]:
    cells = product(range(OCCLUSION_GRID_SIZE), range(OCCLUSION_GRID_SIZE))
    deltas = compute_occlusion_deltas(attributor, sample, source, [[cell] for cell in cells])
    grid = deltas.reshape(OCCLUSION_GRID_SIZE, OCCLUSION_GRID_SIZE).round(WEIGHT_DECIMALS)
    return tuple(tuple(row) for row in grid.tolist())


def _delete_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    offsets = [0, *(offset for span in sorted(spans) for offset in span), len(text)]
    return "".join(text[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True))
