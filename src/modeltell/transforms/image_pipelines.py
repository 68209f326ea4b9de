"""Randomly composed processing pipelines, which are the data augmentation for images.

Increment `TRANSFORM_REVISION` in `registry.py` when the output of a pipeline changes.
"""

import math
import random
from collections.abc import Callable

from PIL import Image, ImageEnhance

from modeltell.encoders.image.jpeg_quality import LOSSLESS_QUALITY
from modeltell.encoders.image.processing import measure_processing
from modeltell.transforms import images

RandomEdit = Callable[[Image.Image, random.Random], Image.Image]

RESAMPLING_FILTERS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]
SEED_THUMBNAIL_SIZE = (8, 8)
# The copies of one reference cycle through these ranges of the scale factor.
SCALE_RANGES = [(0.4, 0.7), (0.7, 1.1), (1.1, 2)]
# A scale of 0.5 or 1 keeps a generator's periodic artifacts aligned with the pixel grid, so its
# features differ from those of nearby scales.
ALIGNED_SCALES = [0.5, 1, 2]
ALIGNED_SCALE_PROBABILITY = 0.35
MAX_ENLARGED_SIDE_PIXELS = 1280
EDIT_PROBABILITY = 0.5
LOSSLESS_PROBABILITY = 0.25
WEBP_PROBABILITY = 0.1
QUALITY_RANGE = (30, 98)
QUALITY_MODE = 85


def _crop_randomly(image: Image.Image, rng: random.Random) -> Image.Image:
    width, height = (math.ceil(side * rng.uniform(0.6, 1)) for side in image.size)
    left, top = rng.randint(0, image.width - width), rng.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def _rotate_randomly(image: Image.Image, rng: random.Random) -> Image.Image:
    rotated = images.rotate_image(image, rng.uniform(-6, 6))
    return images.crop_center(rotated, rng.choice([0.88, 1]))


def _sharpen_or_blur_randomly(image: Image.Image, rng: random.Random) -> Image.Image:
    if rng.random() < 0.5:
        return images.blur_image(image, radius=rng.uniform(0.4, 1.2))
    return images.sharpen_image(image, percent=rng.uniform(40, 160))


def _adjust_color_randomly(image: Image.Image, rng: random.Random) -> Image.Image:
    image = ImageEnhance.Color(image).enhance(rng.choice([0, rng.uniform(0.6, 1.4)]))
    enhancer = rng.choice([ImageEnhance.Contrast, ImageEnhance.Brightness])
    return enhancer(image).enhance(rng.uniform(0.8, 1.2))


def _add_noise_randomly(image: Image.Image, rng: random.Random) -> Image.Image:
    return images.add_noise(image, std=rng.uniform(1, 7))


EDIT_KINDS: list[RandomEdit] = [
    _crop_randomly,
    _rotate_randomly,
    _sharpen_or_blur_randomly,
    _adjust_color_randomly,
    _add_noise_randomly,
]


def apply_random_pipeline(image: Image.Image, variant: float) -> Image.Image:
    """Resample an image, edit it with probability `EDIT_PROBABILITY`, and usually compress it.

    The result is deterministic: the random generator is seeded with the pixels and `variant`.

    Args:
        image: An RGB image.
        variant: Its remainder after division by `len(EDIT_KINDS)` selects the kind of edit, and
            the quotient selects the range of the scale factor.
    """
    rng = _create_seeded_rng(image, variant)
    copy_index, kind_index = divmod(int(variant), len(EDIT_KINDS))
    range_index = copy_index % len(SCALE_RANGES)
    scale = rng.uniform(*SCALE_RANGES[range_index])
    if rng.random() < ALIGNED_SCALE_PROBABILITY:
        scale = ALIGNED_SCALES[range_index]
    scale = min(scale, max(1, MAX_ENLARGED_SIDE_PIXELS / max(image.size)))
    image = images.resize_image(image, scale, rng.choice(RESAMPLING_FILTERS))
    if rng.random() < EDIT_PROBABILITY:
        image = EDIT_KINDS[kind_index](image, rng)
    if rng.random() < LOSSLESS_PROBABILITY:
        return image
    compress = images.compress_webp if rng.random() < WEBP_PROBABILITY else images.compress_jpeg
    return compress(image, rng.triangular(*QUALITY_RANGE, QUALITY_MODE))


def resize_and_resave(image: Image.Image, scale: float) -> Image.Image:
    """Multiply both sides by `scale`, and compress the result at the image's own JPEG quality."""
    quality = measure_processing(image).quality
    resampling = _create_seeded_rng(image, scale).choice(RESAMPLING_FILTERS)
    resized = images.resize_image(image, scale, resampling)
    return resized if quality == LOSSLESS_QUALITY else images.compress_jpeg(resized, quality)


def _create_seeded_rng(image: Image.Image, seed: float) -> random.Random:
    thumbnail = image.resize(SEED_THUMBNAIL_SIZE, Image.Resampling.NEAREST)
    return random.Random(b"%d" % seed + thumbnail.tobytes())
