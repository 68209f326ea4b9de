"""Block boundaries, and the Viterbi path against exhaustive search."""

import textwrap
from itertools import pairwise, product

import numpy as np
import pytest

from modeltell.attribution.passages.segmentation import SWITCH_PENALTY, find_block_bounds, find_runs
from tests.helpers.synthetic_corpora import make_text


def split_blocks(text):
    return [text[start:end].split() for start, end in pairwise(find_block_bounds(text))]


def test_blocks_cover_the_text_and_do_not_depend_on_wrapping():
    text = make_text("alpha", 1, word_count=400)
    blocks = split_blocks(text)
    assert [word for block in blocks for word in block] == text.split()
    assert all(block[-1].endswith(".") or len(block) == 50 for block in blocks[:-1])
    assert split_blocks("\n  " + textwrap.fill(text, 30)) == blocks


@pytest.mark.parametrize("text", ["", "one", "x" * 100_000])
def test_text_with_few_words_is_one_block(text):
    assert find_block_bounds(text) == [0, len(text)]


@pytest.mark.parametrize("seed", range(20))
def test_runs_are_the_most_likely_labeling(seed):
    log_ratios = np.random.default_rng(seed).normal(0, 2, 8)
    expected = max(
        product([False, True], repeat=8),
        key=lambda labels: log_ratios @ labels - SWITCH_PENALTY * np.diff(labels).sum(),
    )
    runs = find_runs(log_ratios.tolist())
    assert tuple(label for start, end, label in runs for _ in range(start, end)) == expected


def test_blocks_do_not_depend_on_invisible_characters():
    text = make_text("alpha", 1, word_count=400)
    blocks = split_blocks(text.replace(".", ".\u200b"))
    assert [[word.rstrip("\u200b") for word in block] for block in blocks] == split_blocks(text)
