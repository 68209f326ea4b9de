"""Per-quadrant average pooling of the activations in the first blocks of a quantized ResNet-50."""

import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from modeltell.array_types import FloatArray, IndexArray
from modeltell.encoders import devices
from modeltell.encoders.hub_files import fetch_verified_weights
from modeltell.utils.files import atomic_write
from modeltell.utils.parallel import THREAD_COUNT

RESNET_MODEL_NAME = "microsoft/resnet-50"
WEIGHTS_SHA256 = "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e"
# The file's bytes are hashed into the identity, so it must not be reformatted.
ACTIVATION_RANGES_PATH = Path(__file__).with_name("activation_ranges.json")
GRAPH_REVISION = 2
CHANNEL_COUNT_BY_BLOCK_COUNT = {4: 1984, 7: 4288}
FEATURE_MAP_STRIDES = (2, 4, 8)
QUADRANT_COUNT = 4
# A quadrant of a feature map with stride 8 has one position per this many pixels of the view.
PIXELS_PER_QUADRANT_POSITION = QUADRANT_COUNT * 8**2
# The CPU processes this many pixels in less time than PyTorch takes to start.
GPU_SWITCH_PIXEL_COUNT = 15_000_000 * THREAD_COUNT


class InferenceSession(Protocol):
    """A runtime for the graph that `onnx_builder` builds."""

    def compute_region_sums(
        self, pixels: NDArray[np.uint8], region_masks: Mapping[str, NDArray[np.uint8]]
    ) -> NDArray[Any]:
        """Sum each channel's quantized activations over each region.

        Args:
            pixels: A batch of views, of shape (view_count, height, width, 3).
            region_masks: The graph's `regions_STRIDE` inputs. They must depend only on the shape.

        Returns:
            An array of shape (view_count, region_count, channel_count).
        """


class ResNetFeatureExtractor:
    """Extracts texture features with the stem and the first bottleneck blocks of ResNet-50.

    The graph is loaded on first use. With the device "auto", it runs on the CPU until
    `GPU_SWITCH_PIXEL_COUNT` pixels have been processed, and then on a GPU if one is usable.

    Args:
        model_name: A directory with the weights of ResNet-50, or None to use the hub's.
        block_count: The number of bottleneck blocks, a key of `CHANNEL_COUNT_BY_BLOCK_COUNT`.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Attributes:
        session: The current runtime, or None before the first use.
    """

    def __init__(self, model_name: str | None, block_count: int, *, device: str) -> None:
        self.model_name = model_name or RESNET_MODEL_NAME
        self.block_count = block_count
        ranges_sha256 = hashlib.sha256(ACTIVATION_RANGES_PATH.read_bytes().strip()).hexdigest()
        self.identity = (
            f"resnet-{GRAPH_REVISION}-{block_count}-{WEIGHTS_SHA256[:8]}-{ranges_sha256[:8]}"
        )
        self.session: InferenceSession | None = None
        self._requested_device = device
        self._processed_pixel_count = 0
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        """Drop the session and the lock, which cannot be pickled. A copy creates new ones."""
        return vars(self) | {"session": None, "_processed_pixel_count": 0, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def extract_quadrant_features(self, views: Sequence[Image]) -> FloatArray:
        """Return the square root of each channel's mean activation in each quadrant of each view.

        Each channel has its own constant scale factor.

        Args:
            views: RGB images of any size. Consecutive views of equal size form one batch.

        Returns:
            An array of shape (view_count, QUADRANT_COUNT, channel_count), with the quadrants in
            row-major order.
        """
        session = self._select_session(sum(view.width * view.height for view in views))
        features = []
        for (width, height), batch in groupby(views, lambda view: view.size):
            pixels = np.stack([np.asarray(view) for view in batch])
            sums = session.compute_region_sums(pixels, _build_quadrant_masks(width, height))
            features.append(np.sqrt(sums * (PIXELS_PER_QUADRANT_POSITION / (width * height))))
        return np.concatenate(features)

    def load_onnx_graph(self) -> bytes:
        """Return the serialized graph, which is built once and cached in the hub's assets cache."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        graph_path = Path(HF_ASSETS_CACHE, "modeltell", f"{self.identity}.onnx")
        if graph_path.exists():
            return graph_path.read_bytes()
        graph = self._build_onnx_graph()
        with suppress(OSError):  # With a read-only cache, each run builds the graph again.
            graph_path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(graph_path) as file:
                file.write(graph)
        return graph

    def _build_onnx_graph(self) -> bytes:
        from safetensors.numpy import load_file

        from modeltell.encoders.resnet.onnx_builder import build_quantized_graph

        weights_path = fetch_verified_weights(self.model_name, WEIGHTS_SHA256, RESNET_MODEL_NAME)
        statistics = json.loads(ACTIVATION_RANGES_PATH.read_bytes())
        return build_quantized_graph(load_file(weights_path), statistics, self.block_count)

    def _select_session(self, pixel_count: int) -> InferenceSession:
        """Count `pixel_count` more pixels, and return the session that should process them."""
        with self._lock:
            switch_threshold = GPU_SWITCH_PIXEL_COUNT if self._requested_device == "auto" else 0
            previous_count = self._processed_pixel_count
            self._processed_pixel_count += pixel_count
            if previous_count <= switch_threshold < self._processed_pixel_count:
                device = devices.resolve_device(self._requested_device)
                if device != "cpu":
                    from modeltell.encoders.resnet.torch_runtime import TorchSession

                    self.session = TorchSession(self.load_onnx_graph(), device)
            if self.session is None:
                self.session = OnnxRuntimeSession(self.load_onnx_graph())
            return self.session


class OnnxRuntimeSession:
    """An `InferenceSession` that runs the graph on the CPU with ONNX Runtime."""

    def __init__(self, graph: bytes) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The callers parallelize across images.
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def compute_region_sums(
        self, pixels: NDArray[np.uint8], region_masks: Mapping[str, NDArray[np.uint8]]
    ) -> NDArray[Any]:
        view_sums = [
            self._session.run(["sums"], {"pixels": view[None], **region_masks})[0]
            for view in pixels
        ]
        return np.stack(view_sums)


@lru_cache(64)
def _build_quadrant_masks(width: int, height: int) -> dict[str, NDArray[np.uint8]]:
    """Return the graph's `regions_STRIDE` inputs, of shape (QUADRANT_COUNT, position_count)."""
    masks = {}
    for stride in FEATURE_MAP_STRIDES:
        x_halves, y_halves = _assign_halves(width, stride), _assign_halves(height, stride)
        quadrant_indices = (2 * y_halves[:, None] + x_halves).ravel()
        is_in_quadrant = quadrant_indices == np.arange(QUADRANT_COUNT)[:, None]
        masks[f"regions_{stride}"] = is_in_quadrant.astype(np.uint8)
    return masks


def _assign_halves(side: int, stride: int) -> IndexArray:
    """Return 0 for each position in the first half of a feature map's axis, else 1."""
    position_count = (side + stride - 1) // stride
    return np.arange(position_count) * 2 // position_count
