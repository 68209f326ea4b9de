"""Tests of `scan`, and of the options that it shares with `identify`."""

import csv
import json
import shutil

import polars as pl
import pytest
from PIL.PngImagePlugin import PngInfo
from typer.testing import CliRunner

import modeltell
from modeltell.attribution.scanning import load_builtin
from modeltell.attribution.serialization import locations
from modeltell.cli.main import app
from tests.helpers.files import write_file
from tests.helpers.synthetic_corpora import (
    make_image,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)
from tests.provenance.test_c2pa_reader import (
    AUTHORITY_KEY,
    GENERATION_ACTION,
    encode_authority_certificate,
    encode_signed_image,
)

PARAMETERS = "a cat\nSteps: 20, Sampler: Euler, CFG scale: 7, Seed: 1, Model: painter"


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def builtin_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("builtin") / "builtin.tell"
    corpus = make_text_corpus(["human", "alpha", "beta"], range(80), strength=0.4, word_count=150)
    modeltell.fit(corpus).save(path)
    return path


@pytest.fixture(autouse=True)
def input_directory(builtin_path, tmp_path, monkeypatch):
    """Replace the built-in attributor, and work in a directory with texts and images."""
    monkeypatch.setattr(locations, "BUILTIN_PATH", builtin_path)
    monkeypatch.chdir(tmp_path)
    human_text, model_text = (
        make_text(source, 900, strength=0.4, word_count=150) for source in ("human", "alpha")
    )
    write_file(tmp_path, "inbox/a.txt", model_text)
    write_file(tmp_path, "inbox/c.txt", f"{human_text}\n\n{model_text}")
    metadata = PngInfo()
    metadata.add_text("parameters", PARAMETERS)
    make_image("alpha", 0).save("inbox/b.png", pnginfo=metadata)
    make_image("alpha", 1).save("inbox/d.png")
    load_builtin.cache_clear()
    yield
    load_builtin.cache_clear()


def test_scan_leads_with_the_statement_for_texts_and_images(tmp_path):
    result = invoke_command("scan", "inbox", "--explain", "--html", "report.html")

    rows = [line.split(None, 2) for line in result.stdout.splitlines() if line[0] != " "]
    assert [row[1] for row in rows] == ["match", "declared", "mixed", "unknown"]
    assert rows[0][2].endswith("false-positive rate at most 1%")
    assert rows[1][2] == "declared as made by AI (painter)"
    assert rows[3][2] == "no origin is declared"
    assert "    characters 0-" in result.stdout
    assert "phrases for (+) and against (-) a model" in result.stdout
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "2 of 2 texts are attributed to a model" in html
    for output in (html, result.stdout + result.stderr):
        assert output.count("fit an attributor") == 1


def test_report_estimates_shares_except_with_the_builtin_attributor(tmp_path, builtin_path):
    write_corpus_csv(make_text_corpus(["alpha"], range(900, 930), strength=0.4), tmp_path / "a.csv")

    for command, expected in [(["scan"], False), (["identify", builtin_path], True)]:
        invoke_command(*command, "a.csv", "--html", "report.html")
        assert ("Estimated shares" in (tmp_path / "report.html").read_text("utf-8")) == expected


def test_builtin_names_the_attributor_of_scan_and_not_a_file(text_tell_path):
    shutil.copy(text_tell_path, "builtin")
    arguments = ["inbox/c.txt", "--format", "jsonl"]

    expected = invoke_command("scan", *arguments).stdout

    assert invoke_command("identify", "builtin", *arguments).stdout == expected
    record = json.loads(invoke_command("identify", "./builtin", *arguments).stdout)
    assert "gamma" in record["probabilities"]


@pytest.mark.parametrize(
    "arguments", [["inbox/a.txt"], ["inbox/a.txt", "inbox/c.txt"], ["inbox"], ["-"]]
)
def test_identify_without_an_attributor_points_to_scan(arguments):
    with pytest.raises(modeltell.ModeltellError, match=f"run: modeltell scan {arguments[0]}$"):
        invoke_command("identify", *arguments)


