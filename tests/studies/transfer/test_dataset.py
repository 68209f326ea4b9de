"""Tests of reading transfer tables, and of their split by original."""

import shutil

import numpy as np
import polars as pl
import pytest

from modeltell import ModeltellError
from modeltell.generation.generate import generate
from modeltell.messages import format_with_flags
from modeltell.studies.transfer.caption_retrieval import find_candidate_captions
from modeltell.studies.transfer.cross_validation import predict_out_of_fold
from modeltell.studies.transfer.dataset import load_transfer_dataset
from tests.helpers.mock_endpoint import make_chat_response, make_image_response
from tests.helpers.synthetic_corpora import encode_png
from tests.helpers.transfer_datasets import (
    CAPTIONER_STYLES,
    draw_scene,
    make_caption,
    make_scene,
    render_from_caption,
    write_modified_table,
)

pytestmark = pytest.mark.usefixtures("endpoint")


def load_dataset(path, test=None, columns=None):
    return load_transfer_dataset(path, test, keywords=None, columns=columns, sources=(), folds=None)


def test_loader_reads_the_output_of_generate(endpoint, tmp_path):
    photo_directory, caption_directory = tmp_path / "photos", tmp_path / "captions"
    image_directory = tmp_path / "nested" / "images"
    photo_directory.mkdir()
    for index in range(10):
        draw_scene(make_scene(index), index).save(photo_directory / f"{index}.png")
    endpoint.script = lambda request: make_chat_response(
        make_caption(request.body["model"], str(request.prompt))
    )
    captioners = [f"openai:{source}" for source in CAPTIONER_STYLES][:2]
    generate(photo_directory, captioners, caption_directory, recipe="captions")
    endpoint.script = lambda request: make_image_response(
        encode_png(render_from_caption(request.prompt, 0))
    )
    generate(caption_directory, ["openai:renderer"], image_directory, job="render")

    dataset = load_dataset(image_directory)

    captions = dataset.caption_pairs.captions
    images = dataset.caption_pairs.images_by_generator["renderer"]
    assert (len(dataset.originals), len(captions), len(images)) == (10, 60, 60)
    assert len({image.prompt for image in images}) == 10
    assert (find_candidate_captions(images, captions) >= 0).all()
    assert len(load_dataset(caption_directory).caption_pairs.captions) == 60


def test_split_excludes_duplicates_of_a_test_original_from_training(table_path):
    copy_path = table_path.with_name("copy.png")
    shutil.copy(table_path.with_name("0.png"), copy_path)
    test_path = write_modified_table(
        table_path,
        lambda table: table.filter(original="0.png").with_columns(original=pl.lit("copy.png")),
    )

    dataset = load_dataset(table_path, test_path)

    assert "with the test set: 6" in dataset.notes[0]
    test_original_ids = [
        caption.original_id
        for caption in dataset.caption_pairs.captions
        if caption.prompt in dataset.folds[0]
    ]
    assert test_original_ids == [str(copy_path)] * 3


def test_cross_validation_excludes_images_of_a_test_caption_from_training(table_path):
    repeated_text = "some shapes on a page"
    is_replaced = (pl.col("source") == "sky") & (pl.col("original") < "2")
    captions = pl.when(is_replaced).then(pl.lit(repeated_text)).otherwise("caption")
    dataset = load_dataset(
        write_modified_table(table_path, lambda table: table.with_columns(caption=captions))
    )
    images = dataset.caption_pairs.images_by_generator["ignores"]
    repeated_indices = [
        caption.caption_index
        for caption in dataset.caption_pairs.captions
        if caption.text == repeated_text
    ]
    has_repeated_caption = np.isin([image.caption_index for image in images], repeated_indices)
    groups = np.array([image.prompt for image in images])
    assert has_repeated_caption.sum() > 1

    def check_no_leakage(train_mask, test_mask):
        assert set(groups[train_mask]).isdisjoint(groups[test_mask])
        assert not (
            has_repeated_caption[train_mask].any() and has_repeated_caption[test_mask].any()
        )
        return np.zeros(test_mask.sum(), int)

    sources = tuple(images.source_counts)
    predictions = predict_out_of_fold(images, sources, dataset.folds, check_no_leakage)

    assert len(predictions.test_corpus) == 72


@pytest.mark.parametrize(
    ("modify", "expected_message"),
    [
        (lambda table: table.drop("original"), "sample 0-sky-obeys.png has no original"),
        (lambda table: table.drop("caption"), "--column caption=NAME"),
        (lambda table: table.rename({"source": "writer"}), "--column source=NAME"),
        (lambda table: table.with_columns(path="original"), "if that column holds the originals"),
        (lambda table: table.head(12), "cover 2 distinct originals"),
        (lambda table: table.filter(source="sky"), "two sources or more"),
    ],
)
def test_loader_rejects_invalid_tables(table_path, modify, expected_message):
    with pytest.raises(ModeltellError) as error_info:
        load_dataset(write_modified_table(table_path, modify))

    assert expected_message in format_with_flags(str(error_info.value))


def test_loader_applies_column_overrides_and_lists_unreadable_images(table_path):
    columns = {"caption": "words", "original": "photo", "generator": "painter", "source": "writer"}
    paths = pl.col("path").str.replace("^3-sky-obeys", "missing")
    modified_path = write_modified_table(
        table_path, lambda table: table.with_columns(paths).rename(columns)
    )

    dataset = load_dataset(modified_path, columns=columns)

    images_by_generator = dataset.caption_pairs.images_by_generator
    image_counts = {generator: len(images) for generator, images in images_by_generator.items()}
    assert image_counts == {"ignores": 72, "obeys": 71}
    assert list(dataset.skipped_samples) == ["missing.png"]
