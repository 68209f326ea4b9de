"""Throughput of `identify --ray local` against a single process, on copies of grid's images.

Each mode runs on one image and on --count images, with an empty vector cache. The first run gives
the startup time, and the difference between the two gives the throughput.

Usage: python -m benchmarks.scale_ray DATA [--count N]
"""

import argparse
import pickle
import tempfile
from pathlib import Path
from time import perf_counter

import polars as pl

from benchmarks.corpora import (
    add_data_argument,
    get_image_paths,
    get_split_path,
    read_split,
    write_unique_copies,
)
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import MODELTELL_EXECUTABLE, fit_in_subprocess, measure_cold_command
from modeltell.cluster.inputs import find_cluster_samples
from modeltell.cluster.tasks import group_into_blocks
from modeltell.corpus.tables.column_roles import ReadOptions
from modeltell.encoders.base import iter_batches
from modeltell.utils.parallel import CPU_COUNT

EXTRAPOLATED_IMAGE_COUNT = 100_000_000
DRIVER_ROW_COUNT = 200_000


def time_identify(attributor_path: Path, input_path: Path, use_ray: bool) -> float:
    """Return the wall time of one `identify` command in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        options = ["--ray", "local", "-o", f"{directory}/out"] if use_ray else ["--format", "jsonl"]
        command = MODELTELL_EXECUTABLE, "identify", attributor_path, input_path, *options
        return measure_cold_command(*command).seconds


def measure_driver_throughput(temp_directory: Path) -> float:
    """Return the rows per second that the driver reads and serializes into tasks.

    The rows are object store URLs, which the driver does not open.
    """
    table_path = temp_directory / "paths.parquet"
    urls = [f"s3://bucket/images/{index}.jpg" for index in range(DRIVER_ROW_COUNT)]
    pl.DataFrame({"path": urls}).write_parquet(table_path)
    start_time = perf_counter()
    options = ReadOptions(
        kind="image", requires_source=False, column_overrides={}, is_streaming=True
    )
    for task in group_into_blocks(iter_batches(find_cluster_samples(table_path, options))):
        pickle.dumps(task)
    return DRIVER_ROW_COUNT / (perf_counter() - start_time)


def compare_modes(data_directory: Path, image_count: int, temp_directory: Path) -> None:
    """Print startup time and throughput with and without Ray, and the driver's throughput."""
    image_paths = [
        path
        for split in ("test", "train")
        for path in get_image_paths(read_split(data_directory, "grid", split))
    ]
    image_directory, attributor_path = temp_directory / "images", temp_directory / "grid.tell"
    write_unique_copies(image_paths, image_count, image_directory)
    fit_in_subprocess(get_split_path(data_directory, "grid", "train"), attributor_path)
    print_header(
        f"{image_count:,} images, {CPU_COUNT} cores",
        *("Startup, s", "Images/s", "Per core", f"Core-hours for {EXTRAPOLATED_IMAGE_COUNT:,}"),
    )
    for label, use_ray in (("Single process", False), ("--ray local", True)):
        startup_seconds = time_identify(attributor_path, image_directory / "0.jpg", use_ray)
        total_seconds = time_identify(attributor_path, image_directory, use_ray)
        throughput = (image_count - 1) / (total_seconds - startup_seconds)
        core_hours = EXTRAPOLATED_IMAGE_COUNT / throughput * CPU_COUNT / 3600
        print_row(
            label,
            f"{startup_seconds:.1f}",
            f"{throughput:.0f}",
            f"{throughput / CPU_COUNT:.1f}",
            f"{core_hours:,.0f}",
        )
    mean_bytes = sum(path.stat().st_size for path in image_paths) / len(image_paths)
    print(f"\nMean file size: {mean_bytes / 1000:.0f} kB.")
    print(f"Driver throughput: {measure_driver_throughput(temp_directory):,.0f} table rows/s.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale_ray", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--count", type=int, default=3000, help="number of images")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        compare_modes(arguments.data, arguments.count, Path(temp_directory))


if __name__ == "__main__":
    main()
