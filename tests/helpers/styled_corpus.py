"""A text corpus with known phrases and formatting, for tests of `explain`."""

from dataclasses import replace

from tests.helpers.synthetic_corpora import make_text_corpus

SUFFIXES_BY_SOURCE = {"alpha": "\n- **a rich tapestry**", "beta": " Dive right in. " + "more " * 60}


def make_styled_corpus():
    """Return 160 texts with a shared opening. Alpha adds a bold list item, and beta 63 words."""
    corpus = make_text_corpus(prompts=range(40))
    return corpus.with_samples(
        replace(
            sample,
            content=f"Stock opening line. {sample.text}{SUFFIXES_BY_SOURCE.get(sample.source, '')}",
        )
        for sample in corpus
    )
