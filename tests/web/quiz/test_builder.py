"""Tests of the selection of study examples and trials."""

from collections import Counter
from dataclasses import replace

import modeltell
from modeltell.web.quiz import builder
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus


def test_trials_are_held_out_from_participants_and_attributor(monkeypatch):
    training_samples = []

    def fit_and_record(corpus, **options):
        training_samples.extend(corpus)
        return modeltell.fit(corpus, **options)

    monkeypatch.setattr(builder, "fit", fit_and_record)
    corpus = make_text_corpus(SOURCES[:3], range(160), word_count=25)
    quiz = builder.build_quiz(corpus, method="default", encoder=None, device="cpu")

    trial_samples = [trial.sample for trial in quiz.trials]
    study_samples = [sample for example_set in quiz.example_sets for sample in example_set]
    assert Counter(sample.source for sample in trial_samples) == dict.fromkeys(SOURCES[:3], 30)
    prompt_counts = [len({sample.prompt for sample in samples}) for samples in quiz.example_sets]
    assert prompt_counts == [1] * 50
    seen_prompts = {sample.prompt for sample in study_samples + training_samples}
    assert seen_prompts.isdisjoint(sample.prompt for sample in trial_samples)
    assert len(training_samples) > 300
    # The selection alternates between sources, which the trial indices must not reveal.
    assert len({sample.source for sample in trial_samples[::3]}) == 3


def test_example_sets_cover_all_sources_without_prompts(quiz_corpus):
    corpus = quiz_corpus.with_samples(replace(sample, prompt=None) for sample in quiz_corpus)
    quiz = builder.build_quiz(corpus, method="default", encoder=None, device="cpu")
    source_tuples = {tuple(sample.source for sample in samples) for samples in quiz.example_sets}
    assert source_tuples == {quiz.sources}
