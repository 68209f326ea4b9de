"""Verdicts on images that were edited, come from another publisher, or were not generated.

Usage: python -m benchmarks.image_pipelines DATA [--corpus NAME]...
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import modeltell
from benchmarks.corpora import add_data_argument
from benchmarks.markdown_tables import print_header, print_row
from modeltell import Attributor, Corpus, Sample
from modeltell.utils.formatting import format_percent

CORPUS_NAMES = ["modern", "grid"]
EDIT_CHAINS = [
    "enlarge",
    "frame",
    "enlarge+frame",
    "screenshot",
    "caption+jpeg:85",
    "rotate",
    "corner",
    "thumbnail",
    "resave",
]
DIAGRAM_COUNT = 84
DIAGRAM_SIDE_PIXELS = 1024
HEAT_MAP_COUNT = 20


def print_verdict_row(label: str, attributor: Attributor, corpus: Corpus) -> None:
    """Print the accuracy, the matches, and the true claims that `verify` refutes."""
    results = attributor.identify(corpus)
    is_correct = np.array([r.source == s.source for r, s in zip(results, corpus, strict=True)])
    is_match = np.array([result.verdict == "match" for result in results])
    outcomes = [
        attributor.verify(corpus.select_sources([source]), source).outcome
        for source in corpus.source_counts
    ]
    print_row(
        label,
        format_percent(is_correct.mean()),
        f"{is_match.sum()} of {len(corpus)}",
        (is_match & ~is_correct).sum(),
        f"{outcomes.count('refuted')} of {len(outcomes)}",
    )


def draw_diagram(seed: int) -> Image.Image:
    """Return labeled boxes and lines on a plain background."""
    rng = random.Random(seed)
    background = rng.choice(["white", "white", "ivory", "#202830"])
    image = Image.new("RGB", (DIAGRAM_SIDE_PIXELS, DIAGRAM_SIDE_PIXELS), background)
    draw = ImageDraw.Draw(image)
    for index in range(rng.randint(4, 20)):
        left, top, x, y = (rng.randrange(DIAGRAM_SIDE_PIXELS) for _ in range(4))
        draw.line((left, top, x, y), "gray", rng.randint(1, 4))
        box = left, top, left + rng.randint(80, 300), top + rng.randint(40, 200)
        draw.rectangle(box, f"#{rng.getrandbits(24):06x}", "black")
        draw.text((left + 8, top + 8), f"Step {index}", "black", font_size=18)
    return image


def count_generator_matches(attributor: Attributor, samples: Sequence[Sample]) -> str:
    """Return how many of `samples` match a source other than `real`."""
    results = attributor.identify(samples)
    count = sum(result.verdict == "match" and result.source != "real" for result in results)
    return f"{count} of {len(samples)}"


def count_central_peaks(attributor: Attributor, corpus: Corpus) -> int:
    """Return in how many of `HEAT_MAP_COUNT` heat maps the center cell has the largest weight."""
    samples = corpus.samples[:: len(corpus) // HEAT_MAP_COUNT][:HEAT_MAP_COUNT]
    heat_maps = [np.array(modeltell.explain_sample(attributor, sample).heat) for sample in samples]
    return sum(heat.argmax() == heat.size // 2 for heat in heat_maps)


def run_benchmark(data_directory: Path, corpus_names: Sequence[str]) -> None:
    """Fit on each corpus's training split, and print the tables."""
    image_directory = data_directory / "images"
    inpaint = modeltell.read_corpus(image_directory / "inpaint" / "train.csv")
    real_references = inpaint.select_sources(["real"]).samples
    photo_paths = sorted((image_directory / "photos").iterdir())
    photos = [Sample(path.name, path) for path in photo_paths]
    diagrams = [Sample(str(seed), draw_diagram(seed)) for seed in range(DIAGRAM_COUNT)]

    for name in corpus_names:
        train = modeltell.read_corpus(image_directory / name / "train.csv")
        test = modeltell.read_corpus(image_directory / name / "test.csv")
        attributor = modeltell.fit(train)
        print_header(name, "Top-1", "Matches", "Wrong matches", "True claims refuted")
        print_verdict_row("Unedited", attributor, test)
        for chain in EDIT_CHAINS:
            print_verdict_row(f"`{chain}`", attributor, modeltell.transform(test, chain))
        other_path = image_directory / name / "other-pipeline.csv"
        if other_path.exists():
            print_verdict_row("Another publisher", attributor, modeltell.read_corpus(other_path))

        print_header(f"{name}: matched to a generator", "Count")
        print_row("Photographs and artworks", count_generator_matches(attributor, photos))
        print_row("Diagrams", count_generator_matches(attributor, diagrams))
        if other_path.exists():
            with_real = modeltell.fit(train.with_samples([*train, *real_references]))
            print_row("Photographs, `real` enrolled", count_generator_matches(with_real, photos))
        print(f"\nCentral heat map peaks: {count_central_peaks(attributor, test)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--corpus", action="append", help="a directory in images/; repeatable")
    arguments = parser.parse_args()
    run_benchmark(arguments.data, arguments.corpus or CORPUS_NAMES)


if __name__ == "__main__":
    main()
