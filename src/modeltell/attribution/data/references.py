"""Validation, deduplication and grouped k-fold splitting of a labeled corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.attribution.data.labels import encode_labels
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.model_selection.collections import encode_collections, make_collection_folds
from modeltell.model_selection.folds import Fold, compute_group_ids, make_folds
from modeltell.model_selection.near_duplicates import find_near_duplicates

FOLD_COUNT = 5
MIN_REFERENCES_PER_SOURCE = 2
MAX_SOURCE_COUNT = 1000


@dataclass(frozen=True)
class ReferenceSet:
    """The usable references of a corpus. Each array has one entry per sample of `corpus`.

    Attributes:
        corpus: The samples that remain after unusable ones and duplicates are dropped.
        sources: The source names, in label order.
        labels: The index of each sample's source in `sources`.
        duplicate_cluster_ids: An ID that near-duplicates share.
        groups: An ID that samples with a common prompt, parent or duplicate cluster share.
        folds: The stratified, grouped cross-validation folds.
        skipped_samples: Why each unusable sample was dropped, by sample ID.
        duplicate_count: The number of samples that were dropped as near-duplicates.
        collection_folds: Folds that hold out entire collections, or None if the samples have no
            collections that allow it.
    """

    corpus: Corpus
    sources: tuple[str, ...]
    labels: IndexArray
    duplicate_cluster_ids: IndexArray
    groups: IndexArray
    folds: list[Fold]
    skipped_samples: dict[str, str]
    duplicate_count: int
    collection_folds: list[Fold] | None = None


def prepare_references(corpus: Corpus, keep_duplicates: bool = False) -> ReferenceSet:
    """Drop the unusable samples of `corpus`, and split the others into cross-validation folds.

    Args:
        corpus: The labeled samples.
        keep_duplicates: Whether to keep all near-duplicates within a source. By default only the
            first is kept, because repeats are not independent evidence.

    Raises:
        ModeltellError: If there are too many sources, or a source cannot be cross-validated.
    """
    sources = tuple(corpus.source_counts)
    if len(sources) > MAX_SOURCE_COUNT:
        raise ModeltellError(
            f"{corpus.name}: {len(sources):,} sources, and the limit is {MAX_SOURCE_COUNT:,}",
            hint="check that the source column names models",
        )
    cluster_ids, errors = find_near_duplicates(corpus)
    skipped_samples = {
        sample.id: error for sample, error in zip(corpus, errors, strict=True) if error
    }
    labels = encode_labels(corpus, sources)

    readable_indices = np.flatnonzero([error is None for error in errors])
    selected_indices = readable_indices
    if not keep_duplicates:
        cluster_label_pairs = (cluster_ids * len(sources) + labels)[readable_indices]
        selected_indices = readable_indices[np.unique(cluster_label_pairs, return_index=True)[1]]
    is_selected = np.isin(np.arange(len(corpus)), selected_indices)
    labels, cluster_ids = labels[is_selected], cluster_ids[is_selected]
    _check_reference_counts(corpus, sources, labels, skipped_samples)

    corpus = corpus.filter_by_mask(is_selected)
    groups = compute_group_ids(corpus.samples, cluster_ids)
    references = ReferenceSet(
        corpus=corpus,
        sources=sources,
        labels=labels,
        duplicate_cluster_ids=cluster_ids,
        groups=groups,
        folds=make_folds(groups, cluster_ids, labels, FOLD_COUNT),
        skipped_samples=skipped_samples,
        duplicate_count=len(readable_indices) - len(corpus),
    )
    _check_fold_coverage(references)
    collection_folds = make_collection_folds(
        encode_collections(corpus.samples), groups, cluster_ids, labels, FOLD_COUNT
    )
    if collection_folds and not _find_untrained_source(references, collection_folds):
        return replace(references, collection_folds=collection_folds)
    return references


def _check_reference_counts(
    corpus: Corpus,
    sources: tuple[str, ...],
    selected_labels: IndexArray,
    skipped_samples: Mapping[str, str],
) -> None:
    """Raise `ModeltellError` if a source has too few references, citing a sample it lost."""
    counts = np.bincount(selected_labels, minlength=len(sources))
    if counts.min() >= MIN_REFERENCES_PER_SOURCE:
        return
    source = sources[counts.argmin()]
    cause = f"{corpus.name}: source '{source}' has {counts.min()} usable, distinct samples"
    for sample in corpus:
        if sample.source == source and sample.id in skipped_samples:
            cause += f" ({sample.id}: {skipped_samples[sample.id]})"
            break
    raise ModeltellError(
        cause,
        hint=f"each source needs at least {MIN_REFERENCES_PER_SOURCE}, and 30 or more work best",
    )


def _check_fold_coverage(references: ReferenceSet) -> None:
    """Raise `ModeltellError` unless the training rows of every fold include every source."""
    if source := _find_untrained_source(references, references.folds):
        raise ModeltellError(
            f"{references.corpus.name}: the samples of source '{source}' share one prompt "
            "or parent, so none can be held out",
            hint="add samples with other prompts, or clear the prompt if it is a placeholder",
        )


def _find_untrained_source(references: ReferenceSet, folds: list[Fold]) -> str | None:
    """Return a source that the training rows of one of `folds` lack, if there is one."""
    for fold in folds:
        train_labels = references.labels[~fold.excluded_mask]
        train_counts = np.bincount(train_labels, minlength=len(references.sources))
        if not train_counts.all():
            return references.sources[train_counts.argmin()]
    return None
