"""The control set: natural image sources, matched in number and size to the generated images."""

from dataclasses import dataclass, replace

import numpy as np

from modeltell.corpus.sample import Corpus, Sample
from modeltell.errors import ModeltellError
from modeltell.model_selection.folds import compute_group_ids
from modeltell.studies.train_test_split import plan_splits
from modeltell.studies.transfer.cross_validation import FoldTestGroups, get_fold_test_groups
from modeltell.studies.transfer.samples import get_transfer_samples, select_readable_samples


@dataclass(frozen=True)
class ControlSet:
    """The sampled control images and their folds, with remarks for the report."""

    images: Corpus
    folds: FoldTestGroups
    notes: list[str]
    skipped_samples: dict[str, str]


def sample_matched_control(
    control: Corpus, generated_images: Corpus, fold_count: int | None
) -> ControlSet:
    """Subsample the largest sources of `control` to the shape of `generated_images`.

    The sample has at most as many sources, and as many images per source, as `generated_images`.

    Raises:
        ModeltellError: If fewer than two sources result, or one is too small to split.
    """
    source_count = len(generated_images.source_counts)
    images_per_source = round(len(generated_images) / source_count)
    control_counts = control.source_counts
    sources = sorted(control_counts, key=lambda source: -control_counts[source])[:source_count]
    if len(sources) < 2:
        raise ModeltellError(f"{control.name}: a control needs two sources or more")

    rng = np.random.default_rng(0)
    samples: list[Sample] = []
    for source in sources:
        candidates = control.select_sources([source]).samples
        rows = np.sort(rng.permutation(len(candidates))[:images_per_source])
        samples += (candidates[row] for row in rows)
    images, skipped_samples = select_readable_samples(control.with_samples(samples))
    images = _assign_split_groups(images)

    counts = ", ".join(f"{count:,} of {source}" for source, count in images.source_counts.items())
    note = (
        f"The control set contains {counts}, "
        f"compared with {images_per_source:,} generated images per source."
    )
    return ControlSet(
        images=images,
        folds=get_fold_test_groups(plan_splits(images, None, "prompt", fold_count)),
        notes=[note],
        skipped_samples=skipped_samples,
    )


def _assign_split_groups(images: Corpus) -> Corpus:
    """Replace each image's prompt with the ID of its prompt, parent or near-duplicate group."""
    samples = get_transfer_samples(images)
    cluster_ids = np.array([sample.image_cluster_id for sample in samples], np.intp)
    groups = compute_group_ids(samples, cluster_ids)
    return images.with_samples(
        replace(sample, prompt=str(group)) for sample, group in zip(samples, groups, strict=True)
    )
