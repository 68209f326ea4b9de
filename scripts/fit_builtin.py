"""Fit the built-in text attributor on the text pool, and store it as pruned int8 weights.

Usage: python -m scripts.fit_builtin DATA [-o FILE.tell]
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

import modeltell
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.heads.ngram_vocabulary import HASH_SPACE_SIZE
from modeltell.attribution.serialization.locations import BUILTIN_PATH
from scripts.builtin_corpus import HUMAN_SOURCE, build_references, read_pool

# Across collections, hardly any family is established at the default error rate of 0.05.
ERROR_RATE = 0.08
FALSE_POSITIVE_RATE = 0.01
MIN_WORD_COUNT = 40
MAX_SYMBOL_RATE = 0.2  # About 3% of the pool's texts exceed it.
# Human work is one class among 25, but is far more common among the texts that users scan.
HUMAN_PRIOR_FACTOR = 2.5
MAX_NGRAM_COUNT = 330_000
NOTES = (
    "It knows English prose of 40 words or more, and models up to GPT-5.6 and Gemini 3.5.",
    "Its false-positive rate of 1% was measured on collections that it was not fitted on.",
    "It misses many short or edited model texts, so 'unsure' is no evidence of a human author.",
    "Its references include excerpts of the longer texts.",
)


def adjust_decision_model(model: DecisionModel) -> DecisionModel:
    """Set the limits on length, false positives and code, and the prior of human work."""
    log_priors = math.log(HUMAN_PRIOR_FACTOR) * (np.array(model.sources) == HUMAN_SOURCE)
    return replace(
        model,
        calibrator=replace(model.calibrator, log_priors=log_priors),
        thresholds=replace(
            model.thresholds,
            min_input_size=MIN_WORD_COUNT,
            max_false_positive_rate=FALSE_POSITIVE_RATE,
            max_symbol_rate=MAX_SYMBOL_RATE,
        ),
    )


def count_ngrams(attributor: modeltell.Attributor, references: modeltell.Corpus) -> np.ndarray:
    """Return the number of references in which each n-gram of the attributor's head occurs."""
    counts = np.zeros(HASH_SPACE_SIZE, np.int32)
    for batch in attributor.encode_samples(references):
        np.add.at(counts, batch.vectors.col, np.int32(1))
    return counts[attributor.state.head.feature_hashes]


def finalize_attributor(
    attributor: modeltell.Attributor, references: modeltell.Corpus
) -> modeltell.Attributor:
    """Return the attributor with compressed weights, adjusted thresholds and its own notes."""
    state = attributor.state
    return modeltell.Attributor(
        replace(
            state,
            notes=NOTES,
            head=state.head.compress(MAX_NGRAM_COUNT, count_ngrams(attributor, references)),
            decision_model=adjust_decision_model(state.decision_model),
        )
    )


def fit_builtin(references: modeltell.Corpus) -> modeltell.Attributor:
    return finalize_attributor(modeltell.fit(references, error_rate=ERROR_RATE), references)


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.fit_builtin", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains text/pool")
    parser.add_argument("-o", "--output", type=Path, default=BUILTIN_PATH)
    arguments = parser.parse_args()
    fit_builtin(build_references(read_pool(arguments.data))).save(arguments.output)
    print(f"Saved {arguments.output}: {arguments.output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
