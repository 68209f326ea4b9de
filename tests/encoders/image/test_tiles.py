"""The tile encoder's grid, for images of any size."""

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn

from modeltell.encoders.image.tiles import (
    CONTEXT_PIXELS,
    MAX_PIXEL_COUNT,
    MIN_SIDE_PIXELS,
    TileEncoder,
    compute_dct_features,
    limit_image_size,
)


@pytest.fixture(scope="module")
def encoder():
    return TileEncoder(device="cpu")


@pytest.mark.parametrize("size", [(256, 256), (403, 290)])
def test_features_change_in_the_tiles_of_a_patch(encoder, size):
    image = Image.new("RGB", size, "gray")
    baseline = encoder.encode_image(image)
    # A uniform image has almost equal features in all tiles, whatever their areas and quadrants.
    assert abs(baseline - baseline[0]).mean(axis=1).max() < 0.02 * baseline.mean()

    left, top, right, bottom = (np.multiply([11, 2, 13, 4], size * 2) // 16).tolist()
    noise = np.random.default_rng(0).integers(0, 256, (bottom - top, right - left, 3), np.uint8)
    image.paste(Image.fromarray(noise), (left, top))
    changes = abs(encoder.encode_image(image) - baseline).mean(axis=1).reshape(16, 16)
    assert changes[2:4, 11:13].min() > 2 * changes[:, :9].max()
    assert changes[2:4, 11:13].min() > 2 * changes[6:].max()


def test_dct_features_equal_those_of_the_aligned_and_the_offset_block():
    side = 64 + 2 * CONTEXT_PIXELS
    luma = np.random.default_rng(0).uniform(0, 255, (side, side))
    expected = []
    for offset in (0, 4):
        top, left = CONTEXT_PIXELS + 16 - offset, CONTEXT_PIXELS + 40 - offset
        magnitudes = abs(dctn(luma[top : top + 8, left : left + 8], norm="ortho")).ravel()
        expected += [np.sqrt(magnitudes), np.log1p(magnitudes / 4)]
    np.testing.assert_allclose(compute_dct_features(luma)[2, 5], np.concatenate(expected))


@pytest.mark.parametrize("size", [(1, 1), (40, 700), (129, 135)])
def test_small_images_have_finite_features(encoder, size):
    features = encoder.encode_image(Image.linear_gradient("L").resize(size).convert("RGB"))
    assert features.shape == encoder.output_shape
    assert np.isfinite(features.astype(np.float16)).all()


@pytest.mark.parametrize("size", [(1, 1), (1920, 1080), (4000, 3000), (60000, 2)])
def test_image_size_is_limited(size):
    width, height = limit_image_size(Image.new("L", size)).size
    assert min(width, height) >= MIN_SIDE_PIXELS
    assert width * height <= MAX_PIXEL_COUNT
    assert ((width, height) == size) == (size == (1920, 1080))
