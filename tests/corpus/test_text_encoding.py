"""Tests that the encoding of input files reaches every reader."""

import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from modeltell import ModeltellError, read_corpus, use_encoding
from modeltell.cli.main import app
from modeltell.corpus.loader import read_samples
from modeltell.generation.inputs import read_input_items
from modeltell.generation.jobs import JOBS
from modeltell.messages import format_with_flags
from tests.helpers.files import write_file

TEXT = "It’s a café"
CONTENT_BY_FILENAME = {
    "a.csv": f'"text",source\r\n{TEXT},m\r\n',
    "a.tsv": f"text\tsource\r\n{TEXT}\tm\r\n",
    "a.jsonl": f'{{"text": "{TEXT}", "source": "m"}}\n',
    "no-suffix": f'[{{"text": "{TEXT}", "source": "m"}}]',
    "m/a.txt": TEXT,
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("filename", CONTENT_BY_FILENAME)
def test_file_is_read_only_with_its_encoding(tmp_path, filename, encoding):
    path = write_file(tmp_path, filename, CONTENT_BY_FILENAME[filename].encode(encoding))
    location = tmp_path if filename.endswith(".txt") else path

    (sample,) = read_corpus(location, encoding=encoding)

    assert (sample.text, sample.source) == (TEXT, "m")
    with pytest.raises(ModeltellError) as exc_info:
        read_corpus(location)
    assert "--encoding cp1252" in format_with_flags(str(exc_info.value))


@pytest.mark.parametrize("content", [CONTENT_BY_FILENAME["a.tsv"], TEXT])
def test_standard_input_is_decoded(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode("utf-16"))))
    (sample,) = read_samples(Path("-"), "text", encoding="utf-16")
    assert sample.text == TEXT


def test_lazy_reader_retains_its_encoding_in_another_thread(tmp_path):
    path = write_file(tmp_path, "a.txt.gz", gzip.compress(TEXT.encode("cp1252")))
    samples = read_samples(path, "text", encoding="cp1252")
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(next, samples).result().text == TEXT
    assert next(read_samples(path, "text")).problem.startswith("not UTF-8 text")


def test_wrong_encoding_is_named_in_the_error(tmp_path):
    path = write_file(tmp_path, "a.csv", CONTENT_BY_FILENAME["a.csv"].encode("utf-16"))
    with pytest.raises(ModeltellError, match="not cp1252 text"):
        read_corpus(path, encoding="cp1252")


def test_null_padding_is_not_taken_for_another_encoding(tmp_path):
    corpus = read_corpus(write_file(tmp_path, "a.csv", "text,source\na\0\0,m\nb,m\n"))
    assert corpus.source_counts == {"m": 2}


@pytest.mark.parametrize("encoding", ["ansi-x", "base64", "locale"])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(ModeltellError, match="is not a text encoding"):
        read_corpus("a.csv", encoding=encoding)


def test_commands_that_read_files_accept_the_option():
    commands = get_command(app).commands
    commands = commands | commands["arena"].commands
    names = {
        name
        for name, command in commands.items()
        if any("--encoding" in parameter.opts for parameter in command.params)
    }
    assert names >= {"fit", "identify", "verify", "generate", "serve", "audit", "rank"}
    assert "cache" not in names


def test_option_reaches_the_vote_reader(tmp_path):
    votes = "model_a,model_b,winner\n" + "café,b,model_a\ncafé,b,model_b\n" * 5
    path = write_file(tmp_path, "votes.csv", votes.encode("cp1252"))
    arguments = ["arena", "rank", path, "--encoding", "cp1252", "--json", tmp_path / "a.json"]
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "café" in str(json.loads((tmp_path / "a.json").read_bytes()))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_bundled_probes_do_not_depend_on_the_encoding(encoding):
    expected = read_input_items(None, JOBS["chat"])
    with use_encoding(encoding):
        assert read_input_items(None, JOBS["chat"]) == expected
