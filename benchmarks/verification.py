"""Error rates and power of `verify`, on sellers that replay the corpora.

Usage: python -m benchmarks DATA --only verification
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import modeltell
from benchmarks.corpora import read_split
from benchmarks.markdown_tables import print_header, print_row
from modeltell import Attributor, Corpus, Sample
from modeltell.attribution.sequential_verification import CollectedSamples, verify_sequentially
from modeltell.utils.formatting import format_percent

OUTCOMES = ("consistent", "inconclusive", "refuted")
CALL_COUNT = 100
HONEST_RUN_COUNT = 5
IMAGE_CLAIM_COUNT = 2
RERUN_TRIAL_COUNT = 15
TEXT_TRANSFORMS = ["strip-markdown", "strip-markdown+flatten", "truncate:300"]
IMAGE_TRANSFORMS = ["jpeg:70", "enlarge+frame", "screenshot", "caption", "rotate", "thumbnail"]
SMALL_ENROLLMENT = ["gpt-4o-2024-05-13", "gpt-4o-mini-2024-07-18", "claude-3-5-sonnet-20240620"]

SamplesBySource = dict[str, list[Sample]]


def split_by_source(samples: Iterable[Sample]) -> SamplesBySource:
    """Return the samples of each source, in order."""
    samples_by_source: SamplesBySource = {}
    for sample in samples:
        samples_by_source.setdefault(str(sample.source), []).append(sample)
    return samples_by_source


def read_reruns(data_directory: Path) -> SamplesBySource:
    """Return the answers of each run in text/reruns, by "SOURCE/RUN"."""
    corpus = modeltell.read_corpus(data_directory / "text/reruns/all.parquet")
    return split_by_source(
        replace(sample, source=f"{sample.source}/{sample.columns['run']}") for sample in corpus
    )


def draw_samples(rng: random.Random, samples: Sequence[Sample], count: int) -> list[Sample]:
    """Return `count` random samples, or all if there are fewer."""
    return rng.sample(samples, min(count, len(samples)))


def replay_seller(attributor: Attributor, claim: str, replies: Sequence[Sample]) -> str:
    """Return the outcome of `verify --model` for a seller that gives `replies` in order."""
    verification = verify_sequentially(
        attributor.state,
        claim,
        lambda count: CollectedSamples(replies[:count], count, count >= len(replies)),
        len(replies),
    )
    assert verification is not None
    return verification.outcome


def print_outcomes(label: str, outcomes: Iterable[str]) -> None:
    """Print the number of runs, and the rate of each outcome."""
    runs = list(outcomes)
    print_row(
        label, len(runs), *(format_percent(runs.count(name) / len(runs)) for name in OUTCOMES)
    )


def measure_swaps(answers: SamplesBySource) -> None:
    """Enroll each model alone, and verify every other model's answers to the same prompts."""
    print_header("No rival enrolled", "Runs", *OUTCOMES)
    rng = random.Random(0)
    attributors = {claim: modeltell.fit(references) for claim, references in answers.items()}
    for count in (10, 20, 50):
        print_outcomes(
            f"Full swap, {count} shared prompts",
            (
                attributors[claim].verify(draw_samples(rng, answers[source], count), claim).outcome
                for claim, source in permutations(answers, 2)
            ),
        )


def measure_reruns(runs: SamplesBySource) -> None:
    """Enroll one run, and verify another run of the same model or of its 4-bit copy."""
    print_header("Reruns, no rival enrolled", "Runs", *OUTCOMES)
    rng = random.Random(0)
    second_runs = [(f"{name}/1", f"{name}/2") for name in ("70b-fp8", "70b-int4", "8b")]
    quantized_runs = [("70b-fp8/1", "70b-int4/1"), ("8b/1", "8b-int4/1")]
    attributors = {claim: modeltell.fit(runs[claim]) for claim, _ in second_runs}

    def iter_outcomes(pairs: list[tuple[str, str]], count: int, chain: str = "") -> Iterator[str]:
        for claim, source in pairs:
            answers = Corpus("text", tuple(runs[source]))
            samples = modeltell.transform(answers, chain).samples if chain else answers.samples
            for _ in range(RERUN_TRIAL_COUNT):
                drawn = draw_samples(rng, samples, count)
                if chain:
                    yield attributors[claim].verify(drawn, claim).outcome
                else:
                    yield replay_seller(attributors[claim], claim, drawn)

    for count in (30, CALL_COUNT):
        print_outcomes(f"A second run, {count} calls", iter_outcomes(second_runs, count))
        for pair in quantized_runs:
            print_outcomes(f"{pair[1][:-2]}, {count} calls", iter_outcomes([pair], count))
    for chain in TEXT_TRANSFORMS:
        print_outcomes(f"A second run, `{chain}`", iter_outcomes(second_runs, CALL_COUNT, chain))


