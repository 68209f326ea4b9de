"""Fixtures that the tests of the web app share."""

from dataclasses import replace

import pytest

from modeltell.web.quiz.builder import build_quiz
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_text_corpus
from tests.helpers.web_server import run_test_server


@pytest.fixture(scope="module")
def text_client(text_attributor, tmp_path_factory):
    """Yield a client of a server whose active attributor is `text_attributor`."""
    active = ActiveAttributor(text_attributor, "texts")
    with run_test_server(tmp_path_factory.mktemp("data"), active) as client:
        yield client


@pytest.fixture(scope="session")
def quiz_corpus():
    """Return texts in which one source has leading whitespace, which pages must not reveal."""
    corpus = make_text_corpus(prompts=range(20))
    return corpus.with_samples(
        replace(sample, content=f"\n\n{sample.text}") if sample.source == "alpha" else sample
        for sample in corpus
    )


@pytest.fixture(scope="session")
def quiz(quiz_corpus):
    return build_quiz(quiz_corpus, method="default", encoder=None, device="cpu")
