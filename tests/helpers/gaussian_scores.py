"""Simulated head outputs with Gaussian class scores, for testing the decision layer."""

import numpy as np

from modeltell.attribution.predictions import HeadOutput, OutOfFoldPredictions

CLASS_COUNT = 3
FOLD_COUNT = 5


def make_gaussian_predictions(sample_count, noise_std=0.5, seed=0):
    """Return balanced predictions whose scores are one-hot vectors plus isotropic noise.

    `noise_std` is a scalar, or has one entry per sample.
    """
    rng = np.random.default_rng(seed)
    labels = np.arange(sample_count) % CLASS_COUNT
    noise = np.reshape(noise_std, (-1, 1)) * rng.standard_normal((sample_count, CLASS_COUNT))
    outputs = HeadOutput(
        scores=np.eye(CLASS_COUNT)[labels] + noise,
        input_sizes=np.full(sample_count, 100),
        ood_scores=rng.normal(1, 0.1, sample_count),
        degradation_scores=np.zeros(sample_count),
    )
    return OutOfFoldPredictions(
        outputs=outputs,
        labels=labels,
        global_labels=labels,
        fold_indices=np.arange(sample_count) % FOLD_COUNT,
        class_count=CLASS_COUNT,
    )
