"""Texture and block DCT features for each tile of a grid that covers an entire image."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray, IndexArray
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.encoders.base import EncodedBatch, ProcessingDifference
from modeltell.encoders.image.base import get_large_image_lock
from modeltell.encoders.image.crop_views import compute_fine_residual
from modeltell.encoders.image.processing import ReferenceProcessing, measure_references
from modeltell.encoders.image.simhash import SimHashEncoder
from modeltell.encoders.image.tile_normalization import normalize_without_cropping
from modeltell.encoders.resnet.feature_extractor import (
    CHANNEL_COUNT_BY_BLOCK_COUNT,
    FEATURE_MAP_STRIDES,
    ResNetFeatureExtractor,
)
from modeltell.utils.parallel import THREAD_COUNT

RESNET_BLOCK_COUNT = 4
TILES_PER_SIDE = 16
TILE_COUNT = TILES_PER_SIDE**2
# The side of a JPEG block and the largest stride of the network. Tiles consist of whole blocks.
BLOCK_SIDE_PIXELS = 8
MIN_SIDE_PIXELS = TILES_PER_SIDE * BLOCK_SIDE_PIXELS
MAX_PIXEL_COUNT = 2_100_000  # 1,920 x 1,080 is encoded at native resolution.
# The cost of pooling grows with the tiles per run of the network, so it runs once per quadrant.
TILES_PER_QUADRANT_SIDE = TILES_PER_SIDE // 2
CONTEXT_PIXELS = 16  # around a quadrant, against the effects of the network's zero padding
# Blocks that straddle the JPEG grid show the spectrum that quantization removed from aligned ones.
DCT_OFFSETS_PIXELS = (0, BLOCK_SIDE_PIXELS // 2)
DCT_LOG_SCALE = 4
DCT_FEATURE_COUNT = 2 * len(DCT_OFFSETS_PIXELS) * BLOCK_SIDE_PIXELS**2


class BaseTileEncoder(ABC):
    """An `Encoder` with one vector per tile. These take over 1 MB per image, and are not cached.

    Attributes:
        output_shape: The shape (TILE_COUNT, feature_count) of one image's features.
    """

    kind: SampleKind = "image"
    thread_count = THREAD_COUNT
    identity: str
    output_shape: tuple[int, int]

    def __init__(self) -> None:
        self._simhash_encoder = SimHashEncoder()

    @abstractmethod
    def encode_image(self, image: Image.Image) -> FloatArray:
        """Return the features of an RGB image's tiles in row-major order."""

    def normalize_image(self, image: Image.Image) -> tuple[Image.Image, ProcessingDifference]:
        """Return the image to encode, and how `image` differs from the references."""
        return image, ProcessingDifference.NONE

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return float16 features of shape (sample_count, *output_shape), zero where unusable."""
        # The SimHash encoder is cheap and cached, and supplies the input sizes and read errors.
        simhash_batch = self._simhash_encoder.encode(samples)
        vectors = np.zeros((len(samples), *self.output_shape), np.float16)
        differences = np.zeros(len(samples), np.int64)
        for index in np.flatnonzero(simhash_batch.input_sizes).tolist():
            image_input = samples[index].image
            with get_large_image_lock(image_input):
                image, differences[index] = self.normalize_image(load_image(image_input))
                vectors[index] = self.encode_image(image)
                del image  # Free the pixels before another thread can decode a large image.
        return EncodedBatch(
            vectors, simhash_batch.input_sizes, simhash_batch.errors, differences=differences
        )


class TileEncoder(BaseTileEncoder):
    """Concatenates ResNet features of the fine residual with block DCT spectra of the luma.

    It implements `SupportsReferenceFit`.

    Args:
        model_name: A directory with the weights of ResNet-50, or None to use the hub's.
        device: Where the model runs: "auto", "cpu" or "cuda".
    """

    output_shape = (
        TILE_COUNT,
        CHANNEL_COUNT_BY_BLOCK_COUNT[RESNET_BLOCK_COUNT] + DCT_FEATURE_COUNT,
    )

    def __init__(self, model_name: str | None = None, *, device: str) -> None:
        super().__init__()
        self.feature_extractor = TileFeatureExtractor(model_name, RESNET_BLOCK_COUNT, device=device)
        self.identity = f"tiles-3-{self.feature_extractor.identity}"
        self._references: ReferenceProcessing | None = None

    def fit_references(self, references: Corpus) -> None:
        self._references = measure_references(references)

    def export_settings(self) -> dict[str, Any]:
        return self._references.to_settings() if self._references else {}

    def load_settings(self, settings: Any) -> None:
        self._references = ReferenceProcessing.from_settings(settings)

    def normalize_image(self, image: Image.Image) -> tuple[Image.Image, ProcessingDifference]:
        if self._references is None:
            return super().normalize_image(image)
        return normalize_without_cropping(image, self._references)

    def encode_image(self, image: Image.Image) -> FloatArray:
        image = limit_image_size(image)
        padding = [(CONTEXT_PIXELS, CONTEXT_PIXELS)] * 2
        residual = np.pad(np.asarray(compute_fine_residual(image)), [*padding, (0, 0)], "reflect")
        luma = np.pad(np.asarray(image.convert("L"), np.float32), padding, "reflect")
        y_slices, x_slices = _split_axis(image.height), _split_axis(image.width)

        def encode_quadrant(y_slice: slice, x_slice: slice) -> FloatArray:
            textures = self.feature_extractor.extract_tile_features(residual[y_slice, x_slice])
            return np.dstack([textures, compute_dct_features(luma[y_slice, x_slice])])

        rows = [np.hstack([encode_quadrant(y, x) for x in x_slices]) for y in y_slices]
        return np.vstack(rows).reshape(self.output_shape)


class TileFeatureExtractor(ResNetFeatureExtractor):
    """Pools the network's activations per tile."""

    def extract_tile_features(self, quadrant: NDArray[np.uint8]) -> FloatArray:
        """Return the square root of each channel's activation per block, averaged per tile.

        Args:
            quadrant: RGB pixels, with a margin of `CONTEXT_PIXELS` around whole blocks.

        Returns:
            Shape (TILES_PER_QUADRANT_SIDE, TILES_PER_QUADRANT_SIDE, channel_count).
        """
        height, width, _ = quadrant.shape
        (sums,) = self._select_session(width * height).compute_region_sums(
            np.ascontiguousarray(quadrant[None]), _build_tile_masks(height, width)
        )
        block_counts = _count_tile_blocks(height, width)
        return np.asarray(np.sqrt(sums.reshape(*block_counts.shape[:2], -1) / block_counts))


