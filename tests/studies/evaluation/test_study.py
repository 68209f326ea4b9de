"""Tests of `evaluate`."""

import sys

from modeltell import evaluate
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus


def test_evaluate_scores_all_methods_on_the_selected_sources():
    report = evaluate(
        make_text_corpus(prompts=range(30)),
        methods=["default", "words"],
        sources=SOURCES[:3],
        by="length",
    )

    assert report.sources == tuple(sorted(SOURCES[:3]))
    assert report.chance_accuracy == 1 / 3
    for result in report.methods:
        assert result.scores.sample_count == 90
        assert sum(scores.sample_count for scores in result.scores_by_slice.values()) == 90
        assert result.scores.top[0].value > 0.9


def test_evaluate_refit_improves_accuracy_under_a_transform():
    corpus = make_text_corpus(prompts=range(60), strength=0.4)

    def measure_accuracy(refit):
        report = evaluate(corpus, folds=2, under=["shuffle-letters"], refit=refit)
        return report.methods[0].scores_by_transform["shuffle-letters"].top[0].value

    assert measure_accuracy(refit=True) > measure_accuracy(refit=False)


def test_evaluate_excludes_failed_rewrites_from_scores(tmp_path):
    script_path = tmp_path / "echo_odd_lengths.py"
    script_path.write_text("text = open(0).read()\nprint(text * (len(text) % 2))")
    chain = f"paraphrase:command:{sys.executable} -S {script_path}"
    train, test = make_text_corpus(prompts=range(30)), make_text_corpus(prompts=range(100, 105))

    scores = evaluate(train, test=test, under=[chain]).methods[0].scores_by_transform[chain]

    assert 0 < scores.sample_count < len(test)
    assert scores.top[0].value > 0.9
