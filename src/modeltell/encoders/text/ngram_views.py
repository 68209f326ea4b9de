"""Stylometric features of tokenized texts, as 32-bit hashes.

A view is one family of features, such as token n-grams or punctuation patterns. The identities of
the n-gram encoders fix every constant and every hash in this module.

On a small batch, the run time is dominated by the number of NumPy calls. The code therefore uses
array methods and slices, whereas `np.diff`, `np.append` and `np.roll` each make several calls.
"""

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import IndexArray
from modeltell.encoders.text.feature_space import HashedFeatureIterator, NgramView
from modeltell.encoders.text.tokenizer import (
    POLYNOMIAL_HASH_BASE,
    START_MARKER,
    TYPE_BITS,
    TokenBatch,
)
from modeltell.numerics.hashing import HashArray, hash_uint32

# The order determines the views' column ranges.
NGRAM_VIEWS = {
    "unigrams": NgramView(hash_bits=19, weight=0.9),
    "token_ngrams": NgramView(hash_bits=23, weight=1.8),
    "masked_ngrams": NgramView(hash_bits=21, weight=0.9),
    "run_length_patterns": NgramView(hash_bits=19, weight=0.6),
    "first_word_patterns": NgramView(hash_bits=19, weight=0.5),
    "text_edges": NgramView(hash_bits=20, weight=0.7),
    "sentence_starts": NgramView(hash_bits=19, weight=0.4),
    "character_ngrams": NgramView(hash_bits=21, weight=1.0),
    "repeats": NgramView(hash_bits=19, weight=0.25),
    "lines": NgramView(hash_bits=18, weight=0.2),
    "counts": NgramView(hash_bits=18, weight=0.1),
}
# The same column ranges, which the heads rely on, with the weights for canonical tokens.
CANONICAL_VIEW_WEIGHTS = {
    "token_ngrams": 2.6,
    "masked_ngrams": 1.2,
    "run_length_patterns": 0.45,
    "text_edges": 0.35,
    "character_ngrams": 0.8,
}
CANONICAL_VIEWS = {
    name: view._replace(weight=CANONICAL_VIEW_WEIGHTS.get(name, view.weight))
    for name, view in NGRAM_VIEWS.items()
}

ALL_TOKENS = slice(None)
LEADING_SPACE_SALT = 0x632BE5AB
MAX_UNMASKED_WORD_LENGTH = 3
EDGE_TOKEN_COUNT = 12
WORD_PAIR_MULTIPLIER = 31
REPEAT_COUNT_THRESHOLDS = (2, 3, 5, 9)
REPEAT_HASH_BITS = 24  # The other 8 bits of a 32-bit sort key hold the sample index.
COUNTED_PUNCTUATION = "\n.,:*-!\"('#?"
LENGTH_COLUMN_COUNT = 2  # The token count and the character count precede the punctuation counts.
COUNT_BINS_PER_DOUBLING = 1.5
COUNT_BIN_OFFSETS = np.arange(4) / 4
COUNT_BIN_EPSILON = 0.01  # Keeps exact powers of two off the bin edges.

# Indexed by a token's first code point. Lookups clip, so the last entry covers all of non-ASCII.
IS_SENTENCE_BOUNDARY = np.array([chr(code) in f"{START_MARKER}\n.!?" for code in range(128)])
PUNCTUATION_COLUMN_INDICES = np.array(
    [COUNTED_PUNCTUATION.find(chr(code)) + LENGTH_COLUMN_COUNT for code in range(128)], np.uint32
)
# Indexed by `token_type + (capitalization << TYPE_BITS)`.
WORD_SHAPE_HASHES = hash_uint32(np.arange(64, 128))


