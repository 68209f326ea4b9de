"""Tests of `transfer`."""

import polars as pl
import pytest

from modeltell import ModeltellError
from modeltell.report.studies.transfer.tables import build_transfer_document
from modeltell.studies.transfer.dataset import MIN_ORIGINAL_COUNT
from modeltell.studies.transfer.experiments import ORIGINAL_CLASS_NAME
from modeltell.studies.transfer.study import transfer
from modeltell.transforms.keywords import extract_keywords
from tests.helpers.synthetic_corpora import make_image_corpus
from tests.helpers.text_encoders import save_tiny_text_encoder
from tests.helpers.transfer_datasets import (
    make_caption,
    render_unrelated_scene,
    write_modified_table,
    write_transfer_dataset,
)

pytestmark = pytest.mark.usefixtures("endpoint")


def invalidate_original_paths(table):
    """Make the originals mere identifiers, which skips the ablation that classifies them."""
    return table.with_columns(pl.col("original") + "?")


def test_fingerprint_transfers_only_through_a_generator_that_follows_captions(table_path):
    modified_path = write_modified_table(table_path, invalidate_original_paths)

    report = transfer(modified_path, method="default", quick=True, folds=2)

    best_result, worst_result = report.generators
    assert (best_result.generator, worst_result.generator) == ("obeys", "ignores")
    assert report.caption_accuracy.balanced_accuracy.value > 0.95
    recalls = best_result.crossing.images.per_source.values()
    assert all(recall.low > report.chance_accuracy for recall in recalls)
    worst_accuracy = worst_result.crossing.images.balanced_accuracy
    assert worst_accuracy.low < report.chance_accuracy < worst_accuracy.high
    assert best_result.gap_difference_from_best is None
    assert worst_result.gap_difference_from_best.low > 0
    assert build_transfer_document(report).summary.endswith("reach the images by: obeys.")


@pytest.mark.torch
def test_transfer_runs_all_ablations(table_path, tmp_path):
    save_tiny_text_encoder(tmp_path, "CLIP")
    clip = str(tmp_path)
    keyword_path = write_transfer_dataset(
        table_path.parent / "keywords",
        24,
        [render_unrelated_scene],
        caption_transform=lambda text: extract_keywords(text, 20),
    )
    keyword_path = write_modified_table(
        keyword_path, lambda table: table.with_columns("../" + pl.col("original"))
    )

    report = transfer(
        table_path,
        keywords=keyword_path,
        control=make_image_corpus("wxyz", range(30), image_size=32),
        encoder=clip,
        clip=clip,
        text_encoders=[clip],
        folds=2,
    )

    results = {result.generator: result for result in report.generators}
    assert results["obeys"].keyword_gap is None
    assert results["ignores"].keyword_gap.captions.is_above_chance
    assert not results["ignores"].keyword_gap.images.is_above_chance
    assert not results["ignores"].caption_retrieval.learned_projection.is_above_chance
    with_originals = results["ignores"].accuracy_with_originals
    assert (with_originals.sample_count, with_originals.chance_accuracy) == (96, 0.25)
    assert with_originals.per_source[ORIGINAL_CLASS_NAME].low > 0.25
    control_accuracy = report.control_accuracy
    assert (control_accuracy.sample_count, control_accuracy.chance_accuracy) == (72, 1 / 3)
    (text_probe,) = report.text_probes
    assert text_probe.accuracy.is_above_chance
    assert text_probe.truncated_counts == {"ground": 24, "rounds": 0, "sky": 0}
    gallery_row = report.gallery[0]
    sky_caption = gallery_row.captions[2]
    assert gallery_row.original_path == str(table_path.with_name("0.png"))
    assert sky_caption.text == make_caption("sky", 0)
    assert sky_caption.image_paths["obeys"] == str(table_path.with_name("0-sky-obeys.png"))


def test_transfer_rejects_training_settings_if_no_method_trains(table_path):
    with pytest.raises(ModeltellError, match="neither method trains"):
        transfer(table_path, train={"epochs": 1})


@pytest.mark.torch
def test_transfer_passes_training_settings_only_to_the_trained_method(table_path):
    modified_path = write_modified_table(
        table_path, lambda table: invalidate_original_paths(table.filter(generator="obeys"))
    )

    report = transfer(
        modified_path, method="resnet18", train={"epochs": 1, "side": 32}, quick=True, folds=1
    )

    assert report.generators[0].crossing.images.sample_count == report.caption_accuracy.sample_count


@pytest.mark.parametrize(
    ("readable_count", "is_sufficient"),
    [(MIN_ORIGINAL_COUNT - 1, False), (MIN_ORIGINAL_COUNT, True)],
)
def test_unreadable_originals_note_names_minimum_only_if_not_met(
    tmp_path, readable_count, is_sufficient
):
    original_count = MIN_ORIGINAL_COUNT + 2
    table_path = write_transfer_dataset(tmp_path, original_count, [render_unrelated_scene])
    for index in range(readable_count, original_count):
        (tmp_path / f"{index}.png").unlink()

    report = transfer(table_path, method="default", quick=True, folds=2)

    (note,) = (note for note in report.notes if "readable files" in note)
    assert note.startswith(f"{readable_count} of {original_count} originals")
    assert ("requires at least" not in note) == is_sufficient
    assert (report.generators[0].accuracy_with_originals is not None) == is_sufficient
