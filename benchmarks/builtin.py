"""The built-in attributor on collections that it was not fitted on.

By default, the shipped weights are measured on the corpora that are independent of the pool. With
--refit, the whole procedure, calibration included, is repeated without each fold of the pool's
groups, and measured on that fold. This takes about 10 minutes.

Usage: python -m benchmarks.builtin DATA [--refit]
"""

import argparse
import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

import modeltell
from benchmarks.corpora import add_data_argument, get_split_path
from benchmarks.markdown_tables import print_header, print_row
from modeltell.attribution.data.families import infer_family
from modeltell.model_selection.folds import make_folds
from modeltell.transforms.texts import extract_excerpt
from modeltell.utils.formatting import format_percent
from scripts.builtin_corpus import HUMAN_SOURCE, build_references, read_pool
from scripts.fit_builtin import fit_builtin

INDEPENDENT_CORPORA = ["chat", "reviews", "vision-answers", "captions"]
MIN_WORD_COUNT = 50
LENGTH_BREAKS = [100, 200, 400]
INSERTED_WORD_COUNT = 150
SPLICED_TEXT_COUNT = 300
REFIT_FOLD_COUNT = 4
MIN_REFIT_COLLECTION_COUNT = 3
MAX_TESTED_TEXT_COUNT = 600  # per collection and side, with --refit
METRIC_NAMES = (
    "Human texts",
    "Called `model` or `mixed`",
    "Called `human`",
    "Model texts",
    "Called `model`",
    "Called `human`",
    "Likeliest family right",
    "`family` given",
    "`family` right",
)


def read_independent_texts(data_directory: Path) -> pl.DataFrame:
    """Return the columns `collection`, `source` and `text` of the corpora outside the pool."""
    essays = pl.read_parquet(data_directory / "text" / "pool-test" / "*.parquet")
    tables = [essays.select("source", "text", collection="pool-test: " + pl.col("genre"))]
    for name in INDEPENDENT_CORPORA:
        table = pl.read_parquet(get_split_path(data_directory, name, "test"))
        tables.append(table.select("source", "text", collection=pl.lit(name)))
    return pl.concat(tables)


def judge_texts(attributor: modeltell.Attributor, texts: pl.DataFrame) -> pl.DataFrame:
    """Add each text's authorship, and whether its likeliest and its stated family are right."""
    families = attributor.families | {HUMAN_SOURCE: HUMAN_SOURCE}
    records = []
    for source, text, result in zip(
        texts["source"], texts["text"], attributor.identify(texts["text"].to_list()), strict=True
    ):
        family = infer_family(source)
        probabilities: Counter[str] = Counter()
        for name, probability in (result.probabilities or {}).items():
            if name in families:
                probabilities[families[name]] += probability
        likeliest = max(probabilities, key=probabilities.__getitem__, default=None)
        records.append(
            {
                "word_count": len(text.split()),
                "authorship": result.authorship,
                "is_likeliest": likeliest == family if family in families.values() else None,
                "is_family_right": family in result.family.split("/") if result.family else None,
            }
        )
    return texts.hstack(pl.DataFrame(records, infer_schema_length=None))


def print_metrics(label: str, rows: pl.DataFrame) -> None:
    humans = rows.filter(source=HUMAN_SOURCE)
    models = rows.filter(pl.col("source") != HUMAN_SOURCE, pl.col("word_count") >= MIN_WORD_COUNT)
    long_rows = rows.filter(pl.col("word_count") >= MIN_WORD_COUNT)
    print_row(
        label,
        f"{len(humans):,}",
        format_percent(humans["authorship"].is_in(["model", "mixed"]).mean()),
        format_percent((humans["authorship"] == "human").mean()),
        f"{len(models):,}",
        format_percent((models["authorship"] == "model").mean()),
        format_percent((models["authorship"] == "human").mean()),
        format_percent(long_rows["is_likeliest"].mean()),
        format_percent(models["is_family_right"].is_not_null().mean()),
        format_percent(rows["is_family_right"].mean()),
    )


