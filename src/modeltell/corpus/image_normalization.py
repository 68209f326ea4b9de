"""Conversion of a decoded image to the pixels that a viewer displays."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

TRANSPOSES_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
GRAYSCALE_MODES = ("1", "L", "LA", "La")
HIGH_BIT_DEPTH_MODE_PREFIXES = ("I", "F")
WHITE = (255, 255, 255)
OPAQUE = 255
SRGB_TOLERANCE = 3  # The many sRGB profiles differ from each other by up to this many levels.
TEST_COLOR_LEVELS = range(0, 256, 51)


def normalize_image(image: Image.Image) -> Image.Image:
    """Convert an image to upright, opaque, 8-bit sRGB.

    The ICC profile and the EXIF orientation are applied, and transparency is composited over
    white. The result has no metadata, so the function is idempotent. `image` may be modified.
    """
    image.load()
    transpose = _read_exif_transpose(image)
    icc_profile = image.info.get("icc_profile")
    if image.mode.startswith(HIGH_BIT_DEPTH_MODE_PREFIXES):
        image = _convert_to_8_bit(image)
    alpha = None
    if image.has_transparency_data:
        image = _convert_mode(image, "LA" if image.mode in GRAYSCALE_MODES else "RGBA")
        alpha = image.getchannel("A")
    image = _convert_to_srgb(image, icc_profile)
    if alpha is not None and alpha.getextrema() != (OPAQUE, OPAQUE):
        image.paste(WHITE, mask=alpha.point(lambda opacity: OPAQUE - opacity))
    if transpose is not None:
        image = image.transpose(transpose)
    if image.format == "WEBP":
        image = image.copy()  # Pillow's WebP reader fails if its `info` is cleared.
    image.info = {}
    return image


def _read_exif_transpose(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # Viewers display an image whose EXIF block is corrupt.
        return TRANSPOSES_BY_EXIF_ORIENTATION.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _convert_mode(image: Image.Image, mode: str) -> Image.Image:
    """Like `Image.convert`, but without a copy if the image already has the mode."""
    return image if image.mode == mode else image.convert(mode)


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Scale a 16-bit, 32-bit or floating-point grayscale image to 8 bits.

    Pillow scales color images of high bit depth itself, but clips grayscale ones to white.
    """
    values = np.asarray(image)
    if image.mode == "F":
        values = np.nan_to_num(values, posinf=0, neginf=0)
    max_value = values.max()
    if image.mode == "F" and max_value <= 1:
        levels = np.rint(values * 255)
    elif image.mode.startswith("I;16") or max_value > 255:
        levels = values // 256
    else:
        levels = values
    grayscale = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    if (transparent_value := image.info.get("transparency")) is not None:
        grayscale.putalpha(Image.fromarray(values != transparent_value))
    return grayscale


def _convert_to_srgb(image: Image.Image, icc_profile: object) -> Image.Image:
    """Drop the alpha channel, apply the ICC profile if it is usable, and convert to RGB."""
    if image.mode == "CMYK":
        color_mode = "CMYK"
    elif image.mode in GRAYSCALE_MODES:
        color_mode = "L"
    else:
        color_mode = "RGB"
    image = _convert_mode(image, color_mode)
    if isinstance(icc_profile, bytes):
        transform = _build_srgb_transform(icc_profile, color_mode)
        if transform is not None:
            image = transform.apply(image)
    return _convert_mode(image, "RGB")


@lru_cache(maxsize=16)
def _build_srgb_transform(icc_profile: bytes, mode: str) -> ImageCmsTransform | None:
    """Return the transform from an ICC profile to sRGB, or None if none should be applied.

    A corrupt profile is ignored. So is one that is equivalent to sRGB on a grid of test colors,
    because the transform's rounding errors would disturb the low-amplitude artifacts that identify
    a generator.
    """
    from PIL import ImageCms

    try:
        srgb_profile = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(icc_profile), srgb_profile, mode, "RGB")
    except (ImageCms.PyCMSError, OSError):
        return None
    test_colors = np.array([list(product(TEST_COLOR_LEVELS, repeat=3))], np.uint8)
    test_image = Image.fromarray(test_colors).convert(mode)
    transformed = np.asarray(transform.apply(test_image), int)
    difference = transformed - np.asarray(test_image.convert("RGB"))
    return transform if np.abs(difference).max() > SRGB_TOLERANCE else None
