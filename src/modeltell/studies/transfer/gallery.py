"""Example originals with their captions and generated images, chosen independently of results."""

from collections import defaultdict
from pathlib import Path

from modeltell.studies.transfer.dataset import CaptionImagePairs, TransferDataset
from modeltell.studies.transfer.results import GalleryCaption, GalleryRow
from modeltell.studies.transfer.samples import CaptionSetKey, get_transfer_samples

GALLERY_ROW_COUNT = 4


def build_gallery(dataset: TransferDataset) -> tuple[GalleryRow, ...]:
    """Return the originals that the most sources captioned, with ties in the table's order."""
    captions_by_original = _select_largest_caption_sets(dataset.caption_pairs)
    original_ids = sorted(captions_by_original, key=lambda name: -len(captions_by_original[name]))
    readable_ids = {original.id for original in dataset.originals}
    rows = []
    for original_id in original_ids[:GALLERY_ROW_COUNT]:
        is_file = original_id in readable_ids
        captions = sorted(captions_by_original[original_id], key=lambda caption: caption.source)
        rows.append(
            GalleryRow(
                name=Path(original_id).name if is_file else original_id,
                original_path=original_id if is_file else None,
                captions=tuple(captions),
            )
        )
    return tuple(rows)


def _select_largest_caption_sets(pairs: CaptionImagePairs) -> dict[str, list[GalleryCaption]]:
    """Return, by original ID, the first of its caption sets that has the most captions."""
    image_paths = _collect_image_paths(pairs)
    sets_by_original: dict[str, dict[CaptionSetKey | None, list[GalleryCaption]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for caption in get_transfer_samples(pairs.captions):
        sets_by_original[caption.original_id][caption.caption_set].append(
            GalleryCaption(
                source=caption.source or "",
                text=caption.text,
                image_paths=image_paths.get(caption.caption_index, {}),
            )
        )
    return {
        original_id: max(caption_sets.values(), key=len)
        for original_id, caption_sets in sets_by_original.items()
    }


def _collect_image_paths(pairs: CaptionImagePairs) -> dict[int, dict[str, str]]:
    """Return the path of the first image file, by caption index and then by generator."""
    paths: dict[int, dict[str, str]] = defaultdict(dict)
    for generator, images in pairs.images_by_generator.items():
        for image in get_transfer_samples(images):
            if isinstance(image.content, Path):
                paths[image.caption_index].setdefault(generator, str(image.content.resolve()))
    return paths
