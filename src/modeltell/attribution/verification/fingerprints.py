"""The vectors that the paired test compares: one fingerprint per sample.

A text's fingerprint is a fixed function of its canonical form. It does not depend on the method or
on the references, so a reference and a new sample of one source are exchangeable. An image's
fingerprint is the head's embedding. .tell files store fingerprints, so the definitions in this
module are part of the file format.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.encoders.text import canonical
from modeltell.encoders.text.layout_views import encode_layout
from modeltell.encoders.text.ngram_views import hash_ngrams
from modeltell.encoders.text.tokenizer import (
    CHARACTER_CHUNK_SIZE,
    DIGIT,
    LETTER,
    START_MARKER,
    TokenBatch,
)
from modeltell.numerics.hashing import HASHED_FEATURE_COUNT, HashArray, hash_features, hash_uint32

MAX_SKETCH_VALUE = 127
TEXT_SKETCH_SHAPE = (4, HASHED_FEATURE_COUNT)

# Short words are mostly function words. Longer ones carry the topic, and are masked.
MAX_UNMASKED_WORD_LENGTH = 4
OPENING_TOKEN_COUNT = 12
OPENING_SALT = np.uint32(0x51ED270B)
MIN_LONG_WORD_LENGTH = 8
HEAPS_LAW_EXPONENT = 0.8  # The number of distinct words grows as this power of the word count.
SENTENCE_END_CODE_POINTS = [ord(character) for character in ".!?"]
CLAUSE_END_CODE_POINTS = [*SENTENCE_END_CODE_POINTS, ord(":"), ord(START_MARKER)]
COUNTED_PUNCTUATION = ",:;(!?\"'"
STYLE_STATISTIC_COUNT = 5 + len(COUNTED_PUNCTUATION)
LAYOUT_FLAGS = (
    canonical.BOLD_START_FLAG,
    canonical.CODE_FLAG,
    canonical.HEADING_FLAGS[0],
    canonical.LIST_NUMBER_FLAG,
    canonical.DASH_FLAG,
    canonical.PARAGRAPH_FLAG,
)
MIN_LAYOUT_RATIO = 0.08


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of some samples. Indexing selects samples.

    Attributes:
        sketches: Quantized vectors of shape (sample_count, sketch_count, sketch_size), of which
            only the direction matters.
        style_statistics: A text's length, lexical statistics and punctuation rates. Images have no
            columns.
        layout_counts: A text's number of gaps with each of `LAYOUT_FLAGS`. Images have no columns.
    """

    sketches: NDArray[np.int8]
    style_statistics: FloatArray
    layout_counts: FloatArray

    def __len__(self) -> int:
        return len(self.sketches)

    def __getitem__(self, rows: Any) -> Fingerprints:
        return Fingerprints(**{name: array[rows] for name, array in vars(self).items()})

    @staticmethod
    def concatenate(chunks: Sequence[Fingerprints]) -> Fingerprints:
        """Join the fingerprints of consecutive chunks of samples, at least one."""
        return Fingerprints(
            **{
                name: np.concatenate([getattr(chunk, name) for chunk in chunks])
                for name in vars(chunks[0])
            }
        )


def remove_incomparable_layout(fingerprints: Fingerprints, is_sample: BoolArray) -> Fingerprints:
    """Drop the layout of texts unless it is intact in both the samples and the references.

    Layout counts as intact on a side that has bold or code markup, which any rendering removes, and
    paragraph breaks. Each must occur in at least `MIN_LAYOUT_RATIO` times the other side's fraction
    of the texts.
    """
    counts = fingerprints.layout_counts
    if not counts.shape[1]:
        return fingerprints
    for flags in (canonical.BOLD_START_FLAG | canonical.CODE_FLAG, canonical.PARAGRAPH_FLAG):
        has_mark = counts[:, np.bitwise_and(LAYOUT_FLAGS, flags) > 0].sum(axis=1) > 0
        fractions = has_mark[is_sample].mean(), has_mark[~is_sample].mean()
        if min(fractions) <= MIN_LAYOUT_RATIO * max(fractions):
            return replace(
                fingerprints, sketches=fingerprints.sketches[:, :-1], layout_counts=counts[:, :0]
            )
    return fingerprints


def compute_image_fingerprints(embeddings: FloatArray) -> Fingerprints:
    """Return the fingerprints of images, given their embeddings."""
    no_columns = np.zeros((len(embeddings), 0), np.float32)
    return Fingerprints(_quantize_sketches(embeddings[:, None]), no_columns, no_columns)


