"""Time and peak memory of `fit` and `evaluate` at the papers' corpus sizes, and at a tenth.

The corpora are synthetic. A text is random sentences from one of chat's sources, concatenated to
the length of one of its responses. An image is 64 px of smooth color plus source-specific noise.
At full size, the vector cache takes 6 GB in the temporary directory.

Usage: python -m benchmarks.scale_fit DATA [--only KIND] [--share FRACTION]
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from scipy import ndimage

import modeltell
from benchmarks.accuracy import compute_accuracy
from benchmarks.corpora import add_data_argument, get_train_test_paths
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import MODELTELL_EXECUTABLE, measure_cold_command

FULL_SAMPLE_COUNTS = {"text": 287_000, "image": 150_000}
# The fractions of the sample count at which each command is measured.
FIT_FRACTIONS = (0.1, 1)
EVALUATE_FRACTIONS = {"text": (0.02, 0.2), "image": (0.01, 0.1)}
TEST_SAMPLE_COUNT = 2000
SENTENCE_PATTERN = re.compile(r".+?(?:[.!?] +|\n+|$)", re.DOTALL)
IMAGE_SOURCE_COUNT = 8
IMAGE_SIZE = 64
NOISE_KERNEL_STD = 0.12  # of the off-center taps; 0 gives every source white noise


def synthesize_texts(real_table: pl.DataFrame, count: int) -> pl.DataFrame:
    """Recombine each source's sentences into `count` texts, one per source and prompt."""
    rng = np.random.default_rng(0)
    grouped = real_table.group_by("source", maintain_order=True).agg("text")
    texts_by_source: dict[str, list[str]] = dict(grouped.iter_rows())
    sentences_by_source = {
        source: [sentence for text in texts for sentence in SENTENCE_PATTERN.findall(text)]
        for source, texts in texts_by_source.items()
    }
    sources, rows = list(texts_by_source), []
    for index in range(count):
        prompt_index, source_index = divmod(index, len(sources))
        source = sources[source_index]
        texts, sentences = texts_by_source[source], sentences_by_source[source]
        target_length = len(texts[rng.integers(len(texts))])
        sentence_indices = rng.integers(len(sentences), size=3 + target_length // 20).tolist()
        candidates = [sentences[sentence_index] for sentence_index in sentence_indices]
        cumulative_lengths = np.cumsum([len(sentence) for sentence in candidates])
        sentence_count = max(3, 1 + int(abs(cumulative_lengths - target_length).argmin()))
        rows.append(("".join(candidates[:sentence_count]), source, f"prompt {prompt_index}"))
    return pl.DataFrame(rows, ["text", "source", "prompt"], orient="row")


def synthesize_images(output_directory: Path, count: int) -> pl.DataFrame:
    """Write `count` JPEGs whose noise is filtered by a per-source kernel; return their table."""
    rng, rows = np.random.default_rng(0), []
    kernels = NOISE_KERNEL_STD * rng.standard_normal((IMAGE_SOURCE_COUNT, 3, 3, 1))
    kernels[:, 1, 1] = 1
    white_noise = rng.normal(0, 10, (1024, 1024, 3))
    noise_by_source = [
        ndimage.convolve(white_noise, kernel / np.linalg.norm(kernel)).astype(np.int16)
        for kernel in kernels
    ]
    for index in range(count):
        prompt_index, source_index = divmod(index, IMAGE_SOURCE_COUNT)
        colors = Image.fromarray(rng.integers(50, 206, (6, 6, 3), np.uint8))
        top, left = rng.integers(len(white_noise) - IMAGE_SIZE, size=2)
        noise = noise_by_source[source_index][top : top + IMAGE_SIZE, left : left + IMAGE_SIZE]
        pixels = np.asarray(colors.resize((IMAGE_SIZE, IMAGE_SIZE))) + noise
        path = output_directory / f"{index}.jpg"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=95)
        rows.append((path.name, f"source-{source_index}", f"prompt {prompt_index}"))
    return pl.DataFrame(rows, ["path", "source", "prompt"], orient="row")


def synthesize_splits(
    data_directory: Path, kind: str, train_count: int, temp_directory: Path
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return disjoint train and test tables of `kind`."""
    if kind == "text":
        train_path, test_path = get_train_test_paths(data_directory, "chat")
        return (
            synthesize_texts(pl.read_parquet(train_path), train_count),
            synthesize_texts(pl.read_parquet(test_path), TEST_SAMPLE_COUNT),
        )
    table = synthesize_images(temp_directory, train_count + TEST_SAMPLE_COUNT)
    return table.head(train_count), table.tail(TEST_SAMPLE_COUNT)


def measure_scaling(data_directory: Path, kind: str, scale: float, temp_directory: Path) -> None:
    """Print a row for each command and size. `scale` multiplies the full sample count."""
    train_count = round(FULL_SAMPLE_COUNTS[kind] * scale)
    train_table, test_table = synthesize_splits(data_directory, kind, train_count, temp_directory)
    train_path, test_path = temp_directory / "train.parquet", temp_directory / "test.parquet"
    attributor_path = temp_directory / "fit.tell"
    test_table.write_parquet(test_path)

    for command, fractions, options in [
        ("fit", FIT_FRACTIONS, ["-o", str(attributor_path)]),
        ("evaluate", EVALUATE_FRACTIONS[kind], ["--folds", "1"]),
    ]:
        previous_seconds = None
        for fraction in fractions:
            sample_count = round(train_count * fraction)
            train_table.head(sample_count).write_parquet(train_path)
            usage = measure_cold_command(MODELTELL_EXECUTABLE, command, train_path, *options)
            accuracy = ""
            if command == "fit":
                accuracy = f"{compute_accuracy(modeltell.load(attributor_path), test_path):.1%}"
            print_row(
                f"`{command}`, {sample_count:,} {kind}s",
                f"{usage.seconds:.0f} s",
                f"{usage.seconds / previous_seconds:.1f}x" if previous_seconds else "",
                f"{usage.peak_megabytes:,.0f} MB",
                accuracy,
            )
            previous_seconds = usage.seconds


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale_fit", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", choices=list(FULL_SAMPLE_COUNTS), help="one kind of sample")
    parser.add_argument("--share", type=float, default=1, help="fraction of the full sizes")
    arguments = parser.parse_args()
    print("The corpora are synthetic, and the vector cache starts empty. Top-1 accuracy is on")
    print("texts recombined from chat's test split, and on held-out images.")
    print_header("Task", "Time", "Ratio to 10% size", "Peak memory", "Top-1")
    for kind in [arguments.only] if arguments.only else FULL_SAMPLE_COUNTS:
        with tempfile.TemporaryDirectory() as temp_directory:
            measure_scaling(arguments.data, kind, arguments.share, Path(temp_directory))


if __name__ == "__main__":
    main()
