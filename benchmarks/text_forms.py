"""Verdicts on texts in the forms in which they arrive, from attributors fitted on raw texts.

Usage: python -m benchmarks.text_forms DATA
"""

import argparse
from pathlib import Path

import numpy as np

import modeltell
from benchmarks.corpora import add_data_argument, read_split
from benchmarks.markdown_tables import print_header, print_row
from modeltell.utils.formatting import format_percent

RAW = "raw"
TYPOGRAPHY_CHAINS = ["wrapped", "curly-quotes", "two-spaces", "zero-width", "lowercase"]
CHAINS_BY_CORPUS = {
    "reviews": [RAW, "pasted", "docx", "pdf", *TYPOGRAPHY_CHAINS, "footer", "excerpt:50"],
    "domains": [RAW, "pasted", *TYPOGRAPHY_CHAINS, "footer", "excerpt:50"],
}
SET_SIZE = 10
MAX_SET_COUNT = 10  # per source, of either size


def count_refuted_claims(
    attributor: modeltell.Attributor, corpus: modeltell.Corpus, set_size: int
) -> str:
    """Verify the true source of disjoint sets of `set_size` texts, and count the refutations."""
    outcomes = []
    for source in corpus.source_counts:
        samples = corpus.select_sources([source]).samples
        set_count = min(MAX_SET_COUNT, len(samples) // set_size)
        for index in range(set_count):
            # A stride spreads each set over the corpus, which is ordered by topic.
            members = samples[index :: len(samples) // set_size][:set_size]
            outcomes.append(attributor.verify(members, source).outcome)
    return f"{outcomes.count('refuted')} of {len(outcomes)}"


def print_form_row(attributor: modeltell.Attributor, corpus: modeltell.Corpus, chain: str) -> None:
    """Print the rates for the test texts after the transform `chain`."""
    if chain != RAW:
        corpus = modeltell.transform(corpus, chain)
    results = attributor.identify(corpus)
    sources = np.array([sample.source for sample in corpus])
    is_correct = sources == [result.source for result in results]
    is_match = np.array([result.verdict == "match" for result in results])
    is_model_text = ~np.isin(sources, attributor.protected_sources)
    print_row(
        chain,
        format_percent(is_correct.mean()),
        format_percent((is_match & is_correct)[is_model_text].mean()),
        f"{(is_match & ~is_correct).sum()} of {is_match.sum():,}",
        count_refuted_claims(attributor, corpus, 1),
        count_refuted_claims(attributor, corpus, SET_SIZE),
    )


def run_benchmark(data_directory: Path) -> None:
    """Print one table per corpus."""
    for corpus_name, chains in CHAINS_BY_CORPUS.items():
        attributor = modeltell.fit(read_split(data_directory, corpus_name, "train"))
        test_corpus = read_split(data_directory, corpus_name, "test")
        print_header(
            corpus_name,
            "Top-1",
            "Model texts matched correctly",
            "Wrong matches",
            "Single texts refuted",
            f"Sets of {SET_SIZE} refuted",
        )
        for chain in chains:
            print_form_row(attributor, test_corpus, chain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.text_forms", description=__doc__)
    add_data_argument(parser)
    run_benchmark(parser.parse_args().data)
