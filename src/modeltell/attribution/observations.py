"""What the tests on sets of samples retain of each sample: a few numbers, and not its content."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.results import Attribution


@dataclass(frozen=True)
class Observations:
    """The head's outputs and the dependence structure of some samples, with one row per sample.

    Attributes:
        ids: The samples' IDs.
        errors: Why a sample could not be read, or None.
        outputs: The head's outputs.
        is_usable: Whether a sample is readable, and large enough to classify.
        duplicate_cluster_ids: An ID that near-duplicates share.
        prompt_keys: The hash of a sample's prompt. A sample without a prompt has a negative key of
            its own.
    """

    ids: list[str]
    errors: list[str | None]
    outputs: HeadOutput
    is_usable: BoolArray
    duplicate_cluster_ids: IndexArray
    prompt_keys: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.ids)

    def select_distinct_rows(self, rows: IndexArray) -> IndexArray:
        """Return the usable `rows` in order, with only the first of each set of near-duplicates."""
        usable_rows = rows[self.is_usable[rows]]
        _, first_indices = np.unique(self.duplicate_cluster_ids[usable_rows], return_index=True)
        return usable_rows[np.sort(first_indices)]

    def build_error_results(self) -> list[Attribution]:
        """Return an "error" result for each sample that could not be read."""
        return [
            Attribution(id=sample_id, verdict="error", reason=error)
            for sample_id, error in zip(self.ids, self.errors, strict=True)
            if error
        ]


def index_prompts(prompt_keys: NDArray[np.int64]) -> IndexArray:
    """Number the distinct `prompt_keys` from 0, in order of first appearance."""
    _, first_indices, inverse = np.unique(prompt_keys, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first_indices))[inverse])


def average_by_prompt(vectors: FloatArray, prompt_indices: IndexArray) -> FloatArray:
    """Return the mean of the rows of `vectors` for each prompt index, from 0 to the largest."""
    counts = np.bincount(prompt_indices)
    sums = np.zeros((len(counts), *vectors.shape[1:]), vectors.dtype)
    np.add.at(sums, prompt_indices, vectors)
    return np.asarray((sums.T / counts.astype(vectors.dtype)).T)
