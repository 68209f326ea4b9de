"""Tests of the `evaluate`, `explain` and `transfer` commands, and of `identify --explain`."""

import json

import polars as pl

from tests.helpers.styled_corpus import make_styled_corpus
from tests.helpers.synthetic_corpora import make_text, make_text_corpus, write_corpus_csv
from tests.helpers.transfer_datasets import write_transfer_dataset


def test_evaluate_writes_escaped_terminal_json_and_html_reports(run_cli, tmp_path):
    sources = ["<b>x</b>", "[red]y\x1b[2J", "z"]
    table_path = write_corpus_csv(make_text_corpus(sources, range(40)), tmp_path / "corpus.csv")
    json_path, html_path = tmp_path / "report.json", tmp_path / "report.html"
    options = ["--folds", 1, "--leave-out", "--by", "source"]

    process = run_cli("evaluate", table_path, *options, "--json", json_path, "--html", html_path)

    assert process.returncode == 0, process.stderr
    assert "[red]y\\x1b[2J" in process.stdout
    assert "Each source left out" in process.stdout
    (result,) = json.loads(json_path.read_text())["methods"]
    assert result["scores"]["sample_count"] == 12
    assert set(result["leave_one_source_out_metrics"]["per_source"]) == set(sources)
    html = html_path.read_text()
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html


def test_explain_writes_all_outputs_and_refuses_to_overwrite_its_input(run_cli, tmp_path):
    table_path = write_corpus_csv(make_styled_corpus(), tmp_path / "corpus.csv")
    paths = {option: tmp_path / f"output.{option}" for option in ("scores", "json", "html")}

    process = run_cli("explain", table_path, *(f"--{name}={path}" for name, path in paths.items()))

    assert process.returncode == 0, process.stderr
    assert '"a rich tapestry"' in process.stdout
    assert "Family tree" in process.stdout
    assert len(pl.read_csv(paths["scores"])) == 160
    assert json.loads(paths["json"].read_text())["class_similarity"]["accuracy"]["value"] > 0.9
    assert "a rich tapestry" in paths["html"].read_text()
    assert "not a file of scores" in run_cli("explain", table_path, "--scores", table_path).stderr


def test_identify_outputs_evidence_as_jsonl_terminal_and_html(run_cli, text_tell_path, tmp_path):
    references_path = write_corpus_csv(make_text_corpus(), tmp_path / "references.csv")
    text_path, html_path = tmp_path / "sample.txt", tmp_path / "sample.html"
    text_path.write_text(make_text("beta", 900) + " \x1b[2J")
    command = ["identify", text_tell_path, text_path]

    process = run_cli(*command, "--references", references_path, "--format=jsonl")
    evidence = json.loads(process.stdout)["evidence"]
    assert evidence["source"] == evidence["similar_sources"][0] == "beta"
    assert evidence["passages"][-1]["end"] == len(text_path.read_text())

    process = run_cli(*command, "--explain", "--html", html_path)
    assert "for (+) and against (-) beta" in process.stdout, process.stderr
    assert "\x1b" not in process.stdout
    assert "beta" in html_path.read_text()

    assert run_cli(*command, "--explain", "--together").returncode == 2


def test_transfer_without_images_measures_only_captions(run_cli, tmp_path):
    table_path = write_transfer_dataset(tmp_path / "dataset", 24)
    json_path = tmp_path / "report.json"
    options = ["--column", "path=", "--quick", "--folds", 2, "--json", json_path]

    process = run_cli("transfer", table_path, *options)

    assert process.returncode == 0, process.stderr
    assert "transfer was not measured" in process.stdout
    report = json.loads(json_path.read_text())
    assert report["caption_accuracy"]["sample_count"] == 72
    assert report["generators"] == []
    keyword_accuracy = report["accuracy_by_transform"]["keywords"]["balanced_accuracy"]
    assert keyword_accuracy["low"] > report["chance_accuracy"]
