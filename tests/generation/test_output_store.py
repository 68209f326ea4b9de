"""Tests of resumption, locking and consistency checks in the output directory."""

import subprocess
import sys
import threading

import pytest

import modeltell
from modeltell import ModeltellError
from modeltell.generation.generate import generate
from tests.helpers.files import read_jsonl_rows, write_prompts
from tests.helpers.mock_endpoint import (
    make_chat_response,
    make_error_response,
    make_image_response,
)
from tests.helpers.synthetic_corpora import encode_png, make_image

pytestmark = pytest.mark.usefixtures("endpoint")

TWO_MODELS = ["openai:a", "openai:b"]


def test_store_locks_directory_and_retains_rows_after_kill(endpoint, tmp_path, output_directory):
    sixth_request_received, process_killed = threading.Event(), threading.Event()

    def build_response(request):
        if len(endpoint.requests) == 6:
            sixth_request_received.set()
            process_killed.wait(120)
        return make_chat_response(request.prompt)

    endpoint.script = build_response
    prompts = write_prompts(tmp_path, 9)
    command = [
        "generate",
        prompts,
        "--model",
        "openai:a",
        "--concurrency",
        "1",
        "-o",
        output_directory,
    ]
    with subprocess.Popen([sys.executable, "-m", "modeltell", *command]) as process:
        try:
            assert sixth_request_received.wait(120)
            with pytest.raises(ModeltellError, match="another run"):
                generate(prompts, ["openai:a"], output_directory)
        finally:
            process.kill()
            process_killed.set()
    assert len(modeltell.read_corpus(output_directory)) == 5
    assert generate(prompts, ["openai:a"], output_directory)[0].call_count == 4
    assert (
        len({row["text"] for row in read_jsonl_rows(output_directory)})
        == len(read_jsonl_rows(output_directory))
        == 9
    )


@pytest.mark.parametrize(("removed_byte_count", "repeated_call_count"), [(1, 0), (30, 1)])
def test_store_repairs_truncated_last_line(
    tmp_path, output_directory, removed_byte_count, repeated_call_count
):
    generate(write_prompts(tmp_path, 4), ["openai:a"], output_directory)
    (output_directory / "corpus.jsonl").write_bytes(
        (output_directory / "corpus.jsonl").read_bytes()[:-removed_byte_count]
    )
    assert (
        sum(not sample.problem for sample in modeltell.read_corpus(output_directory))
        == 4 - repeated_call_count
    )
    assert (
        generate(write_prompts(tmp_path, 5), ["openai:a"], output_directory)[0].call_count
        == repeated_call_count + 1
    )
    assert len(read_jsonl_rows(output_directory)) == 5


def test_store_records_rejected_replies_and_repeats_them_only_on_request(
    endpoint, tmp_path, output_directory
):
    responses = {
        "ok": make_chat_response("Here it is."),
        "refused": make_chat_response("I cannot assist with that."),
        "empty": make_chat_response(None),
        "cut-off": make_chat_response("Here it", "length"),
        "failed": make_error_response(400),
    }
    endpoint.script = lambda request: responses[request.prompt]
    prompts = write_prompts(tmp_path, list(responses))
    assert generate(prompts, ["openai:a"], output_directory)[0].status_counts == dict.fromkeys(
        responses, 1
    )
    assert [sample.text for sample in modeltell.read_corpus(output_directory)] == ["Here it is."]
    assert all(
        row["status"] == row["prompt"]
        for row in read_jsonl_rows(output_directory, "rejected.jsonl")
    )
    assert generate(prompts, ["openai:a"], output_directory)[0].call_count == 1
    assert generate(prompts, ["openai:a"], output_directory, retry_rejected=True)[0].call_count == 4


@pytest.mark.parametrize(
    ("models", "changed_options", "message"),
    [
        (["openai:a"], {"settings": {"temperature": 0}}, "a was run with settings"),
        (["a=openai:other"], {}, "a was run with model"),
        (["openai:b"], {"job": "image"}, "was made with job"),
        (["openai:b"], {"instruction": "In French:"}, "was made with instructions"),
    ],
)
def test_store_rejects_changed_configuration(
    endpoint, tmp_path, output_directory, models, changed_options, message
):
    prompts = write_prompts(tmp_path, 2)
    generate(prompts, ["openai:a"], output_directory)
    with pytest.raises(ModeltellError, match=message):
        generate(prompts, models, output_directory, **changed_options)
    assert len(endpoint.requests) == 2


def test_store_accepts_changed_settings_of_model_without_samples(
    endpoint, tmp_path, output_directory
):
    endpoint.script = lambda request: make_chat_response(
        "Hm", "length" if request.body["max_tokens"] < 9 else "stop"
    )
    for max_tokens in (1, 99):
        generate(
            write_prompts(tmp_path, 2),
            ["openai:a"],
            output_directory,
            settings={"max_tokens": max_tokens},
        )
    assert len(read_jsonl_rows(output_directory)) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("corpus.jsonl", '{"text": "mine"}', "contains other data"),
        ("run.json", '{"format": 2}', "upgrade modeltell"),
        ("run.json", "[]", "not a manifest"),
    ],
)
def test_store_leaves_unrelated_directory_unchanged(
    tmp_path, output_directory, name, content, message
):
    output_directory.mkdir()
    (output_directory / name).write_text(content)
    with pytest.raises(ModeltellError, match=message):
        generate(write_prompts(tmp_path, 1), TWO_MODELS, output_directory)
    assert [path.read_text() for path in output_directory.iterdir()] == [content]


def test_store_confines_images_to_directory_for_any_source_name(
    endpoint, tmp_path, output_directory
):
    endpoint.script = lambda request: make_image_response(
        encode_png(make_image("a", 1, request.body["seed"]))
    )
    sources = ["../../up", f"{tmp_path}/absolute", "..", "A/b", "a b", "模型" * 200]
    models = [f"{source}=openai:m" for source in sources]
    generate(write_prompts(tmp_path, 1), models, output_directory, job="image", n=2, seed=5)
    corpus = modeltell.read_corpus(output_directory)
    assert corpus.source_counts == dict.fromkeys(sources, 2)
    assert all(
        sample.content.resolve().parent.parent == output_directory / "images" for sample in corpus
    )
    assert len({sample.content.parent for sample in corpus}) == len(sources)
    assert {(row["seed"], row["seeded"]) for row in read_jsonl_rows(output_directory)} == {
        (5, True),
        (6, True),
    }
