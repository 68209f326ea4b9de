"""Hashed features of paragraph structure, lists and Markdown.

Copying a text can remove its Markdown, its list markers or its paragraph breaks. Each combination
that commonly remains is therefore a level, with its own columns and its own classifier. A text that
lacks a level has no features in it.

The identity of `StyleNgramEncoder` fixes every constant and every hash in this module.
"""

from typing import Any, NamedTuple

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.encoders.text.canonical import (
    BOLD_START_FLAG,
    CODE_FLAG,
    DASH_FLAG,
    HEADING_FLAGS,
    ITALIC_FLAG,
    LAYOUT_MASK,
    LIST_NUMBER_FLAG,
    PARAGRAPH_FLAG,
    TABLE_FLAG,
    CanonicalBatch,
)
from modeltell.encoders.text.feature_space import FeatureSpace, HashedFeatureIterator, NgramView
from modeltell.encoders.text.ngram_views import (
    compute_bit_lengths,
    hash_binned_counts,
    hash_ngrams,
    hash_token_shapes,
)
from modeltell.numerics.hashing import HashArray, hash_uint32


class LayoutLevel(NamedTuple):
    """A kind of layout that a text either has or may have lost.

    Attributes:
        described_flags: The layout flags that the level's features describe.
        required_flags: A text has the level if at least `MIN_MARK_COUNT` gaps have one of these,
            and if it has paragraphs where the level describes them.
    """

    described_flags: int
    required_flags: int


LIST_FLAGS = DASH_FLAG | LIST_NUMBER_FLAG
MARKDOWN_FLAGS = BOLD_START_FLAG | CODE_FLAG | HEADING_FLAGS[0]
# In order of increasing information. Only the last level that a text has is used as evidence.
LAYOUT_LEVELS = {
    "paragraphs": LayoutLevel(PARAGRAPH_FLAG, PARAGRAPH_FLAG),
    "lists": LayoutLevel(PARAGRAPH_FLAG | LIST_FLAGS, LIST_FLAGS),
    "flattened_markdown": LayoutLevel(LAYOUT_MASK ^ PARAGRAPH_FLAG, MARKDOWN_FLAGS),
    "markdown": LayoutLevel(LAYOUT_MASK, MARKDOWN_FLAGS),
}
VIEWS_PER_LEVEL = {
    "sequences": NgramView(hash_bits=17, weight=1),
    "distances": NgramView(hash_bits=17, weight=1),
    "contexts": NgramView(hash_bits=19, weight=1),
    "counts": NgramView(hash_bits=14, weight=0.4),
}
LAYOUT_FEATURE_SPACE = FeatureSpace(
    {f"{level}/{name}": view for level in LAYOUT_LEVELS for name, view in VIEWS_PER_LEVEL.items()}
)
LEVEL_COLUMN_COUNT = int(LAYOUT_FEATURE_SPACE.column_bounds[len(VIEWS_PER_LEVEL)])
COUNTED_FLAGS = np.array(
    [
        PARAGRAPH_FLAG,
        DASH_FLAG,
        LIST_NUMBER_FLAG,
        BOLD_START_FLAG,
        ITALIC_FLAG,
        CODE_FLAG,
        TABLE_FLAG,
        HEADING_FLAGS[0],
    ],
    np.uint16,
)

MIN_MARK_COUNT = 2  # A header or a footer alone adds one.
# Blank lines are not paragraph breaks if they are as rare as page breaks, or if they nearly always
# interrupt a sentence, as in wrapped text with double line spacing.
MAX_TOKENS_PER_PARAGRAPH = 300
MAX_MID_SENTENCE_BREAK_FRACTION = 0.75


def encode_layout(batch: CanonicalBatch) -> Any:
    """Return a COO matrix in which level i has the columns from `i * LEVEL_COLUMN_COUNT`."""
    keys = LAYOUT_FEATURE_SPACE.compute_keys(_extract_layout_features(batch))
    return LAYOUT_FEATURE_SPACE.build_matrix(keys, len(batch.tokens.token_counts))


