"""Corpora that a released version generated must resume without a single call.

A call ID hashes the instruction, the model's identity, the task and the input's content.
`scripts/record_golden_corpora.py` records the cases.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import modeltell

DATA_DIRECTORY = Path(__file__).parent / "data" / "generated_corpora"
CASE_NAMES = sorted(path.stem for path in (DATA_DIRECTORY / "cases").glob("*.json"))
# These call hf: or diffusers: models, so only resumption can be tested without their weights.
LOCAL_CASE_NAMES = [name for name in CASE_NAMES if name.startswith("local-")]
REWRITE_NAMES = ["paraphrase", "paraphrase-restructure", "paraphrase-neutral", "keywords"]


class MockEndpointHandler(BaseHTTPRequestHandler):
    """Replies with a hash of the request, so that a changed request changes the corpus."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.request_count += 1
        if self.path.endswith("/images/edits"):
            fields = re.findall(rb'; name="(\w+)"\r\n\r\n(.*?)\r\n--', body, re.DOTALL)
            request = {name.decode(): value.decode() for name, value in fields}
        else:  # PNG bytes depend on the zlib version, so they are not hashed.
            request = json.loads(re.sub(rb"data:image/[^\"]+", b"image", body))
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]
        is_empty = request["model"] == "mostly-empty" and not digest.startswith("0")
        if self.path.endswith("/chat/completions"):
            message = {"content": "" if is_empty else f"Reply to request {digest}."}
            response = {"model": "mock", "choices": [{"message": message, "finish_reason": "stop"}]}
        else:
            # Decoders ignore the bytes after a PNG's last chunk.
            image = (DATA_DIRECTORY / "inputs" / "reply.png").read_bytes() + digest.encode()
            response = {
                "data": [] if is_empty else [{"b64_json": base64.b64encode(image).decode()}]
            }
        content = json.dumps(response).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def use_mock_providers(working_directory):
    """Route `openai:` models to a loopback server, and `command:python` to this interpreter."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockEndpointHandler)
    server.request_count = 0
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.chdir(working_directory)
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0123456789")
            monkeypatch.setenv("MODELTELL_CACHE", str(working_directory / "cache"))
            monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
            yield server
    finally:
        server.shutdown()
        server.server_close()


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_arguments(case_name):
    return json.loads((DATA_DIRECTORY / "cases" / f"{case_name}.json").read_bytes())


def rewrite_texts(rewrite_name):
    corpus = modeltell.read_corpus("inputs/texts.csv")
    return [sample.text for sample in modeltell.transform(corpus, f"{rewrite_name}:openai:editor")]


@pytest.fixture
def mock_endpoint(tmp_path):
    """The server, with a copy of the recorded data as the working directory."""
    shutil.copytree(DATA_DIRECTORY, tmp_path, dirs_exist_ok=True)
    with use_mock_providers(tmp_path) as server:
        yield server


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_recorded_corpus_resumes_without_calls(case_name, mock_endpoint):
    arguments = read_arguments(case_name)
    output_directory = Path(arguments["output"])

    # The dry run comes first, so that a changed call ID cannot start a model download.
    assert sum(result.call_count for result in modeltell.generate(**arguments, dry_run=True)) == 0
    modeltell.generate(**arguments)

    assert mock_endpoint.request_count == 0
    assert read_files(output_directory) == read_files(DATA_DIRECTORY / output_directory)


@pytest.mark.parametrize("case_name", sorted(set(CASE_NAMES) - set(LOCAL_CASE_NAMES)))
def test_new_run_reproduces_recorded_corpus(case_name, mock_endpoint):
    """A job's default instruction is not part of the call ID, so only this test covers it."""
    arguments = read_arguments(case_name)
    output_directory = Path(arguments["output"])
    shutil.rmtree(output_directory)

    modeltell.generate(**arguments)

    actual, expected = read_files(output_directory), read_files(DATA_DIRECTORY / output_directory)
    for files in (actual, expected):  # Rejected rows are in order of arrival.
        files["rejected.jsonl"] = sorted(files["rejected.jsonl"].splitlines())
    assert actual == expected


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_read_corpus_returns_every_recorded_row(case_name):
    directory = DATA_DIRECTORY / read_arguments(case_name)["output"]
    rows = read_rows(directory / "corpus.jsonl")

    corpus = modeltell.read_corpus(directory)

    assert rows
    for sample, row in zip(corpus, rows, strict=True):
        assert (sample.id, sample.source) == (row["id"], row["source"])
        assert sample.prompt == row["prompt"]
        assert sample.content == (row["text"] if "text" in row else directory / row["path"])


@pytest.mark.parametrize("rewrite_name", REWRITE_NAMES)
def test_cached_rewrites_are_reused_without_calls(rewrite_name, mock_endpoint):
    expected = json.loads((DATA_DIRECTORY / "rewrites" / f"{rewrite_name}.json").read_bytes())

    assert rewrite_texts(rewrite_name) == expected
    assert mock_endpoint.request_count == 0
    assert read_files(Path("cache/rewrites")) == read_files(DATA_DIRECTORY / "cache" / "rewrites")
