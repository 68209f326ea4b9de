"""Browser tests of the figures on each study's HTML page."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from modeltell import audit, explain, rank, screen, simulate, transfer
from modeltell.report.renderers.html import render_html
from modeltell.studies.bootstrap import Estimate
from modeltell.studies.explain.results import LLMExplanations, ReplyStatistics, SourceExplanation
from tests.helpers.reports import INJECTED_MARKUP, get_figure_titles, get_svg_texts
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus
from tests.helpers.transfer_datasets import render_from_caption, write_transfer_dataset
from tests.helpers.vote_logs import make_honest_votes, make_rigged_votes

pytestmark = pytest.mark.browser


def make_llm_explanations(sources):
    explanation = SourceExplanation(
        explanations=("",),
        specificity=(0.2, 0.4),
        variation=(0.1, 0.3),
        recall=Estimate(value=0.5, low=0.3, high=0.7),
    )
    statistics = ReplyStatistics(call_count=1, invalid_count=0, invalid_examples=())
    return LLMExplanations(
        explainer="a model",
        batch_count=2,
        per_source=dict.fromkeys(sources, explanation),
        same_family_sources=(),
        accuracy=explanation.recall,
        chance_accuracy=1 / len(sources),
        reply_statistics=statistics,
        validation_reply_statistics=statistics,
    )


def test_audit_page_shows_charts_and_galleries(open_page, tmp_path):
    corpus = make_image_corpus(prompts=range(12), seeds=range(4), image_size=48)
    vectors = np.random.default_rng(0).normal(size=(len(corpus), 6))
    # Each source gets an offset along its own dimension.
    labels = np.unique([sample.source for sample in corpus], return_inverse=True)[1]
    vectors[np.arange(len(corpus)), labels] += 3
    report = audit(corpus, vectors=vectors, methods=["centroid"], defences=["cap"])

    page = open_page(render_html(report))

    assert get_figure_titles(page) >= {
        "Accuracy against k",
        "Cluster maps",
        "ROC curves",
        "Votes per place",
        "How revealing the prompts are",
        "D against accuracy",
    }
    gallery_count, model_count, seed_count = 2, 3, 4
    assert page.locator(".gallery img").count() == gallery_count * model_count * seed_count
    report.save_json(tmp_path / "audit.json")
    assert "example_samples" not in json.loads((tmp_path / "audit.json").read_text())


def test_vote_reports_have_charts(open_page):
    votes = pl.concat([make_honest_votes([60] * 30), make_rigged_votes("m6", 1, 80)])

    assert "1. m0" in get_svg_texts(rank(votes).charts()["Leaderboard"].svg)

    simulation_page = open_page(render_html(simulate(votes, places=2, runs=2)))
    assert "Votes per place" in get_figure_titles(simulation_page)

    flagged_voter_chart = open_page(render_html(screen(votes))).locator("figure").first
    assert "r0: m6" in flagged_voter_chart.locator("text").all_text_contents()


def test_explanation_page_shows_phrases_and_examples(open_page):
    sources = ("alpha", "beta", INJECTED_MARKUP)
    corpus = make_text_corpus(sources, range(20), word_count=30, strength=0.05)
    samples = []
    for sample in corpus:
        suffix = " delve" if sample.source == "alpha" else ""
        samples.append(replace(sample, content=f"{INJECTED_MARKUP} {sample.text}{suffix}"))
    report = explain(corpus.with_samples(samples))
    report = replace(report, llm_explanations=make_llm_explanations(report.sources))

    page = open_page(render_html(report))

    assert get_figure_titles(page) >= {
        "Family tree",
        "Who is taken for whom",
        "Detail rankings",
        "Specificity and variation",
        "Typical examples",
    }
    word_cloud = page.locator(".chart-grid > div", has=page.locator("h4", has_text="alpha")).first
    expected_phrase = report.source_summaries["alpha"].distinctive_phrases[0].text
    assert word_cloud.locator("text").first.text_content() == expected_phrase
    assert "Family tree" not in page.locator("summary h3").all_inner_texts()
    assert page.locator(".gallery p").first.inner_text().startswith(INJECTED_MARKUP)


def test_transfer_page_shows_gap_and_gallery(open_page, tmp_path):
    dataset = write_transfer_dataset(tmp_path, 12, [render_from_caption])
    report = transfer(dataset, method="default", quick=True, folds=2)

    html = render_html(report)

    page = open_page(html)
    assert get_figure_titles(page) >= {"The transfer gap", "Accuracy by source"}
    # The original, and an image for each of the three sources' captions.
    assert page.locator(".gallery-row").first.locator("img").count() == 1 + 3
    assert report.gallery[0].captions[0].text in page.locator(".gallery").inner_text()
    assert str(tmp_path) not in html
