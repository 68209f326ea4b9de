"""The uncalibrated outputs of a head, and the out-of-fold predictions that calibrate them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray

INTERLEAVED_FOLD_COUNT = 2


@dataclass(frozen=True)
class HeadOutput:
    """The decision scores and covariates of some samples. Indexing selects samples.

    Attributes:
        scores: An array of shape (sample_count, score_count), with one column per class followed
            by one per auxiliary regression target.
        input_sizes: Each text's word count or each image's shorter side in pixels; 0 if blank.
        ood_scores: Out-of-distribution scores, which are higher for samples unlike all references.
        degradation_scores: How much each sample looks transformed, from 0 (clean) to 1.
        has_edit: Whether an edit was localized, or None if the head does not localize edits.
        mismatch_reasons: Per sample, the `Reason` that says how its processing or kind differs from
            the references', or None. The array is None if the head detects no such difference.
        layout_scores: The class scores of each level of a text's layout, of shape (sample_count,
            level_count, class_count), or None if the head ignores layout. Only the calibrator
            reads them. They keep their columns when classes are left out.
        has_layout: Whether each text has each level, of shape (sample_count, level_count).
    """

    scores: FloatArray
    input_sizes: NDArray[np.int64]
    ood_scores: FloatArray
    degradation_scores: FloatArray
    has_edit: BoolArray | None = None
    mismatch_reasons: NDArray[np.object_] | None = None
    layout_scores: FloatArray | None = None
    has_layout: BoolArray | None = None

    def __len__(self) -> int:
        return len(self.input_sizes)

    def __getitem__(self, rows: Any) -> HeadOutput:
        return HeadOutput(**{name: array[rows] for name, array in self._get_arrays().items()})

    def remove_layout(self) -> HeadOutput:
        """Return the outputs that the same texts would have as a single paragraph of plain text."""
        if self.has_layout is None:
            return self
        return replace(self, has_layout=np.zeros_like(self.has_layout))

    @staticmethod
    def concatenate(chunks: Sequence[HeadOutput]) -> HeadOutput:
        """Join the outputs of one head for consecutive chunks of samples, at least one."""
        return HeadOutput(
            **{
                name: np.concatenate([getattr(chunk, name) for chunk in chunks])
                for name in chunks[0]._get_arrays()
            }
        )

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True)
class OutOfFoldPredictions:
    """Head outputs for labeled samples that were excluded from the fit that predicted them.

    Attributes:
        outputs: The outputs, without score columns for classes that were left out.
        labels: Each sample's class index among the known classes, or -1 if its class was left out.
        global_labels: Each sample's class index among all classes of the corpus.
        fold_indices: The fold in which each sample was tested.
        class_count: The number of known classes.
    """

    outputs: HeadOutput
    labels: IndexArray
    global_labels: IndexArray
    fold_indices: IndexArray
    class_count: int

    def __getitem__(self, rows: BoolArray) -> OutOfFoldPredictions:
        return OutOfFoldPredictions(
            outputs=self.outputs[rows],
            labels=self.labels[rows],
            global_labels=self.global_labels[rows],
            fold_indices=self.fold_indices[rows],
            class_count=self.class_count,
        )

    @staticmethod
    def concatenate(chunks: Sequence[OutOfFoldPredictions]) -> OutOfFoldPredictions:
        """Join predictions for the same classes, at least one."""
        return OutOfFoldPredictions(
            outputs=HeadOutput.concatenate([chunk.outputs for chunk in chunks]),
            labels=np.concatenate([chunk.labels for chunk in chunks]),
            global_labels=np.concatenate([chunk.global_labels for chunk in chunks]),
            fold_indices=np.concatenate([chunk.fold_indices for chunk in chunks]),
            class_count=chunks[0].class_count,
        )

    @property
    def known_global_labels(self) -> IndexArray:
        """Each known class's index among all classes, or 0 for a class without rows."""
        is_known = self.labels >= 0
        global_labels = np.zeros(self.class_count, np.intp)
        global_labels[self.labels[is_known]] = self.global_labels[is_known]
        return global_labels

    @property
    def sample_weights(self) -> FloatArray:
        """Class-balancing weights: inversely proportional to class size, with a mean of 1."""
        weights = 1 / np.bincount(self.global_labels)[self.global_labels]
        return np.asarray(weights * len(weights) / (weights.sum() or 1))


@dataclass(frozen=True)
class CalibrationData:
    """The out-of-fold predictions on which a `DecisionModel` is fitted.

    Attributes:
        clean: The predictions for the references.
        augmented: The predictions for their augmented copies. It may be empty.
        held_out_classes: Per subset of classes that was left out to simulate unknown classes, the
            predictions for references of both the known and the left-out classes.
        holds_out_collections: Whether each fold holds out entire collections.
    """

    clean: OutOfFoldPredictions
    augmented: OutOfFoldPredictions
    held_out_classes: list[OutOfFoldPredictions]
    holds_out_collections: bool = False

    def interleave_folds(self) -> CalibrationData:
        """Return the data with the folds on which a calibrator is to be cross-validated.

        Folds of collections differ in the classes that they contain, so a calibrator that is fitted
        on some is biased against the classes of the others. Their rows are dealt out anew.
        """
        if not self.holds_out_collections:
            return self

        def deal_rows(predictions: OutOfFoldPredictions) -> OutOfFoldPredictions:
            fold_indices = np.arange(len(predictions.labels)) % INTERLEAVED_FOLD_COUNT
            return replace(predictions, fold_indices=fold_indices)

        return replace(
            self,
            clean=deal_rows(self.clean),
            augmented=deal_rows(self.augmented),
            held_out_classes=[deal_rows(predictions) for predictions in self.held_out_classes],
        )
