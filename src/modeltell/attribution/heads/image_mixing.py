"""The weight with which `ImageRidgeHead` mixes its augmented regression into its clean one."""

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray
from modeltell.encoders.base import ProcessingDifference

# The gates predict whether an image is augmented and whether it is downscaled. The rows are the
# outputs at which the degradation score leaves 0 and at which it reaches 1.
GATE_COUNT = 2
GATE_BOUNDS = np.array([[0.75, 0.55], [0.95, 0.75]], np.float32)
FORMAT_1_GATE_BOUNDS = np.array([[0.5, 0.3], [0.8, 0.5]], np.float32)

MAX_CONFIRMATION_WEIGHT = 0.5
MIN_SCORE_MARGIN = 0.15


def compute_degradation_scores(
    gates: FloatArray, gate_bounds: FloatArray, differences: NDArray[np.int64]
) -> FloatArray:
    """Return 1 where the encoder measured a difference, and elsewhere the more active gate.

    Args:
        gates: The gates' outputs, of shape (row_count, GATE_COUNT).
        gate_bounds: The lower and the upper bound of each gate.
        differences: Each row's `ProcessingDifference`.
    """
    lower_bounds, upper_bounds = gate_bounds
    activations = np.clip((gates - lower_bounds) / (upper_bounds - lower_bounds), 0, 1)
    return np.asarray(np.maximum(activations.max(axis=1), differences != ProcessingDifference.NONE))


def compute_confirmation_weights(
    clean_scores: FloatArray, augmented_scores: FloatArray
) -> FloatArray:
    """Return the weight of the augmented regression for images that look unprocessed.

    It is the largest weight, up to `MAX_CONFIRMATION_WEIGHT`, at which the clean regression's best
    class still leads by `MIN_SCORE_MARGIN`. A cue that only the clean regression uses, such as a
    source's usual size, can therefore rank the classes, but the lead shrinks unless the augmented
    regression confirms it.

    Args:
        clean_scores: The class scores, of shape (row_count, class_count).
        augmented_scores: The augmented regression's class scores, in the same shape.
    """
    best_labels = clean_scores.argmax(axis=1, keepdims=True)
    clean_leads, augmented_leads = (
        np.take_along_axis(scores, best_labels, axis=1) - scores
        for scores in (clean_scores, augmented_scores)
    )
    limits = np.divide(
        clean_leads - MIN_SCORE_MARGIN,
        clean_leads - augmented_leads,
        out=np.ones_like(clean_leads),
        where=clean_leads > augmented_leads,
    )
    return np.asarray(limits.min(axis=1).clip(0, MAX_CONFIRMATION_WEIGHT))
