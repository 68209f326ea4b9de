"""The ground truth of the references' edits, from mask files or from differences to originals.

An edit mask has the edited fraction of each tile, in row-major order.
"""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image

from modeltell.array_types import BoolArray, FloatArray
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import ImageInput, Sample
from modeltell.encoders.base import encode_batches
from modeltell.encoders.image.base import get_large_image_lock
from modeltell.encoders.image.simhash import SimHashEncoder
from modeltell.encoders.image.tiles import TILES_PER_SIDE
from modeltell.errors import ModeltellError
from modeltell.utils.parallel import parallel_map

THUMBNAIL_SIDE_PIXELS = 8 * TILES_PER_SIDE
# Many editors regenerate or recompress the entire image. This quantile of the differences, in gray
# levels, measures that noise. A pixel is edited above `NOISE_FACTOR * noise + MIN_DIFFERENCE`.
NOISE_QUANTILE = 0.25
NOISE_FACTOR = 3
MIN_DIFFERENCE = 6
MAX_NOISE = 8
DIFFERENCE_SIGMA_PIXELS = 1

MASK_MIDTONE_RANGE = (32, 224)
MAX_MASK_MIDTONE_FRACTION = 0.5

# Unrelated images agree in about half of their SimHash bits.
MIN_ORIGINAL_SIMILARITY = 0.7
# Originals that are found for fewer of a source's references than this are taken as coincidences.
MIN_PAIRED_FRACTION = 0.25


def find_edit_masks(
    samples: Sequence[Sample], references: Sequence[Sample], protected_sources: Collection[str]
) -> list[FloatArray | None]:
    """Return the edit mask of each sample, or None if it has no known partial edit.

    A sample's mask file takes precedence, followed by its difference from its parent. Without
    either, it is compared with the most similar reference of a protected source.

    Args:
        samples: The samples whose masks are needed.
        references: The samples among which parents and originals are found.
        protected_sources: The sources of human work, which have no edits.

    Raises:
        ModeltellError: If a mask file is unreadable or is not black and white.
    """
    references_by_id = {reference.id: reference for reference in references}
    parents = [references_by_id.get(sample.columns.get("parent") or "") for sample in samples]
    unpaired_indices = [
        index
        for index, (sample, parent) in enumerate(zip(samples, parents, strict=True))
        if sample.mask is None and parent is None and sample.source not in protected_sources
    ]
    originals = [reference for reference in references if reference.source in protected_sources]
    if unpaired_indices and originals:
        unpaired_samples = [samples[index] for index in unpaired_indices]
        for index, original in zip(
            unpaired_indices, _find_originals(unpaired_samples, originals), strict=True
        ):
            parents[index] = original

    def find_mask(index: int) -> FloatArray | None:
        sample, parent = samples[index], parents[index]
        if sample.source in protected_sources:
            return None
        if sample.mask is not None:
            return read_edit_mask(sample.mask, sample.id)
        return None if parent is None else compute_difference_mask(sample.image, parent.image)

    return list(parallel_map(find_mask, range(len(samples))))


def read_edit_mask(mask: ImageInput, sample_id: str) -> FloatArray | None:
    """Return the edit mask of an image that is white where the sample `sample_id` was edited."""
    prefix = f"the mask of {sample_id}: "
    try:
        gray_levels = _load_thumbnail(mask).mean(axis=2)
    except ModeltellError as error:
        raise error.add_prefix(prefix) from error
    low, high = MASK_MIDTONE_RANGE
    if np.mean((low < gray_levels) & (gray_levels < high)) > MAX_MASK_MIDTONE_FRACTION:
        raise ModeltellError(
            f"{prefix}not a black-and-white image",
            hint="make the edited pixels white and all others black",
        )
    return _average_per_tile(gray_levels > gray_levels.max() / 2)


def compute_difference_mask(image: ImageInput, original: ImageInput) -> FloatArray | None:
    """Return where `image` differs from `original`, or None if that is nowhere or everywhere."""
    from scipy.ndimage import gaussian_filter

    differences = abs(_load_thumbnail(image) - _load_thumbnail(original)).mean(axis=2)
    noise = np.quantile(differences, NOISE_QUANTILE)
    if noise > MAX_NOISE:
        return None
    smoothed = gaussian_filter(differences, DIFFERENCE_SIGMA_PIXELS)
    return _average_per_tile(smoothed > NOISE_FACTOR * noise + MIN_DIFFERENCE)


def _find_originals(samples: Sequence[Sample], originals: Sequence[Sample]) -> list[Sample | None]:
    """Return each sample's nearest neighbor among `originals` by SimHash, if it is near enough."""

    def compute_signs(images: Sequence[Sample]) -> FloatArray:
        batches = encode_batches(SimHashEncoder(), images, lambda _, batch: batch.vectors[:, 0])
        return 2 * np.concatenate(list(batches), dtype=np.float32) - 1

    signs = compute_signs(samples)
    similarities = (1 + signs @ compute_signs(originals).T / signs.shape[1]) / 2
    is_paired = similarities.max(axis=1) >= MIN_ORIGINAL_SIMILARITY
    sample_counts = Counter(sample.source for sample in samples)
    paired_counts = Counter(samples[index].source for index in np.flatnonzero(is_paired).tolist())
    return [
        originals[similarities[index].argmax()]
        if is_paired[index]
        and paired_counts[sample.source] >= MIN_PAIRED_FRACTION * sample_counts[sample.source]
        else None
        for index, sample in enumerate(samples)
    ]


def _load_thumbnail(image: ImageInput) -> FloatArray:
    size = (THUMBNAIL_SIDE_PIXELS, THUMBNAIL_SIDE_PIXELS)
    with get_large_image_lock(image):
        return np.asarray(load_image(image).resize(size, Image.Resampling.BOX), np.float32)


def _average_per_tile(is_edited: BoolArray) -> FloatArray | None:
    """Return the edited fraction of each tile, or None if no pixel or every pixel is edited."""
    if is_edited.all() or not is_edited.any():
        return None
    tile_side = THUMBNAIL_SIDE_PIXELS // TILES_PER_SIDE
    tiles = is_edited.reshape(TILES_PER_SIDE, tile_side, TILES_PER_SIDE, tile_side)
    return np.asarray(tiles.mean(axis=(1, 3), dtype=np.float32).ravel())
