"""Embeddings with model and prompt labels, and the per-prompt nearest-centroid classifier.

The classifier is Algorithm 1 of the Signatures paper ("Text-to-Image Models Leave Identifiable
Signatures: Implications for Leaderboard Security"), with fallbacks for missing references.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.numerics.centroids import (
    compute_centroid_distances,
    compute_centroids,
    impute_missing_centroids,
)

NO_PROMPT_INDEX = -1


@dataclass(frozen=True)
class LabeledEmbeddings:
    """A selection of samples from an embedding matrix. Indexing it does not copy the matrix.

    Attributes:
        matrix: The L2-normalized embeddings of all samples, of shape (all samples, dimensions).
        row_indices: The row of `matrix` for each selected sample, of shape (samples,).
        labels: The model index of each selected sample.
        prompt_indices: The prompt index of each selected sample, or `NO_PROMPT_INDEX`.
        model_count: The number of models, including those without a selected sample.
    """

    matrix: FloatArray
    row_indices: IndexArray
    labels: IndexArray
    prompt_indices: IndexArray
    model_count: int

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, selection: IndexArray | BoolArray) -> LabeledEmbeddings:
        return LabeledEmbeddings(
            matrix=self.matrix,
            row_indices=self.row_indices[selection],
            labels=self.labels[selection],
            prompt_indices=self.prompt_indices[selection],
            model_count=self.model_count,
        )

    @property
    def vectors(self) -> FloatArray:
        """A copy of the selected embeddings, of shape (samples, dimensions)."""
        return self.matrix[self.row_indices]

    @property
    def class_counts(self) -> IndexArray:
        """The number of samples of each model."""
        return np.bincount(self.labels, minlength=self.model_count)

    @cached_property
    def class_centroids(self) -> FloatArray:
        """The mean embedding of each model, which is NaN for a model without samples."""
        return compute_centroids(self.vectors, self.labels, self.model_count)

    @cached_property
    def indices_by_prompt(self) -> dict[int, IndexArray]:
        """The indices of the samples of each prompt index, including `NO_PROMPT_INDEX`."""
        order = np.argsort(self.prompt_indices, kind="stable")
        prompt_indices, offsets = np.unique(self.prompt_indices[order], return_index=True)
        return dict(zip(prompt_indices.tolist(), np.split(order, offsets[1:]), strict=False))

    def iter_prompts(self) -> Iterator[tuple[int, IndexArray]]:
        """Yield each prompt's index and sample indices, omitting samples without a prompt.

        BLAS is limited to one thread during the iteration, because one prompt's matrices are so
        small that synchronizing threads would take longer than the arithmetic.
        """
        with threadpool_limits(1, "blas"):
            for prompt_index, sample_indices in self.indices_by_prompt.items():
                if prompt_index != NO_PROMPT_INDEX:
                    yield prompt_index, sample_indices

    def drop_prompts(self) -> LabeledEmbeddings:
        """Return the same samples without their prompt labels."""
        return replace(self, prompt_indices=np.full(len(self), NO_PROMPT_INDEX))


def compute_prompt_model_ids(labels: IndexArray, prompt_indices: IndexArray) -> IndexArray:
    """Return each sample's prompt-model pair, as consecutive integer IDs from 0."""
    return np.unique(prompt_indices * (labels.max() + 1) + labels, return_inverse=True)[1]


def iter_prompt_references(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> Iterator[tuple[IndexArray, LabeledEmbeddings]]:
    """Yield the query indices of each prompt, with the references of that prompt.

    The queries with an unseen prompt or no prompt come last, with all references.
    """
    is_unseen = np.ones(len(queries), bool)
    for prompt_index, query_indices in queries.iter_prompts():
        if prompt_index in references.indices_by_prompt:
            is_unseen[query_indices] = False
            yield query_indices, references[references.indices_by_prompt[prompt_index]]
    if is_unseen.any():
        yield np.flatnonzero(is_unseen), references


def iter_prompt_centroids(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> Iterator[tuple[IndexArray, FloatArray]]:
    """Yield the query indices of each prompt, with its centroids. Missing ones are imputed."""
    for query_indices, prompt_references in iter_prompt_references(references, queries):
        centroids = impute_missing_centroids(
            prompt_references.class_centroids, references.class_centroids
        )
        yield query_indices, centroids


def compute_centroid_scores(
    references: LabeledEmbeddings, queries: LabeledEmbeddings
) -> FloatArray:
    """Return the negative Euclidean distances to the centroids, of shape (queries, models)."""
    scores = np.empty((len(queries), references.model_count))
    for indices, centroids in iter_prompt_centroids(references, queries):
        scores[indices] = -compute_centroid_distances(queries[indices].vectors, centroids)
    return scores
