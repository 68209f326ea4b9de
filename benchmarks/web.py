"""Throughput of POST /api/identify with 16 concurrent loopback clients.

It is compared with one batched call to the Python API, and with a no-op route that measures the
HTTP overhead. The vector cache is cleared before each measurement.

Usage: python -m benchmarks.web DATA [--only CORPUS]
"""

import argparse
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, cast
from unittest.mock import patch

import modeltell
from benchmarks.clients import (
    SampleContents,
    build_identify_request,
    send_requests,
    split_contents,
    start_attributor_server,
    start_noop_server,
)
from benchmarks.corpora import add_data_argument, get_split_path, read_split
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import time_cold_call
from modeltell import Attributor

CLIENT_COUNT = 16
ROUND_COUNTS = {"chat": 5, "grid": 3}
BATCH_SIZES = {"chat": (250, 16, 1), "grid": (8, 1)}  # samples per request


class ServerPorts(NamedTuple):
    """The loopback ports of the real server and the no-op server."""

    real: int
    noop: int


class RoundTimes(NamedTuple):
    """The seconds that each interface takes for the same samples."""

    server: float
    python_api: float
    noop_server: float


def time_round(
    attributor: Attributor, contents: SampleContents, requests: list[bytes], ports: ServerPorts
) -> RoundTimes:
    """Time all three interfaces back to back, so that drift in machine speed cancels out."""
    results, api_seconds = time_cold_call(lambda: attributor.identify(contents))
    bodies, seconds = time_cold_call(lambda: send_requests(ports.real, requests, CLIENT_COUNT))
    _, noop_seconds = time_cold_call(lambda: send_requests(ports.noop, requests, CLIENT_COUNT))
    server_sources = [record["source"] for body in bodies for record in json.loads(body)]
    if server_sources != [result.source for result in results]:
        raise SystemExit("the server and the Python API predict different sources")
    return RoundTimes(seconds, api_seconds, noop_seconds)


def compare_interfaces(
    corpus_name: str, attributor: Attributor, contents: SampleContents, ports: ServerPorts
) -> None:
    """Print the median throughputs for each batch size, after a warm-up."""
    for batch_size in BATCH_SIZES[corpus_name]:
        requests = [build_identify_request(batch) for batch in split_contents(contents, batch_size)]
        for port in ports:
            send_requests(port, requests[:CLIENT_COUNT], CLIENT_COUNT)
        attributor.identify(contents[:CLIENT_COUNT])
        rounds = [
            time_round(attributor, contents, requests, ports)
            for _ in range(ROUND_COUNTS[corpus_name])
        ]
        rates = [f"{len(contents) / median(times):,.0f}/s" for times in zip(*rounds, strict=True)]
        ratios = [times.python_api / times.server for times in rounds]
        efficiency = f"{median(ratios):.0%} ({min(ratios):.0%}-{max(ratios):.0%})"
        print_row(corpus_name, batch_size, *rates, efficiency)


def measure_corpus(data_directory: Path, corpus_name: str, temp_directory: Path) -> None:
    """Fit an attributor, start both servers, and measure them on the test split."""
    attributor = modeltell.fit(get_split_path(data_directory, corpus_name, "train"))
    attributor_path = temp_directory / f"{corpus_name}.tell"
    attributor.save(attributor_path)
    contents = [sample.content for sample in read_split(data_directory, corpus_name, "test")]
    contents *= 3 if attributor.kind == "text" else 1
    with (
        patch.dict(os.environ, MODELTELL_CACHE=str(temp_directory)),
        start_attributor_server(attributor_path) as real_port,
        start_noop_server() as noop_port,
    ):
        ports = ServerPorts(real_port, noop_port)
        compare_interfaces(corpus_name, attributor, cast(SampleContents, contents), ports)


def run_benchmark(data_directory: Path, corpus_names: Sequence[str] = tuple(BATCH_SIZES)) -> None:
    """Print one row per corpus and batch size."""
    interfaces = f"{CLIENT_COUNT} clients", "Python API", "No-op route"
    print_header("Corpus", "Samples per request", *interfaces, "Efficiency (range); target 70%")
    for corpus_name in corpus_names:
        with tempfile.TemporaryDirectory() as temp_directory:
            measure_corpus(data_directory, corpus_name, Path(temp_directory))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.web", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", action="append", choices=BATCH_SIZES, help="a corpus; repeatable")
    arguments = parser.parse_args()
    run_benchmark(arguments.data, arguments.only or tuple(BATCH_SIZES))


if __name__ == "__main__":
    main()