def print_tables(rows: pl.DataFrame) -> None:
    print_header("Collection", *METRIC_NAMES)
    for (collection,), collection_rows in rows.sort("collection").group_by(
        "collection", maintain_order=True
    ):
        print_metrics(collection, collection_rows)
    print_metrics("All", rows)
    print_header("Words", *METRIC_NAMES)
    bounds = [MIN_WORD_COUNT, *LENGTH_BREAKS, None]
    for lower_bound, upper_bound in pairwise(bounds):
        word_count = pl.col("word_count")
        print_metrics(
            f"{lower_bound} to {upper_bound - 1}" if upper_bound else f"{lower_bound} or more",
            rows.filter(word_count >= lower_bound, word_count < (upper_bound or 10**9)),
        )


def splice_passages(
    attributor: modeltell.Attributor, texts: pl.DataFrame
) -> list[tuple[bool, str | None]]:
    """Insert a model's passage into human texts, and return (is_located, authorship) for each.

    A passage is located if segments that are labeled "model" cover at least half of it.
    """
    word_count = pl.col("text").str.count_matches(r"\S+")
    texts = texts.filter(word_count >= INSERTED_WORD_COUNT)
    human_texts = texts.filter(source=HUMAN_SOURCE)["text"].to_list()
    model_texts = texts.filter(pl.col("source") != HUMAN_SOURCE)["text"].to_list()
    rng = random.Random(0)
    documents, spans = [], []
    for _ in range(SPLICED_TEXT_COUNT if human_texts and model_texts else 0):
        text = rng.choice(human_texts)
        passage = extract_excerpt(rng.choice(model_texts), INSERTED_WORD_COUNT) + " "
        start = rng.choice([0, *(match.end() for match in re.finditer(r"[.!?]\s+", text))])
        documents.append(text[:start] + passage + text[start:])
        spans.append((start, start + len(passage)))
    outcomes = []
    for result, (start, end) in zip(attributor.stream(documents), spans, strict=True):
        covered_length = sum(
            max(0, min(segment.end, end) - max(segment.start, start))
            for segment in result.segments
            if segment.authorship == "model"
        )
        outcomes.append((covered_length >= (end - start) / 2, result.authorship))
    return outcomes


def print_passage_table(outcomes: Sequence[tuple[bool, str | None]]) -> None:
    print_header("Spliced texts", "Located", "Called `human`", "Called `model`")
    is_located, authorships = map(np.array, zip(*outcomes, strict=True))
    rates = (is_located, authorships == "human", authorships == "model")
    print_row(f"{len(outcomes):,}", *(format_percent(values.mean()) for values in rates))


def drop_rare_sources(references: modeltell.Corpus) -> modeltell.Corpus:
    """Drop the sources that are left with too few collections to be cross-validated."""
    pairs = {(sample.source, sample.columns["collection"]) for sample in references}
    counts = Counter(source for source, _ in pairs)
    return references.filter_by_mask(
        counts[sample.source] >= MIN_REFIT_COLLECTION_COUNT for sample in references
    )


def run_refit_benchmark(data_directory: Path) -> None:
    """Hold out the pool's groups in folds, refit without each fold, and print the tables."""
    pool = read_pool(data_directory)
    group_ids = np.unique(pool["group"], return_inverse=True)[1]
    labels = np.unique(pool["family"], return_inverse=True)[1]
    tables, outcomes = [], []
    for fold in make_folds(group_ids, np.arange(len(pool)), labels, REFIT_FOLD_COUNT):
        attributor = fit_builtin(drop_rare_sources(build_references(pool.filter(~fold.test_mask))))
        row_index = pl.int_range(pl.len()).over("collection", pl.col("source") == HUMAN_SOURCE)
        texts = pool.filter(fold.test_mask).filter(row_index < MAX_TESTED_TEXT_COUNT)
        tables.append(judge_texts(attributor, texts.select("source", "text", "collection")))
        outcomes += splice_passages(attributor, texts)
    print_tables(pl.concat(tables, how="vertical_relaxed"))
    print_passage_table(outcomes)


def run_benchmark(data_directory: Path) -> None:
    """Print the tables for the shipped weights."""
    attributor, texts = modeltell.load("builtin"), read_independent_texts(data_directory)
    print_tables(judge_texts(attributor, texts))
    print_passage_table(splice_passages(attributor, texts))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.builtin", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--refit", action="store_true", help="hold out the pool's own groups")
    arguments = parser.parse_args()
    (run_refit_benchmark if arguments.refit else run_benchmark)(arguments.data)


if __name__ == "__main__":
    main()
