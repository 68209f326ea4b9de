"""Stratified sampling of references, with prompts matched across sources."""

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet


def sample_rows_per_source(
    references: ReferenceSet, mask: BoolArray, max_count: int, rng: np.random.Generator
) -> IndexArray:
    """Draw up to `max_count` rows of each source among those in `mask`, ordered by source.

    All sources go through the prompt groups in the same random order, so that topic does not
    confound a comparison. A source repeats a prompt only after it has used each of its prompts.
    """
    prompt_ranks = rng.permutation(references.groups.max() + 1)[references.groups]
    selected_rows = []
    for label in range(len(references.sources)):
        rows = rng.permutation(np.flatnonzero(mask & (references.labels == label)))
        rows = rows[np.argsort(prompt_ranks[rows], kind="stable")]
        sorted_ranks = prompt_ranks[rows]
        index_within_prompt = np.arange(len(rows)) - np.searchsorted(sorted_ranks, sorted_ranks)
        selected_rows.append(rows[np.argsort(index_within_prompt, kind="stable")[:max_count]])
    return np.concatenate(selected_rows)
