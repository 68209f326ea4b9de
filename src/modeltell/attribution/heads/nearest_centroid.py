"""A nearest-centroid classifier on image embeddings: the `centroid` method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.encoders.base import EncodedBatch
from modeltell.numerics.centroids import (
    compute_centroid_distances,
    compute_centroids,
    impute_missing_centroids,
)


@dataclass(frozen=True)
class NearestCentroidHead:
    """Euclidean nearest-centroid classification, as in Algorithm 1 of the Signatures paper.

    The class scores are the negative squared distances to the centroids, centered over the classes.
    The out-of-distribution score is the distance to the nearest centroid.

    Attributes:
        centroids: The mean embedding of each class, of shape (class_count, feature_count).
    """

    centroids: FloatArray

    @classmethod
    def fit(cls, training_set: TrainingSet) -> tuple[Self, list[HeadOutput]]:
        batches = list(training_set.batches)
        vectors = np.concatenate([batch.vectors[:, 0] for batch in batches]).astype(np.float32)
        input_sizes = np.concatenate([batch.input_sizes for batch in batches])
        labels, class_count = training_set.labels, training_set.class_count
        holdout_outputs = []
        for mask in training_set.holdout_masks:
            centroids = compute_centroids(vectors[~mask], labels[~mask], class_count)
            # A class that is left out has a NaN centroid, which would spread to all scores.
            centroids = np.where(np.isnan(centroids), np.nanmean(centroids, axis=0), centroids)
            holdout_head = cls(centroids)
            holdout_outputs.append(holdout_head._predict_vectors(vectors[mask], input_sizes[mask]))
        return cls(compute_centroids(vectors, labels, class_count)), holdout_outputs

    def predict_outputs(self, encoded_batch: EncodedBatch) -> HeadOutput:
        embeddings = self.compute_embeddings(encoded_batch)
        return self._predict_vectors(embeddings, encoded_batch.input_sizes)

    def compute_embeddings(self, encoded_batch: EncodedBatch) -> FloatArray:
        return np.asarray(encoded_batch.vectors[:, 0], np.float32)

    def fit_prompt_classifier(
        self,
        embeddings: FloatArray,
        labels: IndexArray,
        class_count: int,
        holdout_masks: list[BoolArray],
    ) -> list[FloatArray]:
        """Classify by the prompt's centroids, imputing those of absent classes from `centroids`."""
        coefs = []
        for train_mask in [np.ones(len(labels), bool), *(~mask for mask in holdout_masks)]:
            centroids = compute_centroids(embeddings[train_mask], labels[train_mask], class_count)
            coefs.append(_to_linear_coef(impute_missing_centroids(centroids, self.centroids)))
        return coefs

    def _predict_vectors(self, vectors: FloatArray, input_sizes: NDArray[np.int64]) -> HeadOutput:
        coef = _to_linear_coef(self.centroids)
        nearest_distances = compute_centroid_distances(vectors, self.centroids).min(axis=1)
        return HeadOutput(
            scores=vectors @ coef[:-1] + coef[-1],
            input_sizes=input_sizes,
            ood_scores=nearest_distances,
            degradation_scores=np.zeros_like(nearest_distances),
        )


def _to_linear_coef(centroids: FloatArray) -> FloatArray:
    """Return the linear classifier that is equivalent to `centroids`, with its intercept last.

    For a vector x and a centroid c, -|x - c|^2 = 2 x.c - c.c - x.x. The last term is the same for
    all classes, so it vanishes when the scores are centered over the classes.
    """
    coef = np.vstack([2 * centroids.T, -np.vecdot(centroids, centroids)])
    return np.asarray(coef - coef.mean(axis=1, keepdims=True), np.float32)
