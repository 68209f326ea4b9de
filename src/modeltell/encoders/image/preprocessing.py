"""Cropping, resizing, filtering and normalization of images before they enter a network."""

import io
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from modeltell.encoders.hub_files import read_json_config
from modeltell.errors import ModeltellError

MIN_SIDE_PIXELS = 16
# Codecs and the decoders of generative models work in blocks whose side divides this.
BLOCK_GRID_PIXELS = 16
MOSAIC_GRID_SIZE = 5
MOSAIC_PATCH_PIXELS = 40
MOSAIC_ALIGNMENT_PIXELS = 8  # the side of a JPEG block, and of a latent pixel
MID_GRAY = 128
HIGH_PASS_BLUR_RADIUS_PIXELS = 2
DEFAULT_RESCALE_FACTOR = 1 / 255
# A lookup table that amplifies small differences from mid-gray, and saturates large ones.
CONTRAST_STRETCH_TABLE = (
    np.rint(MID_GRAY + 110 * np.tanh(np.arange(-128, 128) / 8)).astype(int).tolist()
)


class PixelNormalization(NamedTuple):
    """The mapping `(pixels * rescale_factor - mean) / std` from 8-bit pixels to model inputs.

    Its JSON form, a list in the order of these fields, is hashed into encoder identities.
    """

    rescale_factor: float
    mean: list[float]
    std: list[float]


def read_pixel_normalization(path: Path) -> PixelNormalization:
    """Read the normalization from a model's preprocessor_config.json."""
    config = read_json_config(path)
    if config.get("do_rescale", True):
        rescale_factor = config.get("rescale_factor", DEFAULT_RESCALE_FACTOR)
    else:
        rescale_factor = 1.0
    if not config.get("do_normalize", True):
        return PixelNormalization(rescale_factor, mean=[0.0], std=[1.0])
    if not {"image_mean", "image_std"} <= config.keys():
        raise ModeltellError(
            f"{path}: image_mean or image_std is missing", hint="download the model again"
        )
    return PixelNormalization(rescale_factor, mean=config["image_mean"], std=config["image_std"])


def resize_to_max_side(image: Image.Image, max_side: int) -> Image.Image:
    """Resize each side independently into the range from `MIN_SIDE_PIXELS` to `max_side`."""
    width, height = (min(max_side, max(MIN_SIDE_PIXELS, side)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=1)


def align_to_block_grid(offset: int) -> int:
    """Round a pixel offset down, so that a crop preserves the phase of block artifacts."""
    return offset - offset % BLOCK_GRID_PIXELS


def crop_at_native_resolution(
    image: Image.Image, max_side: int, x: float = 0.5, y: float = 0.5
) -> Image.Image:
    """Crop a region that is aligned to the block grid, upscaling only below `MIN_SIDE_PIXELS`.

    Args:
        image: The image to crop.
        max_side: The side of the crop in pixels, where the image is large enough.
        x: The crop's horizontal position, from 0 (left) to 1 (right).
        y: The crop's vertical position, from 0 (top) to 1 (bottom).
    """
    width, height = min(max_side, image.width), min(max_side, image.height)
    left = align_to_block_grid(int((image.width - width) * x))
    top = align_to_block_grid(int((image.height - height) * y))
    return resize_to_max_side(image.crop((left, top, left + width, top + height)), max_side)


def build_patch_mosaic(image: Image.Image) -> Image.Image:
    """Join a patch at native resolution from the center of each cell of an even grid over `image`.

    The patches keep the phase of block artifacts. A side shorter than the mosaic's is not cropped.
    """
    mosaic_side = MOSAIC_GRID_SIZE * MOSAIC_PATCH_PIXELS

    def locate_patches(side: int) -> list[tuple[int, int, int]]:
        """Return each patch's start and end in the image, and its start in the mosaic."""
        if side <= mosaic_side:
            return [(0, side, 0)]
        patches = []
        for index in range(MOSAIC_GRID_SIZE):
            start = int((index + 0.5) * side / MOSAIC_GRID_SIZE - MOSAIC_PATCH_PIXELS / 2)
            start -= start % MOSAIC_ALIGNMENT_PIXELS
            patches.append((start, start + MOSAIC_PATCH_PIXELS, index * MOSAIC_PATCH_PIXELS))
        return patches

    mosaic = Image.new("RGB", (min(image.width, mosaic_side), min(image.height, mosaic_side)))
    for (left, right, x), (top, bottom, y) in product(*map(locate_patches, image.size)):
        mosaic.paste(image.crop((left, top, right, bottom)), (x, y))
    return mosaic


def recompress_image(image: Image.Image, image_format: str, quality: float) -> Image.Image:
    """Encode an RGB image in a lossy format, without its metadata, and decode it again."""
    without_metadata = image.copy()
    without_metadata.info = {}
    buffer = io.BytesIO()
    without_metadata.save(buffer, image_format, quality=int(quality))
    return Image.open(buffer).convert("RGB")


def apply_high_pass_filter(image: Image.Image) -> Image.Image:
    """Return an RGB image's residual from a box blur, contrast-stretched around mid-gray."""
    blurred = image.filter(ImageFilter.BoxBlur(HIGH_PASS_BLUR_RADIUS_PIXELS))
    residual = ImageChops.subtract(image, blurred, offset=MID_GRAY)
    return residual.point(CONTRAST_STRETCH_TABLE * 3)
