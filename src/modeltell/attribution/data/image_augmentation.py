"""The choice of a transform for each augmented copy of an image.

The kind of edit depends on the reference's fold. Holding out a fold therefore also holds out a kind
of edit, and the out-of-fold predictions measure the error rate under edits that training lacked.
"""

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.corpus.images import count_pixels
from modeltell.corpus.sample import Sample
from modeltell.encoders.image.processing import MAX_COMMON_SIDE_PIXELS, SIDE_TOLERANCE_RATIO
from modeltell.transforms.image_pipelines import EDIT_KINDS, SCALE_RANGES
from modeltell.transforms.registry import TRANSFORMS, apply_transform_chain


def create_image_copies(
    references: ReferenceSet, indices: IndexArray, copy_count: int
) -> list[Sample]:
    """Return a first copy of each reference in `indices`, then a second copy of each, and so on.

    The copies pass through random pipelines. If the sources differ in size, one copy in
    `len(SCALE_RANGES)` is instead saved at another source's size, so that size predicts no source.
    """
    corpus = references.corpus
    folds = references.collection_folds or references.folds
    kind_indices = np.argmax([fold.test_mask for fold in folds], axis=0) % len(EDIT_KINDS)
    swap_scales = _select_swap_scales(references, indices)
    copies: list[Sample] = []
    for copy_index in range(copy_count):
        for position, (index, swap_scale) in enumerate(zip(indices, swap_scales, strict=True)):
            range_index = (copy_index + position) % len(SCALE_RANGES)
            chain = f"circulated:{range_index * len(EDIT_KINDS) + kind_indices[index]}"
            if range_index == len(SCALE_RANGES) - 1 and swap_scale != 1:
                chain = f"resave:{swap_scale:.4f}"
            copies += apply_transform_chain(corpus.with_samples([corpus.samples[index]]), chain)
    return copies


def _select_swap_scales(references: ReferenceSet, indices: IndexArray) -> FloatArray:
    """Return the factor that gives each reference the median size of a random other source.

    Only sources of another median size are drawn. The factor is 1 if there is none.
    """
    labels = references.labels[indices]
    sides = np.sqrt([count_pixels(references.corpus.samples[index].image) for index in indices])
    classes, class_indices = np.unique(labels, return_inverse=True)
    median_sides = np.array([np.median(sides[labels == label]) for label in classes])
    median_sides = np.minimum(median_sides, MAX_COMMON_SIDE_PIXELS)
    log_ratios = np.log(median_sides / median_sides[:, None])
    differs = abs(log_ratios) > np.log(SIDE_TOLERANCE_RATIO)
    rng = np.random.default_rng(0)
    scales = np.ones(len(indices))
    for position, class_index in enumerate(class_indices):
        if differs[class_index].any():
            scales[position] = rng.choice(median_sides[differs[class_index]]) / sides[position]
    return np.clip(scales, *TRANSFORMS["image"]["resave"].amount_range)
