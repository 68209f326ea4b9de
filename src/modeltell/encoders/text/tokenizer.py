"""A vectorized rule-based tokenizer that maps a batch of texts to 32-bit token hashes.

The texts are concatenated into one array of code points, each between a start and an end marker,
so that every step is a NumPy operation on the entire batch. A token is one of:

- a run of letters and combining marks, or a run of digits;
- a run of spaces and tabs, except for a single space, which is dropped;
- one letter of a script that is written without spaces;
- any other single character, such as punctuation, a line break or a marker.

The identities of the n-gram and MinHash encoders depend on these rules and on the hash values.
"""

import sys
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, IndexArray
from modeltell.numerics.hashing import HashArray, hash_uint32

START_MARKER = "\x02"
END_MARKER = "\x03"

# A character's class holds its type in the low TYPE_BITS bits, and an uppercase flag above them.
# Runs of a type below PUNCTUATION form one token. From PUNCTUATION up, each character is a token.
LETTER, DIGIT, SPACE, PUNCTUATION, UNSPACED_LETTER = range(1, 6)
TYPE_BITS = 3
UPPERCASE_FLAG = 1 << TYPE_BITS
TYPE_MASK = UPPERCASE_FLAG - 1
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")

POLYNOMIAL_HASH_BASE = 0x01000193  # The 32-bit FNV prime. It is odd, so invertible modulo 2**32.
# Callers tokenize at most this many characters of a text at once. Each needs about 200 bytes.
CHARACTER_CHUNK_SIZE = 200_000


class CodePointTable:
    """A vectorized function of a character, whose nonzero results are memoized by code point.

    Entries are filled on demand, as evaluating the function on all of Unicode is slow.
    """

    def __init__(self, function: Callable[[str], int], dtype: type[np.integer]) -> None:
        self._function = function
        self._table = np.zeros(sys.maxunicode + 1, dtype)

    def __call__(self, code_points: NDArray[np.uint32]) -> NDArray[Any]:
        # No index is out of range; "wrap" is merely the fastest mode.
        values = self._table.take(code_points, mode="wrap")
        if values.all():
            return values
        for code_point in set(code_points[values == 0].tolist()):
            self._table[code_point] = self._function(chr(code_point))
        return self._table.take(code_points)


@dataclass(frozen=True)
class TokenBatch:
    """The tokens of a batch of texts, as flat arrays that include the markers.

    The arrays have one entry per token unless stated otherwise.

    Attributes:
        code_points: The concatenated texts and their markers, with one entry per character.
        starts: The token's offset in `code_points`.
        lengths: The token's length in characters.
        hashes: A case-sensitive hash of the token's characters.
        first_code_points: The token's first character.
        token_types: The type of its characters, such as `LETTER` or `DIGIT`.
        is_word: Whether its type is `LETTER` or `UNSPACED_LETTER`.
        capitalization: 2 if it has several characters and the first and last are uppercase, else 1
            if the first is uppercase, else 0.
        sample_indices: The index of the token's text in the batch.
        first_token_indices: For each text, the index of its start marker.
        token_counts: For each text, its number of tokens.
    """

    code_points: NDArray[np.uint32]
    starts: IndexArray
    lengths: IndexArray
    hashes: HashArray
    first_code_points: NDArray[np.uint32]
    token_types: NDArray[np.integer]
    is_word: BoolArray
    capitalization: NDArray[np.integer]
    sample_indices: NDArray[np.uint32]
    first_token_indices: IndexArray
    token_counts: IndexArray

    @property
    def is_word_or_number(self) -> BoolArray:
        """A new mask of the tokens that consist of letters or of digits."""
        mask: BoolArray = self.is_word | (self.token_types == DIGIT)
        return mask

    @property
    def word_counts(self) -> NDArray[np.int64]:
        """Each text's number of words and numbers; at least 1 if it has more than its markers."""
        return np.maximum(self.sum_per_text(self.is_word_or_number), self.token_counts > 2)

    def sum_per_text(self, values: NDArray[np.generic]) -> NDArray[np.int64]:
        """Sum an array of per-token values over each text."""
        return np.add.reduceat(values, self.first_token_indices, dtype=np.int64)


def tokenize(texts: Sequence[str]) -> TokenBatch:
    """Tokenize a batch of texts. A text's tokens do not depend on the other texts."""
    return tokenize_code_points(*concatenate_texts(texts))


