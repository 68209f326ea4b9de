"""The gates and the two solver routes of the image ridge head, on synthetic feature vectors."""

import numpy as np
import pytest

from modeltell.attribution.heads import image_ridge
from modeltell.attribution.heads.image_ridge import ImageRidgeHead
from modeltell.encoders.base import EncodedBatch
from modeltell.numerics import normal_equations
from tests.helpers.array_comparison import compute_relative_error
from tests.helpers.training_sets import make_training_set

QUADRANT_COUNT = 4


def make_batch(vectors, input_sizes=64):
    return EncodedBatch(vectors, np.full(len(vectors), input_sizes), [None] * len(vectors))


def test_degradation_score_thresholds():
    """Most of the downscaling signature activates a gate; most of the other one does not."""
    # The rows are 300 references, their recompressed copies and their downscaled copies.
    original_indices, variants = np.tile(np.arange(300), 3), np.repeat(np.arange(3), 300)
    signatures = 8 + 10 * np.eye(3, 20)
    noise = np.random.default_rng(0).normal(size=(900, QUADRANT_COUNT, 20))
    vectors = (signatures[variants, None] + noise).astype(np.float16)
    training_set = make_training_set(
        make_batch(vectors, input_sizes=np.where(variants == 2, 32, 64)),
        labels=original_indices % 2,
        original_indices=original_indices,
        holdout_masks=[original_indices < 50],
    )
    head, _ = ImageRidgeHead.fit(training_set)

    clean, recompressed, downscaled = signatures
    queries = [
        clean,
        recompressed,
        downscaled,
        0.3 * clean + 0.7 * recompressed,
        0.2 * clean + 0.8 * downscaled,
    ]
    outputs = head.predict_outputs(make_batch(np.array(queries)[:, None]))
    assert outputs.degradation_scores == pytest.approx([0, 1, 1, 0, 1], abs=0.15)


def make_augmented_training_set():
    """Return 900 references of four classes, and 300 copies that are shifted by a common offset."""
    rng = np.random.default_rng(0)
    original_indices = np.concatenate([np.arange(900), np.arange(0, 900, 3)])
    labels, is_augmented = original_indices % 4, np.arange(1200) >= 900
    offsets = rng.normal(size=(5, 30)) / 2
    class_offsets, augmentation_offset = offsets[:4], offsets[4]
    means = 8 + rng.normal(size=(1200, 30)) + class_offsets[labels]
    means[is_augmented] += augmentation_offset
    vectors = (means[:, None] + rng.normal(size=(1200, QUADRANT_COUNT, 30))).astype(np.float16)
    fold_indices = original_indices % 5
    return make_training_set(
        make_batch(vectors),
        labels=labels,
        original_indices=original_indices,
        holdout_masks=[fold_indices == 0, fold_indices == 1, (fold_indices == 0) | (labels == 2)],
        auxiliary_target_count=2,
    )


@pytest.mark.parametrize("max_gram_bytes", [10**9, 4000])
def test_primal_solver_matches_dual_solver(monkeypatch, max_gram_bytes):
    training_set = make_augmented_training_set()
    monkeypatch.setattr(image_ridge, "MAX_CONTRAST_IMAGE_COUNT", 100)
    monkeypatch.setattr(image_ridge, "MIN_PRIMAL_ROW_COUNT", 0)
    monkeypatch.setattr(normal_equations, "ROW_CHUNK_SIZE", 50)
    monkeypatch.setattr(normal_equations, "MAX_GRAM_BYTES", max_gram_bytes)
    primal_head, primal_outputs = ImageRidgeHead.fit(training_set)
    monkeypatch.setattr(image_ridge, "PRIMAL_ROWS_PER_FEATURE", 1000)
    dual_head, dual_outputs = ImageRidgeHead.fit(training_set)

    # An error of exactly 0 would mean that both fits used the same solver.
    assert 0 < compute_relative_error(primal_head.clean_coef, dual_head.clean_coef) < 0.02
    assert compute_relative_error(primal_head.augmented_coef, dual_head.augmented_coef) < 0.02
    for actual, expected in zip(primal_outputs, dual_outputs, strict=True):
        assert compute_relative_error(actual.scores, expected.scores) < 0.02
        assert compute_relative_error(actual.ood_scores, expected.ood_scores) < 0.01
