"""Nearest-neighbor search among references, by cosine similarity of an attributor's features."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.attributor import Attributor
from modeltell.corpus.sample import Corpus, Sample
from modeltell.errors import ModeltellError
from modeltell.studies.explain.phrase_matching import PhraseCounter
from modeltell.utils.progress import track_progress

NEIGHBOR_COUNT = 5
RERANK_CANDIDATE_COUNT = 100
NORM_EPSILON = 1e-12


@dataclass(frozen=True)
class NearestNeighborIndex:
    """A brute-force index of references.

    Attributes:
        attributor: Provides the features.
        references: The usable references.
        embeddings: Their unit-length embeddings, shape (references, features).
    """

    attributor: Attributor
    references: Corpus
    embeddings: FloatArray

    @classmethod
    def from_references(cls, attributor: Attributor, references: Corpus) -> Self:
        """Embed `references`, dropping those that are unreadable or empty.

        Raises:
            ModeltellError: If the references are not of the attributor's kind, or none is usable.
        """
        if references.kind != attributor.kind:
            raise ModeltellError(
                f"{references.name}: contains {references.kind}s",
                hint=f"pass {attributor.kind} references",
            )
        samples = track_progress(references, "Reading references", len(references))
        embeddings, is_usable = _embed_normalized(attributor, samples)
        if not is_usable.any():
            raise ModeltellError(f"{references.name}: contains no usable reference")
        return cls(
            attributor=attributor,
            references=references.filter_by_mask(is_usable),
            embeddings=embeddings[is_usable],
        )

    @cached_property
    def phrase_counter(self) -> PhraseCounter:
        """The index of the phrases in text references, which is built on first use."""
        return PhraseCounter.from_references(self.references, self.attributor.sources)

    def find_neighbors(self, sample: Sample) -> list[Sample]:
        """Return up to `NEIGHBOR_COUNT` references, the most similar to `sample` first."""
        query_embeddings, _ = _embed_normalized(self.attributor, [sample])
        similarities = self.embeddings @ query_embeddings[0]
        candidate_rows = np.argsort(-similarities)[:RERANK_CANDIDATE_COUNT]
        candidates = [self.references.samples[row] for row in candidate_rows]
        if self.attributor.kind == "text":
            candidates = self._rerank_texts(sample, candidates)
        return candidates[:NEIGHBOR_COUNT]

    def _rerank_texts(self, sample: Sample, candidates: list[Sample]) -> list[Sample]:
        """Sort by the dot product of full sparse features, since embeddings blur close texts."""
        sparse_query = next(self.attributor.encode_samples([sample])).vectors
        if isinstance(sparse_query, np.ndarray):  # A dense encoder has no finer features.
            return candidates
        dense_query = np.zeros(sparse_query.shape[1], np.float32)
        dense_query[sparse_query.col] = sparse_query.data
        batches = self.attributor.encode_samples(candidates)
        similarities = np.concatenate([batch.vectors.tocsr() @ dense_query for batch in batches])
        return [candidates[row] for row in np.argsort(-similarities, kind="stable")]


def _embed_normalized(
    attributor: Attributor, samples: Iterable[Sample]
) -> tuple[FloatArray, BoolArray]:
    """Return unit-length embeddings, and whether each sample is readable and not empty."""
    embeddings, input_sizes = attributor.embed_samples(samples)
    norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
    return embeddings / (norms + NORM_EPSILON), input_sizes > 0
