"""CPU against GPU: encoder throughput, and wall time of `identify` with each `--device`.

Both include image decoding and start with an empty vector cache. Requires a CUDA device.

Usage: python -m benchmarks.gpu DATA
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import modeltell
from benchmarks.corpora import add_data_argument, get_image_paths, read_split, write_unique_copies
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.measurement import MODELTELL_EXECUTABLE, measure_cold_command, time_cold_call
from modeltell import Sample
from modeltell.encoders import devices
from modeltell.encoders.base import Encoder, encode_batches
from modeltell.encoders.image.texture import TextureEncoder
from modeltell.encoders.image.tiles import TileEncoder

# Row label, encoder class and corpus name.
ENCODER_CASES: list[tuple[str, type[TextureEncoder | TileEncoder], str]] = [
    ("default", TextureEncoder, "grid-level"),
    ("default", TextureEncoder, "grid"),
    ("tiles", TileEncoder, "grid-level"),
]
WARMUP_SAMPLE_COUNT = 64
REPEAT_COUNTS = (1, 20)  # copies of the test split


def time_encoding(encoder: Encoder, samples: Sequence[Sample]) -> float:
    """Return the seconds to encode `samples` with an empty cache, discarding the vectors."""
    return time_cold_call(lambda: list(encode_batches(encoder, samples, lambda *_: None)))[1]


def measure_throughput(
    encoder_class: type[TextureEncoder | TileEncoder], device: str, samples: Sequence[Sample]
) -> int:
    """Return images per second on `device`, after a warm-up."""
    encoder = encoder_class(device=device)
    time_encoding(encoder, samples[:WARMUP_SAMPLE_COUNT])
    return round(len(samples) / time_encoding(encoder, samples))


def compare_encoders(data_directory: Path) -> None:
    """Print each encoder's throughput on the CPU and the GPU."""
    print_header("Encoder", "Test split", "CPU, images/s", "GPU, images/s")
    for label, encoder_class, corpus_name in ENCODER_CASES:
        samples = read_split(data_directory, corpus_name, "test").samples
        rates = [measure_throughput(encoder_class, device, samples) for device in ("cpu", "cuda")]
        print_row(label, corpus_name, *rates)


def compare_identify_commands(data_directory: Path, temp_directory: Path) -> None:
    """Print the wall time of the `identify` command on each device."""
    attributor_path = temp_directory / "images.tell"
    train_corpus = read_split(data_directory, "grid-level", "train")
    modeltell.fit(train_corpus, device="cuda").save(attributor_path)
    image_paths = get_image_paths(read_split(data_directory, "grid-level", "test"))
    print_header("Images", *(f"--device {device}, s" for device in devices.DEVICES))
    for repeat_count in REPEAT_COUNTS:
        image_count, directory = repeat_count * len(image_paths), temp_directory / str(repeat_count)
        write_unique_copies(image_paths, image_count, directory)
        command = MODELTELL_EXECUTABLE, "identify", attributor_path, directory, "--format=jsonl"
        usages = [measure_cold_command(*command, "--device", device) for device in devices.DEVICES]
        print_row(image_count, *(f"{usage.seconds:.1f}" for usage in usages))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add_data_argument(parser)
    data_directory = parser.parse_args().data.resolve()
    with TemporaryDirectory() as temp_directory:
        os.environ["MODELTELL_CACHE"] = str(Path(temp_directory, "cache"))
        compare_encoders(data_directory)
        compare_identify_commands(data_directory, Path(temp_directory))


if __name__ == "__main__":
    main()
