"""A second encoding of texts in plain typography, for the n-gram encoders of format-1 files.

Those encoders see wrapping, spacing, quote style and case. Comparing both encodings shows whether
such a difference, and not the wording, favors a source.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.text_normalization import normalize_text
from modeltell.encoders.base import EncodedBatch, Encoder
from modeltell.encoders.text.character_folding import HOMOGLYPHS, PUNCTUATION_VARIANTS

STRAIGHT_QUOTES = {
    ord(variant): quote for quote in "'\"" for variant in PUNCTUATION_VARIANTS[quote]
}
LATIN_LETTERS = {
    ord(convert_case(variant)): convert_case(letter)
    for letter, variants in HOMOGLYPHS.items()
    for variant in variants
    for convert_case in (str.lower, str.upper)
}
INVISIBLE_PATTERN = re.compile(r"[\xad\u200b-\u200f\u2060-\u2064\ufeff]")
MIXED_SCRIPT_PATTERN = re.compile(r"[a-z][\u0370-\u052f][a-z]")
# Each pattern starts with a literal character, which makes searching for it fast.
ASCII_SUBSTITUTIONS = [
    (re.compile(r"-\n(?<=[a-z]-\n)(?=[a-z])"), ""),  # a hyphen at the end of a line
    (re.compile(r"\n(?<=[\w,;]\n)(?=[a-z(])"), " "),  # a line break within a sentence
    (re.compile(r"  (?<=\S  ) *"), " "),  # a run of spaces, unless it is an indentation
]
SENTENCE_START_PATTERN = re.compile(r"(?:^|(?<=[.!?] ))\w|\bi\b", re.MULTILINE)


@dataclass(frozen=True)
class PlainTypographyBatch(EncodedBatch):
    """The vectors of a batch of texts, and those of the texts that differ in plain typography.

    Attributes:
        plain_rows: The indices of the texts that differ.
        plain_batch: Their encoding in plain typography, or None if there are none.
    """

    plain_rows: IndexArray
    plain_batch: EncodedBatch | None


class PlainTypographyEncoder:
    """Wraps a text encoder, and returns its vectors in a `PlainTypographyBatch`."""

    kind: SampleKind = "text"

    def __init__(self, encoder: Encoder) -> None:
        self.identity = encoder.identity
        self.thread_count = encoder.thread_count
        self._encoder = encoder

    def encode(self, samples: Sequence[Sample]) -> PlainTypographyBatch:
        plain_samples = {}
        for row, sample in enumerate(samples):
            text = normalize_text(sample.text)
            if (plain_text := restore_plain_typography(text)) != text:
                plain_samples[row] = replace(sample, content=plain_text)
        return PlainTypographyBatch(
            **vars(self._encoder.encode(samples)),
            plain_rows=np.array(list(plain_samples), np.intp),
            plain_batch=self._encoder.encode([*plain_samples.values()]) if plain_samples else None,
        )


def restore_plain_typography(text: str) -> str:
    """Undo wrapping, extra spaces, typographic and invisible characters, and lowercasing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", INVISIBLE_PATTERN.sub("", text))[: len(text) * 2]
        text = text.translate(STRAIGHT_QUOTES)
        if MIXED_SCRIPT_PATTERN.search(text):
            text = text.translate(LATIN_LETTERS)
    for pattern, replacement in ASCII_SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    if text.islower():
        text = SENTENCE_START_PATTERN.sub(lambda match: match[0].upper(), text)
    return text
