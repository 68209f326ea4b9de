"""The power of `verify` against that of the package model-equality-testing, on text/reruns.

The package is no dependency of modeltell: install it, with PyTorch and Matplotlib, to run this. Its
statistic, the maximum mean discrepancy with a Hamming kernel, needs at least two answers per prompt
on each side. Both tests get the same references, at the significance level 0.01.

Usage: python -m benchmarks.model_equality DATA
"""

import argparse
import contextlib
import io
import random
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

import modeltell
from benchmarks.corpora import add_data_argument
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.verification import read_reruns
from modeltell import Sample
from modeltell.utils.formatting import format_percent

SIGNIFICANCE_LEVEL = 0.01
PERMUTATION_COUNT = 200
COMPLETION_LENGTH = 50
CALL_COUNTS = (20, 40, 80)
TRIAL_COUNT = 20
CLAIM = "70b-fp8"


def run_package_test(references: Sequence[Sample], samples: Sequence[Sample]) -> bool:
    """Return whether the package's two-sample test rejects equality."""
    distribution = import_module("model_equality_testing.distribution")
    algorithm = import_module("model_equality_testing.algorithm")
    prompts = sorted({str(sample.prompt) for sample in samples})

    def convert_samples(side: Sequence[Sample]) -> object:
        completions = np.full((len(side), COMPLETION_LENGTH), -1)
        for row, sample in zip(completions, side, strict=True):
            text = sample.text[:COMPLETION_LENGTH]
            row[: len(text)] = list(map(ord, text))
        prompt_indices = np.array([prompts.index(str(sample.prompt)) for sample in side])
        return distribution.CompletionSample(prompt_indices, completions, len(prompts))

    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        p_value, _ = algorithm.run_two_sample_test(
            convert_samples([sample for sample in references if sample.prompt in prompts]),
            convert_samples(samples),
            stat_type="mmd_hamming",
            b=PERMUTATION_COUNT,
        )
    return bool(p_value <= SIGNIFICANCE_LEVEL)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.model_equality", description=__doc__)
    add_data_argument(parser)
    runs = read_reruns(parser.parse_args().data)
    references = [
        replace(sample, source=CLAIM) for run in (1, 2) for sample in runs[f"{CLAIM}/{run}"]
    ]
    attributor = modeltell.fit(references)
    prompts = sorted({str(sample.prompt) for sample in references})
    rng = random.Random(0)

    def draw_answers(source: str, call_count: int, run_count: int) -> list[Sample]:
        selected = set(rng.sample(prompts, call_count // run_count))
        answers = (sample for run in range(run_count) for sample in runs[f"{source}/{run + 1}"])
        return [sample for sample in answers if sample.prompt in selected]

    print_header("Substitute", "Calls", "Package", "verify, same calls", "verify, distinct prompts")
    for source in ("70b-int4", "8b"):
        for call_count in CALL_COUNTS:
            rejections = []
            for _ in range(TRIAL_COUNT):
                repeated, distinct = (draw_answers(source, call_count, count) for count in (2, 1))
                outcomes = [attributor.verify(side, CLAIM).outcome for side in (repeated, distinct)]
                is_refuted = [outcome == "refuted" for outcome in outcomes]
                rejections.append([run_package_test(references, repeated), *is_refuted])
            print_row(source, call_count, *map(format_percent, np.mean(rejections, axis=0)))


if __name__ == "__main__":
    main()
