"""Wall time and peak memory of `fit` and `identify`, against the baselines.

modeltell runs as a subprocess with an empty vector cache, so its times include startup. The
baselines run in this process.

Usage: python -m benchmarks DATA --only speed
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.baselines import fit_svm, measure_clip_throughput, measure_siglip_throughput
from benchmarks.corpora import get_split_path, get_train_test_paths
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import MODELTELL_EXECUTABLE, measure_cold_command, time_call

TEXT_COUNT = 40_000
SIGLIP_IMAGE_COUNT = 64  # SigLIP's time is extrapolated from about this many images
STARTUP_REPEAT_COUNT = 7


def measure_median_seconds(*command: object) -> float:
    """Return the median wall time of STARTUP_REPEAT_COUNT runs of `command`."""
    return median(measure_cold_command(*command).seconds for _ in range(STARTUP_REPEAT_COUNT))


def print_comparison(task: str, seconds: float, baseline: str, baseline_seconds: float) -> None:
    """Print both times and the speedup over the baseline."""
    speedup = baseline_seconds / seconds
    print_row(task, f"{seconds:.2f} s", baseline, f"{baseline_seconds:.2f} s", f"{speedup:.1f}x")


class SpeedBenchmark:
    """The inputs and fitted attributors that the tasks share, and each task's peak memory."""

    def __init__(self, data_directory: Path, temp_directory: Path) -> None:
        self.data_directory = data_directory
        self.temp_directory = temp_directory
        self.peak_megabytes: dict[str, float] = {}
        self.image_paths = sorted((data_directory / "images/grid").rglob("*.jpg"))
        chat_table = pl.read_parquet(list(get_train_test_paths(data_directory, "chat")))
        self.text_table = chat_table.sample(TEXT_COUNT, with_replacement=True, seed=0)

    def get_attributor_path(self, corpus_name: str) -> Path:
        """Return the file that `measure_fit` writes for `corpus_name`."""
        return self.temp_directory / f"{corpus_name}.tell"

    def measure_task(self, task: str, *arguments: object) -> float:
        """Run modeltell with `arguments`, record its peak memory, and return its wall time."""
        usage = measure_cold_command(MODELTELL_EXECUTABLE, *arguments)
        self.peak_megabytes[task] = usage.peak_megabytes
        return usage.seconds

    def measure_fit(self, corpus_name: str) -> float:
        """Fit and save an attributor on the train split, and return the wall time."""
        train_path = get_split_path(self.data_directory, corpus_name, "train")
        output_path = self.get_attributor_path(corpus_name)
        return self.measure_task(f"Fit {corpus_name}", "fit", train_path, "-o", output_path)

    def measure_identify(self, task: str, corpus_name: str, *input_paths: Path) -> float:
        """Run `identify` with the attributor of `corpus_name`, and return the wall time."""
        attributor_path = self.get_attributor_path(corpus_name)
        return self.measure_task(task, "identify", attributor_path, *input_paths, "--format=jsonl")

    def compare_texts(self) -> None:
        """Compare `fit` and `identify` on chat with the SVMs."""
        train_path = get_split_path(self.data_directory, "chat", "train")
        seconds = self.measure_fit("chat")
        baseline_seconds = fit_svm("n-grams", train_path).fit_seconds
        print_comparison("Fit chat", seconds, "N-gram SVM, uncalibrated", baseline_seconds)

        task, table_path = f"Identify {TEXT_COUNT:,} texts", self.temp_directory / "many.parquet"
        self.text_table.write_parquet(table_path)
        seconds = self.measure_identify(task, "chat", table_path)
        pipeline = fit_svm("tokens", train_path).pipeline
        _, baseline_seconds = time_call(lambda: pipeline.predict(self.text_table["text"].to_list()))
        print_comparison(task, seconds, "Token SVM's `predict`", baseline_seconds)
        task = f"Scan {TEXT_COUNT:,} texts"
        seconds = self.measure_task(task, "scan", table_path, "--format=jsonl")
        print_comparison(task, seconds, "Token SVM's `predict`", baseline_seconds)

    def compare_images(self) -> None:
        """Compare `identify` on grid with encoding by CLIP and SigLIP."""
        self.measure_fit("grid")
        image_count = len(self.image_paths)
        task = f"Identify {image_count} images"
        seconds = self.measure_identify(task, "grid", *self.image_paths)
        throughput = measure_clip_throughput(self.image_paths, self.temp_directory)
        print_comparison(task, seconds, "CLIP ViT-B/32, ONNX Runtime", image_count / throughput)
        subset = self.image_paths[:: image_count // SIGLIP_IMAGE_COUNT]
        throughput = measure_siglip_throughput(subset)
        print_comparison(task, seconds, "SigLIP, transformers", image_count / throughput)

    def compare_startup(self) -> None:
        """Compare minimal commands with `import torch`. Requires the chat and grid attributors."""
        text_path, image_path = self.temp_directory / "one.txt", self.image_paths[0]
        text_path.write_text(self.text_table["text"][0], encoding="utf-8")
        baseline_seconds = measure_median_seconds(sys.executable, "-c", "import torch")
        arguments_by_task: dict[str, list[object]] = {
            "`--help`": ["--help"],
            "Identify one text": ["identify", self.get_attributor_path("chat"), text_path],
            "Scan one text": ["scan", text_path],
            "Identify one image": ["identify", self.get_attributor_path("grid"), image_path],
        }
        for task, arguments in arguments_by_task.items():
            seconds = measure_median_seconds(MODELTELL_EXECUTABLE, *arguments)
            print_comparison(task, seconds, "`import torch`", baseline_seconds)


def run_benchmark(data_directory: Path) -> None:
    """Print a table of times and a table of peak memory."""
    print_header("Task", "modeltell", "Baseline", "Baseline time", "Speedup")
    with tempfile.TemporaryDirectory() as temp_directory:
        benchmark = SpeedBenchmark(data_directory, Path(temp_directory))
        benchmark.compare_texts()
        benchmark.compare_images()
        benchmark.compare_startup()
        for corpus_name in ("domains", "stories"):
            benchmark.measure_fit(corpus_name)
    print_header("Task", "Peak memory")
    for task, megabytes in sorted(benchmark.peak_megabytes.items()):
        print_row(task, f"{megabytes:,.0f} MB")
