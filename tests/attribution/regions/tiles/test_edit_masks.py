"""Edit masks from mask files, from parents, and from originals that are found by similarity."""

import numpy as np
import pytest
from PIL import Image

from modeltell import ModeltellError, Sample
from modeltell.attribution.regions.tiles.edit_masks import (
    compute_difference_mask,
    find_edit_masks,
    read_edit_mask,
)
from modeltell.transforms.images import compress_jpeg
from tests.helpers.edited_images import make_edited_image, make_mask, make_unedited_image


def assert_mask_covers_box(edit_mask, box):
    expected = np.asarray(make_mask(box).convert("F").resize((16, 16), Image.Resampling.BOX)) / 255
    overlap = np.minimum(edit_mask, expected.ravel()).sum()
    assert overlap / np.maximum(edit_mask, expected.ravel()).sum() > 0.8


def test_difference_mask_covers_the_edit_after_recompression_and_resizing():
    image, box = make_edited_image(3, "alpha", seamless=False)
    resaved_image = compress_jpeg(image.resize((400, 400)), 80)
    assert_mask_covers_box(compute_difference_mask(resaved_image, make_unedited_image(3)), box)


def test_difference_mask_is_none_without_a_local_difference():
    parent = make_unedited_image(3)
    assert compute_difference_mask(compress_jpeg(parent, 95), parent) is None
    assert compute_difference_mask(make_unedited_image(4), parent) is None


@pytest.mark.parametrize("edited_value", [1, 255])
def test_mask_file_marks_its_brighter_pixels(edited_value):
    box = (0.25, 0.5, 0.5, 1)
    mask = make_mask(box).point(lambda value: value and edited_value)
    assert_mask_covers_box(read_edit_mask(mask, "edited"), box)


@pytest.mark.parametrize("color", ["black", "white"])
def test_uniform_mask_marks_no_partial_edit(color):
    assert read_edit_mask(Image.new("L", (64, 64), color), "edited") is None


def test_invalid_mask_names_its_sample(tmp_path):
    with pytest.raises(ModeltellError, match=r"the mask of beach: .*"):
        read_edit_mask(tmp_path / "missing.png", "beach")
    with pytest.raises(ModeltellError, match="the mask of beach: not a black-and-white image"):
        read_edit_mask(make_unedited_image(0), "beach")


def test_mask_file_takes_precedence_over_the_parent():
    image, _ = make_edited_image(3, "alpha", seamless=False)
    parent, box = Sample("photo", make_unedited_image(3), "real"), (0, 0, 0.25, 0.25)
    sample = Sample("edited", image, "alpha", columns={"parent": "photo"}, mask=make_mask(box))
    (edit_mask,) = find_edit_masks([sample], [parent, sample], ())
    assert_mask_covers_box(edit_mask, box)


def test_originals_are_found_among_protected_sources_only():
    originals = [Sample(f"photo {seed}", make_unedited_image(seed), "real") for seed in range(4)]
    image, box = make_edited_image(2, "alpha", seamless=False)
    samples = [Sample("edited", image, "alpha"), Sample("other", make_unedited_image(9), "beta")]
    references = [*samples, *originals]
    edit_mask, *other_masks = find_edit_masks(references, references, ("real",))
    assert_mask_covers_box(edit_mask, box)
    assert other_masks == [None] * 5
    assert find_edit_masks(references, references, ()) == [None] * 6
