"""The phrases of a text, and the fraction of each source's references that contain them.

Phrases are compared in their canonical form, so case, typography and line wrapping do not matter.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Corpus
from modeltell.encoders.text.canonical import canonicalize_texts
from modeltell.encoders.text.tokenizer import START_MARKER
from modeltell.studies.explain.word_ngrams import CJK_CHARACTER_CLASSES

Span = tuple[int, int]

MAX_PHRASE_WORD_COUNT = 3
CANONICALIZATION_BATCH_SIZE = 256
CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff"
# A Chinese or Japanese character, or a run without spaces that can cross an end-of-line hyphen.
CHUNK_PATTERN = re.compile(rf"[{CJK_RANGES}]|(?:[^\s{CJK_RANGES}]|(?<=\w[-\xad])\n){{1,40}}")
ABBREVIATION_PATTERN = re.compile(r"(?:\w\.){2,5}")
WORD_GAP_PATTERN = re.compile(r"[^\S\n]*\n?[^\S\n]*")
# A Markdown heading, a label before a colon, or a short line that does not end like a sentence.
HEADING_PATTERN = re.compile(
    r"^[^\S\n]*(?:#.*|(?:\S{1,40}[^\S\n]){0,4}[^\s:]{0,40}(?::|[^\s.,;!?-][^\S\n]*$))", re.MULTILINE
)


@dataclass(frozen=True)
class PhraseCounter:
    """Counts the references that contain a phrase.

    Attributes:
        texts: The references as search keys.
        labels: The index in `sources` of each reference's source.
        sources: The names of the sources that have references.
    """

    texts: pl.Series
    labels: IndexArray
    sources: tuple[str, ...]

    @classmethod
    def from_references(cls, references: Corpus, sources: Sequence[str]) -> Self:
        """Index the texts of those `references` whose source is one of `sources`."""
        present_sources = tuple(source for source in sources if source in references.source_counts)
        samples = references.select_sources(present_sources).samples
        return cls(
            texts=make_search_keys([sample.text for sample in samples]),
            labels=np.array([present_sources.index(str(item.source)) for item in samples], np.intp),
            sources=present_sources,
        )

    @property
    def reference_counts(self) -> IndexArray:
        """The number of references of each of `sources`."""
        return np.bincount(self.labels)

    def count_references(self, keys: Sequence[str]) -> IndexArray:
        """Return the number of references with each key, of shape (len(keys), len(sources))."""
        matches = self.texts.str.extract_many(list(keys), overlapping=True).list.unique()
        match_counts = matches.list.len()
        key_indices = matches.filter(match_counts > 0).explode().cast(pl.Enum(keys)).to_physical()
        counts = np.zeros((len(keys), len(self.sources)), np.intp)
        np.add.at(counts, (key_indices.to_numpy(), self.labels.repeat(match_counts.to_numpy())), 1)
        return counts


def find_phrases(text: str) -> dict[str, list[Span]]:
    """Return the non-overlapping occurrences of each phrase of one to three words, by search key.

    A phrase does not cross punctuation or a blank line. Headings are omitted, because a form or a
    prompt often dictates them.
    """
    words = list(_iter_word_spans(HEADING_PATTERN.sub(lambda match: "." * len(match[0]), text)))
    is_joined = [
        bool(WORD_GAP_PATTERN.fullmatch(text, end, start))
        for (_, end), (start, _) in pairwise(words)
    ]
    spans = [
        (words[first][0], words[last][1])
        for first in range(len(words))
        for last in range(first, min(first + MAX_PHRASE_WORD_COUNT, len(words)))
        if all(is_joined[first:last])
    ]
    spans_by_key: dict[str, list[Span]] = defaultdict(list)
    keys = make_search_keys([text[start:end] for start, end in spans])
    for key, span in zip(keys, spans, strict=True):
        if key.strip() and not (spans_by_key[key] and span[0] < spans_by_key[key][-1][1]):
            spans_by_key[key].append(span)
    return dict(spans_by_key)


def make_search_keys(texts: Sequence[str]) -> pl.Series:
    """Return each text's canonical tokens, with one space between them and at both ends."""
    canonical_texts = []
    for start in range(0, len(texts), CANONICALIZATION_BATCH_SIZE):
        tokens = canonicalize_texts(texts[start : start + CANONICALIZATION_BATCH_SIZE]).tokens
        joined_texts = tokens.code_points.astype("<u4").tobytes().decode("utf-32-le", "replace")
        canonical_texts += [part[:-1] for part in joined_texts.split(START_MARKER)[1:]]
    padded_texts = " " + pl.Series(canonical_texts, dtype=pl.String).str.to_lowercase() + " "
    spaced_texts = padded_texts.str.replace_all(rf"[^\w\s]|[{CJK_CHARACTER_CLASSES}]", " $0 ")
    return spaced_texts.str.replace_all(r"\s\s+", " ")


def _iter_word_spans(text: str) -> Iterator[Span]:
    """Yield each chunk without its leading and trailing punctuation, if it contains a letter."""
    for chunk in CHUNK_PATTERN.finditer(text):
        categories = [unicodedata.category(character)[0] for character in chunk[0]]
        offsets = [offset for offset, category in enumerate(categories) if category in "LMN"]
        if "L" in categories:
            start, end = chunk.start() + offsets[0], chunk.start() + offsets[-1] + 1
            abbreviation = ABBREVIATION_PATTERN.match(text, start)
            yield start, max(end, abbreviation.end()) if abbreviation else end
