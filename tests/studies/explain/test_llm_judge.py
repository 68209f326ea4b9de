"""Tests of `explain` with a judge or an explainer, which a mock endpoint simulates."""

import json
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from modeltell import ModeltellError
from modeltell.messages import format_with_flags
from modeltell.report.studies.explanation.tables import build_explanation_document
from modeltell.studies.explain import study
from modeltell.studies.explain.lexicons import COMPOSITION_CRITERIA
from modeltell.studies.explain.results import TermFrequency
from modeltell.studies.explain.study import explain
from tests.helpers.mock_endpoint import make_chat_response, make_error_response
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus

pytestmark = pytest.mark.usefixtures("endpoint")

SUFFIXES_BY_SOURCE = {"gpt-x": "zebra", "claude-y": "yak yak yak", "llama-z": "xerus xerus"}
MARKER_WORDS = ["zebra", "yak", "xerus"]


@pytest.fixture(scope="module")
def corpus():
    base_corpus = make_text_corpus(SUFFIXES_BY_SOURCE, range(20), word_count=20)
    return base_corpus.with_samples(
        replace(sample, content=f"{sample.text} {SUFFIXES_BY_SOURCE[sample.source]}")
        for sample in base_corpus
    )


@pytest.fixture(autouse=True)
def fake_sentence_encoder(monkeypatch):
    """Replace MiniLM, so that texts with different marker words have a similarity of 0.5."""

    def embed_texts(texts):
        vectors = np.array([[1, *(word in text for word in MARKER_WORDS)] for text in texts])
        return SimpleNamespace(vectors=vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    encoder = SimpleNamespace(embed_texts=embed_texts)
    monkeypatch.setattr(study, "SentenceEncoder", lambda model_name, device: encoder)


def extract_samples(request):
    return re.findall(r"<sample \d+>\n(.*?)\n</sample>", request.prompt, re.DOTALL)


def reply_accurately(request):
    """Answer each kind of query from the samples' lengths and final marker words."""
    texts = extract_samples(request)
    last_words = [text.split()[-1] for text in texts]
    if '"ranking"' in request.prompt:
        ranking = sorted([1, 2, 3], key=lambda position: -len(texts[position - 1].split()))
        reply = {"ranking": ranking}
    elif "DESCRIPTION" in request.prompt:
        reply = {
            f"S{position}": f"S{position} ends on {word}"
            for position, word in enumerate(last_words[::5], 1)
        }
    elif "Which source" in request.prompt:
        match = re.search(rf"(S\d): .*{last_words[0]}", request.prompt.partition("<sample")[0])
        reply = {"source": match[1] if match else "S1"}
    else:
        reply = {"basic": ["soft"] * texts[0].count("yak"), "nuanced": []}
        reply |= dict.fromkeys(COMPOSITION_CRITERIA, last_words == ["zebra"])
    return make_chat_response(f"Here you are:\n```json\n{json.dumps(reply)}\n```")


def get_document_text(report):
    return repr(build_explanation_document(report))


def test_judge_rates_and_ranks_without_seeing_sources(corpus, endpoint):
    endpoint.script = reply_accurately
    announcements = []

    report = explain(corpus, judge="openai:j", samples=6, announce=announcements.append)

    assert announcements == ["Up to 24 calls to j."]
    assert len(endpoint.requests) == 24
    for request in endpoint.requests:
        assert not any(source in request.prompt for source in SUFFIXES_BY_SOURCE)
    analysis = report.content_analysis
    assert analysis.terms["basic texture"]["claude-y"] == TermFrequency(
        total_count=18, document_frequency=1, mean_count=3
    )
    assert analysis.composition["subject focus"] == {"claude-y": 0, "gpt-x": 1, "llama-z": 0}
    assert report.detail_ranking.mean_rank == {"claude-y": 1, "llama-z": 2, "gpt-x": 3}
    markers_in_first_position = {
        extract_samples(request)[0].split()[-1]
        for request in endpoint.requests
        if '"ranking"' in request.prompt
    }
    assert len(markers_in_first_position) > 1
    assert "model-labelled by j" in get_document_text(report)


@pytest.mark.parametrize(
    "response",
    [
        make_chat_response("It is all very nice."),
        make_chat_response("I'm sorry, but I can't help with that."),
        make_chat_response('{"ranking": [1, 2, 3]}', "length"),
        make_chat_response(
            json.dumps({"ranking": [1, 1, 2], "basic": [], "nuanced": [], "S1": "Short."})
        ),
        make_chat_response(
            json.dumps({"basic": 3, "nuanced": []} | dict.fromkeys(COMPOSITION_CRITERIA, "maybe"))
        ),
    ],
    ids=["no-json", "refusal", "truncated", "incomplete", "wrong-types"],
)
def test_invalid_replies_are_counted_and_not_scored(corpus, endpoint, response):
    endpoint.script = lambda _: response

    report = explain(corpus, judge="openai:j", explainer="openai:j", samples=1, batches=2)

    assert report.content_analysis.terms["basic texture"] == {}
    assert report.detail_ranking.rank_distributions == {}
    assert report.llm_explanations.per_source == {}
    assert report.llm_explanations.accuracy is None
    assert len(endpoint.requests) == 6
    for count, topic in [(3, "on texture"), (1, "on detail"), (2, "with explanations")]:
        assert f"{count} of {count} replies {topic}" in get_document_text(report)


def test_charts_omit_detail_when_no_ranking_is_valid(corpus, endpoint):
    endpoint.script = lambda _: make_chat_response("no idea")

    charts = explain(corpus, judge="openai:j", samples=2).charts()

    assert "Habits" in charts
    assert "Detail rankings" not in charts


def test_judge_failures_on_one_source_leave_the_others_scored(corpus, endpoint):
    endpoint.script = lambda request: (
        make_error_response(400) if "zebra" in request.prompt else reply_accurately(request)
    )

    report = explain(corpus, judge="openai:j", samples=2)

    assert report.content_analysis.rated_counts == {"claude-y": 2, "gpt-x": 0, "llama-z": 2}
    assert "gpt-x" not in report.content_analysis.composition["subject focus"]
    assert "2 of 6 replies" in get_document_text(report)


def test_max_calls_is_enforced_before_the_first_call(corpus, endpoint):
    with pytest.raises(ModeltellError) as error_info:
        explain(corpus, judge="openai:j", samples=6, max_calls=23)

    assert "takes 24 calls, and --max-calls allows 23" in format_with_flags(str(error_info.value))
    assert not endpoint.requests


def test_authentication_error_stops_the_calls(corpus, endpoint):
    endpoint.script = lambda _: make_error_response(401)

    with pytest.raises(ModeltellError, match=r"^j: "):
        explain(corpus, judge="openai:j", concurrency=4)

    assert len(endpoint.requests) <= 4


def test_accurate_explanations_identify_samples_of_held_out_prompts(corpus, endpoint):
    endpoint.script = reply_accurately

    report = explain(corpus, explainer="openai:gpt-4o", batches=3)

    result = report.llm_explanations
    source_result = result.per_source["llama-z"]
    assert source_result.explanations == ("this source ends on xerus",) * 3
    assert source_result.specificity == pytest.approx([1] * 3)
    assert source_result.variation == pytest.approx([0] * 6)
    assert result.accuracy.value == 1
    assert result.same_family_sources == ("gpt-x",)
    assert "own family" in get_document_text(report)
    prompt_by_text = {sample.text: sample.prompt for sample in corpus}
    described_prompts, test_prompts = (
        {prompt_by_text[text] for request in requests for text in extract_samples(request)}
        for requests in (endpoint.requests[:3], endpoint.requests[3:])
    )
    assert test_prompts
    assert described_prompts.isdisjoint(test_prompts)


def test_generic_explanations_have_low_specificity_and_fail_validation(corpus, endpoint):
    generic_reply = json.dumps(dict.fromkeys(["S1", "S2", "S3"], "Clear and helpful."))
    endpoint.script = lambda request: (
        make_chat_response(generic_reply)
        if "DESCRIPTION" in request.prompt
        else reply_accurately(request)
    )

    report = explain(corpus, explainer="openai:j", batches=2)

    assert report.llm_explanations.per_source["gpt-x"].specificity == pytest.approx([0.5] * 2)
    assert "not shown to beat chance" in get_document_text(report)


def test_endpoint_judge_receives_separate_images(endpoint):
    endpoint.script = lambda _: make_chat_response('{"ranking": [3, 1, 2]}')

    report = explain(make_image_corpus(prompts=range(4)), judge="openai:j", samples=2)

    assert report.detail_ranking.ranking_count == 2
    assert [part["type"] for part in endpoint.requests[0].prompt].count("image_url") == 3


def test_command_judge_receives_one_contact_sheet(tmp_path):
    script_path = tmp_path / "judge.py"
    script_path.write_text(
        "import sys; assert open(sys.argv[1], 'rb').read(4)[1:] == b'PNG'\n"
        "print('{\"ranking\": [3, 1, 2]}')"
    )
    judge = f"command:{sys.executable} {script_path} {{image}}"

    report = explain(make_image_corpus(prompts=range(4)), judge=judge, samples=2)

    assert report.detail_ranking.ranking_count == 2
