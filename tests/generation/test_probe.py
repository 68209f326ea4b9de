"""Tests of `probe` and of `modeltell verify --model`."""

import json
from dataclasses import replace

import pytest

import modeltell
from modeltell import ModeltellError
from modeltell.attribution import sequential_verification
from modeltell.generation.generate import generate
from modeltell.generation.probe import probe
from tests.helpers.files import read_jsonl_rows
from tests.helpers.mock_endpoint import make_chat_response, make_error_response, make_image_response
from tests.helpers.synthetic_corpora import (
    encode_png,
    make_image,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)

pytestmark = pytest.mark.usefixtures("endpoint")

SETTINGS = {"system": "Be brief.", "temperature": 0.3}


def respond_in_model_style(request, seed=1):
    """Reply in the requested model's style, or in gamma's if there is no system prompt."""
    style = request.body["model"] if request.body["messages"][0]["role"] == "system" else "gamma"
    return make_chat_response(make_text(style, request.prompt, seed=seed))


def replace_settings(attributor, settings):
    return replace(attributor, state=replace(attributor.state, settings=settings))


@pytest.fixture
def attributor(text_attributor, endpoint):
    endpoint.script = respond_in_model_style
    return replace_settings(text_attributor, {"alpha": json.dumps(SETTINGS)})


def test_verify_command_decides_claim_against_generated_references(endpoint, run_cli, tmp_path):
    endpoint.script = lambda request: respond_in_model_style(request, seed=2)
    models = ["openai:alpha", "openai:beta", "openai:gamma"]
    generate(None, models, tmp_path / "references", settings=SETTINGS)
    modeltell.fit(tmp_path / "references").save(tmp_path / "a.tell")
    endpoint.requests.clear()
    endpoint.script = respond_in_model_style
    command = ("verify", tmp_path / "a.tell", "--claim", "alpha", "--format", "jsonl", "--model")
    true_claim_result, false_claim_result = (
        run_cli(*command, "openai:alpha"),
        run_cli(*command, "openai:beta"),
    )
    assert (true_claim_result.returncode, false_claim_result.returncode) == (0, 3)
    call_counts = [
        json.loads(result.stdout)["calls"] for result in (true_claim_result, false_claim_result)
    ]
    assert sum(call_counts) == len(endpoint.requests) and call_counts[1] <= 20
    assert {request.body["temperature"] for request in endpoint.requests} == {0.3}


def test_probe_uses_recorded_settings(attributor):
    assert probe(attributor, "alpha", "openai:alpha").verification.outcome == "consistent"
    result = probe(replace_settings(attributor, {}), "alpha", "openai:alpha")
    assert (result.verification.outcome, result.has_recorded_settings) == ("refuted", False)


@pytest.mark.parametrize(
    ("max_calls", "expected_counts"), [(200, [10, 20, 40, 80, 200]), (25, [10, 25])]
)
def test_undecided_probe_spends_all_calls_and_its_error_rate(
    attributor, endpoint, monkeypatch, max_calls, expected_counts
):
    monkeypatch.setattr(sequential_verification, "_is_settled", lambda _: False)
    endpoint.script = lambda request: respond_in_model_style(request, len(endpoint.requests))
    tests = probe(
        attributor, "alpha", "openai:alpha", max_calls=max_calls
    ).verification.interim_tests
    assert [test.call_count for test in tests] == expected_counts
    assert len(endpoint.requests) == max_calls
    assert sum(test.significance_level for test in tests) == pytest.approx(0.01)


def test_probe_asks_the_references_prompts_first(attributor, endpoint, tmp_path):
    prompts_path = tmp_path / "prompts.txt"
    prompts_path.write_text("\n".join(f"prompt {index}" for index in range(40, 240)))
    result = probe(attributor, "alpha", "openai:alpha", prompts=prompts_path, max_calls=20)
    assert {request.prompt for request in endpoint.requests} == {
        f"prompt {index}" for index in range(40, 60)
    }
    assert result.verification.paired_test.prompt_count == 20


def test_probe_reports_model_field_cached_replies_and_reasoning(attributor, endpoint):
    text = make_text("alpha", "cached")
    endpoint.script = lambda _: make_chat_response(f"<think>Hmm.</think>{text}")
    verification = probe(attributor, "alpha", "openai:alpha", max_calls=12).verification
    protocol = verification.protocol
    assert (verification.outcome, protocol.other_models) == ("inconclusive", {"served-1": 12})
    assert (protocol.repeated_count, protocol.reasoning_count) == (11, 12)


def test_probe_stops_if_no_test_can_apply():
    attributor = modeltell.fit(make_text_corpus(["alpha"], range(12)))
    result = probe(attributor, "alpha", "openai:alpha")
    assert (result.verification.outcome, result.call_count) == ("inconclusive", 10)


def test_probe_replaces_refusals_and_excludes_them_from_verification(
    attributor, endpoint, tmp_path
):
    refusal = make_chat_response("I can't help with that.")
    endpoint.script = lambda request: (
        refusal if len(request.prompt) % 2 else respond_in_model_style(request)
    )
    result = probe(attributor, "alpha", "openai:alpha", output=tmp_path / "replies")
    assert (
        result.verification.attribution.samples == len(read_jsonl_rows(tmp_path / "replies")) == 40
    )
    assert result.call_count == 40 + result.status_counts["refused"]
    with pytest.raises(ModeltellError, match="earlier replies"):
        probe(attributor, "alpha", "openai:alpha", output=tmp_path / "replies")
    endpoint.script = lambda _: refusal
    result = probe(attributor, "alpha", "openai:alpha", max_calls=15)
    assert (result.verification.outcome, result.call_count) == ("inconclusive", 15)


def test_probe_supports_image_endpoint(image_attributor, endpoint):
    endpoint.script = lambda request: make_image_response(
        encode_png(make_image("beta", request.prompt))
    )
    result = probe(image_attributor, "alpha", "openai:m", max_calls=20)
    assert result.verification.outcome == "refuted"


def test_probe_raises_on_invalid_arguments_and_failed_calls(attributor, endpoint):
    with pytest.raises(ModeltellError, match=r"claim must be one of .*, got 'omega'"):
        probe(attributor, "omega", "openai:m")
    with pytest.raises(ModeltellError, match="set by modeltell"):
        probe(replace_settings(attributor, {"alpha": '{"model": "dear"}'}), "alpha", "openai:m")
    assert not endpoint.requests
    endpoint.script = lambda _: make_error_response(401)
    with pytest.raises(ModeltellError, match="check the key"):
        probe(attributor, "alpha", "openai:m")


def test_verify_command_requires_either_samples_or_model(run_cli, text_tell_path, tmp_path):
    table_path = write_corpus_csv(make_text_corpus(["beta"], range(100, 125)), tmp_path / "t.csv")
    table_path.write_text(table_path.read_text().replace("text", "body", 1))
    command = ("verify", text_tell_path, "--claim", "beta")
    assert run_cli(*command, table_path, "--column", "text=body").stdout.startswith("consistent")
    assert run_cli(*command).returncode == 2
    assert run_cli(*command, table_path, "--model", "openai:m").returncode == 2
