"""Tests of the transforms that are chosen for the augmented copies of images."""

import numpy as np

from modeltell import Corpus
from modeltell.attribution.data.augmentation import augment_references
from modeltell.attribution.data.references import prepare_references
from modeltell.corpus.images import load_image
from modeltell.transforms.image_pipelines import EDIT_KINDS
from tests.helpers.synthetic_corpora import make_image_corpus


def get_transform(sample):
    name, amount = sample.image.transform_name.partition("@")[0].split(":")
    return name, float(amount)


def test_each_fold_holds_out_its_own_kind_of_edit():
    references = prepare_references(make_image_corpus(prompts=range(10), image_size=48))
    dataset = augment_references(references, augmentation_count=3)
    copy_rows = np.flatnonzero(dataset.is_augmented)
    kinds = np.array(
        [get_transform(dataset.samples[row])[1] % len(EDIT_KINDS) for row in copy_rows]
    )
    for fold in references.folds:
        is_tested = fold.test_mask[dataset.original_indices[copy_rows]]
        assert len(set(kinds[is_tested])) == 1
        assert set(kinds[is_tested]).isdisjoint(kinds[~is_tested])


def test_each_source_is_copied_at_the_size_of_the_other():
    small = make_image_corpus(["alpha"], range(6), image_size=48)
    large = make_image_corpus(["beta"], range(6), image_size=96)
    dataset = augment_references(prepare_references(Corpus("image", (*small, *large))), 3)
    resaved = [
        (sample.source, load_image(sample.image).width)
        for sample in dataset.samples[dataset.reference_count :]
        if get_transform(sample)[0] == "resave"
    ]
    assert sorted(resaved) == [("alpha", 96)] * 6 + [("beta", 48)] * 6
