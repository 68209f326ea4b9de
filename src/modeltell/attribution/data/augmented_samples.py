"""The rows that a head is fitted on: the references and their augmented copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.corpus.sample import Sample


@dataclass(frozen=True)
class AugmentedSamples:
    """Labeled samples, with one row per reference followed by one row per augmented copy.

    Attributes:
        samples: The sample of each row.
        labels: The class index of each row, of shape (row_count,).
        groups: The cross-validation group of each row. A copy has the group of its reference.
        original_indices: The row of each row's reference, which for a reference is its own row.
    """

    samples: Sequence[Sample]
    labels: IndexArray
    groups: IndexArray
    original_indices: IndexArray

    @cached_property
    def is_augmented(self) -> BoolArray:
        """Whether each row is an augmented copy."""
        return np.asarray(self.original_indices != np.arange(len(self.original_indices)))

    @property
    def reference_count(self) -> int:
        """The number of rows that are not augmented copies."""
        return int(np.count_nonzero(~self.is_augmented))

    @property
    def class_count(self) -> int:
        return int(self.labels.max()) + 1
