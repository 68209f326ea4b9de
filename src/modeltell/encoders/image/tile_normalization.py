"""The default method's normalization, adapted so that tiles keep their relative positions."""

import math
from dataclasses import replace

from PIL import Image

from modeltell.encoders.base import ProcessingDifference
from modeltell.encoders.image.normalizing import MAX_SIDE_PIXELS, plan_normalization
from modeltell.encoders.image.processing import (
    ProcessingRange,
    ReferenceProcessing,
    measure_processing,
)

MAX_BORDER_FRACTION = 0.05


def normalize_without_cropping(
    image: Image.Image, references: ReferenceProcessing
) -> tuple[Image.Image, ProcessingDifference]:
    """Bring an RGB image to the references' size and compression, and return how it differed.

    Borders are kept. Above `MAX_BORDER_FRACTION` of the area, they count as reprocessing.
    """
    plan = plan_normalization(image, references)
    left, top, right, bottom = plan.box
    content_width, content_height = right - left, bottom - top
    width, height = (
        min(round(side * planned_side / content_side), MAX_SIDE_PIXELS)
        for side, planned_side, content_side in zip(
            image.size, plan.size, (content_width, content_height), strict=True
        )
    )
    normalized = replace(plan, box=(0, 0, *image.size), size=(width, height)).apply(image)

    if content_width * content_height < (1 - MAX_BORDER_FRACTION) * image.width * image.height:
        return normalized, plan.difference or ProcessingDifference.REPROCESSED
    if plan.difference == ProcessingDifference.REPROCESSED:
        widened = replace(references, ranges=tuple(map(_widen_range, references.ranges)))
        return normalized, widened.find_difference(measure_processing(image))
    return normalized, plan.difference


def _widen_range(bounds: ProcessingRange) -> ProcessingRange:
    """Double the width of a range, which excludes the tails of its references."""
    side_ratio = math.sqrt(bounds.max_side / bounds.min_side)
    quality_margin = (bounds.max_quality - bounds.min_quality) // 2
    return ProcessingRange(
        min_side=round(bounds.min_side / side_ratio),
        max_side=round(bounds.max_side * side_ratio),
        min_quality=bounds.min_quality - quality_margin,
        max_quality=bounds.max_quality + quality_margin,
    )
