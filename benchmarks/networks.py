"""Accuracy and time of the default method against the papers' neural networks.

Data and training budgets are reduced to fit two CPU cores, unless --full is given. Each result is
appended to RESULTS.jsonl, and runs that are already in it are skipped.

Usage: python -m benchmarks.networks DATA RESULTS.jsonl [--only PATTERN] [--full]
"""

import argparse
import json
import os
import random
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from transformers import AutoTokenizer

import modeltell
from benchmarks.corpora import add_data_argument, read_split
from benchmarks.markdown_tables import print_header, print_row
from modeltell import Corpus
from modeltell.attribution.methods.text import BERT_MODEL_NAME
from modeltell.encoders.text.transformer import DEFAULT_MAX_LENGTH

# Maps a run name to its `--train` settings. Run and setting names are keys in RESULTS.jsonl.
TrainingBudgets = Mapping[str, Mapping[str, float] | None]

TRAIN_SAMPLE_COUNT, TEST_SAMPLE_COUNT, TOKEN_BUDGET = 400, 250, 128
STRIP_FORMATTING_CHAIN = "strip-markdown+flatten"
FINE_TUNING_BUDGET = {"tokens": TOKEN_BUDGET, "epochs": 1, "batch": 8, "rate": 1e-4}
TEXT_RUNS: TrainingBudgets = {
    "default": None,
    "default, cut": None,  # on texts truncated to the networks' input length
    "bert-lr": {"tokens": TOKEN_BUDGET},
    "bert-fcn": {"tokens": TOKEN_BUDGET},
    "bert": FINE_TUNING_BUDGET,
    "gpt2": FINE_TUNING_BUDGET,
}
IMAGE_RUNS: TrainingBudgets = {
    "default": None,
    "probe": None,
    "resnet50": {"epochs": 4},
    "vit": {"epochs": 2, "side": 112},
    "resnet18": {"epochs": 10, "side": 112},
}
ENCODER_OVERRIDES = {"vit": "google/vit-base-patch16-224"}
TEXT_SETTINGS = ["domains", "reviews", "reviews, stripped", "captions", "vision-answers"]
RUNS_BY_SETTING = {"grid-level and photos": IMAGE_RUNS} | dict.fromkeys(TEXT_SETTINGS, TEXT_RUNS)


class RunRecord(TypedDict):
    """One line of RESULTS.jsonl."""

    setting: str
    run: str
    sizes: list[int]  # train and test sample counts
    top: list[float]  # top-1 accuracy and its confidence interval
    f1: dict[str, float]  # per source
    calibration: float  # expected calibration error
    by: dict[str, float]  # top-1 accuracy per length bin
    seconds: list[float]  # fit and identify


def subsample_by_prompt(corpus: Corpus, sample_count: int) -> Corpus:
    """Keep all samples of randomly chosen prompts, about `sample_count` in total."""
    prompts = sorted({sample.prompt for sample in corpus}, key=str)
    random.Random(0).shuffle(prompts)
    selected = set(prompts[: ceil(sample_count * len(prompts) / len(corpus))])
    return corpus.filter_by_mask(sample.prompt in selected for sample in corpus)


def add_photos(data_directory: Path, train: Corpus, test: Corpus) -> tuple[Corpus, Corpus]:
    """Add real photos as the source "original", with every fourth in the test split."""
    unlabeled = modeltell.read_corpus(data_directory / "images" / "photos", labelled=False)
    photos = [replace(sample, source="original") for sample in unlabeled]
    train_photos = [photo for index, photo in enumerate(photos) if index % 4]
    return train.with_samples([*train, *train_photos]), test.with_samples([*test, *photos[::4]])


@cache
def load_setting(data_directory: Path, setting: str, is_full: bool) -> tuple[Corpus, Corpus]:
    """Return the train and test corpora of a key of RUNS_BY_SETTING."""
    corpus_name, _, variant = setting.replace(" and ", ", ").partition(", ")
    train = read_split(data_directory, corpus_name, "train")
    test = read_split(data_directory, corpus_name, "test")
    if variant == "photos":
        return add_photos(data_directory, train, test)
    if not is_full:
        train = subsample_by_prompt(train, TRAIN_SAMPLE_COUNT)
        test = subsample_by_prompt(test, TEST_SAMPLE_COUNT)
    if variant == "stripped":
        train = modeltell.transform(train, STRIP_FORMATTING_CHAIN)
        test = modeltell.transform(test, STRIP_FORMATTING_CHAIN)
    return train, test


