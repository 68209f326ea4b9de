"""Tests of the `openai:` provider against a mock endpoint."""

import base64
import io
import random
from dataclasses import replace

import pytest
from PIL import ExifTags, Image

from modeltell import ModeltellError
from modeltell.providers.base import CallError
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import parse_model_spec
from tests.helpers.mock_endpoint import (
    FAKE_API_KEY,
    make_chat_response,
    make_error_response,
    make_image_response,
)
from tests.helpers.synthetic_corpora import encode_png, make_image

pytestmark = pytest.mark.usefixtures("endpoint")

IMAGE_BYTES = encode_png(make_image("alpha", 1))


def test_chat_request_includes_key_and_settings_but_no_seed(endpoint):
    reply = connect("openai:m:8b").ask("hi", seed=3, settings={"system": "s", "max_tokens": 9})
    (request,) = endpoint.requests
    assert (reply.text, reply.served_by, reply.is_seeded) == ("m:8b on hi", "served-1", False)
    assert request.headers["Authorization"] == f"Bearer {FAKE_API_KEY}"
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": "hi"}]
    assert request.body == {"model": "m:8b", "max_tokens": 9, "messages": messages}


def test_input_image_is_sent_upright_without_metadata(endpoint, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotated by 90 degrees.
    exif[ExifTags.Base.Make] = "my camera"
    make_image("a", 1).resize((40, 20)).save(tmp_path / "a.jpg", exif=exif)
    connect("openai:m").ask("what?", [tmp_path / "a.jpg"])
    sent_image = base64.b64decode(endpoint.requests[0].prompt[1]["image_url"]["url"].split(",")[1])
    assert Image.open(io.BytesIO(sent_image)).size == (20, 40)
    assert b"my camera" not in sent_image


def test_openai_host_receives_max_completion_tokens_and_requires_key(endpoint, monkeypatch):
    monkeypatch.setattr("modeltell.providers.openai_endpoint.OPENAI_HOST", "127.0.0.1")
    connect("openai:m").ask("hi", settings={"max_tokens": 9})
    body = endpoint.requests[0].body
    assert body["max_completion_tokens"] == 9 and "max_tokens" not in body
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(ModeltellError, match="set OPENAI_API_KEY"):
        connect("openai:m")


def test_large_input_image_is_sent_as_downscaled_jpeg(endpoint):
    noise_image = Image.frombytes("RGB", (2400, 600), random.Random(0).randbytes(2400 * 600 * 3))
    connect("openai:m").ask("what?", [noise_image])
    url = endpoint.requests[0].prompt[1]["image_url"]["url"]
    assert url.startswith("data:image/jpeg") and len(url) < 5_000_000


def test_image_is_returned_by_generation_edit_and_chat_routes(endpoint):
    image_part = {
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(IMAGE_BYTES).decode()}"}
    }
    endpoint.script = lambda request: (
        make_chat_response("", images=[image_part])
        if "chat" in request.path
        else make_image_response(IMAGE_BYTES)
    )
    ask = connect("openai:gpt-image-x").ask
    replies = [
        ask("a", output="image", settings={"size": "64x64"}),
        ask("a", [IMAGE_BYTES, IMAGE_BYTES], output="image", settings={"quality": "low"}),
        ask("a", output="image", settings={"modalities": ["image", "text"]}),
    ]
    assert [(reply.status, reply.image) for reply in replies] == [("ok", IMAGE_BYTES)] * 3
    generation_request, edit_request, _ = endpoint.requests
    assert generation_request.body == {"model": "gpt-image-x", "prompt": "a", "size": "64x64"}
    assert edit_request.path == "/v1/images/edits"
    assert edit_request.raw.count(b"\x89PNG") == 2 and b'name="quality"' in edit_request.raw


@pytest.mark.parametrize(
    ("response", "output", "status"),
    [
        (make_chat_response(None, refusal="No."), "text", "refused"),
        (make_chat_response("", "content_filter"), "text", "refused"),
        (make_chat_response("I’m sorry, but I can’t help with that."), "text", "refused"),
        (make_chat_response("Half a sen", "content_filter: RECITATION"), "text", "refused"),
        (make_chat_response("Half a sen", "MAX_TOKENS"), "text", "cut-off"),
        (make_chat_response("Done.", "eos"), "text", "ok"),
        (make_chat_response("Done.", None), "text", "ok"),
        ((403, {"error": {"code": 403, "metadata": {"reasons": ["x"]}}}, {}), "text", "refused"),
        (make_chat_response(" \n"), "text", "empty"),
        (make_chat_response("Half a sen", "length"), "text", "cut-off"),
        (
            make_chat_response([{"type": "thinking"}, {"type": "text", "text": "Yes \ud83d"}]),
            "text",
            "ok",
        ),
        (make_error_response(400, code="moderation_blocked"), "image", "refused"),
        (make_image_response(encode_png(Image.new("RGB", (64, 64)))), "image", "blanked"),
        ((200, {"data": []}, {}), "image", "empty"),
    ],
)
def test_ask_classifies_reply_status(endpoint, response, output, status):
    endpoint.script = lambda _: response
    assert connect("openai:m").ask("a", output=output).status == status


