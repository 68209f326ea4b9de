"""The interface of a head, which is a classifier on an encoder's feature vectors."""

from __future__ import annotations

from typing import Protocol, Self, runtime_checkable

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch


class Head(Protocol):
    """A fitted classifier: a frozen dataclass of arrays, with a schema in `serialization`."""

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        """Fit a head, and cross-validate it.

        Returns:
            The head, and for each of `training_set.holdout_masks` the outputs for the rows that it
            selects, predicted by a fit without those rows.
        """

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        """Return the uncalibrated scores and the covariates of each sample in the batch."""

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        """Return dense vectors of shape (sample_count, embedding_size).

        They are the input of the per-prompt classifiers and of the paired test on images.
        """


@runtime_checkable
class SupportsPerPromptFit(Protocol):
    """A head that can also fit a linear classifier on the references of a single prompt."""

    def fit_prompt_classifier(
        self,
        embeddings: FloatArray,
        labels: IndexArray,
        class_count: int,
        holdout_masks: list[BoolArray],
    ) -> list[FloatArray]:
        """Fit a linear classifier on all rows, and then one without the rows of each holdout mask.

        Args:
            embeddings: The references' embeddings, of shape (row_count, embedding_size).
            labels: Their class indices. Some classes may be absent.
            class_count: The number of classes of the entire corpus.
            holdout_masks: Boolean row masks.

        Returns:
            Coefficients of shape (embedding_size + 1, class_count), with the intercept in the last
            row: first those of the full fit, then those for each mask.
        """
