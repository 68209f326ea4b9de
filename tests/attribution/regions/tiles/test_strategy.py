"""Fitting, identifying and explaining with `region="tiles"`."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageOps

import modeltell
from modeltell import Corpus, ModeltellError, Sample
from modeltell.attribution.reasons import Reason
from modeltell.attribution.regions.tiles import training
from modeltell.encoders.image.tiles import TileEncoder
from modeltell.studies.explain.sample_evidence import explain_sample
from modeltell.transforms.images import compress_jpeg
from tests.helpers.edited_images import make_edited_image, make_mask, make_unedited_image
from tests.helpers.synthetic_corpora import make_image_corpus

EDITORS = ("alpha", "beta")
AUTOCORRELATION_LAGS = [(0, 0), (0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)]


@cache
def make_references(photo_count, annotation):
    """Return photos, and an edit per photo and editor with a "mask", a "parent" or neither."""
    samples = []
    for seed in range(photo_count):
        photo_id = f"photo {seed}"
        samples.append(Sample(photo_id, make_unedited_image(seed), "human"))
        for editor in EDITORS:
            # A seamless edit differs too little from its parent to be found by comparison.
            image, box = make_edited_image(seed, editor, seamless=annotation == "mask")
            columns = {"parent": photo_id} if annotation == "parent" else {}
            mask = make_mask(box) if annotation == "mask" else None
            samples.append(Sample(f"{editor} {seed}", image, editor, columns=columns, mask=mask))
    return Corpus("image", tuple(samples))


def compute_box_iou(box, other_box):
    first, second = np.asarray(make_mask(box)), np.asarray(make_mask(other_box))
    return (first & second).sum() / (first | second).sum()


@pytest.fixture
def fake_tile_encoder(monkeypatch):
    """Replace the features with each tile's mean gray level and noise autocorrelations."""

    def encode_image(encoder, image):
        gray = np.asarray(image.convert("F"))
        noise = gray - (np.roll(gray, 1, 0) + np.roll(gray, 1, 1)) / 2
        channels = [gray, *(noise * np.roll(noise, lag, (0, 1)) for lag in AUTOCORRELATION_LAGS)]
        grids = [Image.fromarray(item).resize((16, 16), Image.Resampling.BOX) for item in channels]
        return np.dstack(grids).reshape(256, -1)

    monkeypatch.setattr(TileEncoder, "encode_image", encode_image)
    monkeypatch.setattr(TileEncoder, "output_shape", (256, 1 + len(AUTOCORRELATION_LAGS)))


@pytest.fixture
def attributor(fake_tile_encoder):
    return modeltell.fit(make_references(24, "mask"), region="tiles")


@pytest.mark.slow
def test_commands_read_masks_and_show_the_edit(run_cli, tmp_path):
    lines = ["path,source,mask"]
    for index, sample in enumerate(make_references(4, "mask")):
        sample.image.save(tmp_path / f"{index}.png")
        if sample.mask:
            sample.mask.save(tmp_path / f"mask-{index}.png")
        lines.append(f"{index}.png,{sample.source},{f'mask-{index}.png' if sample.mask else ''}")
    (tmp_path / "references.csv").write_text("\n".join(lines))
    attributor = modeltell.fit(tmp_path / "references.csv", region="tiles")
    tell_path, image_path, html_path = (tmp_path / name for name in ("a.tell", "a.png", "a.html"))
    attributor.save(tell_path)
    image, box = make_edited_image(50, "beta")
    image.save(image_path)

    (result,) = attributor.identify(image_path)
    # Four unedited references cannot set a threshold for "edit".
    assert (result.source, result.region.kind) == ("beta", "faint")
    assert compute_box_iou(result.region.box, box) > 0.5
    assert modeltell.load(tell_path).identify(image_path) == [result]
    record = json.loads(json.dumps(result.to_dict()))
    assert record["region"]["map"] == [list(row) for row in result.region.map]

    process = run_cli("identify", tell_path, image_path, "--explain", "--html", html_path)
    assert process.returncode == 0
    output_lines = [line.strip() for line in process.stdout.splitlines()]
    assert output_lines[1].startswith("may be unedited; the strongest signs of an edit are at ")
    assert {len(line) for line in output_lines[2:10]} == {16}
    assert "#" in "".join(output_lines[2:10])
    assert "Map of the edit" in html_path.read_text()


@pytest.mark.usefixtures("fake_tile_encoder")
@pytest.mark.parametrize("annotation", ["mask", "parent", None])
def test_edits_are_attributed_and_localized(annotation):
    attributor = modeltell.fit(make_references(24, annotation), region="tiles")
    edits = [make_edited_image(seed, "beta", annotation == "mask") for seed in range(50, 62)]
    images, boxes = zip(*edits, strict=True)
    results = attributor.identify(images)
    assert {(result.source, result.region.kind) for result in results} == {("beta", "edit")}
    assert min(map(compute_box_iou, (result.region.box for result in results), boxes)) > 0.5
    assert attributor.identify_together(images)[0].source == "beta"
    assert attributor.verify(images, "human").outcome == "refuted"


def test_unedited_images_are_seldom_called_edited(attributor):
    results = attributor.identify([make_unedited_image(seed) for seed in range(50, 110)])
    region_kinds = [result.region.kind for result in results]
    assert region_kinds.count("edit") <= 3
    assert region_kinds.count("whole") >= 54


