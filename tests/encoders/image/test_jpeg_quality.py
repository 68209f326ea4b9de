"""Tests of the estimation of JPEG quality from pixels."""

import pytest
from PIL import Image, ImageEnhance

from modeltell.encoders.image.jpeg_quality import LOSSLESS_QUALITY, estimate_jpeg_quality
from modeltell.transforms.images import compress_jpeg, resize_image
from tests.helpers.synthetic_corpora import make_image

PICTURE = make_image("alpha", 0, image_size=200)


@pytest.mark.parametrize("quality", [20, 40, 60, 75, 90])
def test_estimate_is_the_encoder_setting(quality):
    assert estimate_jpeg_quality(compress_jpeg(PICTURE, quality)) == pytest.approx(quality, abs=1)


def test_clipped_blocks_do_not_hide_the_quality():
    overexposed = ImageEnhance.Contrast(PICTURE).enhance(2)
    assert estimate_jpeg_quality(compress_jpeg(overexposed, 90)) == pytest.approx(90, abs=1)


@pytest.mark.parametrize(
    "image",
    [
        PICTURE,
        resize_image(compress_jpeg(PICTURE, 50), 0.8),
        Image.new("RGB", (64, 64), "gray"),
        Image.new("RGB", (3, 50)),
    ],
)
def test_image_without_quantization_on_its_grid_is_lossless(image):
    assert estimate_jpeg_quality(image) == LOSSLESS_QUALITY
