"""The split of an audit's samples into references and queries."""

from dataclasses import replace

from modeltell.studies.arena.audit.dataset import build_audit_dataset
from tests.helpers.synthetic_corpora import make_text_corpus


def test_dataset_with_one_sample_per_pair_holds_out_prompts():
    dataset = build_audit_dataset(make_text_corpus(prompts=range(12)), None)

    query_prompts = set(dataset.prompt_indices[dataset.is_query])
    assert len(query_prompts) == 3
    assert query_prompts.isdisjoint(dataset.prompt_indices[dataset.is_reference])


def test_dataset_excludes_references_that_duplicate_a_query():
    corpus = make_text_corpus(prompts=range(12))
    duplicates = [replace(sample, prompt="another") for sample in corpus.samples[:4]]

    dataset = build_audit_dataset(corpus, corpus.with_samples(duplicates))

    assert dataset.is_reference.tolist() == [False] * 4 + [True] * 44 + [False] * 4
