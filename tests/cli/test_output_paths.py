"""Tests that an output option replaces only a file of its own type."""

import polars as pl
import pytest
from typer.testing import CliRunner

from modeltell import ModeltellError
from modeltell.cli import output_paths
from modeltell.cli.main import app
from tests.helpers.files import write_file
from tests.helpers.synthetic_corpora import make_text, make_text_corpus, write_corpus_csv


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "filename", "content"),
    [
        (["identify", "a.tell", "--html"], "a.txt", "A sample"),
        (["evaluate", "--json"], "a.json", '[{"text": "A sample"}]'),
        (["fit", "-o"], "a.csv", "text,source\na,m\n"),
        (["explain", "--scores"], "a.csv", "id,source,text\n1,m,a\n"),
        (["arena", "audit", "--retired"], "a.csv", "prompt,text,source\np,a,m\n"),
    ],
)
def test_input_taken_as_option_value_is_preserved(tmp_path, arguments, filename, content):
    path = write_file(tmp_path, filename, content)
    with pytest.raises(ModeltellError, match=f"{filename}: exists and is not a"):
        invoke_command(*arguments, filename, "second-input")
    assert path.read_text() == content


def test_two_options_cannot_share_a_file():
    with pytest.raises(ModeltellError, match="is the value of both --json and --html"):
        invoke_command("evaluate", "a.csv", "--json", "report", "--html", "./report")


@pytest.mark.parametrize("scores_filename", ["scores", "scores.jsonl", "scores.parquet"])
def test_study_outputs_are_recognized_under_any_name(tmp_path, scores_filename):
    table_path = write_corpus_csv(make_text_corpus(prompts=range(10)), tmp_path / "a.csv")
    invoke_command("explain", table_path, "--json", "report", "--scores", scores_filename)
    assert output_paths.JSON_REPORT.matches_file(tmp_path / "report")
    assert output_paths.SCORES_FILE.matches_file(tmp_path / scores_filename)


@pytest.mark.parametrize("output_format", ["table", "jsonl", "csv"])
def test_identify_outputs_are_recognized_under_any_name(tmp_path, text_tell_path, output_format):
    path = write_file(tmp_path, "a.txt", make_text("alpha", 900))
    result = invoke_command(
        "identify", text_tell_path, path, "--format", output_format, "--html", "report"
    )
    assert output_paths.RESULTS_FILE.matches_file(write_file(tmp_path, "results", result.stdout))
    assert output_paths.HTML_REPORT.matches_file(tmp_path / "report")


def test_tell_file_is_recognized_under_any_name(tmp_path, text_tell_path):
    assert output_paths.TELL_FILE.matches_file(
        write_file(tmp_path, "models", text_tell_path.read_bytes())
    )


def test_parquet_corpus_is_not_a_file_of_scores(tmp_path):
    pl.DataFrame({"text": ["a"], "source": ["m"]}).write_parquet(tmp_path / "a.parquet")
    assert not output_paths.SCORES_FILE.matches_file(tmp_path / "a.parquet")
