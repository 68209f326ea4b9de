"""An encoder that brings each image to the size and the compression of the references first."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.corpus.sample import Corpus
from modeltell.encoders.base import EncodedBatch, ProcessingDifference
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.borders import PixelBox, find_content_box
from modeltell.encoders.image.jpeg_quality import LOSSLESS_QUALITY
from modeltell.encoders.image.preprocessing import recompress_image
from modeltell.encoders.image.processing import (
    QUALITY_TOLERANCE,
    SIDE_TOLERANCE_RATIO,
    ReferenceProcessing,
    measure_processing,
    measure_references,
)

# Increment it when the normalization or one of the measurements that it uses changes.
NORMALIZATION_REVISION = 1
MAX_SIDE_PIXELS = 16384  # JPEG cannot store a much longer side.
# Pillow first reduces a far larger image by an integer factor, down to this multiple of the size.
REDUCING_GAP = 3
MIN_OWN_CONTENT_FRACTION = 0.75  # of the area


@dataclass(frozen=True)
class Normalization:
    """The steps that bring one image to the references.

    Attributes:
        box: The part of the image that is kept.
        size: The width and height to which that part is resampled.
        quality: The JPEG quality at which the result is compressed, or `LOSSLESS_QUALITY` for none.
        difference: How the part differs from the references before these steps.
    """

    box: PixelBox
    size: tuple[int, int]
    quality: int = LOSSLESS_QUALITY
    difference: ProcessingDifference = ProcessingDifference.NONE

    def apply(self, image: Image.Image) -> Image.Image:
        image = _crop_image(image, self.box)
        if image.size != self.size:
            image = image.resize(self.size, Image.Resampling.LANCZOS, reducing_gap=REDUCING_GAP)
        if self.quality == LOSSLESS_QUALITY:
            return image
        return recompress_image(image, "JPEG", self.quality)


def plan_normalization(image: Image.Image, references: ReferenceProcessing | None) -> Normalization:
    """Trim the borders, and level the size and the compression where they could mislead.

    An image keeps its size only if it has the size and the quality of some source's references, and
    all sources share that quality. Any other image gets the size and the quality that are common to
    all sources, so that neither can favor one of them.

    Args:
        image: A decoded RGB image.
        references: Their processing, or None to trim the borders only.
    """
    box = find_content_box(image)
    content = _crop_image(image, box)
    if references is None:
        return Normalization(box, content.size)
    if content is not image and _has_own_border(image, content, references):
        box, content = (0, 0, *image.size), image
    processing = measure_processing(content)
    scale = references.common_side / processing.side
    if max(scale, 1 / scale) <= SIDE_TOLERANCE_RATIO or (
        references.contains(processing) and not references.has_mixed_quality
    ):
        scale = 1
    width, height = (min(max(1, round(side * scale)), MAX_SIDE_PIXELS) for side in content.size)
    is_compressed = (
        scale == 1 and processing.quality <= references.common_quality + QUALITY_TOLERANCE
    )
    return Normalization(
        box=box,
        size=(width, height),
        quality=LOSSLESS_QUALITY if is_compressed else references.common_quality,
        difference=references.find_difference(processing),
    )


class NormalizingEncoder(ImageEncoder):
    """Applies `base_encoder` to normalized images. It implements `SupportsReferenceFit`.

    `encode_image` appends the `ProcessingDifference` as a last feature, so that the vector cache
    stores it, and `build_batch` moves it to `EncodedBatch.differences`.

    Attributes:
        references: The processing of the references, or None before `fit_references`.
    """

    def __init__(self, base_encoder: ImageEncoder) -> None:
        self.base_encoder = base_encoder
        self.thread_count = base_encoder.thread_count
        part_count, feature_count = base_encoder.output_shape
        self.output_shape = (part_count, feature_count + 1)
        self._set_references(None)

    def fit_references(self, references: Corpus) -> None:
        self._set_references(measure_references(references))

    def export_settings(self) -> dict[str, Any]:
        return self.references.to_settings() if self.references else {}

    def load_settings(self, settings: Any) -> None:
        self._set_references(ReferenceProcessing.from_settings(settings))

    def encode_image(self, image: Image.Image) -> FloatArray:
        return self.bind_preprocessing(image)(image)

    def bind_preprocessing(self, image: Image.Image) -> Callable[[Image.Image], FloatArray]:
        normalization = plan_normalization(image, self.references)

        def encode_copy(copy: Image.Image) -> FloatArray:
            features = self.base_encoder.encode_image(normalization.apply(copy))
            return np.column_stack([features, np.full(len(features), normalization.difference)])

        return encode_copy

    def build_batch(
        self, vectors: FloatArray, input_sizes: NDArray[np.int64], errors: list[str | None]
    ) -> EncodedBatch:
        differences = vectors[:, 0, -1].astype(np.int64)
        return EncodedBatch(vectors[..., :-1], input_sizes, errors, differences=differences)

    def _set_references(self, references: ReferenceProcessing | None) -> None:
        self.references = references
        digest = hashlib.sha256(json.dumps(self.export_settings()).encode()).hexdigest()[:12]
        self.identity = f"normalized-{NORMALIZATION_REVISION}-{digest}-{self.base_encoder.identity}"


def _has_own_border(
    image: Image.Image, content: Image.Image, references: ReferenceProcessing
) -> bool:
    """Return whether the border is narrow, and the image with it is processed as references are.

    Such a border is part of the picture, and trimming it would shift the JPEG block grid.
    """
    area_fraction = content.width * content.height / (image.width * image.height)
    return area_fraction >= MIN_OWN_CONTENT_FRACTION and references.contains(
        measure_processing(image)
    )


def _crop_image(image: Image.Image, box: PixelBox) -> Image.Image:
    """Crop `image`, without copying it if `box` covers all of it."""
    return image if box == (0, 0, *image.size) else image.crop(box)
