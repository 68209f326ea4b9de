"""Vectorized word tokenization and n-gram counting, with n-grams that decode back to text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from modeltell.array_types import BoolArray, IndexArray

# These scripts are written without spaces, so each character is a token.
CJK_CHARACTER_CLASSES = r"\p{Han}\p{Hiragana}\p{Katakana}"
TOKEN_PATTERN = (
    r"e\.g\.|i\.e\."
    rf"|[\w--{CJK_CHARACTER_CLASSES}]+(?:'[a-z]+)*"
    rf"|[{CJK_CHARACTER_CLASSES}]"
    r"|[^\w\s]+|\n"
)


@dataclass(frozen=True)
class WordSequence:
    """The lowercase words, punctuation and line breaks of several texts, concatenated.

    Attributes:
        vocabulary: The distinct tokens, sorted.
        token_ids: Each token's index in `vocabulary`, shape (tokens,).
        text_indices: The index of each token's text, shape (tokens,).
        text_count: The number of texts, including those without tokens.
    """

    vocabulary: pl.Series
    token_ids: IndexArray
    text_indices: IndexArray
    text_count: int

    @classmethod
    def from_texts(cls, texts: pl.Series) -> Self:
        """Tokenize `texts` with `TOKEN_PATTERN`."""
        lowercase_texts = texts.str.to_lowercase().str.replace_all("’", "'")
        token_lists = lowercase_texts.str.extract_all(TOKEN_PATTERN)
        token_counts = token_lists.list.len()
        tokens = token_lists.filter(token_counts > 0).explode()
        vocabulary = tokens.unique().sort()
        return cls(
            vocabulary=vocabulary,
            token_ids=tokens.cast(pl.Enum(vocabulary)).to_physical().to_numpy().astype(np.intp),
            text_indices=np.repeat(np.arange(len(texts)), token_counts.to_numpy()),
            text_count=len(texts),
        )

    def match_pattern(self, pattern: str) -> BoolArray:
        """Return whether each token contains the regular expression `pattern`."""
        return np.asarray(self.vocabulary.str.contains(pattern).to_numpy()[self.token_ids])

    def select_content_words(self) -> Self:
        """Remove punctuation, single letters and English stop words."""
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stems = self.vocabulary.str.replace("'.*", "")
        is_word = stems.str.contains(rf"\w\w|[{CJK_CHARACTER_CLASSES}]")
        is_content_word = is_word & ~stems.is_in(list(ENGLISH_STOP_WORDS))
        mask = is_content_word.to_numpy()[self.token_ids]
        return replace(self, token_ids=self.token_ids[mask], text_indices=self.text_indices[mask])


@dataclass(frozen=True)
class WordNgramCounts:
    """A document-term matrix of word n-grams.

    Attributes:
        words: The tokens that were counted.
        counts: A float32 CSR matrix of shape (texts, n-grams).
        start_indices: For each n-gram, the token position of one of its occurrences.
        lengths: The number of tokens in each n-gram.
    """

    words: WordSequence
    counts: Any
    start_indices: IndexArray
    lengths: IndexArray

    @classmethod
    def from_words(
        cls, words: WordSequence, min_length: int, max_length: int, token_mask: BoolArray
    ) -> Self:
        """Count the n-grams that lie within one text and contain only tokens in `token_mask`."""
        vocabulary_size = len(words.vocabulary)
        is_same_text = words.text_indices[1:] == words.text_indices[:-1]
        can_extend = np.append(token_mask[1:] & is_same_text, False)
        # The start position and the ID of each occurrence of an n-gram of the current length.
        positions = np.flatnonzero(token_mask)
        ngram_ids, ngram_count = words.token_ids[positions], vocabulary_size
        rows, columns, start_indices, lengths = [], [], [], []
        column_count = 0
        for length in range(1, max_length + 1):
            if length > 1:
                # An n-gram is identified by its prefix's ID and its last token.
                is_extended = can_extend[positions + length - 2]
                positions = positions[is_extended]
                last_token_ids = words.token_ids[positions + length - 1]
                keys = ngram_ids[is_extended] * vocabulary_size + last_token_ids
                distinct_keys, ngram_ids = np.unique(keys, return_inverse=True)
                ngram_count = len(distinct_keys)
            if length >= min_length:
                rows.append(words.text_indices[positions].astype(np.int32))
                columns.append((ngram_ids + column_count).astype(np.int32))
                ngram_starts = np.zeros(ngram_count, np.intp)
                ngram_starts[ngram_ids] = positions
                start_indices.append(ngram_starts)
                lengths.append(np.full(ngram_count, length))
                column_count += ngram_count
        coordinates = np.concatenate(rows), np.concatenate(columns)
        ones = np.ones(len(coordinates[0]), np.float32)
        return cls(
            words=words,
            counts=csr_array((ones, coordinates), shape=(words.text_count, column_count)),
            start_indices=np.concatenate(start_indices),
            lengths=np.concatenate(lengths),
        )

    def decode_ngrams(self, columns: Sequence[int] | IndexArray) -> list[str]:
        """Return the n-grams of `columns`, with their tokens separated by spaces."""
        vocabulary, token_ids = self.words.vocabulary, self.words.token_ids
        starts, lengths = self.start_indices[columns].tolist(), self.lengths[columns].tolist()
        return [
            " ".join(vocabulary[index] for index in token_ids[start : start + length].tolist())
            for start, length in zip(starts, lengths, strict=True)
        ]
