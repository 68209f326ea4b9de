"""Tests of `explain` without LLMs."""

import random
from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
from PIL import ImageEnhance, ImageFilter

from modeltell import Corpus, ModeltellError, Sample
from modeltell.report.studies.explanation.score_export import write_sample_scores
from modeltell.report.studies.explanation.tables import build_explanation_document
from modeltell.studies.explain import out_of_fold, study
from modeltell.studies.explain.study import explain
from tests.helpers.styled_corpus import make_styled_corpus
from tests.helpers.synthetic_corpora import (
    make_image,
    make_image_corpus,
    make_text,
    make_text_corpus,
)
from tests.helpers.text_encoders import save_tiny_text_encoder


@pytest.fixture(scope="module")
def styled_report():
    return explain(make_styled_corpus())


def get_texts(phrases):
    return [phrase.text for phrase in phrases]


def test_distinctive_phrases_include_planted_and_exclude_shared_phrases(styled_report):
    summaries = styled_report.source_summaries
    top_phrase = summaries["alpha"].distinctive_phrases[0]

    assert top_phrase.text == "a rich tapestry"
    assert (top_phrase.document_frequency, top_phrase.background_document_frequency) == (1, 0)
    assert "dive right in" in get_texts(summaries["beta"].distinctive_phrases)
    assert "tapestry" not in get_texts(summaries["alpha"].distinctive_phrases)
    for summary in summaries.values():
        assert not any("stock" in text for text in get_texts(summary.distinctive_phrases))
    assert "stock opening line" in get_texts(summaries["gamma"].tfidf_phrases)


def test_notable_features_include_planted_formatting_and_length(styled_report):
    summaries = styled_report.source_summaries
    effects = {effect.name: effect for effect in styled_report.feature_effects}

    assert {"bold text", "bullet lists"} <= set(summaries["alpha"].notable_features)
    assert "words" in summaries["beta"].notable_features
    assert effects["bold text"].means == {"alpha": 1, "beta": 0, "delta": 0, "gamma": 0}


def test_score_export_escapes_formulas_only_in_csv(styled_report, tmp_path):
    scores = styled_report.sample_scores
    scores = replace(scores, id=("=1+1", *scores.id[1:]))

    write_sample_scores(scores, tmp_path / "scores.csv")
    write_sample_scores(scores, tmp_path / "scores.parquet")

    assert pl.read_csv(tmp_path / "scores.csv")["id"][0] == "'=1+1"
    assert pl.read_parquet(tmp_path / "scores.parquet")["id"][0] == "=1+1"


def test_class_similarity_merges_families_first_despite_unequal_fingerprints():
    samples = []
    for family in "xyz":
        for variant, strength in enumerate((0.1, 0.5)):
            source = f"{family}{variant}"
            for prompt in range(40):
                family_text = make_text(family, prompt, variant, strength=0.3)
                source_text = make_text(source, prompt, strength=strength, word_count=12)
                text = family_text + source_text
                samples.append(Sample(f"{source}-{prompt}", text, source, str(prompt)))

    report = explain(Corpus("text", tuple(samples)))

    similarity, scores = report.class_similarity, report.sample_scores
    assert {frozenset(merge.left + merge.right) for merge in similarity.merges[:3]} == {
        frozenset({f"{family}0", f"{family}1"}) for family in "xyz"
    }
    assert sorted(similarity.leaf_order) == list(report.sources)
    pair_counts = Counter(zip(scores.source, scores.likeliest, strict=True))
    for source in report.sources:
        rates = {predicted: pair_counts[source, predicted] / 40 for predicted in report.sources}
        assert similarity.recall[source] == pytest.approx(rates[source])
        assert similarity.misclassification_rates[source] == pytest.approx(rates | {source: 0})
    assert sum(similarity.false_positive_fractions.values()) == pytest.approx(1)


def test_scores_are_at_chance_without_a_fingerprint():
    report = explain(make_text_corpus(prompts=range(40), strength=0))

    assert np.mean(report.sample_scores.fingerprint) == pytest.approx(0.25, abs=0.05)
    assert "no fingerprint" in build_explanation_document(report).summary


