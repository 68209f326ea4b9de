"""Verdicts on single samples, through `fit`, `identify` and `evaluate`."""

import random
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import modeltell
from tests.helpers.synthetic_corpora import (
    SOURCES,
    make_image,
    make_image_corpus,
    make_text,
    make_text_corpus,
)

TEST_PROMPTS = range(1000, 1200)
WEAK_STRENGTH = 0.08  # At this signal strength, many single texts are ambiguous.


def compute_match_rate(results):
    return np.mean([result.verdict == "match" for result in results])


def make_corpus_with_identical_sources(prompts):
    """Return a corpus in which "alpha" and "alpha-mini" have the same distribution."""
    corpus = make_text_corpus(SOURCES[:3], prompts)
    alpha_texts = make_text_corpus(["alpha"], prompts, seeds=[1])
    relabeled_texts = [replace(sample, source="alpha-mini") for sample in alpha_texts]
    return corpus.with_samples([*corpus, *relabeled_texts])


def test_verdicts_meet_the_target_rates_when_sources_overlap():
    sources = (*SOURCES, "human")
    evaluation = modeltell.evaluate(
        make_text_corpus(sources, range(200), strength=WEAK_STRENGTH),
        test=make_text_corpus(sources, TEST_PROMPTS, strength=WEAK_STRENGTH),
        unseen=make_text_corpus(("epsilon", "zeta", "eta"), TEST_PROMPTS, strength=WEAK_STRENGTH),
        under=["truncate:150"],
    ).methods[0]
    scores = evaluation.scores
    assert 0.4 < scores.top[0].value < 0.9
    assert scores.match_rate.value > 0.05
    assert scores.match_precision.value >= 0.95
    assert scores.prediction_set_coverage.high >= 0.95
    assert scores.mean_prediction_set_size < 4
    assert scores.calibration_error.value < 0.08
    assert scores.protected_false_match_rate.value <= 0.01
    assert evaluation.open_set_metrics.false_match_rate.value <= 0.1
    assert evaluation.scores_by_transform["truncate:150"].false_match_rate.value <= 0.05


def test_shuffled_labels_give_chance_accuracy_and_no_matches():
    corpus = make_text_corpus(prompts=range(100))
    sources = random.Random(0).sample([sample.source for sample in corpus], len(corpus))
    shuffled_corpus = corpus.with_samples(
        replace(sample, source=source) for sample, source in zip(corpus, sources, strict=True)
    )
    scores = modeltell.evaluate(shuffled_corpus).methods[0].scores
    assert scores.top[0].low < 0.25 < scores.top[0].high
    assert scores.match_rate.value == 0


def test_unknown_sources_are_seldom_matched(text_attributor, image_attributor):
    texts = make_text_corpus(["omega"], TEST_PROMPTS)
    assert compute_match_rate(text_attributor.identify(texts)) <= 0.1
    images = make_image_corpus(["omega", "psi", "chi"], TEST_PROMPTS[:10])
    assert compute_match_rate(image_attributor.identify(images)) <= 0.2


@pytest.mark.parametrize(
    ("text", "expected_reason"),
    [
        ("", "empty"),
        (" \r\n\t", "empty"),
        (make_text("alpha", 1, strength=0.8, word_count=4), "too short"),
        (
            "Завтра в городе снова будет дождь, поэтому лучше взять зонт и куртку. " * 3,
            "language",
        ),
    ],
    ids=["empty", "whitespace", "short", "other language"],
)
def test_unusable_text_is_unknown(text_attributor, text, expected_reason):
    (result,) = text_attributor.identify(text)
    assert result.verdict == "unknown"
    assert expected_reason in result.reason
    assert (result.probabilities is None) == (expected_reason == "empty")


@pytest.mark.parametrize(
    ("image", "expected_reason"),
    [
        (Image.new("RGB", (200, 200), "teal"), "blank"),
        (make_image("alpha", 1, image_size=16), "too small"),
        (Image.fromarray(np.indices((128, 128)).sum(axis=0) // 5 % 2 > 0), "unlike"),
    ],
    ids=["blank", "small", "stripes"],
)
def test_unusable_image_is_unknown(image_attributor, image, expected_reason):
    (result,) = image_attributor.identify(image)
    assert result.verdict == "unknown"
    assert expected_reason in result.reason


def test_few_references_allow_matches_only_at_a_higher_error_rate():
    references = make_text_corpus(prompts=range(5), strength=0.5)
    test_corpus = make_text_corpus(prompts=TEST_PROMPTS, strength=0.5)
    strict_attributor = modeltell.fit(references)
    assert compute_match_rate(strict_attributor.identify(test_corpus)) == 0
    assert any("references per source or more" in note for note in strict_attributor.notes)
    lenient_attributor = modeltell.fit(references, error_rate=0.25)
    assert compute_match_rate(lenient_attributor.identify(test_corpus)) > 0.2


def test_indistinguishable_sources_are_both_candidates():
    attributor = modeltell.fit(make_corpus_with_identical_sources(range(60)))
    test_corpus = make_corpus_with_identical_sources(TEST_PROMPTS[:40]).select_sources(["alpha"])
    has_both_candidates = [
        result.verdict == "unsure" and set(result.candidates) == {"alpha", "alpha-mini"}
        for result in attributor.identify(test_corpus)
    ]
    assert np.mean(has_both_candidates) > 0.85


def test_any_model_requires_a_human_source(text_attributor):
    text = make_text("beta", 1000)
    assert text_attributor.identify(text)[0].any_model is None
    assert any("human work cannot be recognized" in note for note in text_attributor.notes)
    (result,) = modeltell.fit(make_text_corpus(), human="beta").identify(text)
    assert result.any_model == pytest.approx(1 - result.probabilities["beta"])
