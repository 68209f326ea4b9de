"""Splitting a text into blocks of whole sentences, and smoothing the blocks' labels."""

import re
from collections.abc import Sequence
from itertools import groupby

from modeltell.encoders.text.character_folding import find_visible_offsets

MIN_BLOCK_WORD_COUNT = 22
MAX_BLOCK_WORD_COUNT = 50
# A block ends at the first sentence end after the minimum number of words, or at the maximum. Line
# breaks play no part, so wrapping a text does not move the boundaries.
BLOCK_PATTERN = re.compile(
    rf"""(?:\S++\s++){{{MIN_BLOCK_WORD_COUNT - 1}}}
    (?:\S++(?<![.!?])(?<![.!?]["'”’)*])\s++){{0,{MAX_BLOCK_WORD_COUNT - MIN_BLOCK_WORD_COUNT}}}+
    \S++\s*+""",
    re.VERBOSE,
)
LEADING_SPACE_PATTERN = re.compile(r"\s*")
# The log-likelihood that a change of author costs.
SWITCH_PENALTY = 1.5


def find_block_bounds(text: str) -> list[int]:
    """Return the offsets of the blocks, from 0 to `len(text)`. The last block takes the rest."""
    if not text.isascii() and len(offsets := find_visible_offsets(text)) < len(text):
        visible_bounds = find_block_bounds("".join(text[offset] for offset in offsets.tolist()))
        return [0, *offsets[visible_bounds[1:-1]].tolist(), len(text)]
    bounds = [0]
    match = LEADING_SPACE_PATTERN.match(text)
    while match and (match := BLOCK_PATTERN.match(text, match.end())):
        bounds.append(match.end())
    has_short_rest = len(bounds) > 1 and len(text[bounds[-1] :].split()) < MIN_BLOCK_WORD_COUNT // 2
    return [*(bounds[:-1] if has_short_rest else bounds), len(text)]


def find_runs(log_ratios: Sequence[float]) -> list[tuple[int, int, bool]]:
    """Label the blocks by the Viterbi path of a two-state hidden Markov model.

    Args:
        log_ratios: Each block's log-likelihood ratio of model to human authorship.

    Returns:
        The runs of blocks with one label, as (first index, index after the last, is_model).
    """
    # With two states, the difference between the best paths' scores is all that is needed.
    margins, margin = [], 0.0
    for log_ratio in log_ratios:
        margin = min(max(margin, -SWITCH_PENALTY), SWITCH_PENALTY) + log_ratio
        margins.append(margin)
    labels, is_model = [], margin > 0
    for margin in reversed(margins):
        if abs(margin) > SWITCH_PENALTY:
            is_model = margin > 0
        labels.append(is_model)

    runs, start = [], 0
    for label, run in groupby(reversed(labels)):
        end = start + len(list(run))
        runs.append((start, end, label))
        start = end
    return runs
