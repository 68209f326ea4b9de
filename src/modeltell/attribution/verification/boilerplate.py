"""Detection of a header or a footer that was added to most texts of a set.

It shifts every text's scores in the same direction, which a test would take for another source.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from modeltell.corpus.sample import Sample
from modeltell.encoders.text.canonical import canonicalize_texts

EDGE_CHARACTER_COUNT = 400  # read from each end of a text
# Models open their replies with stock phrases more often than they close them with one.
HEADER_TOKEN_COUNT = 10
FOOTER_TOKEN_COUNT = 4
MIN_SHARED_COUNT = 3
MIN_SHARED_FRACTION = 0.6


class TextEdges(NamedTuple):
    """The hashes of a text's first and last canonical tokens."""

    header: bytes
    footer: bytes


def extract_edges(samples: Sequence[Sample]) -> list[TextEdges | None]:
    """Return the edges of each text, or None for an image or a text that is too short for both."""
    texts = [sample.content if isinstance(sample.content, str) else "" for sample in samples]
    tokens = canonicalize_texts([_remove_middle(text) for text in texts]).tokens
    edges: list[TextEdges | None] = []
    for start, count in zip(tokens.first_token_indices, tokens.token_counts, strict=True):
        hashes = tokens.hashes[start + 1 : start + count - 1]
        header, footer = hashes[:HEADER_TOKEN_COUNT], hashes[-FOOTER_TOKEN_COUNT:]
        is_long_enough = len(hashes) > HEADER_TOKEN_COUNT + FOOTER_TOKEN_COUNT
        edges.append(TextEdges(header.tobytes(), footer.tobytes()) if is_long_enough else None)
    return edges


def find_shared_edge(edges: Sequence[TextEdges | None]) -> str | None:
    """Return "header" or "footer" if most of the distinct texts have the same one, else None."""
    min_count = max(MIN_SHARED_COUNT, MIN_SHARED_FRACTION * len(edges))
    for name in TextEdges._fields:
        counts = Counter(getattr(edge, name) for edge in edges if edge)
        if max(counts.values(), default=0) >= min_count:
            return name
    return None


def _remove_middle(text: str) -> str:
    if len(text) <= 2 * EDGE_CHARACTER_COUNT:
        return text
    return f"{text[:EDGE_CHARACTER_COUNT]} {text[-EDGE_CHARACTER_COUNT:]}"
