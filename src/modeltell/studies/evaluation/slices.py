"""Partitions of a test corpus by column value or text length, for per-slice metrics."""

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

LENGTH_COLUMN = "length"
LENGTH_BIN_COUNT = 5
MAX_SLICE_COUNT = 100
EMPTY_VALUE_NAME = "(empty)"


def slice_corpus(corpus: Corpus, column: str) -> dict[str, IndexArray]:
    """Return the sample indices for each value of `column`.

    For texts without a column of that name, "length" gives quintiles of the character count.

    Raises:
        ModeltellError: If the column is missing or has more than `MAX_SLICE_COUNT` values.
    """
    is_derived_length = column == LENGTH_COLUMN and column not in corpus.samples[0].columns
    if is_derived_length and corpus.kind == "text":
        return _slice_by_length(corpus)
    values = [sample.get_column_value(column) or EMPTY_VALUE_NAME for sample in corpus]
    names, slice_indices = np.unique(np.array(values, object), return_inverse=True)
    if len(names) > MAX_SLICE_COUNT:
        raise ModeltellError(
            (
                Parameter("by", column),
                f": the column has {len(names):,} values, and the limit is {MAX_SLICE_COUNT}",
            )
        )
    return {name: np.flatnonzero(slice_indices == index) for index, name in enumerate(names)}


def _slice_by_length(corpus: Corpus) -> dict[str, IndexArray]:
    lengths = np.array([len(sample.text) for sample in corpus])
    bin_edges = np.quantile(lengths, np.arange(1, LENGTH_BIN_COUNT) / LENGTH_BIN_COUNT)
    bin_indices = np.searchsorted(bin_edges, lengths)
    slices = {}
    for bin_index in np.unique(bin_indices):
        rows = np.flatnonzero(bin_indices == bin_index)
        slices[f"{lengths[rows].min():,} to {lengths[rows].max():,} characters"] = rows
    return slices
