"""Verdicts on images that were processed differently from the references."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import modeltell
from modeltell import Corpus, Sample
from modeltell.corpus.images import load_image
from modeltell.transforms.images import add_caption_bar, add_frame, compress_jpeg
from tests.helpers.synthetic_corpora import make_image, make_image_corpus

QUERIES = make_image_corpus(prompts=range(100, 105))


@pytest.mark.parametrize("add_border", [add_frame, add_caption_bar])
def test_border_does_not_change_the_scores(image_attributor, add_border):
    image = make_image("alpha", 100)
    samples = [Sample("plain", image), Sample("framed", add_border(image, 0.3))]
    outputs, _ = image_attributor.predict_outputs(samples)
    np.testing.assert_array_equal(*outputs.scores)


@pytest.mark.parametrize("chain", ["enlarge+frame", "screenshot", "rotate", "thumbnail:64"])
def test_edit_gives_no_wrong_match_and_refutes_no_true_claim(image_attributor, chain):
    edited = modeltell.transform(QUERIES, chain)
    for sample, result in zip(edited, image_attributor.identify(edited), strict=True):
        assert result.verdict != "match" or result.source == sample.source
    assert image_attributor.verify(edited.select_sources(["alpha"]), "alpha").outcome != "refuted"


def test_saved_attributor_resamples_an_enlarged_image(image_attributor, tmp_path):
    image_attributor.save(tmp_path / "images.tell")
    results = modeltell.load(tmp_path / "images.tell").identify(
        modeltell.transform(QUERIES, "enlarge:2+frame")
    )
    assert [result.source for result in results] == [sample.source for sample in QUERIES]


def test_diagram_is_unknown_with_its_reason(image_attributor):
    diagram = Image.new("RGB", (400, 400), "white")
    draw = ImageDraw.Draw(diagram)
    draw.line((10, 20, 380, 300), "black", 2)
    draw.rectangle((60, 200, 180, 260), "purple", "black")
    for result in image_attributor.identify([diagram, compress_jpeg(diagram, 75)]):
        assert (result.verdict, result.reason_code) == ("unknown", "image_is_graphic")


def test_format_of_a_source_does_not_decide_a_verdict():
    """The sources differ in nothing but compression, so no image may be matched."""
    samples = [
        replace(sample, source="png")
        if index % 2
        else replace(sample, source="jpeg", content=compress_jpeg(load_image(sample.image), 70))
        for index, sample in enumerate(make_image_corpus(["alpha"], range(60), image_size=64))
    ]
    attributor = modeltell.fit(Corpus("image", tuple(samples)))
    queries = make_image_corpus(["alpha"], range(100, 110), image_size=64)
    assert all(result.verdict != "match" for result in attributor.identify(queries))
