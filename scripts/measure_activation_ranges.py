"""Calibrate the texture encoder's 8-bit quantization: per-channel activation ranges of ResNet-50.

The calibration images are synthetic, so the scales are not tuned to any corpus. Changing the
ranges changes the encoder's identity.

Requires the `torch` extra. Run from the repository root:
python scripts/measure_activation_ranges.py
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from transformers import ResNetModel

from modeltell.encoders.resnet.onnx_builder import (
    PIXEL_MEAN,
    PIXEL_STD,
    STAGE_BLOCK_INDICES,
    STEM_LAYER_NAME,
)

OUTPUT_PATH = Path("src/modeltell/encoders/resnet/activation_ranges.json")
IMAGE_SIZE = 192
IMAGE_COUNT = 64
SHAPE_COUNT = 2000
RANGE_QUANTILE = 0.9999


def make_calibration_image(rng: np.random.Generator) -> np.ndarray:
    """Return a normalized dead-leaves image: disks and lines of power-law sizes, blur and noise."""
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE))
    draw = ImageDraw.Draw(image)
    base_color = rng.normal(120, 35) + rng.normal(0, 35, 3)
    contrast, saturation = rng.uniform(30, 90), rng.uniform(0, 55)
    radii = rng.uniform(1, 4) / rng.uniform(4e-4, 1, SHAPE_COUNT) ** 0.5
    for radius in sorted(radii, reverse=True):
        color = base_color + rng.normal(0, contrast) + rng.normal(0, saturation, 3)
        fill, center = tuple(color.clip(0, 255).astype(int)), rng.uniform(0, IMAGE_SIZE, 2)
        if rng.random() < 0.8:
            draw.circle(tuple(center), radius, fill)
        else:
            draw.line([*center, *(center + rng.normal(0, 20, 2))], fill, int(radius / 8) + 1)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.5))))
    return np.asarray((pixels + rng.normal(0, 2, pixels.shape) - PIXEL_MEAN) / PIXEL_STD)


def list_quantized_modules() -> list[str]:
    """Return the names of the submodules whose outputs are quantized."""
    blocks = [f"encoder.stages.{stage}.layers.{index}" for stage, index in STAGE_BLOCK_INDICES]
    suffixes = ["", ".layer.0", ".layer.1", ".layer.2", ".shortcut"]
    return [
        STEM_LAYER_NAME,
        "embedder.pooler",
        *(block + suffix for block in blocks for suffix in suffixes),
    ]


def summarize_activations(activations: torch.Tensor) -> dict[str, list[float]]:
    """Return each channel's RANGE_QUANTILE of absolute values and its mean, for an NCHW tensor."""
    channels = activations.transpose(0, 1).flatten(1).numpy()
    statistics = {
        "range": np.quantile(abs(channels), RANGE_QUANTILE, axis=1),
        "mean": channels.mean(axis=1),
    }
    return {key: values.astype(float).round(2).tolist() for key, values in statistics.items()}


def main() -> None:
    model = ResNetModel.from_pretrained("microsoft/resnet-50").eval()
    statistics_by_module = {}

    def record_output(name: str, module: object, inputs: object, output: torch.Tensor) -> None:
        statistics_by_module[name] = summarize_activations(output)

    for name in list_quantized_modules():
        module = model.get_submodule(name)
        if not isinstance(module, torch.nn.Identity):
            module.register_forward_hook(partial(record_output, name))
    rng = np.random.default_rng(0)
    images = np.stack([make_calibration_image(rng) for _ in range(IMAGE_COUNT)])
    with torch.no_grad():
        model(torch.tensor(images.transpose(0, 3, 1, 2), dtype=torch.float32))
    OUTPUT_PATH.write_text(json.dumps(statistics_by_module, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
