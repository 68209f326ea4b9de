"""Synthetic images with one square edit, for the tests of edit localization."""

import numpy as np
from PIL import Image

from tests.helpers.synthetic_corpora import make_image

IMAGE_SIDE_PIXELS = 192
EDIT_SIDE_PIXELS = 72


def make_unedited_image(seed, source="human"):
    return make_image(source, seed, image_size=IMAGE_SIDE_PIXELS)


def make_edited_image(seed, editor, seamless=True):
    """Return `make_unedited_image(seed)` with a patch by `editor`, and the patch's relative box.

    A seamless patch keeps the image's content, and replaces only its high-frequency noise.
    """
    max_offset = IMAGE_SIDE_PIXELS - EDIT_SIDE_PIXELS
    left, top = np.random.default_rng(seed).integers(0, max_offset, 2).tolist()
    box = left, top, left + EDIT_SIDE_PIXELS, top + EDIT_SIDE_PIXELS
    image = make_unedited_image(seed)
    if seamless:
        editor_image = make_unedited_image(seed, editor)
        noise = np.asarray(editor_image, int) - _apply_low_pass(editor_image)
        donor = Image.fromarray((_apply_low_pass(image) + noise).clip(0, 255).astype(np.uint8))
    else:
        donor = make_unedited_image(seed + 1000, editor)
    image.paste(donor.crop(box), box)
    return image, np.array(box) / IMAGE_SIDE_PIXELS


def make_mask(box):
    """Return a black image that is white inside the relative `box`."""
    mask = Image.new("L", (IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS))
    mask.paste(255, tuple(round(edge * IMAGE_SIDE_PIXELS) for edge in box))
    return mask


def _apply_low_pass(image):
    return np.asarray(image.reduce(8).resize(image.size, Image.Resampling.BICUBIC), int)
