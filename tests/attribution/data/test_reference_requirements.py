"""The minimum requirements that `fit` places on each source's references."""

from dataclasses import replace

import pytest

import modeltell
from tests.helpers.synthetic_corpora import make_text_corpus


def test_fit_rejects_a_source_with_too_few_references():
    corpus = make_text_corpus(prompts=range(5))
    corpus = corpus.with_samples([*corpus, modeltell.Sample("single", "Only one.", "rare")])
    with pytest.raises(modeltell.ModeltellError, match="source 'rare' has 1"):
        modeltell.fit(corpus)


def test_fit_rejects_a_source_with_a_single_prompt():
    corpus = make_text_corpus(prompts=range(12))
    corpus = corpus.with_samples(
        replace(sample, prompt="one") if sample.source == "beta" else sample for sample in corpus
    )
    with pytest.raises(modeltell.ModeltellError, match="source 'beta' share one prompt"):
        modeltell.fit(corpus)
