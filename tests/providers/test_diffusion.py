"""Tests of the `diffusers:` provider with a tiny, randomly initialized pipeline."""

import io
from dataclasses import replace

import pytest
from PIL import Image

from modeltell.generation.generate import generate
from modeltell.providers.base import CallError
from modeltell.providers.factory import connect
from modeltell.providers.model_spec import parse_model_spec
from tests.helpers.files import read_jsonl_rows, write_prompts
from tests.helpers.synthetic_corpora import make_image

pytestmark = [pytest.mark.usefixtures("endpoint", "single_torch_thread"), pytest.mark.torch]


@pytest.fixture(scope="module")
def pipeline_directory(tmp_path_factory):
    """A saved Stable Diffusion pipeline with a few thousand random weights."""
    import diffusers
    import torch
    import transformers

    torch.manual_seed(0)
    tokens = ["<|startoftext|>", "<|endoftext|>"]
    tokens += [
        letter + suffix for letter in "abcdefghijklmnopqrstuvwxyz" for suffix in ("", "</w>")
    ]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    encoder_sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    text_config = transformers.CLIPTextConfig(
        vocab_size=len(tokens), num_hidden_layers=1, bos_token_id=0, eos_token_id=1, **encoder_sizes
    )
    block_options = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}
    directory = tmp_path_factory.mktemp("pipeline")
    diffusers.StableDiffusionPipeline(
        vae=diffusers.AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
            **block_options,
        ),
        unet=diffusers.UNet2DConditionModel(
            sample_size=8,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=8,
            attention_head_dim=2,
            **block_options,
        ),
        text_encoder=transformers.CLIPTextModel(text_config),
        tokenizer=transformers.CLIPTokenizer(vocabulary, [], model_max_length=16),
        scheduler=diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    ).save_pretrained(directory)
    return directory


def test_pipeline_generates_distinct_images_that_seeds_reproduce(pipeline_directory, tmp_path):
    settings, output_directory = {"size": "32x16", "steps": 2, "guidance": 3}, tmp_path / "out"
    models = [
        f"one=diffusers:{pipeline_directory}",
        f"missing=diffusers:{tmp_path}",
        f"two=diffusers:{pipeline_directory}",
    ]
    prompts = write_prompts(tmp_path, ["a cat", "a dog"])
    summaries = generate(prompts, models, output_directory, job="image", n=2, settings=settings)
    assert [summary.is_stopped for summary in summaries] == [False, True, False]
    rows = read_jsonl_rows(output_directory)
    assert [row["source"] for row in rows] == ["one"] * 4 + ["two"] * 4
    assert len({(output_directory / row["path"]).read_bytes() for row in rows}) == 8
    row = rows[-1]
    repeated_reply = connect(models[0]).ask(
        row["prompt"], output="image", seed=row["seed"], settings=settings
    )
    assert repeated_reply.image == (output_directory / row["path"]).read_bytes()
    assert Image.open(output_directory / row["path"]).size == (32, 16)


def test_pipeline_edits_image_and_loads_external_components(pipeline_directory):
    components = {"tokenizer": str(pipeline_directory / "tokenizer")}
    provider = connect(
        replace(parse_model_spec(f"diffusers:{pipeline_directory}"), components=components)
    )
    settings = {"steps": 2, "strength": 0.5}
    first_reply, second_reply = (
        provider.ask(
            "a", [make_image("a", index, image_size=24)], output="image", seed=0, settings=settings
        )
        for index in (1, 2)
    )
    assert first_reply.image != second_reply.image and Image.open(
        io.BytesIO(first_reply.image)
    ).size == (24, 24)
    with pytest.raises(CallError, match="no setting 'temperature'"):
        provider.ask("a", output="image", settings={"temperature": 1})
