"""Tests of the `evaluate` command on a .tell file."""

import modeltell
from tests.helpers.synthetic_corpora import make_text_corpus, write_corpus_csv


def test_evaluate_measures_a_saved_attributor(run_cli, tmp_path):
    tell_path = tmp_path / "models.tell"
    modeltell.fit(make_text_corpus(prompts=range(30))).save(tell_path)
    test_path = write_corpus_csv(make_text_corpus(prompts=range(100, 105)), tmp_path / "test.csv")

    process = run_cli("evaluate", tell_path, "--test", test_path, "--under", "pdf")

    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("models.tell, tested on ")
    assert "\npdf " in process.stdout
