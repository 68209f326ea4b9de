"""A linear probe: logistic regression on a frozen backbone, for `bert-lr` and `probe`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch
from modeltell.numerics.preprocessing import compute_mean_clipped_z_scores, fit_standardizer
from modeltell.utils.progress import track_progress

C_GRID = (0.003, 0.03, 0.3)  # inverse regularization strengths, as in scikit-learn
MAX_ITERATION_COUNT = 300

_LinearParameters = tuple[FloatArray, FloatArray]  # the weights and the biases


@dataclass(frozen=True)
class LogisticRegressionHead:
    """L2-regularized, class-balanced multinomial logistic regression on standardized features.

    The scores are the logits, centered over the classes.

    Attributes:
        mean: The standardizer's mean, of shape (feature_count,).
        scale: The standardizer's scale, of shape (feature_count,).
        coef: The weights, of shape (feature_count, class_count).
        intercept: The biases, of shape (class_count,).
    """

    mean: FloatArray
    scale: FloatArray
    coef: FloatArray
    intercept: FloatArray

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        vectors, input_sizes = stack_pooled_vectors(training_set.batches)
        return cls.fit_vectors(
            vectors, input_sizes, training_set.labels, training_set.holdout_masks
        )

    @classmethod
    def fit_vectors(
        cls,
        vectors: FloatArray,
        input_sizes: NDArray[np.int64],
        labels: IndexArray,
        holdout_masks: list[BoolArray],
    ) -> tuple[Self, list[HeadOutput]]:
        """Fit on precomputed `vectors`, and return the head and the outputs for each holdout mask.

        The regularization is selected from `C_GRID` by the accuracy on `holdout_masks[0]`.
        """
        mean, scale = fit_standardizer(vectors)
        features = (vectors - mean) / scale

        def fit_rows(mask: BoolArray, inverse_regularization: float) -> _LinearParameters:
            return _fit_logistic_regression(
                features[mask], labels[mask], labels.max() + 1, inverse_regularization
            )

        def predict_holdout(mask: BoolArray, inverse_regularization: float) -> HeadOutput:
            coef, intercept = fit_rows(~mask, inverse_regularization)
            holdout_head = cls(mean=mean, scale=scale, coef=coef, intercept=intercept)
            return holdout_head.predict_from_vectors(vectors[mask], input_sizes[mask])

        def count_correct(inverse_regularization: float) -> int:
            scores = predict_holdout(holdout_masks[0], inverse_regularization).scores
            return int((scores.argmax(axis=1) == labels[holdout_masks[0]]).sum())

        best_c = max(C_GRID, key=count_correct)
        tracked_masks = track_progress(holdout_masks, "Cross-validating", unit="fits")
        coef, intercept = fit_rows(np.ones(len(features), bool), best_c)
        head = cls(mean=mean, scale=scale, coef=coef, intercept=intercept)
        return head, [predict_holdout(mask, best_c) for mask in tracked_masks]

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        return self.predict_from_vectors(_pool_vectors(encoded_batch), encoded_batch.input_sizes)

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        return np.asarray((_pool_vectors(encoded_batch) - self.mean) / self.scale)

    def predict_from_vectors(
        self, vectors: FloatArray, input_sizes: NDArray[np.int64]
    ) -> HeadOutput:
        """Return the outputs for pooled `vectors` of shape (sample_count, feature_count)."""
        features = (vectors - self.mean) / self.scale
        scores = self._compute_penultimate_features(features) @ self.coef + self.intercept
        scores -= scores.mean(axis=1, keepdims=True)
        ood_scores = compute_mean_clipped_z_scores(features)
        return HeadOutput(
            scores=scores,
            input_sizes=input_sizes,
            ood_scores=ood_scores,
            degradation_scores=np.zeros_like(ood_scores),
        )

    def _compute_penultimate_features(self, features: FloatArray) -> FloatArray:
        """Return the input of the output layer. A subclass with a hidden layer overrides this."""
        return features


def stack_pooled_vectors(batches: Iterable[EncodedBatch]) -> tuple[FloatArray, NDArray[np.int64]]:
    """Return each sample's vector, averaged over its parts, and each sample's input size."""
    vector_chunks, size_chunks = [], []
    for batch in batches:
        vector_chunks.append(_pool_vectors(batch))
        size_chunks.append(batch.input_sizes)
    return np.concatenate(vector_chunks), np.concatenate(size_chunks)


def _pool_vectors(batch: EncodedBatch) -> FloatArray:
    return np.asarray(batch.vectors.mean(axis=1, dtype=np.float32))


def _fit_logistic_regression(
    features: FloatArray, labels: IndexArray, class_count: int, inverse_regularization: float
) -> _LinearParameters:
    """Return the weights and biases for `class_count` classes; absent classes get zeros."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(
        C=inverse_regularization, class_weight="balanced", max_iter=MAX_ITERATION_COUNT
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(features, labels)
    fitted_parameters = np.column_stack([model.coef_, model.intercept_])
    if len(fitted_parameters) == 1:  # For two classes, scikit-learn fits the logits' difference.
        fitted_parameters = np.vstack([-fitted_parameters, fitted_parameters]) / 2
    parameters = np.zeros((class_count, fitted_parameters.shape[1]), np.float32)
    parameters[model.classes_] = fitted_parameters
    return parameters[:, :-1].T, parameters[:, -1]
