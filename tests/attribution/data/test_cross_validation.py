"""The holdout sets of a large corpus, with the size limits lowered to suit a small one."""

from dataclasses import replace

import numpy as np
import pytest

import modeltell
from modeltell.attribution.data import cross_validation
from modeltell.attribution.data.augmentation import augment_references
from modeltell.attribution.data.references import FOLD_COUNT, prepare_references
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus


@pytest.fixture(autouse=True)
def low_size_limits(monkeypatch):
    monkeypatch.setattr(cross_validation, "SUFFICIENT_TEST_SIZE", 50)
    monkeypatch.setattr(cross_validation, "SUFFICIENT_TEST_SIZE_PER_SOURCE", 10)
    monkeypatch.setattr(cross_validation, "SUFFICIENT_TEST_GROUP_COUNT", 10)
    monkeypatch.setattr(cross_validation, "MAX_TEST_SIZE", 60)


def make_plan(corpus):
    references = prepare_references(corpus)
    dataset = augment_references(references, augmentation_count=1)
    return cross_validation.CrossValidationPlan(dataset=dataset, folds=references.folds)


def get_fold_indices(plan):
    return {split.fold_index for split in plan.splits}


def test_plan_uses_two_folds_and_bounded_test_set_for_large_corpus():
    plan = make_plan(make_text_corpus())
    assert get_fold_indices(plan) == {0, 1}
    is_tested = (plan.test_masks[0] | plan.test_masks[1]) & ~plan.dataset.is_augmented
    assert np.bincount(plan.dataset.labels[is_tested]).tolist() == [15] * 4


def test_plan_excludes_test_groups_and_leaves_out_every_class():
    plan = make_plan(make_text_corpus())
    groups, labels = plan.dataset.groups, plan.dataset.labels
    held_out_classes = set()
    for split, holdout_mask in zip(plan.splits, plan.holdout_masks, strict=True):
        test_groups = groups[plan.test_masks[split.fold_index]]
        assert not np.isin(groups[~holdout_mask], test_groups).any()
        assert split.known_class_mask[labels[~holdout_mask]].all()
        held_out_classes |= set(np.flatnonzero(~split.known_class_mask))
    assert held_out_classes == {0, 1, 2, 3}


def test_fit_is_accurate_with_two_folds():
    test_corpus = make_text_corpus(prompts=range(90, 99))
    results = modeltell.fit(make_text_corpus()).identify(test_corpus)
    assert [result.source for result in results] == [sample.source for sample in test_corpus]


def test_plan_uses_all_folds_if_source_is_rare():
    corpus = make_text_corpus()
    corpus = corpus.filter_by_mask(
        sample.source != SOURCES[0] or index < 40 for index, sample in enumerate(corpus)
    )
    assert get_fold_indices(make_plan(corpus)) == set(range(FOLD_COUNT))


def test_plan_uses_all_folds_if_prompts_are_few():
    corpus = make_text_corpus()
    corpus = corpus.with_samples(
        replace(sample, prompt=str(index // 24)) for index, sample in enumerate(corpus)
    )
    assert get_fold_indices(make_plan(corpus)) == set(range(FOLD_COUNT))
