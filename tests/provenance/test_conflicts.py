"""Tests of conflicts between a declared origin and a matched source."""

import pytest

from modeltell.provenance.conflicts import describe_disagreement
from modeltell.provenance.declaration import Declaration

CAMERA_DECLARATION = Declaration(where="EXIF", says="camera", tool="Canon")
AI_EDIT_DECLARATION = Declaration(where="XMP", says="ai-edited")


def describe_conflict(declarations, matched_source, other_sources=()):
    sources = [matched_source, *other_sources, "human"]
    return describe_disagreement(declarations, matched_source, sources, protected_sources=["human"])


@pytest.mark.parametrize(
    ("generator", "matched_source", "other_sources"),
    [
        (None, "human", []),
        ("Flux.2", "sdxl", []),
        ("GPT-4o", "mj-v6", []),
        ("Stable Diffusion XL", "sd-2.1", ["sdxl"]),
        ("v1-5-pruned-emaonly.ckpt", "sdxl", ["sd15"]),
        ("Flux.2", "model-a", ["flux"]),
        ("my_tune.safetensors", "sdxl", ["My Tune"]),
    ],
)
def test_declared_generator_conflicts_with_match(generator, matched_source, other_sources):
    declaration = Declaration(where="XMP", says="ai", generator=generator)
    description = describe_conflict([declaration], matched_source, other_sources)
    assert description is not None
    assert matched_source in description


@pytest.mark.parametrize(
    ("generator", "matched_source", "other_sources"),
    [
        ("Stable Diffusion XL", "sdxl", ["sd-2.1", "flux"]),
        ("sd_xl_base_1.0.safetensors", "stabilityai/stable-diffusion-xl", ["sd-1.5"]),
        ("sd_xl_base_1.0", "model-a", ["model-b", "base", "1"]),
        ("Stable Diffusion 1D44365E", "sdxl", ["sd-1"]),
        ("DALL·E 3", "dalle3", ["dalle-2"]),
        ("GPT-4o", "gpt-image-1", ["flux"]),
        ("flux1-schnell", "flux-schnell", ["flux-1", "flux"]),
        ("juggernautXL", "sdxl", ["flux"]),
        (None, "sdxl", ["flux"]),
    ],
)
def test_declared_generator_is_compatible_with_match(generator, matched_source, other_sources):
    declaration = Declaration(where="XMP", says="ai", generator=generator)
    assert describe_conflict([declaration], matched_source, other_sources) is None


def test_declared_camera_conflicts_with_model_match():
    assert describe_conflict([CAMERA_DECLARATION], "model-a") == (
        "The file says in its EXIF that it was taken with a camera (Canon), "
        "but its pixels match the model model-a."
    )


@pytest.mark.parametrize(
    ("declarations", "matched_source"),
    [
        ([CAMERA_DECLARATION], "human"),
        ([CAMERA_DECLARATION], "photos"),
        ([], "flux"),
        ([CAMERA_DECLARATION, AI_EDIT_DECLARATION], "flux"),
        ([CAMERA_DECLARATION, AI_EDIT_DECLARATION], "human"),
    ],
)
def test_declarations_without_generator_are_compatible_with_match(declarations, matched_source):
    assert describe_conflict(declarations, matched_source) is None
