"""Simulated samples of unknown classes, for references of which no class can be held out.

A head that knows only a few classes scores most other sources somewhere between those classes. Each
reference is therefore moved a random part of the way toward the mean of another class. The further
apart the classes are, the fewer such samples resemble a known one.
"""

from dataclasses import replace

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.attribution.decision.class_gaussians import ClassGaussians
from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions

# The range of the shift, as a fraction of the distance between the two means.
SHIFT_RANGE = (0.05, 0.5)
MIN_SIMULATED_ROW_COUNT = 2000


def interpolate_unknown_classes(
    predictions: OutOfFoldPredictions, gaussians: ClassGaussians, cluster_ids: IndexArray
) -> HeadOutput:
    """Return shifted copies of the rows of `predictions`, which must have two classes or more.

    Args:
        predictions: The references' out-of-fold predictions.
        gaussians: Supplies the class means.
        cluster_ids: One ID per class. A row is moved only toward a class with another ID.
    """
    rng = np.random.default_rng(0)
    row_count = max(len(predictions.labels), MIN_SIMULATED_ROW_COUNT)
    rows = np.arange(row_count) % len(predictions.labels)
    labels, outputs = predictions.labels[rows], predictions.outputs[rows]
    class_count = predictions.class_count
    other_labels = (labels + rng.integers(1, class_count, row_count)) % class_count
    means = gaussians.means[:, : outputs.scores.shape[1]]
    shifts = rng.uniform(*SHIFT_RANGE, (row_count, 1)) * (means[other_labels] - means[labels])
    is_other_cluster = cluster_ids[labels] != cluster_ids[other_labels]
    return replace(outputs, scores=outputs.scores + shifts)[is_other_cluster]
