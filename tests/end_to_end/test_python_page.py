"""Runs the Python code of docs/python.md as written, on a synthetic corpus."""

import re
from pathlib import Path

from tests.helpers.files import write_file
from tests.helpers.synthetic_corpora import make_text, make_text_corpus, write_corpus_csv

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")


def test_code_blocks_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_corpus_csv(make_text_corpus(["alpha", "beta"], range(12)), tmp_path / "answers.csv")
    write_file(tmp_path, "inbox/a.txt", make_text("beta", 100))
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, namespace)

    assert capsys.readouterr().out.split()[-1] == "beta"
    assert namespace["frame"]["verdict"].notna().all()
    assert namespace["scores"].min() > 0.7
    assert namespace["vectors"].shape == (24, 1024)
    assert namespace["custom"].method == "custom"