def compute_text_fingerprints(texts: Sequence[str]) -> Fingerprints:
    """Return the fingerprints of a batch of texts from `iter_batches`.

    The sketches hash the tokens, the token bigrams, the tokens that open the text or a sentence,
    and last the layout features. Long words are masked in the first two, so the text cannot be
    reconstructed.
    """
    batch = canonical.canonicalize_texts([text[:CHARACTER_CHUNK_SIZE] for text in texts])
    tokens, sample_indices = batch.tokens, batch.tokens.sample_indices
    is_masked = (tokens.lengths > MAX_UNMASKED_WORD_LENGTH) | (tokens.token_types == DIGIT)
    ends = tokens.starts + tokens.lengths
    suffix_hashes = hash_uint32(tokens.code_points[ends - 1] + (tokens.code_points[ends - 2] << 16))
    masked_hashes = np.where(is_masked, tokens.token_types, tokens.hashes).astype(np.uint32)
    bigram_hashes = hash_ngrams(masked_hashes, sample_indices, 2, 2)
    layout = encode_layout(batch)
    sketches = [
        _sketch_counts(np.where(is_masked, suffix_hashes, tokens.hashes), sample_indices, tokens),
        _sketch_counts(bigram_hashes, sample_indices, tokens),
        _sketch_openings(tokens, bigram_hashes),
        hash_features(layout.data, layout.col, layout.row, len(texts)),
    ]
    layout_counts = [tokens.sum_per_text(batch.layout_flags & flag > 0) for flag in LAYOUT_FLAGS]
    return Fingerprints(
        sketches=_quantize_sketches(np.stack(sketches, axis=1)),
        style_statistics=_compute_style_statistics(tokens),
        layout_counts=np.column_stack(layout_counts).astype(np.float32),
    )


def _sketch_openings(tokens: TokenBatch, bigram_hashes: HashArray) -> FloatArray:
    """Sketch the first tokens and bigrams of each text, and the first token of each clause."""
    sample_indices = tokens.sample_indices
    offsets = np.arange(len(sample_indices)) - tokens.first_token_indices[sample_indices]
    is_opening = offsets <= OPENING_TOKEN_COUNT
    is_clause_start: BoolArray = np.zeros_like(is_opening)
    is_clause_start[1:] = np.isin(tokens.first_code_points[:-1], CLAUSE_END_CODE_POINTS)
    features = [
        (tokens.hashes ^ OPENING_SALT, is_opening),
        (bigram_hashes, is_opening),
        (tokens.hashes, is_clause_start),
    ]
    return _sketch_counts(
        np.concatenate([hashes[mask] for hashes, mask in features]),
        np.concatenate([sample_indices[mask] for _, mask in features]),
        tokens,
    )


def _count_distinct(
    hashes: HashArray, sample_indices: NDArray[np.uint32]
) -> tuple[HashArray, IndexArray, IndexArray]:
    """Return the hash, the sample index and the count of each distinct pair of the two."""
    keys, counts = np.unique(sample_indices.astype(np.int64) << 32 | hashes, return_counts=True)
    return keys.astype(np.uint32), keys >> 32, counts


def _sketch_counts(
    hashes: HashArray, sample_indices: NDArray[np.uint32], tokens: TokenBatch
) -> FloatArray:
    """Return a count sketch of the square roots of each text's feature counts."""
    columns, rows, counts = _count_distinct(hashes, sample_indices)
    return hash_features(np.sqrt(counts), columns, rows, len(tokens.token_counts))


def _compute_style_statistics(tokens: TokenBatch) -> FloatArray:
    is_word = tokens.token_types == LETTER
    word_counts = tokens.sum_per_text(tokens.is_word_or_number) + 1
    is_sentence_end = np.isin(tokens.first_code_points, SENTENCE_END_CODE_POINTS)
    _, word_rows, _ = _count_distinct(tokens.hashes[is_word], tokens.sample_indices[is_word])
    punctuation_counts = [
        tokens.sum_per_text(tokens.first_code_points == ord(character))
        for character in COUNTED_PUNCTUATION
    ]
    columns = [
        np.log(word_counts),
        np.log(word_counts / (tokens.sum_per_text(is_sentence_end) + 1)),
        tokens.sum_per_text(tokens.lengths * is_word) / word_counts,
        tokens.sum_per_text(is_word & (tokens.lengths >= MIN_LONG_WORD_LENGTH)) / word_counts,
        np.bincount(word_rows, minlength=len(word_counts)) / word_counts**HEAPS_LAW_EXPONENT,
        *np.sqrt(punctuation_counts / word_counts),
    ]
    return np.column_stack(columns).astype(np.float32)


def _quantize_sketches(sketches: FloatArray) -> NDArray[np.int8]:
    peaks = abs(sketches).max(axis=-1, keepdims=True)
    return np.asarray(np.rint(sketches * MAX_SKETCH_VALUE / np.where(peaks, peaks, 1)), np.int8)