def extract_style_features(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield the features of all views in `NGRAM_VIEWS`. A feature may occur more than once."""
    shape_hashes = hash_token_shapes(tokens)
    spaced_hashes = _hash_tokens_with_spacing(tokens)
    yield from _extract_token_ngrams(tokens, spaced_hashes, shape_hashes, max_masked_length=5)
    yield from _extract_edge_ngrams(tokens, spaced_hashes)
    yield from _extract_character_ngrams(tokens)
    yield from _extract_sentence_starts(tokens)
    yield from _extract_repeated_tokens(tokens)
    yield from _extract_punctuation_patterns(tokens, shape_hashes)
    yield from _extract_line_patterns(tokens, shape_hashes)
    yield from _extract_binned_counts(tokens)


def extract_canonical_features(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield the features of canonical tokens, without those of spacing and of a text's end."""
    shape_hashes = hash_token_shapes(tokens)
    yield from _extract_token_ngrams(tokens, tokens.hashes, shape_hashes, max_masked_length=4)
    yield from _extract_generalized_ngrams(tokens)
    yield next(_extract_edge_ngrams(tokens, tokens.hashes))
    yield from _extract_affixes(tokens)
    yield from _extract_sentence_starts(tokens)
    yield from _extract_repeated_tokens(tokens)
    yield from _extract_punctuation_patterns(tokens, shape_hashes)
    yield from _extract_binned_counts(tokens)


def extract_word_features(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield word unigrams and bigrams, ignoring all other tokens but the start marker."""
    is_selected = tokens.is_word.copy()
    is_selected[tokens.first_token_indices] = True
    hashes, sample_indices = tokens.hashes[is_selected], tokens.sample_indices[is_selected]
    yield "unigrams", hashes, sample_indices
    yield "token_ngrams", hash_ngrams(hashes, sample_indices, 2, 2), sample_indices


def hash_ngrams(
    hashes: HashArray, sample_indices: NDArray[np.uint32], min_length: int, max_length: int
) -> HashArray:
    """Hash the n-grams that end at each position of a sequence, with a rolling polynomial hash.

    The recurrence is `H[n][i] = H[n - 1][i - 1] * POLYNOMIAL_HASH_BASE + hashes[i]` modulo 2**32.
    An n-gram that would cross the start of its text is truncated there.

    Args:
        hashes: The hashes of the sequence's items, of shape (item_count,).
        sample_indices: The text that each item belongs to, of shape (item_count,).
        min_length: The smallest n.
        max_length: The largest n.

    Returns:
        An array with one row per n and one column per item. It is flat if there is only one n.
    """
    # The multiplier is 0 at the start of a text, which discards the preceding text's hash.
    multipliers = (sample_indices[1:] == sample_indices[:-1]) * np.uint32(POLYNOMIAL_HASH_BASE)
    ngram_hashes = np.empty((max_length, len(hashes)), np.uint32)
    ngram_hashes[0] = hashes
    ngram_hashes[:, :1] = hashes[:1]
    for row in range(1, max_length):
        np.multiply(ngram_hashes[row - 1, :-1], multipliers, out=ngram_hashes[row, 1:])
        ngram_hashes[row, 1:] += hashes[1:]
    return ngram_hashes[min_length - 1 :] if min_length < max_length else ngram_hashes[-1]


def hash_token_shapes(tokens: TokenBatch, indices: IndexArray | slice = ALL_TOKENS) -> HashArray:
    """Hash words and numbers by their type and capitalization only. Other tokens are unchanged."""
    shape_ids = tokens.token_types[indices] + (tokens.capitalization[indices] << TYPE_BITS)
    is_masked = tokens.is_word_or_number[indices]
    return np.where(is_masked, WORD_SHAPE_HASHES.take(shape_ids), tokens.hashes[indices])


def _hash_tokens_with_spacing(tokens: TokenBatch) -> HashArray:
    """Salt each non-word token that follows a space, to distinguish "a - b" from "a-b"."""
    is_salted = (tokens.code_points.take(tokens.starts - 1) == ord(" ")) & ~tokens.is_word
    spaced_hashes: HashArray = tokens.hashes + is_salted * np.uint32(LEADING_SPACE_SALT)
    return spaced_hashes


def _extract_token_ngrams(
    tokens: TokenBatch, spaced_hashes: HashArray, shape_hashes: HashArray, max_masked_length: int
) -> HashedFeatureIterator:
    """Yield token 1- to 3-grams, and n-grams from n = 3 up with numbers and long words masked."""
    sample_indices = tokens.sample_indices
    yield "unigrams", spaced_hashes, sample_indices
    yield "token_ngrams", hash_ngrams(spaced_hashes, sample_indices, 2, 3), sample_indices

    is_short_word = tokens.is_word & (tokens.lengths <= MAX_UNMASKED_WORD_LENGTH)
    masked_hashes = np.where(is_short_word, spaced_hashes, shape_hashes)
    masked_ngrams = hash_ngrams(masked_hashes, sample_indices, 3, max_masked_length)
    yield "masked_ngrams", masked_ngrams, sample_indices


def _extract_generalized_ngrams(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield skip-bigrams, and trigrams in which long words are reduced to their endings."""
    hashes, sample_indices = tokens.hashes, tokens.sample_indices
    is_same_text = sample_indices[2:] == sample_indices[:-2]
    pair_hashes = hash_uint32(hashes[:-2] * WORD_PAIR_MULTIPLIER + hashes[2:])
    yield "token_ngrams", pair_hashes[is_same_text], sample_indices[2:][is_same_text]

    is_long_word = tokens.is_word & (tokens.lengths > MAX_UNMASKED_WORD_LENGTH + 1)
    ending_hashes = np.where(is_long_word, hash_uint32(_hash_endings(tokens)), hashes)
    yield "masked_ngrams", hash_ngrams(ending_hashes, sample_indices, 3, 3), sample_indices


def _hash_endings(tokens: TokenBatch) -> HashArray:
    """Combine each token's last two characters, or its only one twice, into one integer."""
    last_offsets = tokens.starts + tokens.lengths - 1
    endings = tokens.code_points.take(np.maximum(last_offsets - 1, tokens.starts))
    return np.asarray(endings * POLYNOMIAL_HASH_BASE + tokens.code_points.take(last_offsets))


def _extract_edge_ngrams(tokens: TokenBatch, spaced_hashes: HashArray) -> HashedFeatureIterator:
    """Yield 1- to 3-grams of each text's first and last `EDGE_TOKEN_COUNT` tokens."""
    offsets = np.arange(EDGE_TOKEN_COUNT)
    is_in_text = offsets < tokens.token_counts[:, None]
    leading_indices = (tokens.first_token_indices[:, None] + offsets)[is_in_text]
    sample_indices = tokens.sample_indices.take(leading_indices)
    trailing_shifts = np.maximum(tokens.token_counts - EDGE_TOKEN_COUNT, 0)
    trailing_indices = leading_indices + trailing_shifts.take(sample_indices)
    for salt, token_indices in enumerate([leading_indices, trailing_indices]):
        salted_hashes = hash_uint32(spaced_hashes.take(token_indices) + salt)
        yield "text_edges", hash_ngrams(salted_hashes, sample_indices, 1, 3), sample_indices


def _extract_character_ngrams(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield character 4-grams, which include spaces and the markers."""
    first_indices = tokens.first_token_indices
    last_indices = first_indices + tokens.token_counts - 1
    text_lengths = tokens.starts[last_indices] + 1 - tokens.starts[first_indices]
    sample_indices = tokens.sample_indices[first_indices].repeat(text_lengths)
    ngram_hashes = hash_ngrams(hash_uint32(tokens.code_points), sample_indices, 4, 4)
    yield "character_ngrams", ngram_hashes, sample_indices


def _extract_affixes(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield long words' first and last three characters, and the characters at token boundaries.

    They carry most of the information of character n-grams in fewer than half as many features.
    """
    code_points, starts = tokens.code_points, tokens.starts
    last_offsets = starts + tokens.lengths - 1
    endings = _hash_endings(tokens)
    boundary_hashes = hash_uint32(
        endings[:-1] * POLYNOMIAL_HASH_BASE + tokens.first_code_points[1:]
    )
    # Each text's start marker has no predecessor, and gets the same hash in every text.
    boundary_hashes[tokens.first_token_indices[1:] - 1] = 0
    yield "character_ngrams", np.append(np.uint32(0), boundary_hashes), tokens.sample_indices

    word_indices = (tokens.is_word & (tokens.lengths > MAX_UNMASKED_WORD_LENGTH)).nonzero()[0]
    affix_starts = np.array([starts.take(word_indices), last_offsets.take(word_indices) - 2])
    affix_hashes = np.array([[1], [2]], np.uint32)
    for shift in range(3):
        affix_hashes = affix_hashes * POLYNOMIAL_HASH_BASE + code_points[shift:].take(affix_starts)
    yield "character_ngrams", hash_uint32(affix_hashes), tokens.sample_indices.take(word_indices)


def _extract_sentence_starts(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield each sentence's first word: alone, with the previous one's, and with the next token."""
    is_boundary = IS_SENTENCE_BOUNDARY.take(tokens.first_code_points, mode="clip")
    word_indices = (is_boundary[:-2] & tokens.is_word[1:-1]).nonzero()[0] + 1
    word_hashes = tokens.hashes.take(word_indices)
    sample_indices = tokens.sample_indices.take(word_indices)
    yield "sentence_starts", hash_ngrams(word_hashes, sample_indices, 1, 2), sample_indices

    next_hashes = tokens.hashes.take(word_indices + 1)
    pair_hashes = hash_uint32(word_hashes * WORD_PAIR_MULTIPLIER + next_hashes)
    yield "sentence_starts", pair_hashes, sample_indices


def _extract_repeated_tokens(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield a feature per token for each of `REPEAT_COUNT_THRESHOLDS` that its count reaches."""
    sample_index_bits = 32 - REPEAT_HASH_BITS
    keys = (tokens.sample_indices << REPEAT_HASH_BITS) + (tokens.hashes >> sample_index_bits)
    keys.sort()
    # After sorting, a key occurs at least n times if it equals the key n - 1 positions earlier.
    keys_by_threshold = [
        keys[n - 1 :].compress(keys[n - 1 :] == keys[: 1 - n]) for n in REPEAT_COUNT_THRESHOLDS
    ]
    repeated_keys = np.concatenate(keys_by_threshold)
    key_counts = [len(threshold_keys) for threshold_keys in keys_by_threshold]
    thresholds = np.array(REPEAT_COUNT_THRESHOLDS, np.uint32).repeat(key_counts)
    # The left shift drops the sample index, and makes room for the threshold.
    feature_hashes = hash_uint32((repeated_keys << sample_index_bits) + thresholds)
    yield "repeats", feature_hashes, repeated_keys >> REPEAT_HASH_BITS


def _extract_punctuation_patterns(
    tokens: TokenBatch, shape_hashes: HashArray
) -> HashedFeatureIterator:
    """Yield n-grams of the token sequence in which each run of words is collapsed to one item.

    One view represents a run by its first word's shape and its length on a log2 scale. The other
    represents it by its first word.
    """
    is_word = tokens.is_word
    is_run_boundary = np.ones(len(is_word) + 1, bool)
    is_run_boundary[1:-1] = ~(is_word[1:] & is_word[:-1])
    run_boundaries = is_run_boundary.nonzero()[0]
    run_starts = run_boundaries[:-1]
    sample_indices = tokens.sample_indices.take(run_starts)

    length_bins = compute_bit_lengths(run_boundaries[1:] - run_starts)
    run_hashes = hash_uint32(shape_hashes.take(run_starts) + length_bins)
    yield "run_length_patterns", hash_ngrams(run_hashes, sample_indices, 1, 4), sample_indices

    first_hashes = np.where(is_word, tokens.hashes, shape_hashes).take(run_starts)
    yield "first_word_patterns", hash_ngrams(first_hashes, sample_indices, 2, 3), sample_indices


def _extract_line_patterns(tokens: TokenBatch, shape_hashes: HashArray) -> HashedFeatureIterator:
    """Yield 1- and 2-grams of lines, each reduced to its length and its outer tokens' shapes."""
    is_break = tokens.first_code_points == ord("\n")
    # The markers delimit lines too. The index -1 selects the last text's end marker.
    is_break[tokens.first_token_indices] = True
    is_break[tokens.first_token_indices - 1] = True
    break_indices = is_break.nonzero()[0]
    break_sample_indices = tokens.sample_indices.take(break_indices)
    is_line = break_sample_indices[:-1] == break_sample_indices[1:]
    opening_breaks, closing_breaks = break_indices[:-1][is_line], break_indices[1:][is_line]
    sample_indices = break_sample_indices[1:][is_line]

    # Each bin spans a factor of 2**1.5 in the number of tokens.
    length_bins = compute_bit_lengths((closing_breaks - opening_breaks) ** 2) // 3
    line_hashes = hash_uint32(shape_hashes.take(opening_breaks + 1))
    line_hashes = hash_uint32(line_hashes + shape_hashes.take(closing_breaks - 1))
    line_hashes = hash_uint32(line_hashes + length_bins)
    yield "lines", hash_ngrams(line_hashes, sample_indices, 1, 2), sample_indices


def _extract_binned_counts(tokens: TokenBatch) -> HashedFeatureIterator:
    """Yield each text's lengths and punctuation counts, binned on a logarithmic scale."""
    text_count = len(tokens.first_token_indices)
    column_count = LENGTH_COLUMN_COUNT + len(COUNTED_PUNCTUATION)
    columns = PUNCTUATION_COLUMN_INDICES.take(tokens.first_code_points, mode="clip")
    flat_indices = tokens.sample_indices * column_count + columns
    counts = np.bincount(flat_indices, minlength=text_count * column_count)
    counts = counts.reshape(text_count, column_count)
    # No token maps to column 0 and all uncounted tokens map to column 1, so both are free to reuse.
    counts[:, 0] = tokens.token_counts
    counts[:, 1] = tokens.sum_per_text(tokens.lengths)
    yield "counts", hash_binned_counts(counts), np.arange(text_count, dtype=np.uint32)


def hash_binned_counts(counts: NDArray[np.number]) -> HashArray:
    """Hash counts of shape (text_count, n) to features of shape (4 * n, text_count).

    Each count is binned on four staggered logarithmic grids (tile coding), so similar counts share
    features.
    """
    log_counts = np.log2(1 + counts)[:, :, None] * COUNT_BINS_PER_DOUBLING
    bins = (log_counts + COUNT_BIN_OFFSETS + COUNT_BIN_EPSILON).astype(int).reshape(len(counts), -1)
    return hash_uint32(hash_uint32(bins + 1) + np.arange(bins.shape[1])).T


def compute_bit_lengths(values: NDArray[np.integer]) -> NDArray[np.uint32]:
    """Apply `int.bit_length` elementwise."""
    exponents: NDArray[np.integer] = np.frexp(values)[1]
    return exponents.astype(np.uint32)
