"""Tests of `generate`: its output, call counting and input validation."""

import json
import re

import pytest

import modeltell
from modeltell import ModeltellError
from modeltell.generation.generate import generate
from modeltell.messages import format_with_flags
from tests.helpers.files import read_jsonl_rows, write_prompts
from tests.helpers.mock_endpoint import (
    make_chat_response,
)
from tests.helpers.synthetic_corpora import make_text

pytestmark = pytest.mark.usefixtures("endpoint")

TWO_MODELS = ["openai:a", "openai:b"]


def test_generate_command_writes_corpus_that_fit_reads(
    endpoint, run_cli, tmp_path, output_directory
):
    endpoint.script = lambda request: make_chat_response(
        make_text(request.body["model"], request.prompt)
    )
    prompts = write_prompts(tmp_path, 20)
    models = ["--model", "openai:a", "--model", "openai:b"]
    result = run_cli(
        "generate",
        prompts,
        *models,
        "--system",
        "Be brief.",
        "--set",
        "top_p=0.5",
        "-o",
        output_directory,
    )
    assert (result.returncode, result.stdout) == (
        0,
        "a: 20 calls; 20 usable\nb: 20 calls; 20 usable\n",
    )
    attributor = modeltell.fit(output_directory)
    assert attributor.references == {"a": 20, "b": 20}
    assert json.loads(attributor.settings["a"]) == {"system": "Be brief.", "top_p": 0.5}


def test_dry_run_counts_missing_calls_without_side_effects(
    endpoint, run_cli, tmp_path, output_directory
):
    prompts = write_prompts(tmp_path, 5)
    result = run_cli(
        "generate", prompts, "--model", "openai:a", "-n", 3, "-o", output_directory, "--dry-run"
    )
    assert "15 calls to make" in result.stdout
    assert not output_directory.exists() and not endpoint.requests
    generate(prompts, ["openai:a"], output_directory)
    assert [
        summary.call_count
        for summary in generate(prompts, TWO_MODELS, output_directory, n=3, dry_run=True)
    ] == [10, 15]


def test_max_calls_is_shared_and_rerun_makes_remaining_calls(endpoint, tmp_path, output_directory):
    prompts = write_prompts(tmp_path, 10)
    assert [
        summary.call_count
        for summary in generate(prompts, TWO_MODELS, output_directory, max_calls=6)
    ] == [3, 3]
    assert len(endpoint.requests) == 6
    reordered_prompts = ["new", "new", *(f"prompt {n}" for n in reversed(range(10)))]
    generate(write_prompts(tmp_path, reordered_prompts), TWO_MODELS, output_directory)
    assert (
        len(endpoint.requests)
        == len({row["id"] for row in read_jsonl_rows(output_directory)})
        == 22
    )


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("p.csv", "a,b\n1,2", {}, "p.csv: no column named prompt"),
        ("p.csv", "id,prompt\n1,a\n2,", {}, "p.csv: row 2: the prompt is empty"),
        ("p.txt", "\n\n", {}, "contains no prompts"),
        ("p.txt", "a", {"job": "dance"}, "--job must be one of .*, got 'dance'"),
        ("p.txt", "a", {"recipe": "faker-images"}, "line 1: no value for {title}"),
        ("p.txt", "a", {"job": "review"}, "--example FILE"),
        ("p.csv", "id,path\n7,missing.png", {"job": "caption"}, "sample 7: .*correct its path"),
    ],
)
def test_generate_rejects_invalid_input_before_any_call(
    endpoint, tmp_path, output_directory, name, content, options, message
):
    (tmp_path / name).write_text(content)
    with pytest.raises(ModeltellError) as error_info:
        generate(tmp_path / name, TWO_MODELS, output_directory, **options)
    assert re.search(message, format_with_flags(str(error_info.value)))
    assert not endpoint.requests and not output_directory.exists()
