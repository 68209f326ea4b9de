"""The input of `Head.fit`: labeled samples, their encoder and the holdout sets to predict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.data.augmented_samples import AugmentedSamples
from modeltell.attribution.training.config import TrainingConfig
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch, Encoder, encode_batches
from modeltell.utils.progress import track_progress

MAX_CLASS_WEIGHT = 25
MIN_REFERENCES_PER_AUXILIARY_TARGET = 8
POWER_ITERATION_COUNT = 3
AUXILIARY_TARGET_MEAN_SQUARE = 0.25


@dataclass(frozen=True)
class LazyEncodedBatches:
    """An iterable that encodes `samples` again on each pass, and so stores no feature vectors."""

    encoder: Encoder
    samples: Sequence[Sample]

    def __iter__(self) -> Iterator[EncodedBatch]:
        samples = track_progress(self.samples, "Encoding")
        return encode_batches(self.encoder, samples, lambda _, batch: batch)


@dataclass(frozen=True)
class TrainingSet(AugmentedSamples):
    """The rows to fit a head on, and the options of the fit.

    Attributes:
        encoder: Maps the samples to feature vectors.
        holdout_masks: Boolean row masks. For each, the head also predicts the selected rows as if
            it had been fitted without them.
        auxiliary_target_count: The maximum number of extra columns in `build_regression_targets`.
        training_config: The hyperparameters of heads that are trained by gradient descent.
        protected_sources: The sources of human work.
    """

    encoder: Encoder
    holdout_masks: list[BoolArray]
    auxiliary_target_count: int
    training_config: TrainingConfig
    protected_sources: tuple[str, ...] = ()

    @property
    def batches(self) -> LazyEncodedBatches:
        """The encoded samples, in row order. Each iteration encodes them again."""
        return LazyEncodedBatches(self.encoder, self.samples)

    @property
    def sqrt_sample_weights(self) -> FloatArray:
        """The square root of each row's class-balancing weight, of shape (row_count,).

        A class's weight is the mean number of references per class divided by its own number, and
        at most `MAX_CLASS_WEIGHT`. Multiplying the rows of the features and the targets by these
        roots turns least squares into weighted least squares.
        """
        class_sizes = np.bincount(self.labels[~self.is_augmented])
        class_weights = np.minimum(class_sizes.mean() / class_sizes, MAX_CLASS_WEIGHT)
        return np.asarray(np.sqrt(class_weights)[self.labels], np.float32)

    def build_regression_targets(self, features: Any) -> FloatArray:
        """Return the one-hot labels, followed by principal component scores as auxiliary targets.

        With few classes, the class scores span too few dimensions for open-set rejection. The
        auxiliary targets approximate the leading left singular vectors of `features` that are
        orthogonal to the one-hot labels. They are computed by randomized subspace iteration.

        Args:
            features: A matrix or a linear operator of shape (row_count, feature_count).

        Returns:
            An array of shape (row_count, class_count + the number of auxiliary targets).
        """
        one_hot = np.eye(self.class_count, dtype=np.float32)[self.labels]
        component_count = min(
            self.auxiliary_target_count,
            self.reference_count // MIN_REFERENCES_PER_AUXILIARY_TARGET,
        )
        if component_count == 0:
            return one_hot
        rng = np.random.default_rng(0)
        components = rng.standard_normal((len(one_hot), component_count), np.float32)
        for _ in range(POWER_ITERATION_COUNT):
            components = features @ (features.T @ components)
            class_means = one_hot @ np.linalg.lstsq(one_hot, components)[0]
            components = np.linalg.qr(components - class_means)[0]
        column_norm = np.float32(np.sqrt(len(one_hot) * AUXILIARY_TARGET_MEAN_SQUARE))
        return np.hstack([one_hot, components * column_norm])
