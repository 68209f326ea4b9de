"""Tests of a text's key phrases, and of their frequencies in the references."""

import re
import textwrap
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell import Corpus, Sample, explain_sample
from modeltell.studies.explain.occlusion import compute_occlusion_deltas
from modeltell.studies.explain.phrase_matching import PhraseCounter, find_phrases
from tests.helpers.synthetic_corpora import make_text, make_text_corpus

QUERY = Sample("query", make_text("alpha", 900, strength=0.5))


def test_frequencies_are_fractions_of_each_sources_texts(text_attributor):
    references = make_text_corpus(prompts=range(20), seeds=range(3))

    evidence = explain_sample(text_attributor, QUERY, references)

    assert evidence.target_sources == ("alpha",)
    assert evidence.phrases[0].frequencies["alpha"] > 2 * evidence.phrases[0].frequencies["beta"]
    for phrase in evidence.phrases:
        for source in text_attributor.sources:
            texts = [sample.text for sample in references if sample.source == source]
            count = sum(bool(re.search(rf"\b{phrase.text}\b", text)) for text in texts)
            assert phrase.frequencies[source] == pytest.approx(count / len(texts), abs=1e-4)


def test_weights_without_references_are_the_effect_of_deleting_the_phrase(text_attributor):
    phrases = explain_sample(text_attributor, QUERY).phrases

    deltas = compute_occlusion_deltas(
        text_attributor, QUERY, "alpha", [phrase.spans for phrase in phrases]
    )
    assert [phrase.weight for phrase in phrases] == pytest.approx(deltas, abs=1e-3)
    assert max(phrases[0].source_weights, key=phrases[0].source_weights.get) == "alpha"
    assert "frequencies" not in phrases[0].to_dict()
    spans = sorted(span for phrase in phrases for span in phrase.spans)
    assert all(end <= next_start for (_, end), (next_start, _) in pairwise(spans))


@pytest.mark.parametrize("source", [None, "alpha", "not enrolled"])
def test_references_without_a_comparison_give_weights(text_attributor, source):
    corpus = make_text_corpus(prompts=range(2))
    references = corpus.with_samples(replace(sample, source=source) for sample in corpus)

    phrases = explain_sample(text_attributor, QUERY, references).phrases

    assert phrases == explain_sample(text_attributor, QUERY).phrases


def test_phrase_is_counted_whatever_its_typography():
    variants = [
        "It's a first-rate idea.",
        "IT\u2019S  a\n\ufb01rst-\nrate idea!",
        "**It's** a first-rate i\u200bdea",
    ]
    samples = [Sample("", text, "alpha") for text in variants]
    samples.append(Sample("", "It's a first-rated, idea", "beta"))
    counter = PhraseCounter.from_references(Corpus("text", tuple(samples)), ["alpha", "beta"])

    for text in variants[:2]:
        keys = [key for key in find_phrases(f"And so we all say that {text}") if "rate" in key]
        assert len(keys) == 5
        assert counter.count_references(keys).tolist() == [[3, 0]] * 5


def test_headings_are_not_phrases():
    body = textwrap.fill("The method works well on all of the tasks that were tried. " * 3, 40)

    keys = find_phrases(f"Summary\n{body}\n\n## Weak points of the paper\n**Novelty:** {body}")

    assert " works well " in keys
    assert not {" summary ", " weak ", " novelty "} & set(keys)


@given(st.text("ab -.:\n\r#*'\x02\x03\xad\u0301\ufeff\ud800的😀", max_size=80))
def test_phrase_occurrences_are_ordered_spans_of_the_text(text):
    for spans in find_phrases(text).values():
        offsets = [0, *(offset for span in spans for offset in span), len(text)]
        assert offsets == sorted(offsets)
        assert all(text[start:end].strip() for start, end in spans)
