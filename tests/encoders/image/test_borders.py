"""Tests of border detection."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from modeltell.encoders.image.borders import find_content_box
from modeltell.transforms import images
from tests.helpers.synthetic_corpora import make_image

PICTURE = make_image("alpha", 0, image_size=200)


def place_in_browser_window(picture):
    window = Image.new("RGB", (640, 360), "white")
    draw = ImageDraw.Draw(window)
    draw.rectangle((0, 0, 640, 39), "#303030")
    draw.text((20, 12), "example.org/pictures", "white")
    window.paste(picture, (215, 90))
    return window


@pytest.mark.parametrize("quality", [None, 70])
@pytest.mark.parametrize(
    ("add_border", "left", "top"),
    [
        (lambda picture: picture, 0, 0),
        (lambda picture: images.add_frame(picture, 0.105), 21, 21),
        (lambda picture: images.add_letterbox(picture, 0.3), 0, 60),
        (lambda picture: images.add_caption_bar(picture, 0.2), 0, 0),
        (lambda picture: ImageOps.expand(images.add_frame(picture, 0.1), 13, "black"), 33, 33),
        (place_in_browser_window, 215, 90),
    ],
)
def test_content_box_is_exactly_the_picture(add_border, left, top, quality):
    image = add_border(PICTURE)
    if quality:
        image = images.compress_jpeg(image, quality)
    assert find_content_box(image) == (left, top, left + 200, top + 200)


def test_plain_background_around_a_round_object_is_kept():
    mask = Image.new("L", PICTURE.size)
    ImageDraw.Draw(mask).ellipse((30, 30, 170, 170), 255)
    image = Image.composite(PICTURE, Image.new("RGB", PICTURE.size, "white"), mask)
    assert find_content_box(image) == (0, 0, 200, 200)


@pytest.mark.parametrize("size", [(1, 1), (69, 3), (300, 300)])
def test_uniform_image_and_gradient_are_kept(size):
    gradient = Image.linear_gradient("L").resize(size).convert("RGB")
    for image in (gradient, Image.fromarray(np.zeros_like(gradient))):
        assert find_content_box(image) == (0, 0, *size)
