"""Image backbones: transformers or timm vision models that can be frozen or fine-tuned."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import Sample
from modeltell.encoders.backbone import Backbone
from modeltell.encoders.hub_files import (
    PREPROCESSOR_CONFIG_FILENAME,
    fetch_model_directory,
    read_json_config,
)
from modeltell.encoders.hub_loading import load_pretrained_component, load_pretrained_model
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.clip import (
    DEFAULT_IMAGE_MODEL_NAME,
    DEFAULT_IMAGE_SIZE,
    SUPPORTED_MODEL_TYPES,
    CLIPImageEncoder,
)
from modeltell.encoders.image.preprocessing import (
    DEFAULT_RESCALE_FACTOR,
    PixelNormalization,
    read_pixel_normalization,
)
from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Parameter
from modeltell.utils.files import open_scratch_file
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress

IMAGENET_NORMALIZATION = PixelNormalization(
    DEFAULT_RESCALE_FACTOR, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]
)
WEIGHT_INITIALIZATION_SEED = 0


class _VisionModel(NamedTuple):
    model: Any
    native_size: int
    normalization: PixelNormalization


class ImageBackbone(Backbone, ImageEncoder):
    """Embeds an image, resized to a square without cropping, as a vision model's pooled output.

    Args:
        model_name: A hub name or a local directory, or None for a randomly initialized ResNet-18.
        input_size: The side of the square in pixels. The default is the model's native size.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Raises:
        ModeltellError: The model cannot be loaded, or supports no images of `input_size` pixels.
    """

    identity_tag = "PictureNetwork"
    max_cpu_batch_size = 64

    def __init__(
        self, model_name: str | None, input_size: int | None = None, *, device: str
    ) -> None:
        require_extra("torch", "transformers", f"the network {model_name or 'resnet18'}")
        model, native_size, self._normalization = (
            _load_vision_model(model_name) if model_name else _create_untrained_resnet18()
        )
        super().__init__(
            model_name, model, input_size or native_size, self._normalization, device=device
        )
        self._forward_options = {}
        if hasattr(model.config, "patch_size") and self.input_size != native_size:
            self._forward_options["interpolate_pos_encoding"] = True
        # One forward pass both validates the input size and reveals the embedding's size.
        black_pixels = np.zeros((self.input_size, self.input_size, 3), np.uint8)
        try:
            self.output_shape = self.compute_embeddings([black_pixels]).shape
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise ModeltellError(
                f"{model_name}: an image side of {self.input_size} pixels is not supported",
                hint=f"use the model's native side of {native_size} pixels",
            ) from error

    def encode_image(self, image: Image.Image) -> FloatArray:
        return self.compute_embeddings([self._resize_to_input(image)])

    def preprocess_samples(self, samples: Sequence[Sample]) -> Any:
        """Decode and resize the images once, into a memory-mapped anonymous temporary file."""
        with open_scratch_file() as file:
            pixel_arrays = parallel_map(
                lambda sample: self._resize_to_input(load_image(sample.image)), samples
            )
            for pixels in track_progress(pixel_arrays, "Decoding", len(samples)):
                file.write(pixels.tobytes())
            file.flush()
            shape = (len(samples), self.input_size, self.input_size, 3)
            return np.memmap(file, np.uint8, "r", shape=shape)

    def collate_inputs(self, items: Sequence[Any]) -> Any:
        import torch

        rescale_factor, mean, std = map(torch.tensor, self._normalization)
        pixels = torch.from_numpy(np.array(items))
        return ((pixels * rescale_factor - mean) / std).permute(0, 3, 1, 2)

    def extract_features(self, inputs: Any) -> Any:
        outputs = self.model(pixel_values=inputs, **self._forward_options)
        pooler_output = getattr(outputs, "pooler_output", None)
        if pooler_output is not None:
            return pooler_output.flatten(1)
        hidden_state = outputs.last_hidden_state
        if hidden_state.ndim == 3:  # A transformer's tokens, of which the first is [CLS].
            return hidden_state[:, 0]
        return hidden_state.mean(dim=(2, 3))

    def _resize_to_input(self, image: Image.Image) -> NDArray[np.uint8]:
        size = (self.input_size, self.input_size)
        return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def create_frozen_encoder(
    model_name: str | None, input_size: int | None = None, *, device: str
) -> ImageEncoder:
    """Create the encoder of the `probe` method.

    A CLIP or SigLIP model without an explicit `input_size` gives the same vectors as the `centroid`
    method. Otherwise the vectors are the model's pooled outputs.
    """
    require_extra("torch", "transformers", Parameter("method", "probe"))
    model_name = model_name or DEFAULT_IMAGE_MODEL_NAME
    if input_size is None:
        config = load_pretrained_component("AutoConfig", model_name)
        if config.model_type in SUPPORTED_MODEL_TYPES:
            return CLIPImageEncoder(model_name, device=device)
    return ImageBackbone(model_name, input_size, device=device)


def _load_vision_model(model_name: str) -> _VisionModel:
    if model_name.startswith("timm/"):
        require_extra("timm", "timm", model_name)
    config = load_pretrained_component("AutoConfig", model_name)
    if config.model_type == "timm_wrapper":
        return _load_timm_model(model_name, config)
    return _load_transformers_model(model_name)


def _load_timm_model(model_name: str, config: Any) -> _VisionModel:
    if config.model_args:
        config.model_args.pop("num_classes", None)  # transformers passes this argument itself.
    model = load_pretrained_model("AutoModel", model_name, config=config)
    timm_config = config.pretrained_cfg
    normalization = PixelNormalization(
        DEFAULT_RESCALE_FACTOR, mean=timm_config["mean"], std=timm_config["std"]
    )
    return _VisionModel(model, timm_config["input_size"][-1], normalization)


def _load_transformers_model(model_name: str) -> _VisionModel:
    model = load_pretrained_model("AutoModel", model_name)
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise ModeltellError(
            f"{model_name}: not a model for images",
            hint=("pass an image model as ", Parameter("encoder")),
        )
    directory = fetch_model_directory(model_name, [PREPROCESSOR_CONFIG_FILENAME])
    preprocessor_path = directory / PREPROCESSOR_CONFIG_FILENAME
    native_size = getattr(model.config, "image_size", DEFAULT_IMAGE_SIZE)
    crop_size = read_json_config(preprocessor_path).get("crop_size")
    if isinstance(crop_size, dict):
        native_size = min(native_size, crop_size["height"])
    return _VisionModel(model, native_size, read_pixel_normalization(preprocessor_path))


def _create_untrained_resnet18() -> _VisionModel:
    import torch
    from transformers import ResNetConfig, ResNetModel

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(WEIGHT_INITIALIZATION_SEED)
        return _VisionModel(ResNetModel(config), DEFAULT_IMAGE_SIZE, IMAGENET_NORMALIZATION)
