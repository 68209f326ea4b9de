"""The samples of a transfer study, which are linked to their originals and near-duplicates."""

from dataclasses import dataclass, fields, replace

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.sample import Corpus, Sample
from modeltell.model_selection.near_duplicates import find_near_duplicates

MISSING_INDEX = -1

# (original ID, detail level, n) identifies each source's nth caption of that original and level.
CaptionSetKey = tuple[str, str, int]


@dataclass(frozen=True, slots=True)
class TransferSample(Sample):
    """A caption or an image. A generated image inherits the attributes of its caption.

    `prompt` names the sample's split group: everything that derives from one original or its
    near-duplicates. It has to be stored there, because `fit` and `plan_splits` group by prompt.

    Attributes:
        original_id: The ID of the image that was captioned.
        caption_index: The caption's index among the distinct captions.
        caption_set: A key that the corresponding captions of the other sources share.
        text_cluster_id: An ID that near-duplicate captions share.
        image_cluster_id: An ID that near-duplicate images share.
    """

    original_id: str = ""
    caption_index: int = MISSING_INDEX
    caption_set: CaptionSetKey | None = None
    text_cluster_id: int = MISSING_INDEX
    image_cluster_id: int = MISSING_INDEX


def get_transfer_samples(corpus: Corpus) -> list[TransferSample]:
    """Return the samples of `corpus`, converting plain ones to transfer samples without links."""
    return [
        sample if isinstance(sample, TransferSample) else _convert_sample(sample)
        for sample in corpus
    ]


def get_group_ids(corpus: Corpus) -> IndexArray:
    """Return the split group of each sample, whose `prompt` is the group's ID in decimal."""
    return np.array([int(sample.prompt or "") for sample in corpus], np.intp)


def select_readable_samples(corpus: Corpus) -> tuple[Corpus, dict[str, str]]:
    """Drop unreadable and blank samples, and assign near-duplicate clusters to the others.

    Returns:
        The readable samples, and the reason for each dropped sample by sample ID.
    """
    if len(corpus) == 0:
        return corpus, {}
    cluster_ids, errors = find_near_duplicates(corpus)
    readable_samples, skipped_samples = [], {}
    for sample, cluster_id, error in zip(
        get_transfer_samples(corpus), cluster_ids.tolist(), errors, strict=True
    ):
        if error:
            skipped_samples[sample.id] = error
        elif corpus.kind == "text":
            readable_samples.append(replace(sample, text_cluster_id=cluster_id))
        else:
            readable_samples.append(replace(sample, image_cluster_id=cluster_id))
    return corpus.with_samples(readable_samples), skipped_samples


def _convert_sample(sample: Sample) -> TransferSample:
    return TransferSample(**{field.name: getattr(sample, field.name) for field in fields(Sample)})