def limit_image_size(image: Image.Image) -> Image.Image:
    """Reduce by an integer factor to `MAX_PIXEL_COUNT`, and enlarge to `MIN_SIDE_PIXELS`."""
    padded_pixel_count = math.prod(max(side, MIN_SIDE_PIXELS) for side in image.size)
    image = image.reduce(math.ceil(math.sqrt(padded_pixel_count / MAX_PIXEL_COUNT)))
    width, height = (
        min(max(side, MIN_SIDE_PIXELS), MAX_PIXEL_COUNT // MIN_SIDE_PIXELS) for side in image.size
    )
    return image.resize((width, height), Image.Resampling.BICUBIC)


def compute_dct_features(luma: FloatArray) -> FloatArray:
    """Return two statistics of each block DCT coefficient's magnitude `m`, per tile and offset.

    They are `sqrt(mean(m))` and `mean(log(1 + m / DCT_LOG_SCALE))`.

    Args:
        luma: A quadrant, with a margin of `CONTEXT_PIXELS` around whole blocks.

    Returns:
        Shape (TILES_PER_QUADRANT_SIDE, TILES_PER_QUADRANT_SIDE, DCT_FEATURE_COUNT).
    """
    from scipy.fft import dctn

    y_edges, x_edges = map(_compute_tile_edges, luma.shape)
    row_count, column_count = y_edges[-1], x_edges[-1]

    def average_per_tile(block_values: FloatArray) -> FloatArray:
        sums = np.add.reduceat(np.add.reduceat(block_values, y_edges[:-1]), x_edges[:-1], axis=1)
        return np.asarray(sums / _count_tile_blocks(*luma.shape))

    features = []
    for offset in DCT_OFFSETS_PIXELS:
        start = CONTEXT_PIXELS - offset
        pixels = luma[start:, start:][
            : row_count * BLOCK_SIDE_PIXELS, : column_count * BLOCK_SIDE_PIXELS
        ]
        blocks = pixels.reshape(row_count, BLOCK_SIDE_PIXELS, column_count, -1).swapaxes(1, 2)
        coefficients = dctn(blocks, axes=(2, 3), norm="ortho")
        magnitudes = abs(coefficients).reshape(row_count, column_count, -1)
        features.append(np.sqrt(average_per_tile(magnitudes)))
        features.append(average_per_tile(np.log1p(magnitudes / DCT_LOG_SCALE)))
    return np.dstack(features)


def _split_axis(side: int) -> list[slice]:
    """Return the slices of a padded axis that hold each half of its blocks, with their margins."""
    block_count = side // BLOCK_SIDE_PIXELS
    return [
        slice(start * BLOCK_SIDE_PIXELS, stop * BLOCK_SIDE_PIXELS + 2 * CONTEXT_PIXELS)
        for start, stop in pairwise((0, block_count // 2, block_count))
    ]


def _compute_tile_edges(padded_side: int) -> IndexArray:
    """Return the block indices at which a quadrant's tiles start, followed by the block count."""
    block_count = (padded_side - 2 * CONTEXT_PIXELS) // BLOCK_SIDE_PIXELS
    return np.linspace(0, block_count, TILES_PER_QUADRANT_SIDE + 1).round().astype(np.intp)


def _count_tile_blocks(height: int, width: int) -> IndexArray:
    """Return the blocks per tile of a padded quadrant, with a trailing axis of length 1."""
    row_counts, column_counts = (np.diff(_compute_tile_edges(side)) for side in (height, width))
    return np.outer(row_counts, column_counts)[..., None]


@lru_cache(8)
def _build_tile_masks(height: int, width: int) -> dict[str, NDArray[np.uint8]]:
    """Return the graph's `regions_STRIDE` inputs for a padded quadrant, with a row per tile."""

    def build_axis_masks(side: int, stride: int) -> NDArray[np.uint8]:
        block_indices = (np.arange(0, side, stride) - CONTEXT_PIXELS) // BLOCK_SIDE_PIXELS
        edges = _compute_tile_edges(side)[:, None]
        return np.asarray((edges[:-1] <= block_indices) & (block_indices < edges[1:]), np.uint8)

    return {
        f"regions_{stride}": np.kron(
            build_axis_masks(height, stride), build_axis_masks(width, stride)
        )
        for stride in FEATURE_MAP_STRIDES
    }
