"""Applies a transform chain to a single text or image."""

from modeltell import Corpus, Sample
from modeltell.transforms.registry import apply_transform_chain


def transform_content(content, chain):
    """Return the transformed content, and assert that the sample's metadata is preserved."""
    kind = "text" if isinstance(content, str) else "image"
    corpus = Corpus(kind, (Sample("id", content, source="alpha", prompt="prompt"),))
    (sample,) = apply_transform_chain(corpus, chain)
    assert (sample.id, sample.source, sample.prompt) == ("id", "alpha", "prompt")
    return sample.content
