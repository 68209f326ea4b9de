"""Tests of exit statuses and messages on unreadable inputs, write failures and missing weights."""

import json
import os
import subprocess
import sys

import pytest

from tests.helpers.files import encode_jsonl, write_file, write_file_tree
from tests.helpers.synthetic_corpora import (
    encode_png,
    make_image,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)

resource = pytest.importorskip("resource")  # It is available only on POSIX systems.

ALPHA_TEXT = make_text("alpha", 900)
CP1252_BYTES = "Café".encode("cp1252")
SIGPIPE_EXIT_STATUS = 141


def make_file_size_limiter(max_bytes):
    """Return a `preexec_fn` that makes larger writes fail, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def identify_stdin(tell_path, output_format, stdin_text, stdout, **run_options):
    """Run `identify` on standard input with `stdout` redirected, and capture standard error."""
    arguments = ["identify", tell_path, "-", "--format", output_format]
    return subprocess.run(
        [sys.executable, "-m", "modeltell", *arguments],
        input=stdin_text.encode(),
        stdout=stdout,
        stderr=subprocess.PIPE,
        **run_options,
    )


def test_identify_exits_1_if_some_inputs_are_unreadable(run_cli, text_tell_path, tmp_path):
    valid_path = write_file(tmp_path, os.fsdecode(b"\xff.txt"), ALPHA_TEXT)
    write_file_tree(tmp_path, {"cp1252.txt": CP1252_BYTES, "a.csv": "id,text\nempty,\n,\n"})
    inputs = ["missing.txt", valid_path, "cp1252.txt", "a.csv"]

    process = run_cli("identify", text_tell_path, *inputs, "--format", "jsonl", cwd=tmp_path)

    verdicts = [json.loads(line)["verdict"] for line in process.stdout.splitlines()]
    assert (process.returncode, verdicts) == (1, ["error", "match", "error", "unknown"])
    assert process.stderr == "a.csv: skipped 1 row with only blank cells\n"


def test_identify_exits_2_if_only_input_is_unreadable(run_cli, text_tell_path, tmp_path):
    write_file(tmp_path, "cp1252.txt", CP1252_BYTES)
    process = run_cli("identify", text_tell_path, "cp1252.txt", cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr == (
        "error: cp1252.txt: not UTF-8 text; save it as UTF-8, or name its encoding, "
        "as in --encoding cp1252 or --encoding utf-16\n"
    )


@pytest.mark.parametrize("command", [["fit", "-o", "a.tell"], ["evaluate", "--folds", "1"]])
def test_command_lists_skipped_samples(run_cli, tmp_path, command):
    corpus = make_text_corpus(prompts=range(20))
    records = [{"body": sample.text, "by": sample.source} for sample in corpus]
    write_file(tmp_path, "a.jsonl", encode_jsonl([*records, {"body": "", "by": "beta"}]) + '{"bo')
    column_options = ["--column", "text=body", "--column", "source=by"]

    process = run_cli(*command, "a.jsonl", *column_options, cwd=tmp_path)

    assert process.returncode == 1
    assert "left out 81: blank\nleft out 82: a.jsonl: line 82: not valid JSON" in process.stderr


def test_fit_preserves_existing_file_on_write_failure(run_cli, tmp_path):
    table_path = write_corpus_csv(make_text_corpus(prompts=range(10)), tmp_path / "a.csv")
    tell_path = write_file(tmp_path, "a.tell", b"old")

    process = run_cli(
        "fit", table_path, "-o", "a.tell", cwd=tmp_path, preexec_fn=make_file_size_limiter(1000)
    )

    assert (process.returncode, process.stderr) == (2, "error: a.tell: File too large\n")
    assert tell_path.read_bytes() == b"old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.tell"]


@pytest.mark.parametrize(("output_format", "row_count"), [("table", 1), ("jsonl", 1), ("csv", 500)])
def test_identify_exits_silently_on_closed_pipe(text_tell_path, output_format, row_count):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    jsonl = encode_jsonl([{"text": ALPHA_TEXT}] * row_count)
    process = identify_stdin(text_tell_path, output_format, jsonl, stdout=write_descriptor)
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (SIGPIPE_EXIT_STATUS, b"")


def test_identify_reports_stdout_write_failure_in_one_line(text_tell_path, tmp_path):
    with (tmp_path / "output.jsonl").open("wb") as output_file:
        process = identify_stdin(
            text_tell_path,
            "jsonl",
            ALPHA_TEXT,
            stdout=output_file,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            preexec_fn=make_file_size_limiter(10),
        )
    assert (process.returncode, process.stderr) == (2, b"error: cannot continue: File too large\n")


def test_identify_names_missing_weights_when_offline(run_cli, image_tell_path, tmp_path):
    image_path = write_file(tmp_path, "a.png", encode_png(make_image("alpha", 900)))
    cache_variables = ["HF_HOME", "HF_HUB_CACHE", "MODELTELL_CACHE"]
    empty_caches = dict.fromkeys(cache_variables, str(tmp_path / "empty-cache"))
    environment = os.environ | empty_caches | {"HF_HUB_OFFLINE": "1"}

    process = run_cli("identify", image_tell_path, image_path, env=environment)

    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "model.safetensors" in process.stderr
    assert "as the encoder" in process.stderr
