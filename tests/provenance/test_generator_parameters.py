"""Tests of whether generator parameters declare generation, an edit or neither."""

import json

import pytest

from modeltell.provenance.generator_parameters import parse_png_parameters
from tests.helpers.image_metadata import WEBUI_PARAMETERS


def make_node(class_type, **inputs):
    """Return a ComfyUI node, in which the input "@ID" links to the node with that ID."""
    inputs = {
        name: [value[1:], 0] if str(value).startswith("@") else value
        for name, value in inputs.items()
    }
    return {"class_type": class_type, "inputs": inputs}


def make_sampler(latent_image, denoise=1.0, **inputs):
    return make_node(
        "KSampler", model="@lora", latent_image=latent_image, denoise=denoise, **inputs
    )


COMFYUI_NODES = {
    "photo": make_node("LoadImage", image="me.jpg"),
    "depth": make_node("DepthAnythingV2Preprocessor", ckpt_name="depth.pth", image="@photo"),
    "upscaled": make_node("ImageResampler", image="@photo"),
    "loader": make_node("Efficient Loader", ckpt_name="sdxl.safetensors"),
    "lora": make_node("LoraLoader", model="@loader"),
    "size": make_node("GetImageSize", image="@photo"),
    "empty": make_node("EmptyLatentImage", width="@size"),
    "control": make_node("ControlNetApply", image="@depth"),
    "encoded": make_node("VAEEncode", pixels="@photo"),
    "masked": make_node("VAEEncodeForInpaint", pixels="@photo", mask="@photo"),
    "generated": make_sampler("@empty", positive="@control"),
    "inpainted": make_sampler("@masked"),
    "retouched": make_sampler("@encoded", denoise=0.2),
    "redrawn": make_sampler("@encoded", denoise=0.87),
    "generated-masked": make_node("SetLatentNoiseMask", samples="@generated", mask="@photo"),
    "generated-inpainted": make_sampler("@generated-masked"),
    "composite": make_node("ImageCompositeMasked", destination="@photo", source="@generated"),
    "detailed": make_node("FaceDetailer", image="@photo", seed=1, steps=20, denoise=0.6),
}


@pytest.mark.parametrize(
    ("saved_node_id", "expected_claim"),
    [
        ("depth", "neither"),
        ("upscaled", "neither"),
        ("generated", "ai"),
        ("redrawn", "ai"),
        ("generated-inpainted", "ai"),
        ("inpainted", "ai-edited"),
        ("retouched", "ai-edited"),
        ("composite", "ai-edited"),
        ("detailed", "ai-edited"),
    ],
)
def test_comfyui_claim_follows_saved_pixels(saved_node_id, expected_claim):
    graph = COMFYUI_NODES | {"save": make_node("SaveImage", images=f"@{saved_node_id}")}
    (declaration,) = parse_png_parameters({"prompt": json.dumps(graph)})
    expected_generator = None if expected_claim == "neither" else "sdxl.safetensors"
    assert (declaration.says, declaration.generator) == (expected_claim, expected_generator)


@pytest.mark.parametrize(
    ("text_chunks", "expected_claim"),
    [
        ({"parameters": f"{WEBUI_PARAMETERS}, Denoising strength: 1, Mask blur: 4"}, "ai-edited"),
        ({"parameters": f"{WEBUI_PARAMETERS}, Denoising strength: 0.3"}, "ai-edited"),
        ({"parameters": f"{WEBUI_PARAMETERS}, Denoising strength: 0.75"}, "ai"),
        ({"parameters": f"{WEBUI_PARAMETERS}, Denoising strength: 0.3, Hires upscale: 2"}, "ai"),
        ({"invokeai_metadata": '{"generation_mode": "sdxl_inpaint"}'}, "ai-edited"),
        ({"invokeai_metadata": '{"generation_mode": "img2img", "strength": 0.2}'}, "ai-edited"),
        ({"invokeai_metadata": '{"generation_mode": "txt2img", "strength": 0.2}'}, "ai"),
        (
            {"Software": "NovelAI", "Comment": '{"request_type": "NativeInfillingRequest"}'},
            "ai-edited",
        ),
    ],
)
def test_mask_or_low_denoising_strength_declares_edit(text_chunks, expected_claim):
    assert [item.says for item in parse_png_parameters(text_chunks)] == [expected_claim]