def test_retry_honors_retry_after_header(endpoint, sleep_durations):
    responses = iter(
        [
            make_error_response(429, retry_after="37"),
            make_error_response(503, retry_after="11"),
            make_chat_response("at last"),
        ]
    )
    endpoint.script = lambda _: next(responses)
    assert connect("openai:m").ask("a").text == "at last"
    assert sum(sleep_durations) == pytest.approx(48, abs=0.5)


@pytest.mark.parametrize(
    ("response", "request_count", "is_fatal", "message"),
    [
        (
            make_error_response(401, f"bad key {FAKE_API_KEY}"),
            1,
            True,
            r"bad key \[key\]; check the key",
        ),
        (make_error_response(429, retry_after="86400"), 1, True, "rerun later"),
        (make_error_response(500), 5, False, "returned HTTP 500"),
        (make_error_response(400, "too long"), 1, False, "too long"),
        ((200, {"error": {"message": "upstream down"}}, {}), 1, False, "upstream down"),
        (make_error_response(429, code="insufficient_quota"), 1, True, "add credit"),
        ((503, {}, {"x-should-retry": "false"}), 1, False, "returned HTTP 503"),
        ((200, {"error": {"code": 402, "message": "no credit"}}, {}), 1, True, "add credit"),
        (make_image_response(b"<html>"), 1, False, "not an image"),
    ],
)
def test_call_error_reports_cause_and_fatality(
    endpoint, response, request_count, is_fatal, message
):
    endpoint.script = lambda _: response
    with pytest.raises(CallError, match=message) as error_info:
        connect("openai:m").ask("a", output="image")
    assert (len(endpoint.requests), error_info.value.fatal) == (request_count, is_fatal)


def test_custom_base_url_receives_only_key_from_key_env(endpoint, monkeypatch):
    monkeypatch.setenv("OTHER", "other-key")
    monkeypatch.setenv("OPENAI_ORG_ID", FAKE_API_KEY)
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", f"X-Api-Key: {FAKE_API_KEY}\nauthorization: {FAKE_API_KEY}"
    )
    model = replace(parse_model_spec("openai:m"), base_url=endpoint.url)
    connect(model).ask("a")
    connect(replace(model, key_env="OTHER")).ask("a")
    assert not any(FAKE_API_KEY in str(request.headers) for request in endpoint.requests)
    assert endpoint.requests[1].headers["Authorization"] == "Bearer other-key"
    with pytest.raises(ModeltellError, match="set UNSET"):
        connect(replace(model, key_env="UNSET"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nParis.", ("ok", "Paris.", True)),
        ("Hm.\n</think>\nParis.", ("ok", "Paris.", True)),
        ("<think>Hm.</think>I can't help with that.", ("refused", "I can't help with that.", True)),
        ("<think>Hm, and", ("empty", "", True)),
        ("Paris.", ("ok", "Paris.", False)),
    ],
)
def test_inline_reasoning_is_removed_and_reported(endpoint, content, expected):
    endpoint.script = lambda _: make_chat_response(content)
    reply = connect("openai:m").ask("a")
    assert (reply.status, reply.text, reply.has_inline_reasoning) == expected


@pytest.mark.parametrize(
    ("prompt", "token_count", "fingerprint", "is_truncated"),
    [
        ("word " * 9000, 4096, None, True),
        ("word " * 3500, 4096, "fp_ollama", True),
        ("论文" * 9000, 2050, None, True),
        ("word " * 3500, 4096, None, False),
        ("word " * 3500, 4500, "fp_ollama", False),
        ("word " * 3500, 0, "fp_ollama", False),
        ("论文" * 900, 1000, None, False),
    ],
    ids=lambda value: str(value)[:9],
)
def test_truncated_prompt_fails_call(endpoint, prompt, token_count, fingerprint, is_truncated):
    status, body, headers = make_chat_response("A fine paper.")
    body |= {"usage": {"prompt_tokens": token_count}, "system_fingerprint": fingerprint}
    endpoint.script = lambda _: (status, body, headers)
    if is_truncated:
        with pytest.raises(CallError, match=f"truncated a prompt .* to {token_count:,} tokens"):
            connect("openai:m").ask(prompt)
    else:
        assert connect("openai:m").ask(prompt).status == "ok"


@pytest.mark.parametrize("input_images", [[], [IMAGE_BYTES]], ids=["generation", "edit"])
def test_rejected_response_format_is_not_sent_again(endpoint, input_images):
    endpoint.script = lambda request: (
        make_error_response(400, "Unknown parameter: 'response_format'.")
        if b"response_format" in request.raw
        else make_image_response(IMAGE_BYTES)
    )
    provider = connect("openai:my-deployment")
    images = [provider.ask("a", input_images, output="image").image for _ in range(2)]
    assert (images, len(endpoint.requests)) == ([IMAGE_BYTES] * 2, 3)
