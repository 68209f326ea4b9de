"""Tests of `evaluate` on an attributor that is already fitted."""

import numpy as np
import pytest

import modeltell
from modeltell import ModeltellError, evaluate
from modeltell.attribution.results import Attribution
from modeltell.studies.evaluation.coarse_metrics import compute_coarse_metrics
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus

TEST_CORPUS = make_text_corpus(prompts=range(100, 110))


@pytest.fixture(scope="module")
def tell_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "three.tell"
    modeltell.fit(make_text_corpus(prompts=range(40)), sources=SOURCES[:3]).save(path)
    return path


def test_saved_attributor_is_scored_by_its_own_results(tell_path):
    report = evaluate(tell_path, test=TEST_CORPUS, under=["wrapped"])

    enrolled = TEST_CORPUS.select_sources(SOURCES[:3])
    results = modeltell.load(tell_path).identify(enrolled)
    match_count = sum(result.verdict == "match" for result in results)
    (method,) = report.methods
    assert method.scores.sample_count == len(enrolled)
    assert method.scores.match_rate.value == pytest.approx(match_count / len(enrolled))
    assert method.scores_by_transform["wrapped"].match_rate == method.scores.match_rate
    assert list(method.open_set_metrics.per_source) == sorted(SOURCES[3:])
    assert report.corpus_name == "three.tell"
    table = report.tables()["After edits, fitted on unedited references"]
    assert "Wrong among matches" in table.columns


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        ({}, "test"),
        ({"test": TEST_CORPUS, "leave_out": True}, "leave_out"),
        ({"test": TEST_CORPUS, "methods": ["words"]}, "methods"),
        ({"test": TEST_CORPUS, "error_rate": 0.01}, "error_rate"),
    ],
)
def test_unusable_arguments_are_named(tell_path, arguments, parameter):
    with pytest.raises(ModeltellError) as error_info:
        evaluate(tell_path, **arguments)
    assert error_info.value.parameter == parameter


def test_test_corpus_needs_an_enrolled_source(tell_path):
    with pytest.raises(ModeltellError, match="no usable sample of a source that is enrolled"):
        evaluate(modeltell.load(tell_path), test=TEST_CORPUS.select_sources(SOURCES[3:]))


def test_coarse_metrics_count_families_and_authorship():
    results = [
        Attribution(id="0", verdict="match", candidates=("a1",), authorship="model"),
        Attribution(
            id="1", verdict="unsure", candidates=("a1", "a2"), family="a", authorship="model"
        ),
        Attribution(
            id="2", verdict="unsure", candidates=("a1", "a2"), family="a", authorship="unsure"
        ),
        Attribution(id="3", verdict="unsure", candidates=("human", "b"), authorship="mixed"),
    ]
    metrics = compute_coarse_metrics(results, ["a1", "a2", "b", "human"], np.arange(4), ["human"])

    assert metrics.match_or_family_rate.value == 3 / 4
    assert metrics.match_or_family_precision.value == pytest.approx(2 / 3)
    assert metrics.model_authorship_rate.value == pytest.approx(2 / 3)
    assert metrics.human_false_positive_rate.value == 1
