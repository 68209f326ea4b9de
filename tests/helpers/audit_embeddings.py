"""Synthetic embeddings for arena audits."""

from itertools import product

import numpy as np
import polars as pl

from tests.helpers.synthetic_corpora import SOURCES

# The names contain a spreadsheet formula, terminal markup and HTML, to test the outputs' escaping.
SEPARABLE_PROMPTS = ["=sharp 0", "[red]sharp\x1b[2J 1", "<b>sharp</b> 2"]
INSEPARABLE_PROMPTS = [f"dull {index}" for index in range(9)]
SAMPLES_PER_PAIR = 12
DIMENSION_COUNT = 24


def make_audit_embeddings():
    """Return a table of prompts and sources, and an embedding for each of its 576 rows.

    Each prompt-model pair is a Gaussian cluster. The clusters are far apart for
    `SEPARABLE_PROMPTS`, and overlap for the other prompts.
    """
    rng = np.random.default_rng(0)
    pairs = list(product([*SEPARABLE_PROMPTS, *INSEPARABLE_PROMPTS], SOURCES))
    means = [
        rng.normal(size=DIMENSION_COUNT) * (3 if prompt in SEPARABLE_PROMPTS else 0.35)
        for prompt, _ in pairs
    ]
    noise = rng.normal(size=(SAMPLES_PER_PAIR * len(pairs), DIMENSION_COUNT))
    rows = [
        {"prompt": prompt, "source": source}
        for prompt, source in pairs
        for _ in range(SAMPLES_PER_PAIR)
    ]
    return pl.DataFrame(rows), np.repeat(means, SAMPLES_PER_PAIR, axis=0) + noise
