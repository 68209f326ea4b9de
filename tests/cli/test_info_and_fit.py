"""The `info` command, and `fit` with several corpora or over an existing file."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

import modeltell
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.cli.main import app
from tests.helpers.synthetic_corpora import make_text, make_text_corpus, write_corpus_csv

FORMAT_1_PATHS = sorted(
    path
    for path in Path(__file__).parents[1].glob("compatibility/data/**/*.tell")
    if not path.parent.name.startswith("format-2")
)


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def write_table(path, sources):
    return write_corpus_csv(make_text_corpus(sources, range(8)), path)


def test_info_shows_sources_families_and_notes(tmp_path):
    corpus = make_text_corpus(["alpha", "beta", "human"], range(10))
    corpus = corpus.with_samples(
        replace(sample, columns={"family": "greek"}) if sample.source != "human" else sample
        for sample in corpus.samples[1:]
    )
    attributor = modeltell.fit(corpus, error_rate=0.025)
    attributor.save(tmp_path / "x.tell")

    output = invoke("info", tmp_path / "x.tell", "--json", tmp_path / "x.json").stdout
    rows = [line.split() for line in output.splitlines()]
    for expected in ("Format 2", "Error rate 2.5%", "alpha 9 greek", "beta 10 greek"):
        assert expected.split() in rows
    assert any(row[:2] == ["human", "10"] and row[-1] == "yes" for row in rows)
    assert all(note in output for note in attributor.notes)
    record = json.loads((tmp_path / "x.json").read_text())
    assert record["references"] == attributor.references
    assert record["families"] == attributor.families
    assert record["notes"] == list(attributor.notes)


def test_info_reads_format_1_without_an_encoder(monkeypatch):
    monkeypatch.delattr(MethodSpec, "create_encoder")
    assert len(FORMAT_1_PATHS) > 5
    for path in FORMAT_1_PATHS:
        assert ["Format", "1"] in map(str.split, invoke("info", path).stdout.splitlines())


def test_info_refuses_a_damaged_file(text_tell_path, tmp_path):
    (tmp_path / "x.tell").write_bytes(text_tell_path.read_bytes()[:-1])
    with pytest.raises(modeltell.ModeltellError, match="damaged"):
        invoke("info", tmp_path / "x.tell")


def test_fit_adds_a_source_and_says_what_it_replaced(tmp_path):
    table, output = write_table(tmp_path / "a.csv", ["alpha", "beta"]), tmp_path / "x.tell"
    (tmp_path / "new-model").mkdir()
    for prompt in range(8):
        (tmp_path / "new-model" / f"{prompt}.txt").write_text(make_text("gamma", prompt))

    assert "replaced" not in invoke("fit", table, tmp_path / "new-model", "-o", output).stderr
    assert modeltell.load(output).references == {"alpha": 8, "beta": 8, "new-model": 8}
    assert (
        "It replaced an attributor of 3 text sources (alpha, beta, new-model). "
        "No longer enrolled: new-model."
    ) in invoke("fit", table, "-o", output).stderr
    assert "replaced" not in invoke("fit", table, "-o", output).stderr


def test_fit_says_that_it_replaced_a_damaged_file(tmp_path):
    (tmp_path / "x.tell").write_bytes(b"truncated")
    result = invoke("fit", write_table(tmp_path / "a.csv", ["alpha"]), "-o", tmp_path / "x.tell")
    assert "8 texts, 1 source." in result.stderr and "cannot read" in result.stderr
