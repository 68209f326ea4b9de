"""CLIP and SigLIP image embeddings, as in Algorithm 1 of the Signatures paper."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.encoders.hub_files import (
    CONFIG_FILENAME,
    PREPROCESSOR_CONFIG_FILENAME,
    WEIGHTS_FILENAME,
    compute_file_sha256,
    fetch_model_directory,
    read_json_config,
)
from modeltell.encoders.hub_loading import load_pretrained_model
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.preprocessing import read_pixel_normalization
from modeltell.encoders.lazy_model import LazyModel
from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Parameter

DEFAULT_IMAGE_MODEL_NAME = "google/siglip-base-patch16-224"
CLIP_MODEL_TYPES = ("clip", "clip_vision_model")
SUPPORTED_MODEL_TYPES = (*CLIP_MODEL_TYPES, "siglip", "siglip_vision_model")
# The values that transformers assumes if config.json omits them.
DEFAULT_IMAGE_SIZE = 224
DEFAULT_PROJECTION_SIZE = 512
DEFAULT_HIDDEN_SIZE = 768


class CLIPImageEncoder(ImageEncoder):
    """Computes the L2-normalized embedding of an image, resized to a square without cropping.

    Args:
        model_name: A hub name or a local directory. The default is `DEFAULT_IMAGE_MODEL_NAME`.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Raises:
        ModeltellError: The model is unavailable, or is not a CLIP or SigLIP model.
    """

    def __init__(self, model_name: str | None = None, *, device: str) -> None:
        require_extra("torch", "transformers", Parameter("method", "centroid"))
        self.model_name = model_name or DEFAULT_IMAGE_MODEL_NAME
        directory = fetch_model_directory(self.model_name)
        config = read_json_config(directory / CONFIG_FILENAME)
        model_type = config.get("model_type")
        if model_type not in SUPPORTED_MODEL_TYPES:
            raise ModeltellError(
                f"{self.model_name}: its model type is '{model_type}'",
                hint=("pass a CLIP or SigLIP model as ", Parameter("encoder")),
            )
        vision_config = config.get("vision_config") or config
        self._is_clip = model_type in CLIP_MODEL_TYPES
        self._image_size = vision_config.get("image_size", DEFAULT_IMAGE_SIZE)
        self._normalization = read_pixel_normalization(directory / PREPROCESSOR_CONFIG_FILENAME)
        self.identity = self._compute_identity(directory, vision_config)

        if self._is_clip:
            embedding_size = config.get("projection_dim", DEFAULT_PROJECTION_SIZE)
        else:
            embedding_size = vision_config.get("hidden_size")
        self.output_shape = (1, embedding_size or DEFAULT_HIDDEN_SIZE)
        class_name = "CLIPVisionModelWithProjection" if self._is_clip else "SiglipVisionModel"
        options = {"projection_dim": self.output_shape[1]} if self._is_clip else {}
        self._model = LazyModel(
            partial(load_pretrained_model, class_name, directory, use_safetensors=True, **options),
            device=device,
        )

    def encode_image(self, image: Image.Image) -> FloatArray:
        import torch

        rescale_factor, mean, std = self._normalization
        resized = image.resize((self._image_size, self._image_size), Image.Resampling.BICUBIC)
        pixels = ((np.asarray(resized) * rescale_factor - mean) / std).astype(np.float32)
        with self._model.acquire_for_inference() as model:
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
            outputs = model(pixel_values=batch.to(model.device))
            embedding = outputs.image_embeds if self._is_clip else outputs.pooler_output
            return np.asarray((embedding / embedding.norm()).cpu())

    def _compute_identity(self, directory: Path, vision_config: dict[str, Any]) -> str:
        """Hash the weights and the settings, except those that only record how they were saved."""
        architecture = {
            key: value
            for key, value in vision_config.items()
            if key != "transformers_version" and not key.startswith("_")
        }
        weights_sha256 = compute_file_sha256(directory / WEIGHTS_FILENAME)
        description = json.dumps([weights_sha256, architecture, self._normalization])
        return f"semantic-1-{hashlib.sha256(description.encode()).hexdigest()[:16]}"
