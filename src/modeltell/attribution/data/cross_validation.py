"""The holdout sets from which out-of-fold predictions are collected for calibration.

`CrossValidationPlan` combines grouped k-fold cross-validation with leave-class-out splits, which
simulate unknown classes. `ValidationSplitPlan` is its single-split variant for neural networks.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modeltell.array_types import BoolArray
from modeltell.attribution.data.augmented_samples import AugmentedSamples
from modeltell.attribution.data.labels import UNKNOWN_CLASS_LABEL
from modeltell.attribution.data.references import FOLD_COUNT, ReferenceSet
from modeltell.attribution.predictions import CalibrationData, HeadOutput, OutOfFoldPredictions
from modeltell.errors import ModeltellError
from modeltell.model_selection.folds import Fold, make_folds
from modeltell.numerics.sampling import shuffle_round_robin_by_class

# A large corpus uses only as many folds as give calibration this much test data.
MIN_FOLD_COUNT = 2
SUFFICIENT_TEST_SIZE = 10_000
SUFFICIENT_TEST_SIZE_PER_SOURCE = 100
SUFFICIENT_TEST_GROUP_COUNT = 100
# Calibration uses at most this many references, or half the sufficient size for every source.
MAX_TEST_SIZE = 20_000
MAX_COLLECTION_TEST_SIZE = 100_000  # Error rates are then also measured within each fold.

MIN_LEAVE_CLASS_OUT_CLASS_COUNT = 3
# Each subset of classes is left out on as many folds as give this many test rows.
LEAVE_CLASS_OUT_TEST_SIZE = 600
# Each subset costs fits with one target per class, so many classes are left out several at a time:
# there are TARGET_BUDGET // class_count subsets, but no fewer than MIN_CLASS_SUBSET_COUNT.
LEAVE_CLASS_OUT_TARGET_BUDGET = 100
MIN_CLASS_SUBSET_COUNT = 4

MIN_VALIDATION_SIZE_PER_SOURCE = 2


class HoldoutSplit(NamedTuple):
    """One fit, which excludes the fold `fold_index` and the classes not in `known_class_mask`."""

    fold_index: int
    known_class_mask: BoolArray


@dataclass(frozen=True)
class CrossValidationPlan:
    """Grouped k-fold cross-validation, followed by leave-class-out splits of the same folds.

    Attributes:
        dataset: The rows. An augmented copy is always held out together with its reference.
        folds: The folds, as masks over the references.
        holds_out_collections: Whether the folds hold out entire collections. If so, all are used.
    """

    dataset: AugmentedSamples
    folds: list[Fold]
    holds_out_collections: bool = field(default=False, kw_only=True)

    @cached_property
    def splits(self) -> list[HoldoutSplit]:
        """The k-fold splits, which keep all classes, and then the leave-class-out splits."""
        class_count, fold_count = self.dataset.class_count, self._used_fold_count
        splits = [HoldoutSplit(index, np.ones(class_count, bool)) for index in range(fold_count)]
        if class_count < MIN_LEAVE_CLASS_OUT_CLASS_COUNT:
            return splits

        subset_count = min(
            class_count, max(MIN_CLASS_SUBSET_COUNT, LEAVE_CLASS_OUT_TARGET_BUDGET // class_count)
        )
        subset_by_class = np.random.default_rng(0).permutation(class_count) % subset_count
        fold_size = int(self.folds[0].test_mask.sum())
        folds_per_subset = min(fold_count, math.ceil(LEAVE_CLASS_OUT_TEST_SIZE / fold_size))
        return splits + [
            HoldoutSplit((subset + offset) % fold_count, subset_by_class != subset)
            for subset in range(subset_count)
            for offset in range(folds_per_subset)
        ]

    @cached_property
    def holdout_masks(self) -> list[BoolArray]:
        """Per split, the rows that are excluded from its fit."""
        return [
            self.folds[split.fold_index].excluded_mask[self.dataset.original_indices]
            | ~split.known_class_mask[self.dataset.labels]
            for split in self.splits
        ]

    @cached_property
    def test_masks(self) -> list[BoolArray]:
        """Per fold, its test rows, with the references subsampled by class to the size limit."""
        dataset = self.dataset
        is_tested = self._select_test_references(self._used_fold_count)
        max_size = max(MAX_TEST_SIZE, SUFFICIENT_TEST_SIZE_PER_SOURCE // 2 * dataset.class_count)
        if self.holds_out_collections:
            max_size = max(max_size, MAX_COLLECTION_TEST_SIZE)
        order = shuffle_round_robin_by_class(dataset.labels[is_tested])
        is_within_limit = np.ones(len(is_tested), bool)
        is_within_limit[np.flatnonzero(is_tested)[order[max_size:]]] = False
        return [fold.test_mask[dataset.original_indices] & is_within_limit for fold in self.folds]

    def build_calibration_data(self, holdout_outputs: Sequence[HeadOutput]) -> CalibrationData:
        """Pool the test rows' outputs into clean, augmented and leave-class-out predictions.

        Args:
            holdout_outputs: The head's outputs for the rows of each of `holdout_masks`.
        """
        is_augmented = self.dataset.is_augmented
        all_classes = self.splits[0].known_class_mask
        class_subsets = {mask.tobytes(): mask for _, mask in self.splits if not mask.all()}
        held_out_classes = []
        for known_class_mask in class_subsets.values():
            predictions = self._pool_predictions(holdout_outputs, known_class_mask, ~is_augmented)
            is_unknown = predictions.labels == UNKNOWN_CLASS_LABEL
            if is_unknown.any() and not is_unknown.all():
                held_out_classes.append(predictions)
        return CalibrationData(
            clean=self._pool_predictions(holdout_outputs, all_classes, ~is_augmented),
            augmented=self._pool_predictions(holdout_outputs, all_classes, is_augmented),
            held_out_classes=held_out_classes,
            holds_out_collections=self.holds_out_collections,
        )

    @cached_property
    def _used_fold_count(self) -> int:
        """The smallest number of folds whose test rows suffice for calibration, or all folds."""
        if self.holds_out_collections:
            return len(self.folds)
        for fold_count in range(MIN_FOLD_COUNT, len(self.folds)):
            if self._is_test_set_sufficient(self._select_test_references(fold_count)):
                return fold_count
        return len(self.folds)

    def _select_test_references(self, fold_count: int) -> BoolArray:
        """Return a row mask of the references that the first `fold_count` folds test."""
        is_tested = np.any([fold.test_mask for fold in self.folds[:fold_count]], axis=0)
        return np.asarray(is_tested[self.dataset.original_indices] & ~self.dataset.is_augmented)

    def _is_test_set_sufficient(self, test_mask: BoolArray) -> bool:
        counts = np.bincount(self.dataset.labels[test_mask], minlength=self.dataset.class_count)
        return bool(
            counts.sum() >= SUFFICIENT_TEST_SIZE
            and counts.min() >= SUFFICIENT_TEST_SIZE_PER_SOURCE
            and len(np.unique(self.dataset.groups[test_mask])) >= SUFFICIENT_TEST_GROUP_COUNT
        )

    def _pool_predictions(
        self,
        holdout_outputs: Sequence[HeadOutput],
        known_class_mask: BoolArray,
        row_mask: BoolArray,
    ) -> OutOfFoldPredictions:
        """Concatenate the test rows in `row_mask` of all splits that have `known_class_mask`.

        The score columns of the other classes are dropped, and the labels are renumbered to match.
        """
        output_chunks, label_chunks, fold_index_chunks = [], [], []
        for split, holdout_mask, outputs in zip(
            self.splits, self.holdout_masks, holdout_outputs, strict=True
        ):
            if np.array_equal(split.known_class_mask, known_class_mask):
                test_mask = self.test_masks[split.fold_index] & row_mask
                output_chunks.append(outputs[test_mask[holdout_mask]])
                label_chunks.append(self.dataset.labels[test_mask])
                fold_index_chunks.append(np.full(test_mask.sum(), split.fold_index))
        outputs, global_labels = HeadOutput.concatenate(output_chunks), np.concatenate(label_chunks)

        auxiliary_count = outputs.scores.shape[1] - len(known_class_mask)
        column_mask = np.append(known_class_mask, np.ones(auxiliary_count, bool))
        label_map = np.where(known_class_mask, np.cumsum(known_class_mask) - 1, UNKNOWN_CLASS_LABEL)
        return OutOfFoldPredictions(
            outputs=replace(outputs, scores=outputs.scores[:, column_mask]),
            labels=label_map[global_labels],
            global_labels=global_labels,
            fold_indices=np.concatenate(fold_index_chunks),
            class_count=int(known_class_mask.sum()),
        )


class ValidationSplitPlan(CrossValidationPlan):
    """A single validation split, for heads that are too expensive to train more than once.

    The validation rows are divided into folds so that the calibration can be cross-validated, but
    all folds have the same holdout mask. There are no leave-class-out splits, because each would
    need another training.
    """

    @classmethod
    def from_references(
        cls, dataset: AugmentedSamples, references: ReferenceSet
    ) -> ValidationSplitPlan:
        """Use the first fold of `references`, about one fifth of them, as the validation split.

        Raises:
            ModeltellError: If a source has too few references in that fold.
        """
        validation_fold = references.folds[0]
        validation_mask = validation_fold.test_mask
        labels = references.labels[validation_mask]
        counts = np.bincount(labels, minlength=len(references.sources))
        if counts.min() < MIN_VALIDATION_SIZE_PER_SOURCE:
            raise ModeltellError(
                f"source '{references.sources[counts.argmin()]}' has too few references to train "
                "and validate a network",
                hint="give each source 20 or more, under different prompts",
            )
        groups = np.unique(references.groups[validation_mask], return_inverse=True)[1]
        cluster_ids = references.duplicate_cluster_ids[validation_mask]
        folds = []
        for inner_fold in make_folds(groups, cluster_ids, labels, FOLD_COUNT):
            test_mask = validation_mask.copy()
            test_mask[validation_mask] = inner_fold.test_mask
            folds.append(Fold(test_mask=test_mask, excluded_mask=validation_fold.excluded_mask))
        return cls(dataset=dataset, folds=folds)

    @cached_property
    def splits(self) -> list[HoldoutSplit]:
        """One split per fold, each with all classes."""
        all_classes = np.ones(self.dataset.class_count, bool)
        return [HoldoutSplit(index, all_classes) for index in range(len(self.folds))]
