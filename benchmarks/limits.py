"""Time and peak memory of `identify` at typical input sizes, at its limits, and above them.

Each row is one process with an empty vector cache. DATA must contain
text/chat/{train,test}.parquet and images/grid-level/{train,test}.csv.

Usage: python benchmarks/limits.py DATA
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from modeltell.corpus.limits import MAX_TABLE_BYTES, MAX_TEXT_CHARACTERS

TEXT_COUNT, IMAGE_COUNT = 4_000, 100


class Case(NamedTuple):
    """The label and the arguments of one `identify` command."""

    description: str
    attributor_path: Path
    input_path: Path


def write_text_cases(data_directory: Path, temp_directory: Path) -> Iterator[Case]:
    """Fit a text attributor, and write large tables, long texts and a decompression bomb."""
    import polars as pl

    import modeltell

    attributor_path = temp_directory / "texts.tell"
    modeltell.fit(data_directory / "text/chat/train.parquet").save(attributor_path)
    table = pl.read_parquet(data_directory / "text/chat/test.parquet")
    writers: dict[str, Callable[[pl.DataFrame, Path], object]] = {
        "parquet": pl.DataFrame.write_parquet,
        "csv": pl.DataFrame.write_csv,
        "jsonl": pl.DataFrame.write_ndjson,
    }
    for suffix, write_table in writers.items():
        for row_count in (TEXT_COUNT, 10 * TEXT_COUNT):
            path = temp_directory / f"{row_count}.{suffix}"
            write_table(table.sample(row_count, with_replacement=True, seed=0), path)
            yield Case(f"{row_count:,} texts, {suffix}", attributor_path, path)

    text = "\n\n".join(table["text"])
    for length in (MAX_TEXT_CHARACTERS // 10, MAX_TEXT_CHARACTERS, 10 * MAX_TEXT_CHARACTERS):
        path = temp_directory / f"{length}.txt"
        path.write_text((text * (length // len(text) + 1))[:length], encoding="utf-8")
        yield Case(f"a text of {length:,} characters", attributor_path, path)

    path = temp_directory / "punctuation.csv"
    path.write_text("text\n" + ("a!" * (MAX_TEXT_CHARACTERS // 2) + "\n") * 20)
    yield Case("20 texts of maximum length, one token per character", attributor_path, path)

    path = temp_directory / "oversized.json.gz"
    path.write_bytes(gzip.compress(b"[1,1," * 2 * 10**6) * (MAX_TABLE_BYTES // 10**7 + 1))
    yield Case("a JSON array that decompresses above the size limit", attributor_path, path)


def write_image_cases(data_directory: Path, temp_directory: Path) -> Iterator[Case]:
    """Fit an image attributor, and write large directories and high-resolution images."""
    from PIL import ImageChops

    import modeltell
    from modeltell.corpus.images import load_image

    attributor_path = temp_directory / "images.tell"
    modeltell.fit(data_directory / "images/grid-level/train.csv").save(attributor_path)
    test_corpus = modeltell.read_corpus(data_directory / "images/grid-level/test.csv")
    images = [load_image(sample.image) for sample in test_corpus]
    for image_count in (IMAGE_COUNT, 10 * IMAGE_COUNT):
        directory = temp_directory / f"{image_count}-images"
        directory.mkdir()
        for index in range(image_count):
            # Each repetition is shifted by one more pixel, so that it misses the vector cache.
            shift, image_index = divmod(index, len(images))
            shifted_image = ImageChops.offset(images[image_index], shift)
            shifted_image.save(directory / f"{index}.jpg", quality=90)
        yield Case(f"{image_count:,} images", attributor_path, directory)

    for megapixels in (10, 100, 200, 220):
        path = temp_directory / f"{megapixels}.jpg"
        images[0].resize((10_000, 100 * megapixels)).save(path)
        yield Case(f"an image of {megapixels} megapixels", attributor_path, path)


def write_cases(data_directory: Path, temp_directory: Path) -> list[Case]:
    """Write the inputs of all cases to `temp_directory`."""
    return [
        *write_text_cases(data_directory, temp_directory),
        *write_image_cases(data_directory, temp_directory),
    ]


def measure_case(case: Case) -> tuple[float, float, int]:
    """Return the wall time in seconds, the peak RSS in megabytes and the exit code."""
    arguments = "identify", case.attributor_path, case.input_path, "--format", "jsonl"
    with tempfile.TemporaryDirectory() as cache_directory:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "modeltell", *arguments],
            env=os.environ | {"MODELTELL_CACHE": cache_directory},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak_bytes / 1e6, os.waitstatus_to_exitcode(wait_status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with text/ and images/")
    data_directory = parser.parse_args().data
    with tempfile.TemporaryDirectory() as temp_directory:
        # A child process inherits its parent's peak RSS, so a worker does the imports and fits.
        with ProcessPoolExecutor(1) as pool:
            cases = pool.submit(write_cases, data_directory, Path(temp_directory)).result()
        print("| Input | Seconds | Peak MB | Exit code |\n|---|---|---|---|")
        for case in cases:
            seconds, megabytes, exit_code = measure_case(case)
            row = f"| {case.description} | {seconds:.1f} | {megabytes:,.0f} | {exit_code} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