def _extract_layout_features(batch: CanonicalBatch) -> HashedFeatureIterator:
    tokens = batch.tokens
    mark_indices = batch.layout_flags.nonzero()[0]
    flags = batch.layout_flags.take(mark_indices)
    sample_indices = tokens.sample_indices.take(mark_indices)

    def count_marks(is_counted: BoolArray) -> IndexArray:
        return np.bincount(sample_indices[is_counted], minlength=len(tokens.token_counts))

    is_break = (flags & PARAGRAPH_FLAG) != 0
    break_counts = count_marks(is_break)
    mid_sentence_counts = count_marks(is_break & tokens.is_word.take(mark_indices - 1))
    has_paragraphs = (tokens.token_counts <= MAX_TOKENS_PER_PARAGRAPH * (break_counts + 1)) & (
        mid_sentence_counts < MAX_MID_SENTENCE_BREAK_FRACTION * break_counts
    )
    previous_shapes = hash_token_shapes(tokens, mark_indices - 1)
    for level_name, level in LAYOUT_LEVELS.items():
        mark_counts = count_marks((flags & level.required_flags) != 0)
        has_level = mark_counts >= MIN_MARK_COUNT
        if level.described_flags & PARAGRAPH_FLAG:
            has_level &= has_paragraphs
        is_described = ((flags & level.described_flags) != 0) & has_level.take(sample_indices)
        if is_described.any():
            features = _describe_marks(
                batch, previous_shapes[is_described], mark_indices[is_described], level
            )
            for view_name, hashes, feature_sample_indices in features:
                yield f"{level_name}/{view_name}", hashes, feature_sample_indices


def _describe_marks(
    batch: CanonicalBatch, previous_shapes: HashArray, mark_indices: IndexArray, level: LayoutLevel
) -> HashedFeatureIterator:
    """Yield the features of the marks that precede the tokens at the sorted `mark_indices`."""
    tokens = batch.tokens
    flags = batch.layout_flags.take(mark_indices) & level.described_flags
    sample_indices = tokens.sample_indices.take(mark_indices)
    text_starts = tokens.first_token_indices.take(sample_indices)
    flag_hashes = hash_uint32(flags)

    mark_hashes = hash_uint32(flag_hashes + previous_shapes)
    yield "sequences", hash_ngrams(mark_hashes, sample_indices, 1, 4), sample_indices

    # Each bin spans a factor of 2**1.5 in the number of tokens since the previous mark.
    distances = mark_indices - np.maximum(np.append(0, mark_indices[:-1]), text_starts)
    distance_hashes = hash_uint32(mark_hashes + compute_bit_lengths(distances**2) // 3)
    yield "distances", hash_ngrams(distance_hashes, sample_indices, 1, 3), sample_indices

    text_ends = text_starts + tokens.token_counts.take(sample_indices) - 1
    neighbor_indices = np.clip(mark_indices + np.arange(-2, 2)[:, None], text_starts, text_ends)
    second_previous, previous, following, second_following = tokens.hashes.take(neighbor_indices)
    following_hashes = hash_uint32(flag_hashes + following)
    context_hashes = [
        following_hashes,
        mark_hashes + following,
        following_hashes + second_following,
        hash_uint32(flag_hashes - previous) + second_previous,
    ]
    yield "contexts", hash_uint32(np.array(context_hashes)), sample_indices

    text_indices, first_marks = np.unique(sample_indices, return_index=True)
    counts = np.add.reduceat((flags[:, None] & COUNTED_FLAGS) != 0, first_marks, dtype=np.int64)
    paragraph_lengths = tokens.token_counts.take(text_indices) // (counts[:, 0] + 1)
    is_counted = (COUNTED_FLAGS & level.described_flags) != 0
    counts = np.column_stack([paragraph_lengths, counts[:, is_counted]])
    yield "counts", hash_binned_counts(counts), text_indices
