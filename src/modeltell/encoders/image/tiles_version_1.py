"""The encoder of format-1 tile files: texture and JPEG artifact features of 64-pixel tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray, RelativeBox
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import ImageInput, Sample
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.image.base import get_large_image_lock
from modeltell.encoders.image.crop_views import encode_crop_views
from modeltell.encoders.image.jpeg_artifacts import (
    JPEG_BLOCK_SIDE_PIXELS,
    JPEG_FEATURE_COUNT,
    extract_jpeg_artifact_features,
)
from modeltell.encoders.image.preprocessing import resize_to_max_side
from modeltell.encoders.image.tiles import TILES_PER_SIDE, BaseTileEncoder
from modeltell.encoders.resnet.feature_extractor import (
    CHANNEL_COUNT_BY_BLOCK_COUNT,
    ResNetFeatureExtractor,
)

RESNET_BLOCK_COUNT = 7
# In a tile's vector, the texture features precede the JPEG artifact features.
TEXTURE_FEATURE_COUNT = CHANNEL_COUNT_BY_BLOCK_COUNT[RESNET_BLOCK_COUNT]
TILE_SIDE_PIXELS = 64
# A checkerboard. Tiles that are aligned with the JPEG block grid reveal where an edit has erased
# the block artifacts. The others are offset, and show a source's texture as it is after a shift.
IS_JPEG_ALIGNED = np.indices((TILES_PER_SIDE, TILES_PER_SIDE)).sum(axis=0).ravel() % 2 == 0


@dataclass(frozen=True)
class EncodedTileBatch(EncodedBatch):
    """Tile features, with the samples and the encoder that are needed to encode a detected edit."""

    samples: Sequence[Sample]
    encoder: "TileEncoderVersion1"


class TileEncoderVersion1(BaseTileEncoder):
    """Encodes one tile per cell of a fixed grid, in row-major order.

    The cost is therefore the same for every image. Tiles overlap in an image with sides below
    1,024 pixels, and leave gaps in a larger one.

    Args:
        model_name: A directory with the weights of ResNet-50, or None to use the hub's.
        device: Where the model runs: "auto", "cpu" or "cuda".
    """

    output_shape = (TILES_PER_SIDE**2, TEXTURE_FEATURE_COUNT + JPEG_FEATURE_COUNT)

    def __init__(self, model_name: str | None = None, *, device: str) -> None:
        super().__init__()
        self.feature_extractor = ResNetFeatureExtractor(
            model_name, RESNET_BLOCK_COUNT, device=device
        )
        self.identity = f"tiles-2-{self.feature_extractor.identity}"

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        batch = super().encode(samples)
        return EncodedTileBatch(**vars(batch), samples=samples, encoder=self)

    def encode_crop(self, image_input: ImageInput, box: RelativeBox) -> FloatArray:
        """Apply `encode_crop_views` to the region `box` of an image."""
        with get_large_image_lock(image_input):
            image = load_image(image_input)
            left, top, right, bottom = np.multiply(box, image.size * 2).astype(int).tolist()
            crop = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
            return encode_crop_views(self.feature_extractor, crop)

    def encode_image(self, image: Image.Image) -> FloatArray:
        tiles = [
            resize_to_max_side(image.crop(box), TILE_SIDE_PIXELS)
            for box in compute_tile_boxes(*image.size)
        ]
        texture_features = self.feature_extractor.extract_quadrant_features(tiles).mean(axis=1)
        jpeg_features = extract_jpeg_artifact_features(image, TILES_PER_SIDE)
        return np.hstack([texture_features, jpeg_features])


def compute_tile_boxes(width: int, height: int) -> list[tuple[int, int, int, int]]:
    """Return each tile's (left, top, right, bottom) in pixels, in row-major order."""
    boxes = []
    for tile_index, is_aligned in enumerate(IS_JPEG_ALIGNED):
        row, column = divmod(tile_index, TILES_PER_SIDE)
        x_phase = y_phase = 0
        if not is_aligned:  # Vary the offset from the block grid over all of 1 to 7 pixels.
            x_phase = (2 * row + 3 * column) % (JPEG_BLOCK_SIDE_PIXELS - 1) + 1
            y_phase = (3 * row + column) % (JPEG_BLOCK_SIDE_PIXELS - 1) + 1
        left = _compute_tile_start(column, width, x_phase)
        top = _compute_tile_start(row, height, y_phase)
        right, bottom = min(left + TILE_SIDE_PIXELS, width), min(top + TILE_SIDE_PIXELS, height)
        boxes.append((left, top, right, bottom))
    return boxes


def _compute_tile_start(cell_index: int, image_side: int, phase: int) -> int:
    """Return the offset that best centers a tile on its cell, `phase` pixels past a block edge."""
    centered_start = int((cell_index + 0.5) * image_side / TILES_PER_SIDE - TILE_SIDE_PIXELS / 2)
    max_start = max(image_side - TILE_SIDE_PIXELS, 0)
    max_block_index = max(max_start - phase, 0) // JPEG_BLOCK_SIDE_PIXELS
    block_index = round((centered_start - phase) / JPEG_BLOCK_SIDE_PIXELS)
    block_index = min(max(block_index, 0), max_block_index)
    return min(block_index * JPEG_BLOCK_SIDE_PIXELS + phase, max_start)
