"""Data augmentation: copies of the references, degraded as samples are when they are shared."""

import numpy as np

from modeltell.attribution.data.augmented_samples import AugmentedSamples
from modeltell.attribution.data.references import ReferenceSet
from modeltell.numerics.sampling import shuffle_round_robin_by_class
from modeltell.transforms.registry import apply_transform_chain

# The number of copies is at most this count or this fraction of the corpus, whichever is more.
BASE_AUGMENTED_SAMPLE_LIMIT = 2500
LARGE_CORPUS_AUGMENTED_FRACTION = 0.1


def augment_references(references: ReferenceSet, augmentation_count: int) -> AugmentedSamples:
    """Return the references followed by their randomly transformed copies.

    Args:
        references: The samples to augment. If the limit on copies does not allow augmenting all of
            them, a class-balanced random subset is augmented.
        augmentation_count: The number of copies per augmented reference, each with another seed.
    """
    corpus = references.corpus
    max_copy_count = max(
        BASE_AUGMENTED_SAMPLE_LIMIT, int(LARGE_CORPUS_AUGMENTED_FRACTION * len(corpus))
    )
    selected_count = max_copy_count // max(1, augmentation_count)
    is_selected = np.zeros(len(corpus), bool)
    is_selected[shuffle_round_robin_by_class(references.labels)[:selected_count]] = True

    selected_indices = np.flatnonzero(is_selected)
    samples = list(corpus)
    if corpus.kind == "image" and augmentation_count:
        from modeltell.attribution.data.image_augmentation import create_image_copies

        samples += create_image_copies(references, selected_indices, augmentation_count)
    else:
        selected_corpus = corpus.filter_by_mask(is_selected)
        for seed in range(augmentation_count):
            samples += apply_transform_chain(selected_corpus, f"circulated:{seed}")
    original_indices = np.append(
        np.arange(len(corpus)), np.tile(selected_indices, augmentation_count)
    )
    return AugmentedSamples(
        samples=samples,
        labels=references.labels[original_indices],
        groups=references.groups[original_indices],
        original_indices=original_indices,
    )