def measure_routing(attributor: Attributor, answers: SamplesBySource, run_count: int) -> None:
    """Verify sellers that route a share of their calls, on prompts that no reference answers."""
    print_header(f"Rivals enrolled, up to {CALL_COUNT} calls", "Runs", *OUTCOMES)
    rng = random.Random(0)

    def run_seller(claim: str, rival: str, share: float) -> str:
        replies_by_prompt = {sample.prompt: sample for sample in answers[rival]}
        replies = draw_samples(rng, answers[claim], CALL_COUNT)
        for index in rng.sample(range(len(replies)), round(share * len(replies))):
            replies[index] = replies_by_prompt.get(replies[index].prompt, replies[index])
        return replay_seller(attributor, claim, replies)

    claims = attributor.sources * HONEST_RUN_COUNT
    print_outcomes("Honest", (run_seller(claim, claim, 0) for claim in claims))
    pairs = list(permutations(attributor.sources, 2))
    for share in (0.3, 0.1):
        print_outcomes(
            f"{share:.0%} routed to an enrolled rival",
            (run_seller(*pair, share) for pair in rng.sample(pairs, run_count)),
        )


def measure_unenrolled(attributor: Attributor, unseen: SamplesBySource) -> None:
    """Claim each enrolled source for each unenrolled one, on new prompts."""
    rng = random.Random(0)
    print_outcomes(
        f"Swap for an unenrolled model, {len(attributor.sources)} enrolled",
        (
            replay_seller(attributor, claim, draw_samples(rng, answers, CALL_COUNT))
            for claim in attributor.sources
            for answers in unseen.values()
        ),
    )


def measure_true_claims(label: str, attributor: Attributor, sets: Iterable[list[Sample]]) -> None:
    """Verify that each of `sets` is from the source of its first sample."""
    outcomes = (attributor.verify(samples, str(samples[0].source)).outcome for samples in sets)
    print_outcomes(label, outcomes)


def iter_chunks(samples: Iterable[Sample], size: int) -> Iterator[list[Sample]]:
    """Yield each source's samples in consecutive chunks of `size`."""
    for source_samples in split_by_source(samples).values():
        for start in range(0, len(source_samples) - size + 1, size):
            yield source_samples[start : start + size]


def measure_transforms(
    name: str, attributor: Attributor, test: Corpus, chains: Sequence[str], size: int
) -> None:
    """Verify true claims on transformed sets."""
    for chain in chains:
        sets = iter_chunks(modeltell.transform(test, chain), size)
        measure_true_claims(f"{name}, sets of {size}, `{chain}`", attributor, sets)


def measure_topics(data_directory: Path) -> None:
    """Verify true claims on sets that have one topic each."""
    attributor = modeltell.fit(read_split(data_directory, "domains", "train"))
    sets: dict[tuple[str | None, str], list[Sample]] = {}
    for sample in read_split(data_directory, "domains", "test"):
        sets.setdefault((sample.source, str(sample.prompt).split("/")[0]), []).append(sample)
    for size in (20, 50):
        topic_sets = (samples[:size] for samples in sets.values())
        measure_true_claims(f"domains, up to {size} texts on one topic", attributor, topic_sets)


def measure_images(data_directory: Path) -> None:
    """Verify claims on new prompts with rivals enrolled, and on shared prompts without rivals."""
    print_header("Images", "Runs", *OUTCOMES)
    test = read_split(data_directory, "grid-level", "test")
    attributor = modeltell.fit(read_split(data_directory, "grid-level", "train"))
    images = split_by_source(test)
    measure_true_claims("grid-level, true claims", attributor, images.values())
    print_outcomes(
        "grid-level, full swaps",
        (
            attributor.verify(images[source], claim).outcome
            for claim, source in permutations(images, 2)
        ),
    )
    measure_transforms("grid-level", attributor, test, IMAGE_TRANSFORMS, 15)

    references = split_by_source(read_split(data_directory, "seeds", "train"))
    images = split_by_source(read_split(data_directory, "seeds", "test"))
    claims = list(references)[:IMAGE_CLAIM_COUNT]
    attributors = {claim: modeltell.fit(references[claim]) for claim in claims}
    for label, pairs in [
        ("true claims", [(claim, claim) for claim in claims]),
        ("full swaps", [pair for pair in permutations(images, 2) if pair[0] in claims]),
    ]:
        print_outcomes(
            f"seeds, no rival enrolled, {label}",
            (attributors[claim].verify(images[source], claim).outcome for claim, source in pairs),
        )


def run_benchmark(data_directory: Path) -> None:
    """Print all tables."""
    train, test = (read_split(data_directory, "chat", split) for split in ("train", "test"))
    answers = split_by_source(test)
    unseen = split_by_source(modeltell.read_corpus(data_directory / "text/chat/unseen.parquet"))
    measure_swaps(answers | unseen)
    measure_reruns(read_reruns(data_directory))
    attributor = modeltell.fit(train)
    measure_routing(attributor, answers, run_count=100)
    measure_unenrolled(attributor, unseen)
    measure_unenrolled(modeltell.fit(train, sources=SMALL_ENROLLMENT), unseen)
    print_header("True claims, rivals enrolled", "Runs", *OUTCOMES)
    measure_transforms("chat", attributor, test, TEXT_TRANSFORMS, 50)
    measure_topics(data_directory)
    measure_images(data_directory)
