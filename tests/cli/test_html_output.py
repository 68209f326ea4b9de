"""Tests of the `--html` option."""

import subprocess
import sys

import pytest

from tests.helpers.synthetic_corpora import make_text_corpus, write_corpus_csv
from tests.helpers.vote_logs import make_honest_votes


@pytest.fixture
def votes_path(tmp_path):
    path = tmp_path / "votes.csv"
    make_honest_votes([50] * 4).write_csv(path)
    return path


def test_html_page_shows_redacted_command(run_cli, tmp_path, text_tell_path, votes_path):
    texts_path = write_corpus_csv(make_text_corpus(prompts=[99]), tmp_path / "texts.csv")
    html_path = tmp_path / "out.html"

    for arguments in (("arena", "rank", votes_path), ("identify", text_tell_path, texts_path)):
        assert run_cli(*arguments, "--html", html_path).returncode == 0
        html = html_path.read_text("utf-8")
        assert f"<code>modeltell {arguments[0]} " in html
        assert str(tmp_path.parent) not in html


def test_chart_modules_are_not_imported_without_html_option(votes_path):
    command = [sys.executable, "-X", "importtime", "-m", "modeltell", "arena", "rank", votes_path]

    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert "report.document" in import_log
    for module_name in ("vl_convert", "jinja2", "report.charts"):
        assert module_name not in import_log