def truncate_texts(corpus: Corpus, max_length: int) -> Corpus:
    """Truncate each text to `max_length` BERT tokens, including the special tokens."""
    tokenizer = AutoTokenizer.from_pretrained(BERT_MODEL_NAME)

    def truncate_text(text: str) -> str:
        tokens = tokenizer(
            text, truncation=True, max_length=max_length, return_offsets_mapping=True
        )
        _, end = tokens["offset_mapping"][-2]  # the last token before [SEP]
        return text[:end]

    return corpus.with_samples(
        replace(sample, content=truncate_text(sample.text)) for sample in corpus
    )


def evaluate_run(
    data_directory: Path, setting: str, run_name: str, is_full: bool, cache_root: Path
) -> RunRecord:
    """Fit and score one method on one setting."""
    train, test = load_setting(data_directory, setting, is_full)
    if run_name.endswith("cut"):
        max_length = DEFAULT_MAX_LENGTH if is_full else TOKEN_BUDGET
        train, test = truncate_texts(train, max_length), truncate_texts(test, max_length)
    # Every run starts with an empty vector cache, except that bert-fcn reuses bert-lr's.
    os.environ["MODELTELL_CACHE"] = str(cache_root / setting / run_name.replace("-fcn", "-lr"))
    report = modeltell.evaluate(
        train,
        test=test,
        methods=[run_name.split(",")[0]],
        by="length" if train.kind == "text" else None,
        encoder=ENCODER_OVERRIDES.get(run_name),
        train=None if is_full else RUNS_BY_SETTING[setting][run_name],
    )
    (result,) = report.methods
    accuracy = result.scores.top[0]
    return {
        "setting": setting,
        "run": run_name,
        "sizes": [len(train), result.scores.sample_count],
        "top": [accuracy.value, accuracy.low, accuracy.high],
        "f1": {source: scores.f1 for source, scores in result.scores.per_source.items()},
        "calibration": result.scores.calibration_error.value,
        "by": {
            length_bin: scores.top[0].value for length_bin, scores in result.scores_by_slice.items()
        },
        "seconds": [result.fit_seconds, result.identify_seconds],
    }


def print_results(setting: str, records: list[RunRecord]) -> None:
    """Print the scores of one setting, and for texts the accuracy by length."""
    train_count, test_count = records[0]["sizes"]
    print(f"\n{setting}: {train_count:,} references, {test_count:,} test samples")
    sources = list(records[0]["f1"])
    print_header("Method", *sources, "Mean F1", "Top-1", "ECE", "Fit, s", "Identify, s")
    for record in records:
        f1_scores = [*record["f1"].values(), sum(record["f1"].values()) / len(sources)]
        print_row(
            record["run"],
            *(f"{score:.2f}" for score in f1_scores),
            "{:.1f} ({:.0f}-{:.0f})".format(*(100 * value for value in record["top"])),
            f"{record['calibration']:.2f}",
            *(f"{seconds:.3g}" for seconds in record["seconds"]),
        )
    if length_bins := list(records[0]["by"]):
        print_header("Top-1 by length", *length_bins)
        for record in records:
            if list(record["by"]) == length_bins:
                print_row(record["run"], *(f"{100 * value:.0f}" for value in record["by"].values()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("results", type=Path, help="the JSON Lines file to resume and append to")
    parser.add_argument("--only", default="", help="a regular expression for SETTING/METHOD")
    parser.add_argument("--full", action="store_true", help="remove the budgets; requires a GPU")
    arguments = parser.parse_args()
    with arguments.results.open("a+") as results_file, TemporaryDirectory() as cache_root:
        results_file.seek(0)
        completed = {(row["setting"], row["run"]): row for row in map(json.loads, results_file)}
        for setting, run_names in RUNS_BY_SETTING.items():
            records = []
            for run_name in run_names:
                record = completed.get((setting, run_name))
                if not record and re.search(arguments.only, f"{setting}/{run_name}"):
                    record = evaluate_run(
                        arguments.data, setting, run_name, arguments.full, Path(cache_root)
                    )
                    print(json.dumps(record), file=results_file, flush=True)
                if record:
                    records.append(record)
            if records:
                print_results(setting, records)


if __name__ == "__main__":
    main()
