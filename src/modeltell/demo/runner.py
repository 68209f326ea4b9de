"""The demo: fit and identify on the bundled corpus, which scripts/make_demo_sample.py generates."""

from pathlib import Path

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.fitting import fit
from modeltell.attribution.results import Attribution
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus
from modeltell.studies.train_test_split import plan_splits

DEMO_CORPUS_PATH = Path(__file__).with_name("sample.jsonl")


def run_demo() -> tuple[Attributor, Corpus, list[Attribution], list[Attribution]]:
    """Split the demo corpus by prompt, fit on the training set and attribute the test set.

    Returns:
        The attributor, the test set, one attribution per test sample, and one group attribution
        per source.
    """
    split = plan_splits(read_corpus(DEMO_CORPUS_PATH), None, "prompt", 1).splits[0]
    attributor = fit(split.train)
    group_attributions = attributor.identify_together(split.test, by="source")
    sample_attributions = attributor.identify(split.test)
    return attributor, split.test, sample_attributions, group_attributions
