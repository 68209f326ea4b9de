"""Baselines and lower bounds that several cases share. Inputs are passed as lazy getters."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from pathlib import Path

from PIL import Image

from benchmarks.baselines import fit_svm
from benchmarks.generate import LATENCY_SECONDS
from benchmarks.interfaces.inputs import Inputs, read_texts
from benchmarks.interfaces.timing import Baseline, Workload
from benchmarks.measurement import ResourceUsage, measure_command
from modeltell.utils.parallel import CPU_COUNT

DEFAULT_CONCURRENCY = 8  # of `generate`


def make_interpreter_baseline(code: str) -> Baseline:
    """Time a new Python process that runs `code`."""
    workload = partial(measure_command, sys.executable, "-c", code)
    return Baseline(f"`python -c '{code}'`", lambda: workload)


def make_svm_fit_baseline(get_corpus_path: Callable[[], Path]) -> Baseline:
    """Time the token SVM's fit."""

    def measure_fit() -> ResourceUsage:
        return ResourceUsage(fit_svm("tokens", get_corpus_path()).fit_seconds)

    return Baseline("Token SVM's `fit`", lambda: measure_fit)


def make_svm_predict_baseline(inputs: Inputs, get_texts: Callable[[], Sequence[str]]) -> Baseline:
    """Time the token SVM's prediction, after an untimed fit on the training texts."""

    def set_up() -> Workload:
        return partial(fit_svm("tokens", inputs.train_text_table).pipeline.predict, get_texts())

    return Baseline("Token SVM's `predict`", set_up)


def make_large_table_baseline(inputs: Inputs) -> Baseline:
    """Time the token SVM's prediction on the large text table."""
    return make_svm_predict_baseline(inputs, lambda: read_texts(inputs.large_text_table))


def make_file_read_baseline(inputs: Inputs) -> Baseline:
    """Time reading the bytes of the tiny files."""

    def set_up() -> Workload:
        directory = inputs.tiny_file_directory
        return lambda: [path.read_bytes() for path in directory.iterdir()]

    return Baseline("File reads only", set_up)


def make_image_decode_baseline(inputs: Inputs) -> Baseline:
    """Time decoding the test images on all cores."""

    def decode_images(paths: list[Path]) -> None:
        with ThreadPoolExecutor(CPU_COUNT) as pool:
            list(pool.map(lambda path: Image.open(path).convert("RGB").size, paths))

    return Baseline("Image decoding only", lambda: partial(decode_images, inputs.test_image_paths))


def make_latency_baseline(call_count: int) -> Baseline:
    """Compute the time that `call_count` concurrent calls spend waiting for the mock endpoint."""
    seconds = ceil(call_count / DEFAULT_CONCURRENCY) * LATENCY_SECONDS
    return Baseline("Endpoint latency only", seconds)
