"""The leakage-free split of an audit's samples into references and queries.

References are the adversary's training samples, and queries are the test samples whose models it
predicts. Duplicates count once, and a reference that is related to a query is excluded.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.attribution.data.labels import encode_labels
from modeltell.attribution.data.references import MIN_REFERENCES_PER_SOURCE
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.model_selection.folds import compute_group_ids, make_folds
from modeltell.model_selection.near_duplicates import find_near_duplicates
from modeltell.studies.arena.audit.labeled_embeddings import (
    NO_PROMPT_INDEX,
    LabeledEmbeddings,
    compute_prompt_model_ids,
)

# Without a test corpus, one of this many folds is held out as queries.
HOLDOUT_FOLD_COUNT = 4
# The split is within prompts if this fraction of the samples share their prompt-model pair.
MIN_REPEATED_FRACTION = 0.5
# The prompts count as known if this fraction of the queries have references of their pair.
MIN_KNOWN_PROMPT_FRACTION = 0.5
DIGEST_SIZE_BYTES = 16


@dataclass(frozen=True)
class AuditDataset:
    """An audit's samples and their split. Every array has one entry per sample of `corpus`.

    Attributes:
        corpus: All samples, with those of the test corpus last.
        models: The audited models, sorted.
        prompt_names: The distinct prompts, in order of first occurrence.
        labels: Indices into `models`. They are 0 for a sample that has no audited model.
        prompt_indices: Indices into `prompt_names`, or `NO_PROMPT_INDEX`.
        groups: The IDs of the clusters that the bootstrap resamples, which are usually prompts.
        is_reference: Whether a sample is a reference.
        is_query: Whether a sample is a query. Some samples are neither.
        has_known_prompts: Whether at least half of the queries have references of the same prompt
            and model.
        notes: Remarks on the split, for the report.
        skipped_samples: The reason why each unusable sample was skipped, by sample ID.
    """

    corpus: Corpus
    models: tuple[str, ...]
    prompt_names: tuple[str, ...]
    labels: IndexArray
    prompt_indices: IndexArray
    groups: IndexArray
    is_reference: BoolArray
    is_query: BoolArray
    has_known_prompts: bool
    notes: tuple[str, ...]
    skipped_samples: dict[str, str]

    def label_embeddings(self, embeddings: FloatArray) -> LabeledEmbeddings:
        """Attach the labels and prompts to `embeddings`, of shape (samples, dimensions)."""
        return LabeledEmbeddings(
            matrix=embeddings,
            row_indices=np.arange(len(embeddings)),
            labels=self.labels,
            prompt_indices=self.prompt_indices,
            model_count=len(self.models),
        )


@dataclass(frozen=True)
class _SampleIndex:
    """The keys by which the samples are split. Every array has one entry per sample.

    Attributes:
        pair_ids: Equal for samples of the same prompt and model.
        duplicate_ids: Equal for near-duplicates.
        prompt_group_ids: Equal for samples that are linked by a prompt or a parent.
        content_group_ids: Equal for samples that are linked by near-duplication or a parent.
    """

    prompt_names: tuple[str, ...]
    labels: IndexArray
    prompt_indices: IndexArray
    pair_ids: IndexArray
    duplicate_ids: IndexArray
    prompt_group_ids: IndexArray
    content_group_ids: IndexArray
    is_readable: BoolArray
    skipped_samples: dict[str, str]

    @property
    def has_prompt(self) -> BoolArray:
        return np.asarray(self.prompt_indices != NO_PROMPT_INDEX)


@dataclass(frozen=True)
class _Split:
    """The references and queries, and the numbers of readable samples that are neither."""

    is_reference: BoolArray
    is_query: BoolArray
    duplicate_count: int
    overlap_count: int


def build_audit_dataset(
    corpus: Corpus, test_corpus: Corpus | None, embeddings: FloatArray | None = None
) -> AuditDataset:
    """Split the samples into references and queries.

    Args:
        corpus: The samples from which the references are taken.
        test_corpus: The queries. If it is None, a quarter of `corpus` is held out, and models with
            too few references are excluded as long as two models remain.
        embeddings: One row per sample of both corpora. If it is given, the samples' content is not
            read, and duplicates are the samples with identical rows.

    Raises:
        ModeltellError: There are fewer than two models, a model of `test_corpus` is not in
            `corpus`, there are no usable queries, or a model has no usable references.
    """
    _check_models(corpus, test_corpus)
    combined = corpus.with_samples([*corpus, *(test_corpus or ())])
    models = tuple(corpus.source_counts)
    index = _index_samples(combined, models, embeddings)
    split = _split_samples(index, None if test_corpus is None else len(corpus))
    notes = _describe_split(index, split)
    labels, is_reference, is_query = index.labels, split.is_reference, split.is_query

    # The newest models of a battle log may have too few samples, which must not stop the audit.
    is_rare = np.bincount(labels[is_reference], minlength=len(models)) < MIN_REFERENCES_PER_SOURCE
    if test_corpus is None and is_rare.any() and (~is_rare).sum() >= 2:
        notes.append(f"Too few samples to audit: {', '.join(compress(models, is_rare))}.")
        is_reference, is_query = is_reference & ~is_rare[labels], is_query & ~is_rare[labels]
        models = tuple(compress(models, ~is_rare))
        labels = _encode_models(combined, models)

    if not is_query.any():
        raise ModeltellError(
            f"{(test_corpus or corpus).name}: no usable samples to test on"
            f"{_describe_first_skipped_sample(index.skipped_samples)}"
        )
    if unreferenced_models := _find_absent_models(models, labels[is_reference]):
        raise ModeltellError(
            f"{corpus.name}: model '{unreferenced_models[0]}' has no usable sample apart from the "
            f"test samples{_describe_first_skipped_sample(index.skipped_samples)}",
            hint=("add samples, or select the other models with ", Parameter("sources")),
        )
    if untested_models := _find_absent_models(models, labels[is_query]):
        notes.append(f"Models without test samples: {', '.join(untested_models)}.")

    has_known_pair = np.isin(index.pair_ids, index.pair_ids[is_reference]) & index.has_prompt
    return AuditDataset(
        corpus=combined,
        models=models,
        prompt_names=index.prompt_names,
        labels=labels,
        prompt_indices=index.prompt_indices,
        groups=index.prompt_group_ids,
        is_reference=is_reference,
        is_query=is_query,
        has_known_prompts=bool(has_known_pair[is_query].mean() >= MIN_KNOWN_PROMPT_FRACTION),
        notes=tuple(notes),
        skipped_samples=index.skipped_samples,
    )


def _check_models(corpus: Corpus, test_corpus: Corpus | None) -> None:
    if len(corpus.source_counts) < 2:
        raise ModeltellError(f"{corpus.name}: an audit needs two models or more")
    if test_corpus is None:
        return
    if unknown_models := test_corpus.source_counts.keys() - corpus.source_counts.keys():
        raise ModeltellError(
            f"{test_corpus.name}: model '{min(unknown_models)}' is not in {corpus.name}",
            hint="add it there",
        )


def _encode_models(corpus: Corpus, models: tuple[str, ...]) -> IndexArray:
    """Return indices into `models`, with 0 for a sample whose source is absent or unlisted."""
    return encode_labels(corpus, models).clip(0)


def _index_samples(
    corpus: Corpus, models: tuple[str, ...], embeddings: FloatArray | None
) -> _SampleIndex:
    if embeddings is None:
        duplicate_ids, errors = find_near_duplicates(corpus)
    else:
        duplicate_ids = _find_identical_rows(embeddings)
        errors = [sample.problem for sample in corpus]
    labels = _encode_models(corpus, models)
    prompt_names = tuple(dict.fromkeys(sample.prompt for sample in corpus if sample.prompt))
    indices_by_prompt = {prompt: index for index, prompt in enumerate(prompt_names)}
    prompt_indices = np.array(
        [indices_by_prompt.get(sample.prompt or "", NO_PROMPT_INDEX) for sample in corpus], np.intp
    )
    return _SampleIndex(
        prompt_names=prompt_names,
        labels=labels,
        prompt_indices=prompt_indices,
        pair_ids=compute_prompt_model_ids(labels, prompt_indices),
        duplicate_ids=duplicate_ids,
        prompt_group_ids=compute_group_ids(corpus.samples, duplicate_ids),
        content_group_ids=compute_group_ids(corpus.samples, duplicate_ids, group_by_prompt=False),
        is_readable=np.array([error is None for error in errors]),
        skipped_samples={
            sample.id: error for sample, error in zip(corpus, errors, strict=True) if error
        },
    )


def _find_identical_rows(embeddings: FloatArray) -> IndexArray:
    """Return an ID for each row that is equal for identical rows."""
    digests = [
        hashlib.blake2b(row.tobytes(), digest_size=DIGEST_SIZE_BYTES).digest() for row in embeddings
    ]
    return np.unique(digests, return_inverse=True)[1]


def _split_samples(index: _SampleIndex, test_start: int | None) -> _Split:
    """Split the samples. `test_start` is the position of the test corpus, if there is one."""
    is_test_corpus = np.zeros(len(index.labels), bool)
    if test_start is not None:
        is_test_corpus[test_start:] = True
    is_usable = _deduplicate_samples(index, is_test_corpus)
    is_query = _hold_out_queries(index, is_usable) if test_start is None else is_test_corpus
    is_query = is_query & is_usable

    duplicates_query = np.isin(index.duplicate_ids, index.duplicate_ids[is_query])
    shares_query_group = np.isin(index.content_group_ids, index.content_group_ids[is_query])
    is_reference = is_usable & ~is_test_corpus & ~duplicates_query & ~shares_query_group
    return _Split(
        is_reference=is_reference,
        is_query=is_query,
        duplicate_count=int(index.is_readable.sum() - is_usable.sum()),
        overlap_count=int((is_usable & ~is_query & ~is_reference).sum()),
    )


def _deduplicate_samples(index: _SampleIndex, is_test_corpus: BoolArray) -> BoolArray:
    """Select the first readable sample among the duplicates of each prompt, model and corpus."""
    readable_indices = np.flatnonzero(index.is_readable)
    keys = np.column_stack([index.duplicate_ids, index.pair_ids, is_test_corpus])[readable_indices]
    first_occurrences = np.unique(keys, axis=0, return_index=True)[1]
    is_selected = np.zeros(len(is_test_corpus), bool)
    is_selected[readable_indices[first_occurrences]] = True
    return is_selected


def _hold_out_queries(index: _SampleIndex, is_usable: BoolArray) -> BoolArray:
    """Select one stratified, grouped fold of the usable samples.

    If the prompt-model pairs have several samples each, the fold has some samples of every pair.
    Otherwise, it has all samples of some prompts.
    """
    is_query = np.zeros(len(is_usable), bool)
    if not is_usable.any():
        return is_query
    is_repeated = (np.bincount(index.pair_ids, is_usable)[index.pair_ids] > 1) & index.has_prompt
    if is_repeated[is_usable].mean() >= MIN_REPEATED_FRACTION:
        group_ids, strata = index.content_group_ids, index.pair_ids
    else:
        group_ids, strata = index.prompt_group_ids, index.labels
    consecutive_group_ids = np.unique(group_ids[is_usable], return_inverse=True)[1]
    folds = make_folds(
        consecutive_group_ids, index.duplicate_ids[is_usable], strata[is_usable], HOLDOUT_FOLD_COUNT
    )
    is_query[is_usable] = folds[0].test_mask
    return is_query


def _find_absent_models(models: tuple[str, ...], labels: IndexArray) -> list[str]:
    return list(compress(models, np.bincount(labels, minlength=len(models)) == 0))


def _describe_split(index: _SampleIndex, split: _Split) -> list[str]:
    notes = []
    if not index.prompt_names:
        notes.append(
            "The samples have no prompt labels, so references and test samples may share prompts. "
            "Use a table with a 'prompt' column."
        )
    if split.duplicate_count:
        notes.append(
            f"Duplicate samples were counted once: {split.duplicate_count:,} duplicates. A voter "
            "who has seen an output with its model revealed can recognize it when it is shown "
            "again, regardless of these results."
        )
    if split.overlap_count:
        notes.append(
            f"References excluded for overlapping the test samples: {split.overlap_count:,}."
        )
    return notes


def _describe_first_skipped_sample(skipped_samples: Mapping[str, str]) -> str:
    """Return " (ID: reason)" for an error message, or "" if no sample was skipped."""
    return next((f" ({sample_id}: {error})" for sample_id, error in skipped_samples.items()), "")
