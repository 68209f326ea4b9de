"""The most accurate image encoder: ResNet-50 features of eight views, and early SigLIP layers."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from modeltell.array_types import FloatArray
from modeltell.encoders.hub_files import fetch_model_directory, fetch_verified_weights
from modeltell.encoders.hub_loading import load_pretrained_model
from modeltell.encoders.image.base import ImageEncoder
from modeltell.encoders.image.preprocessing import crop_at_native_resolution, resize_to_max_side
from modeltell.encoders.lazy_model import LazyModel
from modeltell.encoders.resnet.feature_extractor import (
    CHANNEL_COUNT_BY_BLOCK_COUNT,
    QUADRANT_COUNT,
    ResNetFeatureExtractor,
)
from modeltell.errors import require_extra
from modeltell.messages import Parameter

SIGLIP_MODEL_NAME = "google/siglip-base-patch16-224"
SIGLIP_WEIGHTS_SHA256 = "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
SIGLIP_LAYER_COUNT = 3
SIGLIP_HIDDEN_SIZE = 768
PATCH_SIDE_PIXELS = 16
RESNET_BLOCK_COUNT = 7
VIEW_SIDE_PIXELS = 320
CROP_POSITIONS = [(0.15, 0.15), (0.85, 0.15), (0.15, 0.85), (0.85, 0.85)]
# Applied to the second, third and fourth of four views. The first keeps its orientation.
VIEW_TRANSPOSITIONS = [
    Image.Transpose.FLIP_LEFT_RIGHT,
    Image.Transpose.TRANSPOSE,
    Image.Transpose.TRANSVERSE,
]
# For each of the four views, the permutation of the quadrants that undoes its transposition.
QUADRANT_PERMUTATIONS = [[0, 1, 2, 3], [1, 0, 3, 2], [0, 2, 1, 3], [3, 1, 2, 0]]


class ThoroughEncoder(ImageEncoder):
    """Concatenates three groups of per-quadrant features.

    They are the ResNet features averaged over four crops at native resolution, the same averaged
    over four orientations of the downscaled image, and the pooled hidden states of the first
    SigLIP layers on the downscaled image.

    Args:
        weights_directory: A directory with the subdirectories resnet-50 and
            siglip-base-patch16-224, or None to use the hub's weights.
        device: Where both models run: "auto", "cpu" or "cuda".
    """

    output_shape = (
        QUADRANT_COUNT,
        2 * CHANNEL_COUNT_BY_BLOCK_COUNT[RESNET_BLOCK_COUNT]
        + 2 * SIGLIP_LAYER_COUNT * SIGLIP_HIDDEN_SIZE,
    )

    def __init__(self, weights_directory: str | None = None, *, device: str) -> None:
        require_extra("torch", "transformers", Parameter("method", "thorough"))
        resnet_model_name, siglip_model_name = None, SIGLIP_MODEL_NAME
        if weights_directory:
            resnet_model_name = str(Path(weights_directory, "resnet-50"))
            siglip_model_name = str(Path(weights_directory, Path(SIGLIP_MODEL_NAME).name))
        self.feature_extractor = ResNetFeatureExtractor(
            resnet_model_name, RESNET_BLOCK_COUNT, device=device
        )
        self.identity = f"thorough-1-{SIGLIP_WEIGHTS_SHA256[:8]}-{self.feature_extractor.identity}"
        self._siglip_model = LazyModel(
            partial(_load_truncated_siglip, siglip_model_name), device=device
        )

    def encode_image(self, image: Image.Image) -> FloatArray:
        downscaled = resize_to_max_side(image, VIEW_SIDE_PIXELS)
        crops = [
            crop_at_native_resolution(image, VIEW_SIDE_PIXELS, x, y) for x, y in CROP_POSITIONS
        ]
        return np.hstack(
            [
                self._average_resnet_features(crops),
                self._average_resnet_features([downscaled] * len(QUADRANT_PERMUTATIONS)),
                self._extract_siglip_features(downscaled),
            ]
        )

    def _average_resnet_features(self, views: list[Image.Image]) -> FloatArray:
        """Encode four views, each in a different orientation, and average matching quadrants."""
        transposed_views = [
            view.transpose(transposition)
            for view, transposition in zip(views[1:], VIEW_TRANSPOSITIONS, strict=True)
        ]
        features = self.feature_extractor.extract_quadrant_features([views[0], *transposed_views])
        aligned_features = features[np.arange(len(views))[:, None], QUADRANT_PERMUTATIONS]
        return np.asarray(aligned_features.mean(axis=0))

    def _extract_siglip_features(self, view: Image.Image) -> FloatArray:
        """Pool the positive and the negative part of each layer's hidden states by quadrant."""
        import torch

        # An even number of patches per side divides exactly into quadrants.
        column_count, row_count = (
            max(2, round(side / PATCH_SIDE_PIXELS / 2) * 2) for side in view.size
        )
        resized = view.resize((column_count * PATCH_SIDE_PIXELS, row_count * PATCH_SIDE_PIXELS))
        pixels = np.asarray(resized, np.float32) / 127.5 - 1  # SigLIP expects values from -1 to 1.

        def pool_quadrants(activations: Any) -> Any:
            grid = activations.reshape(2, row_count // 2, 2, column_count // 2, -1)
            return grid.mean(dim=(1, 3)).reshape(QUADRANT_COUNT, -1).sqrt()

        features = []
        with self._siglip_model.acquire_for_inference() as model:
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(model.device)
            hidden_state = model.embeddings(batch, interpolate_pos_encoding=True)
            for layer in model.encoder.layers:
                hidden_state = layer(hidden_state, attention_mask=None)
                features.append(pool_quadrants(hidden_state.relu()))
                features.append(pool_quadrants((-hidden_state).relu()))
        return np.asarray(torch.hstack(features).cpu())


def _load_truncated_siglip(model_name: str) -> Any:
    """Verify SigLIP's weights, and load the first `SIGLIP_LAYER_COUNT` vision layers."""
    fetch_verified_weights(model_name, SIGLIP_WEIGHTS_SHA256, SIGLIP_MODEL_NAME)
    return load_pretrained_model(
        "SiglipVisionModel",
        fetch_model_directory(model_name),
        vision_use_head=False,
        num_hidden_layers=SIGLIP_LAYER_COUNT,
    )
