"""The tile grid of format-1 files, and the JPEG artifact features of its tiles."""

import numpy as np
import pytest
from PIL import Image

from modeltell.encoders.image.jpeg_artifacts import (
    FREQUENCY_BAND_COUNT,
    JPEG_FEATURE_COUNT,
    extract_jpeg_artifact_features,
)
from modeltell.encoders.image.tiles_version_1 import compute_tile_boxes
from modeltell.transforms.images import compress_jpeg
from tests.helpers.synthetic_corpora import make_image


def compute_artifact_map(image):
    """Recompress `image`, and return the sum of each tile's frequency band features."""
    features = extract_jpeg_artifact_features(compress_jpeg(image, 90), 16)
    return features[:, :FREQUENCY_BAND_COUNT].sum(axis=1).reshape(16, 16)


def test_jpeg_artifact_features_are_highest_in_a_pasted_patch():
    image = compress_jpeg(make_image("human", 3, image_size=320), 75).convert("RGB")
    unedited_map = compute_artifact_map(image)
    image.paste(make_image("human", 4, image_size=320).crop((0, 0, 80, 80)), (40, 120))
    edited_map = compute_artifact_map(image)
    assert edited_map[6:10, 2:6].min() > max(unedited_map.max(), edited_map[:, 7:].max())


@pytest.mark.parametrize("size", [(1, 1), (8, 9), (40, 700), (2500, 1100)])
def test_jpeg_artifact_features_are_finite_for_any_image_size(size):
    features = extract_jpeg_artifact_features(Image.effect_noise(size, 50).convert("RGB"), 16)
    assert features.shape == (256, JPEG_FEATURE_COUNT)
    assert np.isfinite(features).all()


@pytest.mark.parametrize("size", [(1, 1), (40, 700), (65, 70), (1024, 1024), (20000, 9000)])
def test_tile_boxes_have_a_fixed_count_and_size_within_the_image(size):
    boxes = np.array(compute_tile_boxes(*size))
    assert len(boxes) == 256
    assert (boxes >= 0).all() and (boxes[:, 2:] <= size).all()
    assert (boxes[:, 2:] - boxes[:, :2] == np.minimum(size, 64)).all()
