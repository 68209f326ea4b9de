"""Normalization that keeps an image's relative coordinates."""

import pytest
from PIL import ImageOps

from modeltell.encoders.base import ProcessingDifference
from modeltell.encoders.image.processing import ImageProcessing, ReferenceProcessing
from modeltell.encoders.image.tile_normalization import normalize_without_cropping
from tests.helpers.synthetic_corpora import make_image


def make_references(sides):
    return ReferenceProcessing.from_measurements(
        [[ImageProcessing(side, quality=100, is_graphic=False) for side in sides]]
    )


def test_borders_are_scaled_with_the_content():
    image = ImageOps.expand(make_image("human", 0, image_size=200), 20, "white")
    normalized, difference = normalize_without_cropping(image, make_references([100]))
    assert (normalized.size, difference) == ((120, 120), ProcessingDifference.REPROCESSED)
    assert normalized.getpixel((4, 4)) == (255, 255, 255)


def test_thin_border_is_not_reprocessing():
    image = ImageOps.expand(make_image("human", 0, image_size=200), (0, 6, 0, 0), "white")
    normalized, difference = normalize_without_cropping(image, make_references([200]))
    assert (normalized, difference) == (image, ProcessingDifference.NONE)


@pytest.mark.parametrize(
    ("side", "expected"),
    [(260, ProcessingDifference.NONE), (320, ProcessingDifference.REPROCESSED)],
)
def test_tails_of_the_reference_sizes_are_accepted(side, expected):
    image = make_image("human", 0, image_size=side)
    assert normalize_without_cropping(image, make_references([100, 150, 200]))[1] == expected
