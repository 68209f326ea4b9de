"""Tests of `transform` with rewrites by a model."""

import pytest

from modeltell import Corpus, ModeltellError, Sample
from modeltell.generation.recipes import KEYWORDS_INSTRUCTION, PARAPHRASE_INSTRUCTIONS
from modeltell.generation.rewrites import transform
from tests.helpers.mock_endpoint import make_chat_response, make_error_response

pytestmark = pytest.mark.usefixtures("endpoint")


@pytest.fixture
def rewrite_endpoint(endpoint, tmp_path, monkeypatch):
    """An endpoint that returns the input text in upper case, with an empty rewrite cache."""
    monkeypatch.setenv("MODELTELL_CACHE", str(tmp_path))
    endpoint.script = lambda request: make_chat_response(request.prompt.split("\n\n")[-1].upper())
    return endpoint


def transform_texts(chain, *texts):
    """Return each text after the transform chain, or its problem if it has one."""
    samples = [Sample(str(index), text, f"s{index}") for index, text in enumerate(texts)]
    corpus = Corpus("text", tuple(samples))
    return [sample.problem or sample.text for sample in transform(corpus, chain)]


def test_keywords_transform_works_without_model():
    text = "The image shows **two dark-blue cars** at the top.\n- A café; the café's open!"
    assert transform_texts("keywords", text) == ["two dark-blue cars, top, café, café's open"]
    assert transform_texts("keywords:2+truncate:20", text, "of the") == ["two dark-blue cars, ", ""]


def test_rewrite_sends_each_distinct_text_once(rewrite_endpoint):
    assert transform_texts("paraphrase:openai:m", "one {text}", "two", "two") == [
        "ONE {TEXT}",
        "TWO",
        "TWO",
    ]
    assert transform_texts("flatten+paraphrase:openai:m+truncate:3", "two", "three") == [
        "TWO",
        "THR",
    ]
    assert len(rewrite_endpoint.requests) == 3
    assert all(
        request.prompt.startswith(PARAPHRASE_INSTRUCTIONS["reword"])
        for request in rewrite_endpoint.requests
    )


def test_rewrite_cache_is_separate_per_model_and_instruction(rewrite_endpoint):
    for chain in ("paraphrase:openai:m", "paraphrase-neutral:openai:m", "keywords:openai:c++"):
        transform_texts(chain, "one")
    assert [request.body["model"] for request in rewrite_endpoint.requests] == ["m", "m", "c++"]
    assert rewrite_endpoint.requests[1].prompt.startswith(PARAPHRASE_INSTRUCTIONS["neutral"])
    assert rewrite_endpoint.requests[2].prompt.startswith(KEYWORDS_INSTRUCTION)


def test_rewrite_counts_unusable_replies_and_repeats_only_failures(rewrite_endpoint, caplog):
    responses = {
        "a": make_chat_response("I cannot help with that."),
        "b": make_chat_response("x", "length"),
        "c": make_error_response(400),
    }
    rewrite_endpoint.script = lambda request: responses.get(
        request.prompt[-1], make_chat_response("fine")
    )
    problems = [f"paraphrase by m: {status}" for status in ("refused", "cut-off", "failed")]
    assert transform_texts("paraphrase:openai:m", *"abcd") == [*problems, "fine"]
    assert "3 texts of 4" in caplog.text and "1 refused, 1 cut-off, 1 failed" in caplog.text
    responses.clear()
    assert transform_texts("paraphrase:openai:m", *"abcd") == [*problems[:2], "fine", "fine"]
    assert len(rewrite_endpoint.requests) == 5


def test_rewrite_raises_on_fatal_call_error(rewrite_endpoint):
    rewrite_endpoint.script = lambda _: make_error_response(401)
    with pytest.raises(ModeltellError, match="cached for a rerun"):
        transform_texts("paraphrase:openai:m", "one")


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("paraphrase", "needs a model"),
        ("paraphrase:gpt", "write KIND:NAME"),
        ("paraphrase-wild:openai:m", "no rewrite"),
        ("paraphrase:openai:m+truncate:x", "the amount is a number"),
    ],
)
def test_transform_rejects_invalid_chain_before_any_call(rewrite_endpoint, chain, message):
    with pytest.raises(ModeltellError, match=message):
        transform_texts(chain, "one")
    assert not rewrite_endpoint.requests
