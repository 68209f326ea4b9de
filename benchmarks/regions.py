"""Attribution, detection and localization of real inpainting with `--region tiles`.

Attributors are fitted on the train split of inpaint and tested on its test split. Confidence
intervals come from a bootstrap over scenes.

Usage: python -m benchmarks.regions DATA [--only {references,resaved}]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

import modeltell
from benchmarks.corpora import add_data_argument
from benchmarks.markdown_tables import print_header, print_row
from modeltell import Attribution, Corpus, Sample
from modeltell.attribution.regions.tiles.edit_maps import EDITED_MAP_VALUE
from modeltell.corpus.images import load_image
from modeltell.studies.bootstrap import Estimate, bootstrap_statistic, estimate_proportion
from modeltell.transforms.images import compress_jpeg

UNEDITED_SOURCE = "real"
# One editor's images have a visible watermark in their lowest 8 rows. Cropping whole JPEG blocks
# off the decoded image leaves the other pixels unchanged.
WATERMARK_CROP_PIXELS = 16
COLUMN_NAMES = (
    "Top-1",
    "Matches; wrong",
    "Unedited: `edit`; `faint`",
    "Edited: `edit`; `faint`",
    "IoU of `map`",
    "IoU of `box`",
)

ImageTransform = Callable[[Image.Image], Image.Image]

RESAVE_TRANSFORMS: dict[str, ImageTransform] = {
    "Saved again at JPEG quality 50": lambda image: compress_jpeg(image, 50),
    "Enlarged to 150%": lambda image: image.resize((image.width * 3 // 2, image.height * 3 // 2)),
    "Cropped by 3 pixels, JPEG quality 75": lambda image: compress_jpeg(
        image.crop((3, 3, *image.size)), 75
    ),
}


def transform_images(corpus: Corpus, transform: ImageTransform) -> Corpus:
    """Transform each sample's image. Its mask keeps its size."""
    return corpus.with_samples(
        replace(sample, content=transform(load_image(sample.image))) for sample in corpus
    )


def remove_watermarks(corpus: Corpus) -> Corpus:
    """Crop the lowest rows off every image and mask."""

    def crop_image(image: Image.Image) -> Image.Image:
        return image.crop((0, 0, image.width, image.height - WATERMARK_CROP_PIXELS))

    return corpus.with_samples(
        replace(sample, mask=sample.mask and crop_image(load_image(sample.mask)))
        for sample in transform_images(corpus, crop_image)
    )


def remove_annotations(corpus: Corpus, keep_masks: bool, keep_parents: bool) -> Corpus:
    """Remove the masks, the `parent` column or both."""
    return corpus.with_samples(
        replace(
            sample,
            mask=sample.mask if keep_masks else None,
            columns=sample.columns if keep_parents else {},
        )
        for sample in corpus
    )


def compute_ious(sample: Sample, result: Attribution) -> tuple[float, float]:
    """Return the pixel IoU of the true mask with the region's map and with its box.

    Both are 0 if no edit was localized.
    """
    assert sample.mask is not None
    if result.region is None or not result.region.map:
        return 0, 0
    mask_image = load_image(sample.mask).convert("L")
    is_edited = np.asarray(mask_image) > 127
    tile_mask = Image.fromarray(np.array(result.region.map) >= EDITED_MAP_VALUE)
    is_in_map = np.asarray(tile_mask.resize(mask_image.size))
    is_in_box = np.zeros_like(is_edited)
    left, top, right, bottom = np.multiply(result.region.box, mask_image.size * 2).astype(int)
    is_in_box[top:bottom, left:right] = True
    map_iou, box_iou = (
        float((is_marked & is_edited).sum() / (is_marked | is_edited).sum())
        for is_marked in (is_in_map, is_in_box)
    )
    return map_iou, box_iou


def format_estimate(estimate: Estimate | None) -> str:
    """Format an estimate and its confidence interval in percent."""
    assert estimate is not None
    return f"{100 * estimate.value:.0f} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})"


def print_metrics(label: str, test: Corpus, results: Sequence[Attribution]) -> None:
    """Print one row with the columns `COLUMN_NAMES`."""
    pairs = list(zip(test, results, strict=True))
    scene_indices = np.unique([str(sample.prompt) for sample in test], return_inverse=True)[1]
    is_correct = np.array([result.source == sample.source for sample, result in pairs])
    is_match = np.array([result.verdict == "match" for result in results])
    is_edited = np.array([sample.source != UNEDITED_SOURCE for sample in test])
    kinds = np.array([result.region.kind if result.region else "" for result in results])
    ious = np.array([compute_ious(*pairs[index]) for index in np.flatnonzero(is_edited)])
    mean_ious = [
        bootstrap_statistic(
            scene_indices[is_edited],
            np.column_stack([column, np.ones(len(column))]),
            lambda sums: sums[..., 0] / sums[..., 1],
        )
        for column in ious.T
    ]
    print_row(
        label,
        format_estimate(estimate_proportion(scene_indices, is_correct)),
        f"{is_match.sum()}; {(is_match & ~is_correct).sum()}",
        *(
            f"{np.sum(kinds[mask] == 'edit')}; {np.sum(kinds[mask] == 'faint')}"
            for mask in (~is_edited, is_edited)
        ),
        *map(format_estimate, mean_ious),
    )


def compare_references(train: Corpus, test: Corpus) -> None:
    """Print a row for each kind of annotation, for the watermark control and for the default."""
    print_header("References", *COLUMN_NAMES)
    cases = {
        "With masks": remove_annotations(train, keep_masks=True, keep_parents=False),
        "With parents": remove_annotations(train, keep_masks=False, keep_parents=True),
        "With neither": remove_annotations(train, keep_masks=False, keep_parents=False),
    }
    for label, references in cases.items():
        print_metrics(label, test, modeltell.fit(references, region="tiles").identify(test))
    cropped_test = remove_watermarks(test)
    attributor = modeltell.fit(remove_watermarks(train), region="tiles")
    print_metrics("With masks, watermark removed", cropped_test, attributor.identify(cropped_test))
    print_metrics("Without `--region`", test, modeltell.fit(train).identify(test))


def compare_resaved_queries(train: Corpus, test: Corpus) -> None:
    """Print a row for each way in which the test images are processed again."""
    print_header("Test images", *COLUMN_NAMES)
    attributor = modeltell.fit(train, region="tiles")
    for label, transform in RESAVE_TRANSFORMS.items():
        print_metrics(label, test, attributor.identify(transform_images(test, transform)))


def main() -> None:
    comparisons = {"references": compare_references, "resaved": compare_resaved_queries}
    parser = argparse.ArgumentParser("python -m benchmarks.regions", description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", choices=comparisons, help="print one table")
    arguments = parser.parse_args()
    train, test = (
        modeltell.read_corpus(arguments.data / "images" / "inpaint" / f"{split}.csv")
        for split in ("train", "test")
    )
    for name, compare in comparisons.items():
        if arguments.only in (None, name):
            compare(train, test)


if __name__ == "__main__":
    main()
