"""Grouped train/test splits that keep prompts and near-duplicates from leaking into training."""

from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, IndexArray
from modeltell.attribution.data.labels import encode_labels
from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.model_selection.folds import compute_group_ids, make_folds
from modeltell.model_selection.near_duplicates import find_near_duplicates
from modeltell.utils.validation import check_choice, check_range

SPLIT_MODES = ("prompt", "seed")
DEFAULT_FOLD_COUNT = 5
SINGLE_SPLIT_MIN_SAMPLE_COUNT = 5000  # From this size on, the default is a single split.
SINGLE_SPLIT_FOLD_COUNT = 10  # A single split tests on the first of this many folds.


@dataclass(frozen=True)
class TrainTestSplit:
    """The samples to fit on and the samples to test on."""

    train: Corpus
    test: Corpus


@dataclass(frozen=True)
class SplitPlan:
    """The splits of a study.

    Attributes:
        splits: One split per fold. Their test sets are disjoint.
        test_groups: The prompt group of each sample of `test_corpus`, for the cluster bootstrap.
        description: How the data were split, such as "5 folds by prompt".
        notes: Remarks for the report.
        skipped_samples: The reason for each unusable sample, by sample ID.
    """

    splits: list[TrainTestSplit]
    test_groups: IndexArray
    description: str
    notes: list[str]
    skipped_samples: dict[str, str]

    @property
    def test_corpus(self) -> Corpus:
        """The test samples of all splits, in order."""
        samples = (sample for split in self.splits for sample in split.test)
        return self.splits[0].test.with_samples(samples)


@dataclass(frozen=True)
class _GroupedCorpus:
    """The usable samples of a corpus and its test corpus. Arrays have the shape (samples,).

    Attributes:
        is_test: Whether the sample comes from the test corpus.
        duplicate_cluster_ids: An ID that near-duplicates share.
        prompt_groups: An ID that samples with the same prompt or parent share.
        split_groups: The groups that a split keeps together, which depend on the split mode.
    """

    corpus: Corpus
    is_test: BoolArray
    duplicate_cluster_ids: IndexArray
    prompt_groups: IndexArray
    split_groups: IndexArray
    skipped_samples: dict[str, str]


def plan_splits(corpus: Corpus, test: Corpus | None, split: str, folds: int | None) -> SplitPlan:
    """Split a corpus by stratified group k-fold, or pair it with a given test corpus.

    Near-duplicates of a test sample are always excluded from training.

    Args:
        corpus: The labeled samples.
        test: The test samples, or None to hold out parts of `corpus`.
        split: "prompt" keeps all samples of a prompt on one side. With "seed", both sides may
            share prompts.
        folds: The number of folds. 1 is a single split that tests on a tenth of the samples. None
            means 5 below `SINGLE_SPLIT_MIN_SAMPLE_COUNT` samples, and otherwise 1.

    Raises:
        ModeltellError: If an argument is invalid, a side has no usable sample, or a source would
            have no training sample.
    """
    check_choice("split", split, SPLIT_MODES)
    if folds is not None:
        check_range("folds", folds, 1)
        if test is not None:
            raise ModeltellError(
                (Parameter("folds"), " cannot be combined with ", Parameter("test")),
                hint="omit one of them",
            )
    grouped = _group_usable_samples(corpus, test, split)
    if test is not None:
        return _plan_fixed_split(grouped, test.name)
    return _plan_cross_validation(grouped, split, folds)


def _group_usable_samples(corpus: Corpus, test: Corpus | None, split: str) -> _GroupedCorpus:
    combined = corpus.with_samples([*corpus, *(test or ())])
    cluster_ids, errors = find_near_duplicates(combined)
    skipped_samples = {
        sample.id: error for sample, error in zip(combined, errors, strict=True) if error
    }
    is_usable = np.array([error is None for error in errors])
    is_test = (np.arange(len(combined)) >= len(corpus))[is_usable]
    if is_test.all() or (test is not None and not is_test.any()):
        sample_id, error = next(iter(skipped_samples.items()))
        raise ModeltellError(f"no usable samples to fit or to test on ({sample_id}: {error})")
    usable, cluster_ids = combined.filter_by_mask(is_usable), cluster_ids[is_usable]
    return _GroupedCorpus(
        corpus=usable,
        is_test=is_test,
        duplicate_cluster_ids=cluster_ids,
        prompt_groups=compute_group_ids(usable.samples, cluster_ids),
        split_groups=compute_group_ids(
            usable.samples, cluster_ids, group_by_prompt=split == "prompt"
        ),
        skipped_samples=skipped_samples,
    )


def _plan_fixed_split(grouped: _GroupedCorpus, test_name: str) -> SplitPlan:
    """Test on the test corpus, and train on the samples that do not overlap it."""
    corpus, is_test = grouped.corpus, grouped.is_test
    groups, cluster_ids = grouped.split_groups, grouped.duplicate_cluster_ids
    is_excluded = np.isin(groups, groups[is_test]) | np.isin(cluster_ids, cluster_ids[is_test])
    train = corpus.filter_by_mask(~is_excluded)
    if len(train.source_counts) < len(corpus.filter_by_mask(~is_test).source_counts):
        raise ModeltellError(
            f"{test_name}: shares its prompts or content with {corpus.name}",
            hint=(
                "test on new prompts, or pass ",
                Parameter("split", "seed"),
                " for other samples of the same prompts",
            ),
        )
    notes = []
    if overlap_count := int((is_excluded & ~is_test).sum()):
        notes.append(f"References excluded for overlapping the test samples: {overlap_count:,}.")
    return SplitPlan(
        splits=[TrainTestSplit(train=train, test=corpus.filter_by_mask(is_test))],
        test_groups=grouped.prompt_groups[is_test],
        description=f"tested on {test_name}",
        notes=notes,
        skipped_samples=grouped.skipped_samples,
    )


def _plan_cross_validation(
    grouped: _GroupedCorpus, split_mode: str, fold_count: int | None
) -> SplitPlan:
    corpus = grouped.corpus
    if fold_count is None:
        fold_count = DEFAULT_FOLD_COUNT if len(corpus) < SINGLE_SPLIT_MIN_SAMPLE_COUNT else 1
    is_single_split = fold_count == 1
    folds = make_folds(
        grouped.split_groups,
        grouped.duplicate_cluster_ids,
        encode_labels(corpus, tuple(corpus.source_counts)),
        SINGLE_SPLIT_FOLD_COUNT if is_single_split else fold_count,
    )[:fold_count]
    splits = [
        TrainTestSplit(
            train=corpus.filter_by_mask(~fold.excluded_mask),
            test=corpus.filter_by_mask(fold.test_mask),
        )
        for fold in folds
    ]
    for source in corpus.source_counts:
        if any(source not in split.train.source_counts for split in splits):
            raise ModeltellError(
                f"{corpus.name}: source '{source}' has too few prompts to hold any out",
                hint=("add samples, or leave it out with ", Parameter("sources")),
            )
    scheme = "one 9:1 split" if is_single_split else f"{len(folds)} folds"
    return SplitPlan(
        splits=splits,
        test_groups=np.concatenate([grouped.prompt_groups[fold.test_mask] for fold in folds]),
        description=f"{scheme} by {split_mode}",
        notes=[],
        skipped_samples=grouped.skipped_samples,
    )
