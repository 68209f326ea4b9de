"""Tests of the image transforms."""

import numpy as np
import pytest
from PIL import Image

from modeltell.corpus.images import compute_content_hash, load_image
from modeltell.transforms.registry import TRANSFORMS
from tests.helpers.synthetic_corpora import make_image
from tests.helpers.transform_chains import transform_content


@pytest.mark.parametrize(
    ("chain", "expected_size"),
    [
        ("resize", (48, 48)),
        ("crop:0.5", (48, 48)),
        ("resize:2+crop:0.25", (48, 48)),
        ("jpeg", (96, 96)),
        ("webp", (96, 96)),
        ("blur", (96, 96)),
        ("screenshot", (80, 86)),
        ("enlarge+frame", (172, 172)),
        ("thumbnail:48", (48, 48)),
        ("thumbnail", (96, 96)),
        ("resave", (48, 48)),
        ("corner:0.25", (24, 24)),
        ("rotate", (96, 96)),
        ("letterbox:0.25", (96, 144)),
        ("caption:0.25", (96, 120)),
    ],
)
def test_image_transform_output_size(chain, expected_size):
    assert load_image(transform_content(make_image("alpha", 0), chain)).size == expected_size


@pytest.mark.parametrize(
    ("weak_chain", "strong_chain"),
    [
        ("jpeg:95", "jpeg:20"),
        ("webp:95", "webp:20"),
        ("blur:0.5", "blur:3"),
        ("noise:1", "noise:9"),
        ("sharpen:30", "sharpen:200"),
        ("rotate:0.2", "rotate:9"),
    ],
)
def test_amount_controls_distortion_and_cache_key(weak_chain, strong_chain):
    image = make_image("alpha", 0)
    outputs = [transform_content(image, chain) for chain in (weak_chain, strong_chain)]
    weak_distortion, strong_distortion = (
        np.abs(np.asarray(load_image(output), int) - image).mean() for output in outputs
    )
    assert 0 < weak_distortion < strong_distortion
    assert len(set(map(compute_content_hash, [image, *outputs]))) == 3


@pytest.mark.parametrize("name", TRANSFORMS["image"])
@pytest.mark.parametrize(("mode", "size"), [("RGBA", (1, 1)), ("L", (17000, 2)), ("P", (40, 30))])
def test_image_transform_is_deterministic_for_any_size_and_mode(name, mode, size):
    image = Image.linear_gradient("L").resize(size).convert(mode)
    first_output, second_output = (load_image(transform_content(image, name)) for _ in range(2))
    assert first_output.mode == "RGB"
    assert first_output.tobytes() == second_output.tobytes()
