"""Tests of the references' range of processing, and of the normalization that it determines."""

import json

import pytest
from PIL import Image, ImageDraw

from modeltell.encoders.base import ProcessingDifference
from modeltell.encoders.image.normalizing import plan_normalization
from modeltell.encoders.image.processing import (
    ImageProcessing,
    ReferenceProcessing,
    measure_processing,
)
from modeltell.transforms.images import add_frame, compress_jpeg
from tests.helpers.synthetic_corpora import make_image


def make_references(*sides_and_qualities, is_graphic=False):
    return ReferenceProcessing.from_measurements(
        [[ImageProcessing(side, quality, is_graphic)] for side, quality in sides_and_qualities]
    )


def make_query(side, quality):
    image = make_image("alpha", 0, image_size=side)
    return image if quality == 100 else compress_jpeg(image, quality)


SAME_SIZE = make_references((128, 75), (128, 75))
MIXED_SIZES = make_references((128, 75), (256, 75))
MIXED_FORMATS = make_references((128, 75), (256, 100))


@pytest.mark.parametrize(
    ("references", "query", "expected_processing", "expected_difference"),
    [
        (SAME_SIZE, (128, 75), (128, 75), "NONE"),
        (SAME_SIZE, (128, 100), (128, 75), "REPROCESSED"),
        (SAME_SIZE, (128, 40), (128, 40), "REPROCESSED"),
        (SAME_SIZE, (256, 90), (128, 75), "REPROCESSED"),
        (SAME_SIZE, (80, 75), (128, 75), "REPROCESSED"),
        (SAME_SIZE, (24, 100), (128, 75), "MUCH_SMALLER"),
        (SAME_SIZE, (128, 18), (128, 18), "MUCH_MORE_COMPRESSED"),
        (MIXED_SIZES, (256, 75), (256, 75), "NONE"),
        (MIXED_SIZES, (192, 75), (128, 75), "REPROCESSED"),
        (MIXED_SIZES, (256, 100), (128, 75), "REPROCESSED"),
        (MIXED_FORMATS, (256, 100), (128, 75), "NONE"),
        (MIXED_FORMATS, (128, 100), (128, 75), "REPROCESSED"),
    ],
)
def test_normalized_side_and_quality(references, query, expected_processing, expected_difference):
    image = make_query(*query)
    normalization = plan_normalization(image, references)
    assert normalization.difference.name == expected_difference
    processing = measure_processing(normalization.apply(image))
    assert processing[:2] == pytest.approx(expected_processing, abs=1)


def test_framed_image_is_restored_exactly():
    image = make_query(128, 75)
    framed = add_frame(image, 0.1)
    normalization = plan_normalization(framed, SAME_SIZE)
    assert normalization.difference == ProcessingDifference.NONE
    assert normalization.apply(framed).tobytes() == image.tobytes()


def test_narrow_border_is_kept_if_the_image_is_otherwise_like_the_references():
    image = compress_jpeg(add_frame(make_query(116, 100), 6 / 116), 75)
    assert plan_normalization(image, None).box == (6, 6, 122, 122)
    normalization = plan_normalization(image, SAME_SIZE)
    assert (normalization.box, normalization.difference.name) == ((0, 0, 128, 128), "NONE")


def test_graphic_is_accepted_only_if_a_source_has_graphics():
    image = Image.new("RGB", (128, 128), "white")
    ImageDraw.Draw(image).ellipse((20, 20, 90, 70), "red", "black")
    assert plan_normalization(image, SAME_SIZE).difference == ProcessingDifference.GRAPHIC
    graphics = make_references((128, 100), is_graphic=True)
    assert plan_normalization(image, graphics).difference == ProcessingDifference.NONE


@pytest.mark.parametrize("size", [(1, 1), (70_000, 1), (2, 900)])
def test_any_size_can_be_normalized(size):
    image = Image.effect_noise(size, 50).convert("RGB")
    normalization = plan_normalization(image, make_references((512, 75)))
    assert normalization.apply(image).size == normalization.size


def test_range_ignores_an_outlier():
    measurements = [ImageProcessing(512, 75, False)] * 19 + [ImageProcessing(90, 100, False)]
    assert ReferenceProcessing.from_measurements([measurements]).ranges == ((512, 512, 75, 75),)


def test_settings_survive_json():
    settings = json.loads(json.dumps(MIXED_FORMATS.to_settings()))
    assert ReferenceProcessing.from_settings(settings) == MIXED_FORMATS


@pytest.mark.parametrize(
    "override",
    [{"common_side": 0}, {"common_side": 10**6}, {"common_quality": "75"}, {"common_quality": 101}],
)
def test_invalid_settings_are_rejected(override):
    with pytest.raises(ValueError, match="out of range"):
        ReferenceProcessing.from_settings(SAME_SIZE.to_settings() | override)
