"""Time and peak memory of `identify` on 1,000,000 texts and 150,000 images, and on a tenth.

The texts are resampled from chat's test split, each with a unique suffix. The images are distinct
32 px noise, in one directory. Each measurement is one process with an empty vector cache.
Requires 5 GB in the temporary directory.

Usage: python -m benchmarks.scale_identify DATA [--share FRACTION]
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.corpora import add_data_argument, get_split_path
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import (
    MODELTELL_EXECUTABLE,
    ResourceUsage,
    fit_in_subprocess,
    measure_cold_command,
)

TEXT_COUNT, IMAGE_COUNT = 1_000_000, 150_000
TRUNCATED_LENGTH, IMAGE_SIZE = 200, 32
MAX_TIME_RATIO, MAX_MEMORY_RATIO = 11, 1.2  # targets for a tenfold input
# File extension, maximum characters per text, and output format.
TEXT_FORMATS = [
    ("parquet", None, "jsonl"),
    ("csv", TRUNCATED_LENGTH, "csv"),
    ("jsonl.zst", TRUNCATED_LENGTH, "table"),
]


class Workload(NamedTuple):
    """An `identify` command whose input `write_input(path, sample_count)` creates."""

    description: str
    attributor_path: Path
    write_input: Callable[[Path, int], None]
    input_name: str
    output_format: str


def write_texts(table: pl.DataFrame, max_length: int | None, path: Path, count: int) -> None:
    """Write `count` unique texts, resampled from `table`, in the format of `path`'s suffix."""
    truncated = table.with_columns(pl.col("text").str.slice(0, max_length))
    rows = truncated.sample(count, with_replacement=True, seed=0).with_row_index("row_index").lazy()
    rows = rows.with_columns(text=pl.format("{} {}", "text", "row_index")).drop("row_index")
    if path.suffix == ".parquet":
        # A single row group is the worst case for streaming.
        rows.sink_parquet(path, compression="lz4", row_group_size=count)
    elif path.suffix == ".csv":
        rows.sink_csv(path)
    else:
        rows.sink_ndjson(path, compression="zstd")


def write_images(output_directory: Path, count: int) -> None:
    """Write `count` JPEGs of uniform noise."""
    output_directory.mkdir()
    rng = np.random.default_rng(0)
    for index in range(count):
        pixels = rng.integers(0, 256, (IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
        Image.fromarray(pixels).save(output_directory / f"{index}.jpg")


def measure_workload(workload: Workload, sample_count: int) -> ResourceUsage:
    """Write the input, flush it to disk, and measure the command."""
    with tempfile.TemporaryDirectory() as temp_directory:
        input_path = Path(temp_directory, workload.input_name)
        workload.write_input(input_path, sample_count)
        os.sync()
        command = MODELTELL_EXECUTABLE, "identify", workload.attributor_path, input_path
        return measure_cold_command(*command, "--format", workload.output_format)


def compare_sizes(workload: Workload, sample_count: int) -> None:
    """Print time and memory at a tenth of `sample_count` and at all of it."""
    small = measure_workload(workload, sample_count // 10)
    large = measure_workload(workload, sample_count)
    print_row(
        f"{sample_count:,} {workload.description}",
        workload.output_format,
        f"{small.seconds:.1f}",
        f"{large.seconds:.1f}",
        f"{large.seconds / small.seconds:.1f}x",
        f"{small.peak_megabytes:,.0f}",
        f"{large.peak_megabytes:,.0f}",
        f"{large.peak_megabytes / small.peak_megabytes:.2f}x",
    )


def measure_scaling(data_directory: Path, scale: float, temp_directory: Path) -> None:
    """Print a row for each input format. `scale` multiplies the full sample counts."""
    text_attributor, image_attributor = temp_directory / "chat.tell", temp_directory / "grid.tell"
    fit_in_subprocess(get_split_path(data_directory, "chat", "train"), text_attributor)
    fit_in_subprocess(get_split_path(data_directory, "grid-level", "train"), image_attributor)
    print_header(
        *("Input", "Output", "Seconds, 10% size", "Seconds", f"Ratio (max {MAX_TIME_RATIO}x)"),
        *("Peak MB, 10% size", "Peak MB", f"Ratio (max {MAX_MEMORY_RATIO}x)"),
    )
    table = pl.read_parquet(get_split_path(data_directory, "chat", "test"))
    for extension, max_length, output_format in TEXT_FORMATS:
        truncation = f" truncated to {max_length} characters" if max_length else ""
        workload = Workload(
            description=f"texts{truncation}, {extension}",
            attributor_path=text_attributor,
            write_input=partial(write_texts, table, max_length),
            input_name=f"input.{extension}",
            output_format=output_format,
        )
        compare_sizes(workload, round(scale * TEXT_COUNT))
    workload = Workload("images", image_attributor, write_images, "input", "jsonl")
    compare_sizes(workload, round(scale * IMAGE_COUNT))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale_identify", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--share", type=float, default=1.0, help="fraction of the full sizes")
    arguments = parser.parse_args()
    print(__doc__)
    with tempfile.TemporaryDirectory() as temp_directory:
        measure_scaling(arguments.data, arguments.share, Path(temp_directory))


if __name__ == "__main__":
    main()
