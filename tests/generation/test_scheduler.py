"""Tests of concurrency, interrupts and failure isolation during generation."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from modeltell.generation.generate import generate
from modeltell.messages import format_with_flags
from tests.helpers.files import read_jsonl_rows, write_prompts
from tests.helpers.mock_endpoint import (
    FAKE_API_KEY,
    make_chat_response,
    make_error_response,
)

pytestmark = pytest.mark.usefixtures("endpoint")

TWO_MODELS = ["openai:a", "openai:b"]


def test_scheduler_reaches_but_never_exceeds_concurrency(endpoint, tmp_path, output_directory):
    barrier = threading.Barrier(4, timeout=60)
    active_requests, active_counts = set(), []

    def build_response(request):
        active_requests.add(id(request))
        barrier.wait()
        active_counts.append(len(active_requests))
        active_requests.remove(id(request))
        return make_chat_response("fine")

    endpoint.script = build_response
    generate(write_prompts(tmp_path, 8), TWO_MODELS, output_directory, concurrency=4)
    assert (max(active_counts), len(read_jsonl_rows(output_directory))) == (4, 16)


def test_scheduler_saves_running_calls_on_interrupt(endpoint, tmp_path, output_directory):
    def build_response(request):
        if len(endpoint.requests) == 2:
            process.send_signal(signal.SIGINT)
        return make_chat_response(request.prompt)

    endpoint.script = build_response
    command = [
        "generate",
        write_prompts(tmp_path, 500),
        "--model",
        "openai:a",
        "-o",
        output_directory,
    ]
    process = subprocess.Popen([sys.executable, "-m", "modeltell", *command, "--concurrency=1"])
    assert process.wait(120) != 0
    assert 2 <= len(read_jsonl_rows(output_directory)) == len(endpoint.requests) < 500


def test_scheduler_stops_only_failing_models_and_leaks_no_key(
    endpoint, run_cli, tmp_path, output_directory
):
    responses = {
        "a": make_chat_response(f"Your key is {FAKE_API_KEY}"),
        "b": make_error_response(401, FAKE_API_KEY),
        "c": make_error_response(400, FAKE_API_KEY),
    }
    endpoint.script = lambda request: responses[request.body["model"]]
    specs = ["openai:a", "openai:b", "openai:c", f"command:no-such-program --key {FAKE_API_KEY}"]
    options = [f"--model={spec}" for spec in specs]
    result = run_cli(
        "generate", write_prompts(tmp_path, 30), *options, "--concurrency=1", "-o", output_directory
    )
    assert result.returncode == 1 and result.stderr.count("stopped: ") == 3
    assert Counter(request.body["model"] for request in endpoint.requests) == {
        "a": 30,
        "b": 1,
        "c": 8,
    }
    stored_text = "".join(path.read_text() for path in output_directory.iterdir())
    assert FAKE_API_KEY not in stored_text + result.stdout + result.stderr


def test_rerun_attempts_new_calls_before_failed_calls(endpoint, tmp_path, output_directory):
    endpoint.script = lambda request: (
        make_chat_response("fine") if request.prompt == "prompt 8" else make_error_response(400)
    )
    for expected_row_count in (0, 1):
        generate(write_prompts(tmp_path, 9), ["openai:a"], output_directory, concurrency=1)
        assert len(read_jsonl_rows(output_directory)) == expected_row_count


def test_last_error_is_redacted_and_retains_parameters(endpoint, tmp_path, output_directory):
    endpoint.script = lambda _: make_error_response(429, f"quota of\n{FAKE_API_KEY}")

    (summary,) = generate(write_prompts(tmp_path, 1), ["openai:a"], output_directory)

    expected = "127.0.0.1 returned HTTP 429: quota of [key]; rerun later, or lower --concurrency"
    assert summary.last_error == expected.replace("--", "")
    assert format_with_flags(summary.last_error) == expected
    assert [row["reply"] for row in read_jsonl_rows(output_directory, "rejected.jsonl")] == [
        expected
    ]


@pytest.mark.parametrize(
    ("contents", "expected_call_count"),
    [
        ([None] * 20, 3),
        (["<think>Hm, and"] * 20, 3),
        (["Done."] + [None] * 19, 9),
        (["Half a sen"] * 20, 20),
    ],
)
def test_model_stops_if_reasoning_uses_up_token_limit(
    endpoint, tmp_path, output_directory, contents, expected_call_count
):
    responses = (
        make_chat_response(text, "stop" if text == "Done." else "length") for text in contents
    )
    endpoint.script = lambda _: next(responses)
    (summary,) = generate(
        write_prompts(tmp_path, 20), ["openai:a"], output_directory, concurrency=1
    )
    assert summary.call_count == expected_call_count
    assert ("reasoning" in (summary.last_error or "")) == (expected_call_count < 20)