def test_non_nested_scores_correlate_with_nested_scores(monkeypatch):
    corpus = make_text_corpus(prompts=range(40), strength=0.08)

    nested_scores = explain(corpus).sample_scores.fingerprint
    monkeypatch.setattr(out_of_fold, "NON_NESTED_MIN_SAMPLE_COUNT", 0)
    non_nested_scores = explain(corpus).sample_scores.fingerprint

    assert non_nested_scores != nested_scores
    assert np.corrcoef(non_nested_scores, nested_scores)[0, 1] > 0.9


def test_mislabeled_sample_is_least_typical_and_weights_balance_sources():
    corpus = make_text_corpus(prompts=range(40))
    samples = [sample for sample in corpus if sample.source != "beta" or "1" in sample.id]
    samples.append(Sample("mislabeled", make_text("gamma", 99), "alpha", "99"))
    random.Random(0).shuffle(samples)

    report = explain(Corpus("text", tuple(samples)))

    scores = pl.DataFrame(asdict(report.sample_scores))
    assert scores["id"].to_list() == [sample.id for sample in samples]
    mislabeled = scores.filter(id="mislabeled").row(0, named=True)
    assert (mislabeled["likeliest"], mislabeled["typicality"]) == ("gamma", 0)
    assert np.ptp(scores.group_by("source").agg(pl.sum("weight"))["weight"].to_numpy()) < 0.01
    most_typical_id = report.source_summaries["beta"].typical_sample_ids[0]
    assert scores.filter(id=most_typical_id)["typicality"].item() == 1


def test_image_features_detect_desaturation_and_blur():
    transforms = {
        "plain": lambda image: image,
        "desaturated": lambda image: ImageEnhance.Color(image).enhance(0.2),
        "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(3)),
    }
    samples = [
        Sample(f"{source}{prompt}", transform(make_image("alpha", prompt)), source, str(prompt))
        for source, transform in transforms.items()
        for prompt in range(8)
    ]

    report = explain(Corpus("image", (*samples, Sample("corrupt", b"not an image", "blurred"))))

    effect_sizes = {effect.name: effect.effect_sizes for effect in report.feature_effects}
    assert effect_sizes["saturation"]["desaturated"] < -2
    assert effect_sizes["sharpness"]["blurred"] < -2
    assert "sharpness" in report.source_summaries["blurred"].notable_features
    assert list(report.skipped_samples) == ["corrupt"]
    assert report.content_analysis is None


def test_explain_subsamples_statistics_but_scores_all_of_a_large_corpus(monkeypatch):
    monkeypatch.setattr(study, "MAX_CHARACTER_COUNT", 30_000)

    report = explain(make_styled_corpus())

    assert "were counted on a subsample" in report.notes[0]
    assert len(report.sample_scores.id) == 160
    assert report.source_summaries["alpha"].distinctive_phrases[0].text == "a rich tapestry"


@pytest.mark.parametrize("prompt_count", [2, 3])
def test_explain_scores_every_sample_of_a_tiny_corpus(prompt_count):
    corpus = make_text_corpus(prompts=range(prompt_count))

    report = explain(corpus)

    scores = report.sample_scores
    assert scores.id == tuple(sample.id for sample in corpus)
    for source, predicted, probability in zip(
        scores.source, scores.likeliest, scores.fingerprint, strict=True
    ):
        # Of four sources, the most probable has at least 1/4, and any other at most 1/2.
        minimum, maximum = (0.25, 1) if predicted == source else (0, 0.5)
        assert minimum <= probability <= maximum
    assert report.class_similarity.accuracy.value > 0.25
    assert len(report.class_similarity.merges) == 3


@pytest.mark.torch
def test_explain_accepts_a_frozen_network(tmp_path):
    save_tiny_text_encoder(tmp_path, "CLIP")
    corpus = make_image_corpus(prompts=range(8), image_size=32)

    report = explain(corpus, method="probe", encoder=str(tmp_path), device="cpu")

    assert report.sample_scores.id == tuple(sample.id for sample in corpus)


def test_explain_rejects_a_gradient_trained_method():
    with pytest.raises(ModeltellError, match="trains no network"):
        explain(make_text_corpus(), method="bert")


def test_explain_rejects_a_single_source():
    with pytest.raises(ModeltellError, match="two sources"):
        explain(make_text_corpus(["alpha"]))
