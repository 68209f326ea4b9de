"""Tests of the TF-IDF and contrastive phrase rankings."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from modeltell.studies.explain.phrases import rank_distinctive_phrases, rank_tfidf_phrases
from modeltell.studies.explain.word_ngrams import WordSequence
from tests.helpers.styled_corpus import make_styled_corpus
from tests.helpers.synthetic_corpora import make_text


def test_tfidf_ranking_matches_scikit_learn():
    samples = make_styled_corpus().samples[:24]
    texts = [
        sample.text + " The cat sat on the mat." * index for index, sample in enumerate(samples)
    ]
    labels = np.arange(24) % 2
    vectorizer = TfidfVectorizer(ngram_range=(2, 3), stop_words="english")
    tfidf = vectorizer.fit_transform(texts).toarray()

    rankings = rank_tfidf_phrases(WordSequence.from_texts(pl.Series(texts)), labels)

    for label, phrases in enumerate(rankings):
        means = tfidf[labels == label].mean(axis=0)
        weights = [phrase.weight for phrase in phrases]
        assert weights == pytest.approx(np.sort(means)[::-1][: len(phrases)], abs=1e-5)
        expected_weights = [means[vectorizer.vocabulary_[phrase.text]] for phrase in phrases]
        assert weights == pytest.approx(expected_weights, abs=1e-5)


def test_distinctive_ranking_ignores_verbosity_and_repeats_of_one_prompt():
    indices = np.arange(200)
    labels, groups = indices % 2, np.maximum(indices, 59)  # The first 60 texts share one prompt.
    texts = []
    for index, label in enumerate(labels):
        text = make_text("x", index, strength=0, word_count=400 if label else 40)
        texts.append(f"{text} purple monkey" if label and index < 60 else text)

    rankings = rank_distinctive_phrases(WordSequence.from_texts(pl.Series(texts)), labels, groups)

    assert sum(map(len, rankings)) <= 3
    assert not any("monkey" in phrase.text for phrase in rankings[1])


def test_distinctive_frequencies_are_fractions_of_texts_and_not_of_prompts():
    indices = np.arange(320)
    labels, groups = indices % 2, indices // 8  # Each source has 4 texts per prompt.
    has_phrase = (indices % 8 == 1) | (indices == 0)
    texts = [
        make_text("x", index, strength=0) + " purple" * int(has_phrase[index]) for index in indices
    ]

    rankings = rank_distinctive_phrases(WordSequence.from_texts(pl.Series(texts)), labels, groups)

    phrase = rankings[1][0]
    assert (phrase.text, phrase.document_frequency) == ("purple", 1 / 4)
    assert phrase.background_document_frequency == 1 / 160


@given(st.lists(st.text("ab é的.\n'", min_size=1, max_size=12), min_size=4, max_size=9))
def test_rankings_give_valid_frequencies_for_arbitrary_texts(texts):
    words, groups = WordSequence.from_texts(pl.Series(texts)), np.arange(len(texts))
    labels = groups % 2

    rankings = rank_tfidf_phrases(words, labels) + rank_distinctive_phrases(words, labels, groups)

    assert len(rankings) == 4
    for ranking in rankings:
        assert all(0 < phrase.document_frequency <= 1 for phrase in ranking)
        assert all(0 <= phrase.background_document_frequency <= 1 for phrase in ranking)
