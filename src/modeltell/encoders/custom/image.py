"""The image encoder that wraps a `CustomEncoder`."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import Sample
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.custom.adapter import CustomEncoderAdapter
from modeltell.encoders.image.base import ImageEncoder, measure_input_size
from modeltell.errors import ModeltellError
from modeltell.numerics.hashing import hash_uint32

PROBE_IMAGE_SIZE = 256
PROBE_BLOCK_SIZES = (1, 4, 16, 64)


class CustomImageEncoder(CustomEncoderAdapter, ImageEncoder):
    """Passes each decoded image that is not blank to the user's encoder."""

    def create_probe_inputs(self) -> Sequence[Image.Image]:
        return [_create_probe_image(block_size) for block_size in PROBE_BLOCK_SIZES]

    def encode_image(self, image: Image.Image) -> FloatArray:
        return np.asarray(self.compute_vectors({0: image}, row_count=1)[0])

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return float32 vectors of shape (sample_count, 1, feature_count)."""
        errors = [sample.problem for sample in samples]
        input_sizes = np.zeros(len(samples), np.int64)
        images_by_row = {}
        for row, sample in enumerate(samples):
            if sample.problem:
                continue
            try:
                image = load_image(sample.image)
            except ModeltellError as error:
                errors[row] = str(error)
                continue
            input_sizes[row] = measure_input_size(image)
            if input_sizes[row]:
                # The encoder may modify its input, which may be the caller's own image.
                images_by_row[row] = image.copy() if image is sample.image else image
        return EncodedBatch(self.compute_vectors(images_by_row, len(samples)), input_sizes, errors)


def _create_probe_image(block_size: int) -> Image.Image:
    """Return square blocks of pseudorandom colors, which no library version can change."""
    block_count = PROBE_IMAGE_SIZE // block_size
    values = hash_uint32(np.arange(block_count * block_count * 3)) >> 24
    blocks = values.astype(np.uint8).reshape(block_count, block_count, 3)
    return Image.fromarray(blocks.repeat(block_size, axis=0).repeat(block_size, axis=1))
