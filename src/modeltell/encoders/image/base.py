"""The base class of the image encoders, which handles decoding, caching and unreadable images."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.corpus.images import compute_content_hash, count_pixels, load_image
from modeltell.corpus.sample import ImageInput, Sample, SampleKind
from modeltell.encoders import cache
from modeltell.encoders.base import EncodedBatch
from modeltell.errors import ModeltellError
from modeltell.utils.parallel import THREAD_COUNT

# An image is blank if the gray levels of its thumbnail span no more than this range.
MAX_BLANK_GRAY_RANGE = 4
BLANK_CHECK_THUMBNAIL_SIZE = (128, 128)
LARGE_IMAGE_PIXEL_COUNT = 16_000_000

_large_image_lock = threading.Lock()


class _UnreadableImageError(Exception):
    """Separates one sample's read error from a model or cache error, which aborts the batch."""


def get_large_image_lock(image_input: ImageInput) -> AbstractContextManager[Any]:
    """Return the process-wide lock for a large image, and a no-op context for any other.

    Large images are decoded one at a time, so peak memory does not grow with the thread count.
    """
    is_large = count_pixels(image_input) > LARGE_IMAGE_PIXEL_COUNT
    return _large_image_lock if is_large else nullcontext()


class ImageEncoder(ABC):
    """An `Encoder` that encodes one image at a time and caches the vectors.

    Attributes:
        output_shape: The shape (part_count, feature_count) of one image's features.
    """

    kind: SampleKind = "image"
    thread_count = THREAD_COUNT
    identity: str
    output_shape: tuple[int, int]

    @abstractmethod
    def encode_image(self, image: Image.Image) -> FloatArray:
        """Return the features of a decoded RGB image, of shape `output_shape`, without caching."""

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return float16 features of shape (sample_count, *output_shape), zero where unreadable."""
        vectors = np.zeros((len(samples), *self.output_shape), np.float16)
        input_sizes = np.zeros(len(samples), np.int64)
        errors = [sample.problem for sample in samples]
        for index, sample in enumerate(samples):
            if errors[index] is not None:
                continue
            try:
                entry = self._encode_with_cache(sample.image)
            except _UnreadableImageError as error:
                errors[index] = str(error)
            else:
                input_sizes[index] = entry.input_size
                vectors[index] = entry.vector.reshape(self.output_shape)
        return self.build_batch(vectors, input_sizes, errors)

    def build_batch(
        self, vectors: FloatArray, input_sizes: NDArray[np.int64], errors: list[str | None]
    ) -> EncodedBatch:
        """Return the batch for the stacked results of `encode_image`."""
        return EncodedBatch(vectors=vectors, input_sizes=input_sizes, errors=errors)

    def bind_preprocessing(self, image: Image.Image) -> Callable[[Image.Image], FloatArray]:
        """Return `encode_image` for edited copies of `image`, which are preprocessed as it is."""
        return self.encode_image

    def _encode_with_cache(self, image_input: ImageInput) -> cache.CacheEntry:
        with _translate_read_errors():
            content_hash = compute_content_hash(image_input)
        entries_by_hash = cache.load_or_compute_vectors(
            self.identity, {content_hash: image_input}, self._compute_vectors
        )
        return entries_by_hash[content_hash]

    def _compute_vectors(self, inputs_by_hash: dict[bytes, ImageInput]) -> cache.ComputedVectors:
        for content_hash, image_input in inputs_by_hash.items():
            with _translate_read_errors():
                lock = get_large_image_lock(image_input)
            with lock:
                with _translate_read_errors():
                    image = load_image(image_input)
                input_size, vector = measure_input_size(image), self.encode_image(image)
                del image  # Free the pixels before another thread can decode a large image.
            yield content_hash, input_size, vector


@contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except ModeltellError as error:
        raise _UnreadableImageError(str(error)) from error


def measure_input_size(image: Image.Image) -> int:
    """Return the image's shorter side in pixels, or 0 if the image is blank."""
    thumbnail = image.resize(BLANK_CHECK_THUMBNAIL_SIZE, Image.Resampling.NEAREST).convert("L")
    return min(image.size) if np.ptp(np.asarray(thumbnail)) > MAX_BLANK_GRAY_RANGE else 0