@pytest.mark.parametrize(
    ("name", "options", "output_format"),
    [
        ("out.CSV", [], "csv"),
        ("out.jsonl", [], "jsonl"),
        ("out.txt", [], "table"),
        ("out.csv", ["--format", "jsonl"], "jsonl"),
    ],
)
def test_output_file_holds_what_stdout_would(tmp_path, name, options, output_format):
    inputs = ["builtin", "inbox/c.txt", "inbox/a.txt"]
    expected = invoke_command("identify", *inputs, "--format", output_format).stdout

    for _ in range(2):  # The second run replaces the first one's file.
        result = invoke_command("identify", *inputs, "-o", name, *options)

    assert (tmp_path / name).read_text("utf-8") == expected
    assert result.stdout == ""
    assert result.stderr.startswith(f"Saved {name}: 1 mixed, 1 match.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "inbox/c.txt"], "exists and is not a file of results"),
        (["-o", "inbox/a.txt"], "is an input"),
        (["-o", "out.xlsx"], "names no output format"),
        (["-o", "out", "--html", "out"], "both -o and --html"),
        (["-o", "out.csv", "--explain"], "does not fit into CSV"),
        (["-o", "out.csv", "--trust-list", "inbox/c.txt"], "not a valid trust list"),
        (["--ray", "local"], "needs -o DIRECTORY"),
    ],
)
@pytest.mark.parametrize("command", [["scan"], ["identify", "builtin"]])
def test_unusable_option_is_refused_and_changes_no_file(tmp_path, command, options, message):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    expected_files = read_files()

    with pytest.raises(modeltell.ModeltellError, match=message):
        invoke_command(*command, "inbox/a.txt", *options)

    assert read_files() == expected_files


def test_trust_list_makes_a_signer_trusted(tmp_path, image_tell_path):
    write_file(tmp_path, "signed.jpg", encode_signed_image([GENERATION_ACTION]))
    write_file(tmp_path, "list.pem", encode_authority_certificate(AUTHORITY_KEY))

    for command in (["scan"], ["identify", image_tell_path]):
        result = invoke_command(*command, "signed.jpg", "--trust-list", "list.pem")
        assert "signer trusted" in result.stdout


@pytest.mark.ray
@pytest.mark.slow
def test_cluster_gives_the_passages_and_the_trust_of_a_local_run(tmp_path, image_tell_path):
    write_file(tmp_path, "signed.jpg", encode_signed_image([GENERATION_ACTION]))
    write_file(tmp_path, "list.pem", encode_authority_certificate(AUTHORITY_KEY))
    expected = json.loads(invoke_command("scan", "inbox/c.txt", "--format", "jsonl").stdout)
    image_arguments = [image_tell_path, "signed.jpg", "--trust-list", "list.pem"]

    with modeltell.on_cluster("local"):
        invoke_command("scan", "inbox/c.txt", "--ray", "local", "-o", "texts")
        invoke_command("identify", *image_arguments, "--ray", "local", "-o", "images")

    (row,) = pl.read_parquet("texts/*.parquet").to_dicts()
    assert row["false_positive_rate"] == expected["false_positive_rate"]
    assert [segment["end"] for segment in row["segments"]] == [
        segment["end"] for segment in expected["segments"]
    ]
    details = json.loads(pl.read_parquet("images/*.parquet")["details"].item())
    assert details["declared"][0]["validation"] == "trusted"


def test_unreadable_sample_gets_a_row_and_status_1(tmp_path):
    write_file(tmp_path, "inbox/e.png", "not an image")

    result = invoke_command("scan", "inbox", "--format", "csv")

    statements = [row["statement"] for row in csv.DictReader(result.stdout.splitlines())]
    assert statements[-2:] == ["No origin is declared", "Not readable"]
    assert result.exit_code == 1
