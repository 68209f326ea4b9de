"""Speed of `explain`'s phrase and style statistics, and faithfulness of per-sample evidence.

Speed is compared with scikit-learn's TF-IDF on chat. Faithfulness is a deletion test: a fifth of
each sample is removed, by descending evidence weight or at random, and the probabilities of the
predicted source are compared.

Usage: python -m benchmarks.explain DATA [--only NAME] [--samples N]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

import modeltell
from benchmarks.corpora import add_data_argument, get_split_path, read_split
from benchmarks.markdown_tables import print_header, print_row
from modeltell import Corpus, Sample
from modeltell.attribution.data.references import prepare_references
from modeltell.corpus.images import load_image
from modeltell.studies.explain.occlusion import OCCLUSION_GRID_SIZE
from modeltell.studies.explain.sample_evidence import SampleEvidence
from modeltell.studies.explain.study import compute_corpus_statistics
from modeltell.studies.explain.style_features import compute_feature_effects

REMOVED_FRACTION = 0.2
FAITHFULNESS_CORPORA = ["grid-level", "vision-answers"]


def measure_speed(data_directory: Path) -> None:
    """Time the phrase and style statistics against a TF-IDF fit on word 2- and 3-grams."""
    references = prepare_references(
        read_split(data_directory, "chat", "train"), keep_duplicates=True
    )
    start_time = perf_counter()
    statistics = compute_corpus_statistics(references)
    compute_feature_effects(
        statistics.style_features, references.labels[statistics.row_indices], references.sources
    )
    seconds = perf_counter() - start_time
    print_header(
        "Phrase and style statistics, chat", "scikit-learn TF-IDF", "Stop words", "Speedup"
    )
    for stop_words in (None, "english"):
        vectorizer = TfidfVectorizer(ngram_range=(2, 3), stop_words=stop_words)
        start_time = perf_counter()
        vectorizer.fit_transform(sample.text for sample in references.corpus)
        baseline_seconds = perf_counter() - start_time
        print_row(
            f"{seconds:.2f} s",
            f"{baseline_seconds:.2f} s",
            "removed" if stop_words else "kept",
            f"{baseline_seconds / seconds:.1f}x",
        )


def delete_passages(sample: Sample, evidence: SampleEvidence, order: np.ndarray) -> str:
    """Delete passages in `order`, up to exactly REMOVED_FRACTION of the characters."""
    passages = [evidence.passages[int(index)] for index in order]
    offsets = np.concatenate([np.arange(passage.start, passage.end) for passage in passages])
    deleted = set(offsets[: int(REMOVED_FRACTION * len(sample.text))].tolist())
    return "".join(char for offset, char in enumerate(sample.text) if offset not in deleted)


def occlude_cells(sample: Sample, order: np.ndarray, fill: Image.Image) -> Image.Image:
    """Replace the first REMOVED_FRACTION of the grid cells in `order` with pixels from `fill`."""
    image = load_image(sample.image)
    fill = fill.resize(image.size)
    x_edges, y_edges = (
        np.linspace(0, size, OCCLUSION_GRID_SIZE + 1).astype(int).tolist() for size in image.size
    )
    for cell_index in order[: round(REMOVED_FRACTION * OCCLUSION_GRID_SIZE**2)]:
        row, column = divmod(cell_index, OCCLUSION_GRID_SIZE)
        box = x_edges[column], y_edges[row], x_edges[column + 1], y_edges[row + 1]
        image.paste(fill.crop(box), box)
    return image


def perturb_sample(
    sample: Sample, evidence: SampleEvidence, corpus: Corpus, rng: np.random.Generator
) -> dict[str, Sequence[str | Image.Image]]:
    """Map each removal method to two variants: top-weighted parts removed, and random parts.

    Images are also patched with another source's pixels, an occlusion that `evidence` did not use.
    """
    weights = np.ravel([passage.weight for passage in evidence.passages] or evidence.heat)
    orders = np.argsort(-weights), rng.permutation(len(weights))
    if corpus.kind == "text":
        return {"deleted": [delete_passages(sample, evidence, order) for order in orders]}
    donors = [donor for donor in corpus if donor.source != evidence.source]
    image = load_image(sample.image)
    fills = {
        "blurred": image.reduce(8).resize(image.size, Image.Resampling.BILINEAR),
        "patched": load_image(donors[rng.integers(len(donors))].image),
    }
    return {
        removal: [occlude_cells(sample, order, fill) for order in orders]
        for removal, fill in fills.items()
    }


def measure_faithfulness(data_directory: Path, corpus_name: str, sample_count: int) -> None:
    """Print the mean probability of the predicted source before and after each removal."""
    attributor = modeltell.fit(get_split_path(data_directory, corpus_name, "train"))
    test_corpus, rng = read_split(data_directory, corpus_name, "test"), np.random.default_rng(0)
    probabilities_by_removal: dict[str, list[list[float]]] = {}
    for index in rng.permutation(len(test_corpus))[:sample_count]:
        sample = test_corpus.samples[int(index)]
        evidence = modeltell.explain_sample(attributor, sample)
        for removal, variants in perturb_sample(sample, evidence, test_corpus, rng).items():
            results = attributor.identify([sample.content, *variants])
            probabilities_by_removal.setdefault(removal, []).append(
                [(result.probabilities or {}).get(evidence.source or "", 0) for result in results]
            )
    for removal, rows in probabilities_by_removal.items():
        original, top_removed, random_removed = np.transpose(rows)
        means = (f"{values.mean():.1%}" for values in (original, top_removed, random_removed))
        win_rate = (top_removed < random_removed).mean()
        print_row(corpus_name, removal, len(rows), *means, f"{win_rate:.0%}")


def main() -> None:
    benchmark_names = ["speed", *FAITHFULNESS_CORPORA]
    parser = argparse.ArgumentParser("python -m benchmarks.explain", description=__doc__)
    add_data_argument(parser)
    parser.add_argument(
        "--only", choices=benchmark_names, action="append", help="run one benchmark; repeatable"
    )
    parser.add_argument("--samples", type=int, default=50, help="test samples per corpus")
    arguments = parser.parse_args()
    selected = arguments.only or benchmark_names
    if "speed" in selected:
        measure_speed(arguments.data)
    if corpus_names := [name for name in selected if name != "speed"]:
        columns = (
            "Original",
            "Highlights removed",
            "Random parts removed",
            "Larger drop than random",
        )
        print_header("Corpus", "Removal", "Samples", *columns)
        for corpus_name in corpus_names:
            measure_faithfulness(arguments.data, corpus_name, arguments.samples)


if __name__ == "__main__":
    main()
