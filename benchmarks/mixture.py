"""The accuracy of `mixture`, and how `--together` treats mixed sets.

Usage: python -m benchmarks DATA --only mixture
"""

import random
from collections.abc import Mapping
from pathlib import Path
from statistics import mean

import modeltell
from benchmarks.corpora import read_split
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.verification import SMALL_ENROLLMENT, SamplesBySource, draw_samples, split_by_source
from modeltell import Attributor, Sample
from modeltell.utils.formatting import format_percent

BATCH_COUNT = 20
SET_COUNT = 600
SET_SIZE = 20
SHARES = (0.4, 0.3, 0.2, 0.1)
UNENROLLED_SHARE = 0.25
MAX_NEGLIGIBLE_SHARE = 0.05


def draw_batch(
    rng: random.Random, samples: SamplesBySource, shares: Mapping[str, float], size: int
) -> list[Sample]:
    """Return about `size` samples, with the given share of each source."""
    return [
        sample
        for source, share in shares.items()
        for sample in draw_samples(rng, samples[source], round(share * size))
    ]


def measure_shares(name: str, attributor: Attributor, samples: SamplesBySource, size: int) -> None:
    """Print the error and the interval coverage on batches from four enrolled sources."""
    rng = random.Random(0)
    distances, coverages, has_unknown = [], [], []
    for _ in range(BATCH_COUNT):
        shares = dict(zip(rng.sample(attributor.sources, len(SHARES)), SHARES, strict=True))
        mixture = attributor.estimate_mixture(draw_batch(rng, samples, shares, size))
        errors = [abs(item.share - shares.get(item.source, 0)) for item in mixture.shares]
        distances.append((sum(errors) + mixture.unknown.share) / 2)
        coverages += [
            item.low <= shares[item.source] <= item.high
            for item in mixture.shares
            if item.source in shares
        ]
        has_unknown.append(mixture.unknown.share > MAX_NEGLIGIBLE_SHARE)
    rates = (format_percent(mean(values)) for values in (coverages, has_unknown))
    print_row(name, size, f"{mean(distances):.3f}", *rates)


def measure_unenrolled(
    name: str, attributor: Attributor, samples: SamplesBySource, source: str, size: int
) -> None:
    """Print the unknown share of one batch, of which `UNENROLLED_SHARE` is from `source`."""
    rng = random.Random(0)
    shares = dict.fromkeys(rng.sample(attributor.sources, 3), (1 - UNENROLLED_SHARE) / 3)
    batch = draw_batch(rng, samples, shares | {source: UNENROLLED_SHARE}, size)
    mixture = attributor.estimate_mixture(batch)
    source_ids = {sample.id for sample in batch if sample.source == source}
    members = [key in source_ids for cluster in mixture.clusters for key in cluster.ids]
    unknown = mixture.unknown
    print_row(
        name,
        source,
        f"{unknown.share:.0%} ({100 * unknown.low:.0f}-{100 * unknown.high:.0f})",
        format_percent(mean(members) if members else None),
    )


def measure_sets(name: str, attributor: Attributor, samples: SamplesBySource) -> None:
    """Print the verdicts on sets from one source, and from two. A protected one is the larger."""
    rng = random.Random(0)
    for minority_share in (0, 0.25, 0.5):
        results = []
        for _ in range(SET_COUNT):
            (source,) = attributor.protected_sources or rng.sample(attributor.sources, 1)
            other = rng.choice([name for name in attributor.sources if name != source])
            shares = {source: 1 - minority_share, other: minority_share}
            (result,) = attributor.identify_together(draw_batch(rng, samples, shares, SET_SIZE))
            is_first = result.source == source
            is_match = is_first and result.verdict == "match"
            results.append((is_first, is_match, result.reason_code == "mixed_sources"))
        rates = (format_percent(mean(values)) for values in zip(*results, strict=True))
        print_row(name, f"{minority_share:.0%}", *rates)


def read_test_samples(data_directory: Path, corpus_name: str) -> SamplesBySource:
    """Return the test samples of each source."""
    return split_by_source(read_split(data_directory, corpus_name, "test"))


def run_benchmark(data_directory: Path) -> None:
    """Print all tables."""
    batch_sizes = {"chat": 400, "domains": 400, "reviews": 80, "grid-level": 70}
    trains = {name: read_split(data_directory, name, "train") for name in batch_sizes}
    tests = {name: read_test_samples(data_directory, name) for name in batch_sizes}
    attributors = {name: modeltell.fit(train) for name, train in trains.items()}
    print_header("Corpus", "Batch size", "Total variation", "Coverage", "Unknown share above 5%")
    for name, size in batch_sizes.items():
        measure_shares(name, attributors[name], tests[name], size)

    print_header("Enrolled", "Unenrolled source", "Unknown share", "Cluster purity")
    unseen = modeltell.read_corpus(data_directory / "text/chat/unseen.parquet")
    samples = tests["chat"] | split_by_source(
        Sample(f"unseen/{item.id}", item.content, item.source, item.prompt) for item in unseen
    )
    for attributor in (
        attributors["chat"],
        modeltell.fit(trains["chat"], sources=SMALL_ENROLLMENT),
    ):
        for source in unseen.source_counts:
            measure_unenrolled(f"chat, {len(attributor.sources)}", attributor, samples, source, 400)
    for name in ("reviews", "grid-level"):
        source, *others = attributors[name].sources
        attributor = modeltell.fit(trains[name], sources=others)
        measure_unenrolled(f"{name}, {len(others)}", attributor, tests[name], source, 120)

    print_header("Corpus", "Second source", "First is top-1", "First is matched", "Called mixed")
    for name in ("chat", "domains"):
        measure_sets(name, attributors[name], tests[name])