@pytest.mark.parametrize(
    "transform",
    [
        lambda image: compress_jpeg(image, 70),
        lambda image: image.resize((300, 300)),
        lambda image: ImageOps.expand(image, 16, "white"),
    ],
    ids=["recompressed", "enlarged", "framed"],
)
def test_reprocessed_images_get_no_verdict(attributor, transform):
    images = [transform(make_edited_image(seed, "beta")[0]) for seed in range(50, 56)]
    results = attributor.identify(images)
    assert {(result.verdict, result.reason) for result in results} == {
        ("unknown", Reason.IMAGE_REPROCESSED)
    }
    assert "edit" not in {result.region.kind for result in results}
    assert attributor.verify(images, "beta").outcome == "inconclusive"


def test_edit_does_not_count_as_degradation(attributor):
    outputs, _ = attributor.predict_outputs([Sample("edited", make_edited_image(50, "beta")[0])])
    assert attributor.state.head.detect_edits(outputs).tolist() == [True]
    assert outputs.degradation_scores.tolist() == [0]


def test_saved_attributor_gives_equal_results(attributor, tmp_path):
    attributor.save(tmp_path / "tiles.tell")
    images = [make_edited_image(50, "beta")[0], make_unedited_image(50)]
    assert modeltell.load(tmp_path / "tiles.tell").identify(images) == attributor.identify(images)


def test_occlusion_map_is_highest_in_the_edit(attributor):
    image, box = make_edited_image(50, "alpha")
    heatmap = np.array(explain_sample(attributor, Sample("edited", image)).heat)
    row, column = np.unravel_index(heatmap.argmax(), heatmap.shape)
    left, top, right, bottom = box * len(heatmap)
    assert left < column + 0.5 < right and top < row + 0.5 < bottom


def test_unusable_images_have_no_region(attributor):
    blank_image, thin_image = Image.new("RGB", (200, 200)), make_unedited_image(0).resize((90, 3))
    results = attributor.identify([blank_image, b"not an image", thin_image])
    assert [result.verdict for result in results] == ["unknown", "error", "unknown"]
    assert [result.region for result in results] == [None] * 3


@pytest.mark.usefixtures("fake_tile_encoder")
def test_references_beyond_the_memory_limit_are_used(monkeypatch):
    monkeypatch.setattr(training, "MAX_CONTRAST_IMAGE_COUNT", 18)
    # Only the last references have masks, and so must be preferred.
    references = make_references(24, "mask")
    samples = [replace(sample, mask=None) for sample in references.samples[:60]]
    references = references.with_samples([*samples, *references.samples[60:]])
    attributor = modeltell.fit(references, region="tiles")
    for editor in EDITORS:
        image, box = make_edited_image(50, editor)
        (result,) = attributor.identify(image)
        assert (result.source, result.region.kind) == (editor, "edit")
        assert compute_box_iou(result.region.box, box) > 0.5


@pytest.mark.usefixtures("fake_tile_encoder")
@pytest.mark.parametrize("sources", [EDITORS, ("beta",)])
def test_edits_are_faint_without_unedited_references(sources):
    attributor = modeltell.fit(make_references(24, "mask"), region="tiles", sources=sources)
    image, box = make_edited_image(50, "beta")
    (result,) = attributor.identify(image)
    assert (result.source, result.region.kind) == ("beta", "faint")
    assert compute_box_iou(result.region.box, box) > 0.5


@pytest.mark.usefixtures("fake_tile_encoder")
def test_references_without_edits_attribute_entire_images(caplog):
    samples = [
        Sample(f"{source} {seed}", make_unedited_image(seed, source), source)
        for source_index, source in enumerate(("human", *EDITORS))
        for seed in range(100 * source_index, 100 * source_index + 40)
    ]
    attributor = modeltell.fit(Corpus("image", tuple(samples)), region="tiles")
    assert "no reference has a known edit" in caplog.text
    results = attributor.identify([make_unedited_image(900, name) for name in attributor.sources])
    assert tuple(result.source for result in results) == attributor.sources
    assert {result.region.kind for result in results} == {"whole"}

    photos = [make_unedited_image(seed) for seed in range(900, 910)]
    results = [*attributor.identify(photos), *attributor.identify_together(photos)]
    assert Reason.NO_EDITED_REFERENCES in {result.reason for result in results}
    assert {result.authorship for result in results} == {"unsure"}
    assert attributor.verify(photos, "human").outcome == "inconclusive"


@pytest.mark.usefixtures("fake_tile_encoder")
def test_inverted_masks_are_reported(caplog):
    references = make_references(4, "mask")
    samples = [
        replace(sample, mask=sample.mask and sample.mask.point(lambda value: 255 - value))
        for sample in references
    ]
    modeltell.fit(references.with_samples(samples), region="tiles")
    assert "the median edit covers 86% of its image" in caplog.text


@pytest.mark.usefixtures("fake_tile_encoder")
def test_explain_supports_tiles_method():
    corpus = make_references(6, "parent")
    explanation = modeltell.explain(corpus, method="default+tiles")
    assert explanation.method == "default+tiles"
    assert explanation.sample_scores.id == tuple(sample.id for sample in corpus)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "thorough", "region": "tiles"}, "default method only"),
        ({"region": "hands"}, "choose from faces, tiles"),
    ],
)
def test_fit_rejects_an_unsupported_region(options, expected_message):
    with pytest.raises(ModeltellError, match=expected_message):
        modeltell.fit(make_image_corpus(prompts=range(2)), **options)
