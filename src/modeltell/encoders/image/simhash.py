"""SimHash signatures of images, for near-duplicate detection."""

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.encoders.image.base import ImageEncoder
from modeltell.numerics.hashing import hash_uint32

THUMBNAIL_SIDE_PIXELS = 16
GRADIENT_COUNT = 2 * THUMBNAIL_SIDE_PIXELS * (THUMBNAIL_SIDE_PIXELS - 1)
GRADIENT_SCALE = 16  # In gray levels. Larger gradients saturate.
SIGNATURE_BITS = 384


class SimHashEncoder(ImageEncoder):
    """Computes the signs of random projections of a grayscale thumbnail's gradients.

    The fraction of differing bits in two signatures estimates the angle between the gradient
    vectors, divided by pi.

    Attributes:
        signature_dtype: The smallest dtype that holds a signature's entries.
        band_count: The number of bands for locality-sensitive hashing.
        similarity_threshold: The fraction of equal bits from which images are near-duplicates.
        hyperplanes: The projection matrix, of shape (SIGNATURE_BITS, GRADIENT_COUNT).
    """

    identity = "simhash-1"
    output_shape = (1, SIGNATURE_BITS)
    signature_dtype = "u1"
    band_count = 24
    similarity_threshold = 0.9

    def __init__(self) -> None:
        # Hashed rather than drawn, so that the bits do not depend on NumPy's random generators.
        random_bits = hash_uint32(np.arange(1, 1 + SIGNATURE_BITS * GRADIENT_COUNT)) >> 31
        self.hyperplanes = random_bits.reshape(SIGNATURE_BITS, GRADIENT_COUNT) - np.float32(0.5)

    def encode_image(self, image: Image.Image) -> FloatArray:
        size = (THUMBNAIL_SIDE_PIXELS, THUMBNAIL_SIDE_PIXELS)
        thumbnail = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=4)
        gray_pixels = np.asarray(thumbnail.convert("L"), np.float32)
        gradients = np.concatenate([np.diff(gray_pixels, axis=axis).ravel() for axis in (0, 1)])
        projections = self.hyperplanes @ np.tanh(gradients / GRADIENT_SCALE)
        return np.asarray(projections > 0, np.float32)[None]
