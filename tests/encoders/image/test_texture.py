"""Tests of the default image encoder."""

import numpy as np
import pytest
from PIL import Image

from modeltell.encoders.image.texture import TextureEncoder


@pytest.mark.parametrize("size", [(1, 1), (17, 900), (333, 321)])
def test_encode_image_accepts_any_image_size(size):
    encoder = TextureEncoder(device="cpu")
    features = encoder.encode_image(Image.effect_noise(size, 50).convert("RGB"))
    assert features.shape == TextureEncoder.output_shape
    assert np.isfinite(features).all()
    assert features.any()


def test_every_cell_of_a_large_image_is_read_at_native_resolution():
    """Noise that downscaling removes changes the features as much in a corner as in the center."""
    encoder = TextureEncoder(device="cpu")
    gray = Image.new("RGB", (1000, 1000), "gray")
    checkerboard = 108 + 40 * (np.indices((200, 200)).sum(axis=0) % 2)
    baseline, distances = encoder.encode_image(gray), []
    for offset in (0, 400, 800):
        image = gray.copy()
        image.paste(Image.fromarray(checkerboard.astype(np.uint8)), (offset, offset))
        distances.append(np.linalg.norm(encoder.encode_image(image) - baseline))
    assert min(distances) > 0.7 * max(distances)
