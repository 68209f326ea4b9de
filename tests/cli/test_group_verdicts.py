"""The commands on sets of samples: `identify --together-by`, `verify`, `mixture`."""

import json

import pytest

from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus, write_corpus_csv


def test_identify_together_by_reports_groups_in_input_order(run_cli, text_tell_path, tmp_path):
    sources = SOURCES[::-1]
    csv_path = write_corpus_csv(make_text_corpus(sources, range(1000, 1012)), tmp_path / "in.csv")
    process = run_cli(
        "identify", text_tell_path, csv_path, "--together-by", "source", "--format", "jsonl"
    )
    records = [json.loads(line) for line in process.stdout.splitlines()]
    groups = [(record["id"], record["source"], record["samples"]) for record in records]
    assert groups == [(source, source, 12) for source in sources]


@pytest.mark.parametrize(
    ("claim", "word_count", "expected_status", "expected_outcome"),
    [("beta", 70, 0, "consistent"), ("alpha", 70, 3, "refuted"), ("beta", 2, 4, "inconclusive")],
)
def test_verify_exit_status_reflects_the_outcome(
    run_cli, text_tell_path, tmp_path, claim, word_count, expected_status, expected_outcome
):
    corpus = make_text_corpus(["beta"], range(1000, 1025), word_count=word_count)
    csv_path = write_corpus_csv(corpus, tmp_path / "in.csv")
    process = run_cli("verify", text_tell_path, csv_path, "--claim", claim)
    assert process.returncode == expected_status
    assert process.stdout.split(":")[0] == expected_outcome


def test_verify_takes_a_corpus_and_writes_reports(run_cli, tmp_path):
    references_path, samples_path = (
        write_corpus_csv(make_text_corpus(sources, range(30), [seed]), tmp_path / f"{seed}.csv")
        for seed, sources in enumerate([["alpha", "<b>beta"], ["<b>beta"]])
    )
    json_path, html_path = tmp_path / "report.json", tmp_path / "report.html"
    options = ("--claim", "alpha", "--json", json_path, "--html", html_path)
    assert run_cli("verify", references_path, samples_path, *options).returncode == 3
    record, html = json.loads(json_path.read_text()), html_path.read_text("utf-8")
    assert (record["outcome"], record["routing_test"]["rival"]) == ("refuted", "<b>beta")
    assert len(record["paired_test"]["z_scores"]) == 30
    assert (html.count("<svg"), "<b>beta" in html) == (2, False)


def test_mixture_writes_the_documented_keys(run_cli, text_tell_path, tmp_path):
    corpus = make_text_corpus(["alpha", "omega"], range(1000, 1060))
    csv_path = write_corpus_csv(corpus, tmp_path / "in.csv")
    json_path, html_path = tmp_path / "report.json", tmp_path / "report.html"
    process = run_cli("mixture", text_tell_path, csv_path, "--json", json_path, "--html", html_path)
    record = json.loads(json_path.read_text())
    assert (process.returncode, "not enrolled" in process.stdout) == (0, True)
    assert record["shares"][0].keys() == {"source", "share", "low", "high"}
    assert record["unknown"].keys() == {"share", "low", "high"}
    typical_id = record["clusters"][0]["ids"][0]
    (typical_text,) = (sample.text for sample in corpus if sample.id == typical_id)
    assert typical_text[:100] in html_path.read_text("utf-8")
