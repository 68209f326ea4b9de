"""Tests that source names cannot inject terminal codes, HTML or spreadsheet formulas."""

import csv
import io
import sys

import pytest

import modeltell
from modeltell.report.attributions.writers import write_csv
from modeltell.report.escape import escape_for_spreadsheet
from tests.helpers.synthetic_corpora import make_text_corpus, write_corpus_csv

SCRIPT_ELEMENT = "<script>alert(1)</script>"


def test_source_names_are_escaped_in_each_output_format(run_cli, tmp_path):
    sources = ["=cmd|calc", "\x1b[2J[red]b", SCRIPT_ELEMENT]
    table_path = write_corpus_csv(make_text_corpus(sources, range(20)), tmp_path / "a.csv")
    tell_path, html_path = tmp_path / "a.tell", tmp_path / "a.html"
    modeltell.fit(table_path).save(tell_path)

    terminal_process = run_cli("identify", tell_path, table_path)
    csv_process = run_cli("identify", tell_path, table_path, "--format", "csv")
    evaluate_process = run_cli("evaluate", table_path, "--folds", "1", "--html", html_path)

    for process in (terminal_process, evaluate_process):
        assert process.returncode == 0
        assert "\x1b" not in process.stdout + process.stderr
        assert "[red]b" in process.stdout
    assert csv_process.returncode == 0
    assert "\x1b" not in csv_process.stdout
    cells = [cell for row in csv.reader(io.StringIO(csv_process.stdout)) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    assert SCRIPT_ELEMENT not in html_path.read_text()


def test_source_names_are_escaped_in_csv_header(capsys):
    write_csv([], ["\x1b[2J;=1"], sys.stdout)
    assert capsys.readouterr().out.endswith("p(\\x1b[2J;'=1)\n")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("=1", "'=1"), (" @a", "' @a"), ("a;+1", "a;'+1"), ("\t=1", r"\t=1"), ("gpt-4", "gpt-4")],
)
def test_escape_for_spreadsheet_quotes_formulas(cell, expected):
    assert escape_for_spreadsheet(cell) == expected
