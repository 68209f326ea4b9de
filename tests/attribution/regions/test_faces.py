"""Fitting, identifying and explaining with `region="faces"`."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import modeltell
from modeltell import Corpus, Sample
from modeltell.encoders.image.faces import BLURRED_FACE_REASON, NO_FACE_REASON
from modeltell.report.attributions.html_cards import render_attribution_card
from modeltell.report.attributions.writers import print_attribution_table
from modeltell.studies.explain.sample_evidence import explain_sample
from tests.helpers.backbones import BACKBONE_IMAGE_SIZE, save_tiny_backbone
from tests.helpers.portraits import NOSE_POSITION, PORTRAIT, contains_point, load_faceless_photo
from tests.helpers.synthetic_corpora import encode_png, make_image

SOURCES = ("alpha", "beta")


def make_face_swap(seed, source):
    """Return a scene that contains a portrait, with the noise of `source` on the face only."""
    pixels = np.asarray(PORTRAIT.rotate(seed % 9 - 4, Image.Resampling.BICUBIC), float)
    source_image = make_image(source, seed, image_size=160)
    blurred_image = source_image.filter(ImageFilter.BoxBlur(3))
    noise = np.asarray(source_image, float) - np.asarray(blurred_image)
    pixels[45:135, 40:120] += 0.6 * noise[45:135, 40:120]
    scene = make_image("scene", seed, image_size=224)
    scene.paste(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), (seed % 2 * 64, seed % 64))
    return scene


def make_references(scene_count):
    samples = [
        Sample(
            id=f"{source} {index}",
            content=encode_png(make_face_swap(7 * index, source)),
            source=source,
            prompt=f"scene {index}",
        )
        for index in range(scene_count)
        for source in SOURCES
    ]
    return Corpus("image", tuple(samples))


@pytest.fixture(scope="module")
def attributor():
    return modeltell.fit(make_references(8), region="faces")


def test_loaded_attributor_ignores_the_background(attributor, tmp_path):
    attributor.save(tmp_path / "faces.tell")
    loaded_attributor = modeltell.load(tmp_path / "faces.tell")
    offset = 16, 208
    for face_source, background_source in (SOURCES, SOURCES[::-1]):
        image = make_image(background_source, 0, image_size=400)
        image.paste(make_face_swap(64, face_source).crop((0, 0, 160, 160)), offset)
        (result,) = loaded_attributor.identify(image)
        assert result.source == face_source
        assert contains_point(result.to_dict()["region"]["box"], (NOSE_POSITION + offset) / 400)


def test_identify_reports_why_a_face_is_unusable(attributor, capsys):
    faceless_image = make_image("alpha", 0)
    blurred_portrait = PORTRAIT.filter(ImageFilter.GaussianBlur(4))
    results = attributor.identify([faceless_image, blurred_portrait, b"not an image"])
    assert [result.verdict for result in results] == ["unknown", "unknown", "error"]
    assert [result.source for result in results] == [None] * 3
    assert [result.reason for result in results[:2]] == [NO_FACE_REASON, BLURRED_FACE_REASON]
    print_attribution_table(results)
    assert "the face at " in capsys.readouterr().out
    assert explain_sample(attributor, Sample("faceless", faceless_image)).heat == ()


def test_group_verdicts_exclude_unusable_faces(attributor):
    faceless_image = make_image("alpha", 0)
    unusable_images = [faceless_image, PORTRAIT.filter(ImageFilter.GaussianBlur(4))]
    (result,) = attributor.identify_together(unusable_images)
    assert (result.verdict, result.reason) == ("unknown", "no picture has a usable face")
    verification = attributor.verify(unusable_images, "alpha")
    assert verification.outcome == "inconclusive"
    assert "usable face" in verification.reason

    mixed_images = [faceless_image, make_face_swap(3, "beta"), make_face_swap(40, "beta")]
    (result,) = attributor.identify_together(mixed_images)
    assert (result.source, result.samples) == ("beta", 2)


def test_fit_and_evaluate_skip_images_without_faces():
    faceless_sample = Sample("landscape", encode_png(make_image("alpha", 0)), "alpha", "landscape")
    corpus = Corpus("image", (*make_references(8), faceless_sample))
    attributor = modeltell.fit(corpus, region="faces")
    assert attributor.skipped_samples == {"landscape": NO_FACE_REASON}
    assert attributor.references == {"alpha": 8, "beta": 8}
    report = modeltell.evaluate(corpus, region="faces", folds=2)
    assert report.skipped_samples == {"landscape": NO_FACE_REASON}
    assert report.methods[0].scores.sample_count == 16


@pytest.mark.slow
@pytest.mark.torch
def test_backbone_fine_tuned_on_faces_is_saved_and_loaded(tmp_path):
    encoder_path = save_tiny_backbone(tmp_path / "backbone", "ResNet")
    attributor = modeltell.fit(
        make_references(12),
        method="resnet50",
        region="faces",
        train={"epochs": 2, "side": BACKBONE_IMAGE_SIZE},
        encoder=encoder_path,
    )
    attributor.save(tmp_path / "faces.tell")
    image = make_face_swap(3, "beta")
    (expected,) = attributor.identify(image)
    (result,) = modeltell.load(tmp_path / "faces.tell", encoder=encoder_path).identify(image)
    assert result.region.kind == "face"
    assert result.probabilities == pytest.approx(expected.probabilities, abs=0.01)


def test_occlusion_map_covers_the_face_box(attributor):
    sample = Sample("face swap", make_face_swap(3, "beta"))
    (result,) = attributor.identify([sample])
    evidence = explain_sample(attributor, sample)
    assert evidence.box == result.region.box
    assert np.sum(evidence.heat) > 0
    html = render_attribution_card(sample, result, evidence)
    assert f"translate({evidence.box[0]} {evidence.box[1]})" in html


def test_explain_supports_faces_method_and_skips_images_without_faces():
    corpus = make_references(8)
    faceless_sample = Sample("coffee", encode_png(load_faceless_photo()), "alpha")
    explanation = modeltell.explain(
        corpus.with_samples([*corpus, faceless_sample]), method="default+faces"
    )
    assert explanation.skipped_samples["coffee"] == NO_FACE_REASON
    assert set(explanation.sample_scores.source) == set(SOURCES)
