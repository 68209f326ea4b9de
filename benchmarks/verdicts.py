"""Empirical error rates of the verdicts, from `evaluate` on each corpus with default settings.

Covers match precision, prediction set coverage, calibration, families, authorship, unknown sources
and groups.

Usage: python -m benchmarks DATA --only verdicts
"""

import random
from itertools import combinations
from pathlib import Path

import polars as pl

import modeltell
from benchmarks.corpora import IMAGE_CORPORA, TEXT_CORPORA, get_train_test_paths
from benchmarks.markdown_tables import print_header, print_row
from modeltell.report.document import format_interval
from modeltell.studies.evaluation.study import MethodEvaluation
from modeltell.utils.formatting import format_percent

UNSEEN_SOURCE_PATHS = {"chat": "text/chat/unseen.parquet", "grid-level": "images/photos"}
GROUP_SIZE = 20
# Leaving out each source is impossible for captions, and too slow for chat and for images.
CORPORA_WITHOUT_LEAVE_OUT = ("chat", "captions", *IMAGE_CORPORA)
WITHHELD_IMAGE_SOURCE_COUNT = 2
TWO_SOURCE_CORPORA = ("chat", "domains", "reviews")
SOURCE_PAIR_COUNT = 5


def evaluate_corpus(data_directory: Path, corpus_name: str) -> MethodEvaluation:
    """Evaluate the default method on the corpus's test split."""
    train_path, test_path = get_train_test_paths(data_directory, corpus_name)
    unseen_path = UNSEEN_SOURCE_PATHS.get(corpus_name)
    return modeltell.evaluate(
        train_path,
        test=test_path,
        unseen=data_directory / unseen_path if unseen_path else None,
        split="seed" if corpus_name == "seeds" else "prompt",
        leave_out=corpus_name not in CORPORA_WITHOUT_LEAVE_OUT,
        together=GROUP_SIZE if corpus_name == "chat" else None,
    ).methods[0]


def print_closed_set_row(corpus_name: str, result: MethodEvaluation) -> None:
    """Print the metrics on sources that were in the training data."""
    scores = result.scores
    metrics = (
        scores.top[0],
        scores.match_rate,
        scores.match_precision,
        scores.prediction_set_coverage,
        scores.calibration_error,
    )
    print_row(corpus_name, *map(format_interval, metrics))


def print_open_set_table(results: dict[str, MethodEvaluation]) -> None:
    """Print the false match rates on sources that were not in the training data."""
    print_header("Unknown sources", "Match rate", "Excluding similar sources", "Similar sources")
    for corpus_name, result in results.items():
        if result.open_set_metrics:
            label = f"{corpus_name}: {Path(UNSEEN_SOURCE_PATHS[corpus_name]).stem}"
            print_row(label, format_interval(result.open_set_metrics.false_match_rate), "", "")
        if held_out := result.leave_one_source_out_metrics:
            rates = map(
                format_interval,
                (held_out.false_match_rate, held_out.false_match_rate_excluding_confused),
            )
            print_row(
                f"{corpus_name}: leave-one-source-out",
                *rates,
                len(held_out.mutually_confused_sources),
            )


def print_human_false_positives(results: dict[str, MethodEvaluation]) -> None:
    """Print how often human samples match a model, with and without human references."""
    print_header("Human samples matched to a model", "Enrolled", "Not enrolled")
    for corpus_name, result in results.items():
        if enrolled_rate := result.scores.protected_false_match_rate:
            assert result.leave_one_source_out_metrics is not None
            held_out_rate = result.leave_one_source_out_metrics.per_source["human"].false_match_rate
            print_row(corpus_name, format_interval(enrolled_rate), format_interval(held_out_rate))


def print_coarse_table(results: dict[str, MethodEvaluation]) -> None:
    """Print the rates of the verdicts on the family and on the authorship."""
    print_header("Corpus", "Match or family", "Right", "Model: `model`", "Human: `model`, `mixed`")
    for corpus_name, result in results.items():
        rates = vars(result.coarse_metrics).values()
        print_row(corpus_name, *(format_interval(rate) if rate else "" for rate in rates))


def measure_two_sources(data_directory: Path) -> None:
    """Print the match rates of attributors that are fitted on random pairs of models."""
    print_header("Two sources", "Enrolled", "Other models", "Human")
    for corpus_name in TWO_SOURCE_CORPORA:
        train, test = map(pl.read_parquet, get_train_test_paths(data_directory, corpus_name))
        pairs = list(combinations(sorted(set(train["source"]) - {"human"}), 2))
        tables = []
        for pair in random.Random(0).sample(pairs, min(SOURCE_PAIR_COUNT, len(pairs))):
            results = modeltell.fit(train, sources=pair).identify(test)
            is_match = pl.Series([result.verdict == "match" for result in results])
            tables.append(
                test.select("source", is_match=is_match, is_enrolled=pl.col("source").is_in(pair))
            )
        rows, is_human = pl.concat(tables), pl.col("source") == "human"
        filters = pl.col("is_enrolled"), ~pl.col("is_enrolled") & ~is_human, is_human
        print_row(
            corpus_name, *(format_percent(rows.filter(mask)["is_match"].mean()) for mask in filters)
        )


def measure_withheld_image_sources(data_directory: Path, corpus_name: str) -> None:
    """Fit without some random sources, and print how many of their test images are matched."""
    train, test = map(modeltell.read_corpus, get_train_test_paths(data_directory, corpus_name))
    withheld = random.Random(0).sample(list(train.source_counts), WITHHELD_IMAGE_SOURCE_COUNT)
    attributor = modeltell.fit(train, sources=sorted(set(train.source_counts) - set(withheld)))
    results = attributor.identify(test.select_sources(withheld))
    match_count = sum(result.verdict == "match" for result in results)
    print_row(corpus_name, ", ".join(withheld), f"{match_count} of {len(results)}")


def print_group_table(result: MethodEvaluation) -> None:
    """Print every rate of the group-level metrics."""
    print_header(f"Groups of {GROUP_SIZE} on chat", "Rate")
    for field_name, value in vars(result.group_metrics).items():
        if isinstance(value, float):
            print_row(field_name.replace("_", " "), format_percent(value))


def run_benchmark(data_directory: Path) -> None:
    """Evaluate every corpus and print the tables."""
    results: dict[str, MethodEvaluation] = {}
    print_header(
        "Corpus", "Top-1", "Match rate", "Match precision", "Set coverage", "Calibration error"
    )
    for corpus_name in (*TEXT_CORPORA, *IMAGE_CORPORA):
        results[corpus_name] = evaluate_corpus(data_directory, corpus_name)
        print_closed_set_row(corpus_name, results[corpus_name])
    print_open_set_table(results)
    print_human_false_positives(results)
    print_coarse_table(results)
    print_group_table(results["chat"])
    measure_two_sources(data_directory)
    print_header("Corpus", "Withheld sources", "Matched")
    measure_withheld_image_sources(data_directory, "grid-level")
