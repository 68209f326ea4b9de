"""The default text encoders: sparse vectors of hashed n-gram features.

This is the hot path of text attribution. See `ngram_views` for its constraints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.text_normalization import normalize_text
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.text.canonical import canonicalize_texts
from modeltell.encoders.text.feature_space import (
    FeatureSpace,
    HashedFeatureIterator,
    merge_unique_keys,
)
from modeltell.encoders.text.layout_views import encode_layout
from modeltell.encoders.text.ngram_views import (
    CANONICAL_VIEWS,
    NGRAM_VIEWS,
    extract_canonical_features,
    extract_style_features,
    extract_word_features,
)
from modeltell.encoders.text.tokenizer import CHARACTER_CHUNK_SIZE, TokenBatch, tokenize
from modeltell.utils.parallel import THREAD_COUNT

RAW_FEATURE_SPACE = FeatureSpace(NGRAM_VIEWS)
CANONICAL_FEATURE_SPACE = FeatureSpace(CANONICAL_VIEWS)
VIEW_COLUMN_BOUNDS = CANONICAL_FEATURE_SPACE.column_bounds  # the same in both spaces
UNIGRAM_COLUMN_COUNT = int(VIEW_COLUMN_BOUNDS[1])


@dataclass(frozen=True)
class LayoutEncodedBatch(EncodedBatch):
    """The canonical features of a batch of texts, and apart from them its layout features.

    Attributes:
        layout_vectors: The result of `encode_layout`.
    """

    layout_vectors: Any


class NgramEncoder:
    """The base class of the encoders that map at most 256 texts at a time to a COO matrix.

    To limit memory use, a long text is split into chunks that are tokenized separately.
    """

    kind: SampleKind = "text"
    thread_count = THREAD_COUNT + 1  # One thread is usually waiting for the GIL.
    feature_space = CANONICAL_FEATURE_SPACE

    def tokenize_texts(self, texts: list[str]) -> TokenBatch:
        return canonicalize_texts(texts).tokens

    def extract_features(self, tokens: TokenBatch) -> HashedFeatureIterator:
        return extract_canonical_features(tokens)

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        texts = self._get_texts(samples)
        first_chunk_tokens = self.tokenize_texts([text[:CHARACTER_CHUNK_SIZE] for text in texts])
        return self._encode_chunks(samples, texts, first_chunk_tokens)

    def _get_texts(self, samples: Sequence[Sample]) -> list[str]:
        return [sample.text for sample in samples]

    def _encode_chunks(
        self, samples: Sequence[Sample], texts: list[str], first_chunk_tokens: TokenBatch
    ) -> EncodedBatch:
        keys = self.feature_space.compute_keys(self.extract_features(first_chunk_tokens))
        key_arrays, word_counts = [keys], first_chunk_tokens.word_counts
        for sample_index, text in enumerate(texts):
            for start in range(CHARACTER_CHUNK_SIZE, len(text), CHARACTER_CHUNK_SIZE):
                tokens = self.tokenize_texts([text[start : start + CHARACTER_CHUNK_SIZE]])
                chunk_keys = self.feature_space.compute_keys(self.extract_features(tokens))
                key_arrays.append(chunk_keys + np.uint32(sample_index))
                word_counts[sample_index] += tokens.word_counts[0]
        if len(key_arrays) > 1:
            keys = merge_unique_keys(key_arrays)
        return EncodedBatch(
            vectors=self.feature_space.build_matrix(keys, len(samples)),
            input_sizes=word_counts,
            errors=[sample.problem for sample in samples],
        )


class StyleNgramEncoder(NgramEncoder):
    """Encodes the wording and punctuation of texts' canonical form, and separately their layout."""

    identity = "style-2"

    def encode(self, samples: Sequence[Sample]) -> LayoutEncodedBatch:
        texts = self._get_texts(samples)
        first_chunks = canonicalize_texts([text[:CHARACTER_CHUNK_SIZE] for text in texts])
        batch = self._encode_chunks(samples, texts, first_chunks.tokens)
        return LayoutEncodedBatch(**vars(batch), layout_vectors=encode_layout(first_chunks))


class WordNgramEncoder(NgramEncoder):
    """Encodes canonical word unigrams and bigrams only, which ablates punctuation and layout."""

    identity = "words-2"

    def extract_features(self, tokens: TokenBatch) -> HashedFeatureIterator:
        return extract_word_features(tokens)


class RawStyleNgramEncoder(NgramEncoder):
    """Encodes wording, punctuation, typography and layout together, for .tell files of format 1."""

    identity = "style-1"
    feature_space = RAW_FEATURE_SPACE

    def tokenize_texts(self, texts: list[str]) -> TokenBatch:
        return tokenize(texts)

    def extract_features(self, tokens: TokenBatch) -> HashedFeatureIterator:
        return extract_style_features(tokens)

    def _get_texts(self, samples: Sequence[Sample]) -> list[str]:
        return [normalize_text(sample.text) for sample in samples]


class RawWordNgramEncoder(RawStyleNgramEncoder):
    """Encodes case-sensitive word unigrams and bigrams, for .tell files of format 1."""

    identity = "words-1"

    def extract_features(self, tokens: TokenBatch) -> HashedFeatureIterator:
        return extract_word_features(tokens)
