"""How an image was processed, and the range of that processing among the references.

Both are measured on pixels, so a file and its decoded image give the same result.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from modeltell.corpus.images import load_image
from modeltell.corpus.sample import Corpus, Sample
from modeltell.encoders.base import ProcessingDifference
from modeltell.encoders.image.base import get_large_image_lock
from modeltell.encoders.image.borders import find_content_box
from modeltell.encoders.image.jpeg_quality import LOSSLESS_QUALITY, estimate_jpeg_quality
from modeltell.encoders.image.preprocessing import build_patch_mosaic
from modeltell.utils.parallel import parallel_map

MAX_MEASURED_COUNT_PER_SOURCE = 24
RANGE_QUANTILE_LEVELS = (0.1, 0.9)
SIDE_TOLERANCE_RATIO = 1.05
QUALITY_TOLERANCE = 3
MAX_COMMON_SIDE_PIXELS = 2048
# The augmented references do not reach below these values, so no error rate is known there.
MIN_SIDE_RATIO = 0.24
MIN_QUALITY = 25

# An image is a graphic if a few colors cover most of it.
PALETTE_SAMPLE_SIZE = (48, 48)
PALETTE_COLOR_COUNT = 8
PALETTE_IGNORED_BITS = 2  # per channel
MIN_GRAPHIC_PALETTE_COVERAGE = 0.72
# Graphics are accepted if they are at least this fraction of some source's references.
MIN_GRAPHIC_FRACTION = 0.15


class ImageProcessing(NamedTuple):
    """The measurements of one image.

    Attributes:
        side: The geometric mean of its width and height, in pixels.
        quality: The estimated JPEG quality, which is `LOSSLESS_QUALITY` if there is no trace of it.
        is_graphic: Whether it consists of flat colors, as a diagram or a page of text does.
    """

    side: int
    quality: int
    is_graphic: bool


class ProcessingRange(NamedTuple):
    """The inclusive bounds of `ImageProcessing.side` and `quality` among a source's references."""

    min_side: int
    max_side: int
    min_quality: int
    max_quality: int

    def contains(self, processing: ImageProcessing) -> bool:
        side, quality, _ = processing
        return (
            self.min_side / SIDE_TOLERANCE_RATIO <= side <= self.max_side * SIDE_TOLERANCE_RATIO
            and self.min_quality - QUALITY_TOLERANCE <= quality
            and quality <= self.max_quality + QUALITY_TOLERANCE
        )


@dataclass(frozen=True)
class ReferenceProcessing:
    """The sizes and the compression of the references.

    Attributes:
        ranges: The distinct ranges of the sources.
        common_side: The smallest of the sources' median sides.
        common_quality: The lowest of the sources' median qualities.
        has_mixed_quality: Whether the sources differ in their median quality.
        has_graphics: Whether some source has many graphics.
    """

    ranges: tuple[ProcessingRange, ...]
    common_side: int
    common_quality: int
    has_mixed_quality: bool
    has_graphics: bool

    @classmethod
    def from_measurements(cls, by_source: list[list[ImageProcessing]]) -> ReferenceProcessing:
        """Summarize the measurements of each source, with quantiles that ignore outliers."""
        ranges, medians, graphic_fractions = set(), [], []
        for measurements in by_source:
            values = np.array(measurements)
            bounds = np.quantile(values[:, :2], RANGE_QUANTILE_LEVELS, axis=0, method="nearest")
            ranges.add(ProcessingRange(*bounds.T.ravel().tolist()))
            medians.append(np.quantile(values[:, :2], 0.5, axis=0, method="lower"))
            graphic_fractions.append(values[:, 2].mean())
        sides, qualities = np.transpose(medians)
        return cls(
            ranges=tuple(sorted(ranges)),
            common_side=min(int(sides.min()), MAX_COMMON_SIDE_PIXELS),
            common_quality=int(qualities.min()),
            has_mixed_quality=bool(np.ptp(qualities) > QUALITY_TOLERANCE),
            has_graphics=bool(max(graphic_fractions) >= MIN_GRAPHIC_FRACTION),
        )

    @classmethod
    def from_settings(cls, settings: Any) -> ReferenceProcessing:
        """Restore the result of `to_settings`, or raise `ValueError` if a value is out of range."""
        ranges = tuple(ProcessingRange(*bounds) for bounds in settings["ranges"])
        result = cls(**settings | {"ranges": ranges})
        numbers = [result.common_side, result.common_quality, *chain.from_iterable(ranges)]
        if not (
            all(type(number) is int and 0 < number < 2**31 for number in numbers)
            and result.common_side <= MAX_COMMON_SIDE_PIXELS
            and result.common_quality <= LOSSLESS_QUALITY
        ):
            raise ValueError(f"the references' processing is out of range: {settings!r:.200}")
        return result

    def to_settings(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        return asdict(self)

    def contains(self, processing: ImageProcessing) -> bool:
        """Return whether the size and the quality are those of some source's references."""
        return any(bounds.contains(processing) for bounds in self.ranges)

    def find_difference(self, processing: ImageProcessing) -> ProcessingDifference:
        """Return the most serious way in which an image differs from the references."""
        if processing.is_graphic and not self.has_graphics:
            return ProcessingDifference.GRAPHIC
        if self.contains(processing):
            return ProcessingDifference.NONE
        if processing.side < MIN_SIDE_RATIO * self.common_side:
            return ProcessingDifference.MUCH_SMALLER
        if processing.quality < min(MIN_QUALITY, self.common_quality / 2):
            return ProcessingDifference.MUCH_MORE_COMPRESSED
        return ProcessingDifference.REPROCESSED


def measure_processing(image: Image.Image) -> ImageProcessing:
    """Measure a decoded RGB image."""
    return ImageProcessing(
        side=round(math.sqrt(image.width * image.height)),
        quality=estimate_jpeg_quality(build_patch_mosaic(image)),
        is_graphic=_compute_palette_coverage(image) >= MIN_GRAPHIC_PALETTE_COVERAGE,
    )


def measure_references(references: Corpus) -> ReferenceProcessing:
    """Measure up to `MAX_MEASURED_COUNT_PER_SOURCE` evenly spaced references of each source.

    Args:
        references: Readable images. Their borders are ignored.
    """
    samples_by_source = defaultdict(list)
    for sample in references:
        samples_by_source[sample.source].append(sample)
    measurements = []
    for samples in samples_by_source.values():
        stride = math.ceil(len(samples) / MAX_MEASURED_COUNT_PER_SOURCE)
        measurements.append(list(parallel_map(_measure_sample, samples[::stride])))
    return ReferenceProcessing.from_measurements(measurements)


def _measure_sample(sample: Sample) -> ImageProcessing:
    with get_large_image_lock(sample.image):
        image = load_image(sample.image)
        return measure_processing(image.crop(find_content_box(image)))


def _compute_palette_coverage(image: Image.Image) -> float:
    """Return the fraction of the pixels that have the `PALETTE_COLOR_COUNT` commonest colors."""
    pixels = np.asarray(image.resize(PALETTE_SAMPLE_SIZE, Image.Resampling.NEAREST), np.int32)
    colors = (pixels >> PALETTE_IGNORED_BITS) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    counts = np.unique(colors, return_counts=True)[1]
    return float(np.sort(counts)[-PALETTE_COLOR_COUNT:].sum() / colors.size)
