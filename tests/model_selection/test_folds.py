"""Tests that folds and the splits built on them do not leak between training and test sets."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import ModeltellError, Sample
from modeltell.messages import format_with_flags
from modeltell.model_selection.folds import compute_group_ids, make_folds
from modeltell.studies.train_test_split import plan_splits
from tests.helpers.synthetic_corpora import make_text_corpus

# A label, a prompt, a near-duplicate cluster and a parent.
ROW_STRATEGY = st.tuples(*[st.integers(0, max_value) for max_value in (2, 12, 30, 60)])
PARENT_COUNT = 9  # A row with a higher parent value has no parent.


def collect_ids_and_parents(samples, mask):
    selected_samples = list(compress(samples, mask))
    parent_ids = {sample.columns["parent"] for sample in selected_samples} - {None}
    return {sample.id for sample in selected_samples} | parent_ids


@given(st.lists(ROW_STRATEGY, min_size=2, max_size=50))
def test_folds_separate_prompts_parents_and_duplicates(rows):
    samples = [
        Sample(
            id=str(index),
            content="",
            source=str(label),
            prompt=str(prompt),
            columns={"parent": str(parent) if parent < PARENT_COUNT else None},
        )
        for index, (label, prompt, _, parent) in enumerate(rows)
    ]
    labels, prompts, cluster_ids, _ = np.array(rows).T
    folds = make_folds(compute_group_ids(samples, cluster_ids), cluster_ids, labels, fold_count=3)
    assert sum(fold.test_mask.astype(int) for fold in folds).tolist() == [1] * len(rows)

    # Prompts are ignored if they link all samples. An unlinked extra sample disables that fallback,
    # and so reveals whether it applied.
    extra_sample = Sample("new", "", prompt="new")
    prompt_group_ids = compute_group_ids([*samples, extra_sample], np.append(cluster_ids, 99))[:-1]
    are_prompts_ignored = len(set(prompt_group_ids)) == 1

    for fold in folds:
        train_mask = ~fold.excluded_mask
        assert not set(cluster_ids[fold.test_mask]) & set(cluster_ids[train_mask])
        test_ids = collect_ids_and_parents(samples, fold.test_mask)
        assert not test_ids & collect_ids_and_parents(samples, train_mask)
        assert are_prompts_ignored or not set(prompts[fold.test_mask]) & set(prompts[train_mask])


def test_compute_group_ids_ignores_prompts_shared_by_all_parents():
    samples = [
        Sample("", "", source="a", prompt=prompt, columns={"parent": parent})
        for parent in "xyz"
        for prompt in "12"
    ]
    assert compute_group_ids(samples, np.arange(6)).tolist() == [0, 0, 1, 1, 2, 2]


def test_repeated_refusal_does_not_merge_prompt_groups():
    corpus = make_text_corpus(prompts=range(20))
    corpus = corpus.with_samples(
        replace(sample, content="I cannot help with that.")
        if sample.source == "delta" and index % 5
        else sample
        for index, sample in enumerate(corpus)
    )
    splits = plan_splits(corpus, None, "prompt", 5).splits
    assert [len(split.test) for split in splits] == [16] * 5


def test_references_that_overlap_test_corpus_are_excluded():
    train_corpus = make_text_corpus(prompts=range(10))
    test_corpus = make_text_corpus(prompts=range(8, 12), seeds=[1])
    assert len(plan_splits(train_corpus, test_corpus, "prompt", None).splits[0].train) == 8 * 4
    assert len(plan_splits(train_corpus, test_corpus, "seed", None).splits[0].train) == 10 * 4

    fully_overlapping_corpus = make_text_corpus(prompts=range(10), seeds=[1])
    with pytest.raises(ModeltellError) as error:
        plan_splits(train_corpus, fully_overlapping_corpus, "prompt", None)
    assert "--split seed" in format_with_flags(str(error.value))
