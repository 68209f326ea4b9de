"""Agreement of an attributor's predictions across processors and inference backends.

An attributor is fitted on this CPU. Its results here are compared with those from the PyTorch
backend on the CPU, from the GPU if there is one, and from each --other interpreter.

Usage: python -m benchmarks.processors DATA [--other LABEL COMMAND]
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import modeltell
from benchmarks.corpora import IMAGE_CORPORA, add_data_argument, get_train_test_paths
from benchmarks.markdown_tables import print_header, print_row
from modeltell.encoders import devices

Record = dict[str, Any]  # one line of `identify --format=jsonl`


def run_identify(
    attributor_path: Path,
    input_path: Path,
    device: str,
    interpreter: Sequence[str] = (sys.executable,),
    module: str = "modeltell",
) -> list[Record]:
    """Run `identify` through `python -m module` with an empty vector cache."""
    arguments = "identify", attributor_path, input_path, "--format=jsonl", "--device", device
    with TemporaryDirectory() as cache_directory:
        process = subprocess.run(
            [*interpreter, "-m", module, *arguments],
            env=os.environ | {"MODELTELL_CACHE": cache_directory},
            stdout=subprocess.PIPE,
            check=True,
        )
    return [json.loads(line) for line in process.stdout.splitlines()]


def print_agreement(
    corpus_name: str, expected_records: list[Record], label: str, actual_records: list[Record]
) -> None:
    """Print the agreement on source and verdict, and the maximum difference in probability."""
    pairs = list(zip(expected_records, actual_records, strict=True))
    agreement_rates = [
        sum(expected[key] == actual[key] for expected, actual in pairs) / len(pairs)
        for key in ("source", "verdict")
    ]
    max_difference = max(
        abs(probability - actual["probabilities"][source])
        for expected, actual in pairs
        for source, probability in expected["probabilities"].items()
    )
    percentages = (f"{rate:.1%}" for rate in agreement_rates)
    print_row(corpus_name, label, len(pairs), *percentages, f"{max_difference:.4f}")


def compare_backends(
    data_directory: Path,
    corpus_name: str,
    other_interpreters: Sequence[tuple[str, str]],
    temp_directory: Path,
) -> None:
    """Print one row per backend. `other_interpreters` holds labels and shell-quoted commands."""
    train_path, test_path = get_train_test_paths(data_directory, corpus_name)
    attributor_path = temp_directory / f"{corpus_name}.tell"
    modeltell.fit(train_path, device="cpu").save(attributor_path)
    identify_on = partial(run_identify, attributor_path, test_path)
    print_result = partial(print_agreement, corpus_name, identify_on("cpu"))
    if corpus_name in IMAGE_CORPORA:
        print_result("PyTorch on the CPU", identify_on("auto", module="benchmarks.torch_on_cpu"))
        if devices.resolve_device("auto") == "cuda":
            print_result("GPU", identify_on("cuda"))
    for label, command in other_interpreters:
        print_result(label, identify_on("cpu", shlex.split(command)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.processors", description=__doc__)
    add_data_argument(parser)
    parser.add_argument(
        "--other",
        nargs=2,
        action="append",
        default=[],
        metavar=("LABEL", "COMMAND"),
        help="a Python interpreter with modeltell on another processor, as under QEMU; repeatable",
    )
    arguments = parser.parse_args()
    data_directory = arguments.data.resolve()
    print_header("Corpus", "Backend", "Samples", "Same source", "Same verdict", "Max difference")
    with TemporaryDirectory() as temp_directory:
        for corpus_name in ("chat", "grid-level"):
            compare_backends(data_directory, corpus_name, arguments.other, Path(temp_directory))


if __name__ == "__main__":
    main()