def concatenate_texts(texts: Sequence[str]) -> tuple[NDArray[np.uint32], IndexArray]:
    """Return the code points of the texts with their markers, and the `len(texts) + 1` bounds."""
    marked_texts = [f"{START_MARKER}{text}{END_MARKER}" for text in texts]
    utf32_bytes = "".join(marked_texts).encode("utf-32-le", "surrogatepass")
    text_offsets = np.array([0, *accumulate(map(len, marked_texts))])
    return np.frombuffer(utf32_bytes, np.uint32), text_offsets


def tokenize_code_points(code_points: NDArray[np.uint32], text_offsets: IndexArray) -> TokenBatch:
    """Tokenize texts that are given in the form that `concatenate_texts` returns."""
    character_classes = classify_code_points(code_points)
    starts, ends = _find_token_spans(code_points, character_classes & TYPE_MASK)
    lengths = ends - starts

    first_classes = character_classes.take(starts)
    token_types = first_classes & TYPE_MASK
    capitalization = first_classes >> TYPE_BITS
    ends_in_uppercase = character_classes.take(ends - 1) >> TYPE_BITS
    capitalization += capitalization & ends_in_uppercase & (lengths > 1)

    text_bounds = starts.searchsorted(text_offsets)
    token_counts = text_bounds[1:] - text_bounds[:-1]
    return TokenBatch(
        code_points=code_points,
        starts=starts,
        lengths=lengths,
        hashes=_hash_spans(code_points, starts, ends),
        first_code_points=code_points.take(starts),
        token_types=token_types,
        is_word=(token_types == LETTER) | (token_types == UNSPACED_LETTER),
        capitalization=capitalization,
        sample_indices=np.arange(len(token_counts), dtype=np.uint32).repeat(token_counts),
        first_token_indices=text_bounds[:-1],
        token_counts=token_counts,
    )


def _find_token_spans(
    code_points: NDArray[np.uint32], character_types: NDArray[np.integer]
) -> tuple[IndexArray, IndexArray]:
    """Return the start and the exclusive end offset of every token."""
    is_boundary = np.ones(len(code_points) + 1, bool)
    is_boundary[1:-1] = (character_types[1:] >= PUNCTUATION) | (
        character_types[1:] != character_types[:-1]
    )
    boundaries = is_boundary.nonzero()[0]
    # A span is a single space if it starts with a space and the next offset is a boundary.
    is_token = ((code_points != ord(" ")) | ~is_boundary[1:]).take(boundaries[:-1])
    span_indices = is_token.nonzero()[0]
    return boundaries.take(span_indices), boundaries[1:].take(span_indices)


def _hash_spans(code_points: NDArray[np.uint32], starts: IndexArray, ends: IndexArray) -> HashArray:
    """Hash all spans with one prefix sum, as in the Rabin-Karp algorithm.

    With base B and prefix sums S[n] = sum(code_points[i] * B**(i + 1) for i < n), the value
    (S[end] - S[start]) / B**(start + 1) modulo 2**32 depends only on the span's characters.
    """
    powers, inverse_powers = _compute_base_powers(len(code_points).bit_length())
    prefix_sums = np.zeros(len(code_points) + 1, np.uint32)
    (code_points * powers[: len(code_points)]).cumsum(out=prefix_sums[1:])
    span_sums = prefix_sums.take(ends) - prefix_sums.take(starts)
    return hash_uint32(span_sums * inverse_powers.take(starts))


@cache
def _compute_base_powers(length_bits: int) -> HashArray:
    """Return two rows: the base and its inverse to the powers 1 to 2**length_bits, mod 2**32."""
    bases = np.array([[POLYNOMIAL_HASH_BASE], [pow(POLYNOMIAL_HASH_BASE, -1, 1 << 32)]], np.uint32)
    return bases.repeat(1 << length_bits, axis=1).cumprod(axis=1, dtype=np.uint32)


def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] in "LM":  # Letters and combining marks.
        if unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS):
            return UNSPACED_LETTER
        return LETTER | UPPERCASE_FLAG if character.isupper() else LETTER
    if category == "Nd":
        return DIGIT
    return SPACE if character in " \t" else PUNCTUATION


classify_code_points = CodePointTable(_classify_character, np.uint8)
