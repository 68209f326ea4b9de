"""The base class of the encoders that wrap a trainable transformers or timm model."""

import hashlib
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray
from modeltell.corpus.sample import Sample
from modeltell.encoders import devices


class Backbone(ABC):
    """A PyTorch model that serves as an encoder, and whose weights can be fine-tuned.

    Args:
        model_name: The hub name or directory of the model, or None if it is randomly initialized.
        model: The PyTorch module, which is moved to `device`.
        input_size: The maximum number of tokens, or the side of the input image in pixels.
        preprocessing_config: The other JSON-serializable settings that affect the vectors.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Attributes:
        identity: A hash of the preprocessing and the weights. A fine-tuned backbone therefore
            shares no cached vectors with the pretrained one.
        identity_tag: Distinguishes subclasses in `identity`, which .tell files store. An existing
            tag must never change.
        max_cpu_batch_size: The number of samples per training pass on a CPU, to limit memory use.
    """

    identity: str
    identity_tag: ClassVar[str]
    max_cpu_batch_size: int

    def __init__(
        self,
        model_name: str | None,
        model: Any,
        input_size: int,
        preprocessing_config: Any,
        *,
        device: str,
    ) -> None:
        self.model_name = model_name
        self.input_size = input_size
        self.device = devices.resolve_device(device)
        self.model = model.to(self.device).eval()
        self._config_json = json.dumps(
            [self.identity_tag, input_size, preprocessing_config], sort_keys=True
        )
        self._lock = threading.Lock()
        self.identity = self._compute_identity()

    @abstractmethod
    def preprocess_samples(self, samples: Sequence[Sample]) -> Sequence[Any]:
        """Convert samples to compact arrays (token IDs or pixels) that all epochs can reuse."""

    @abstractmethod
    def collate_inputs(self, items: Sequence[Any]) -> Any:
        """Combine preprocessed samples into one input tensor."""

    @abstractmethod
    def extract_features(self, inputs: Any) -> Any:
        """Run a differentiable forward pass. Returns a (batch_size, feature_count) tensor."""

    def compute_embeddings(self, items: Sequence[Any]) -> FloatArray:
        """Embed preprocessed samples without gradients, as a (batch_size, feature_count) array."""
        import torch

        with self._lock, torch.inference_mode():
            inputs = self.collate_inputs(items).to(self.device)
            return np.asarray(self.extract_features(inputs).cpu())

    def export_state(self) -> dict[str, NDArray[Any]]:
        """Return the state dict as a .tell file stores it, with matrices and kernels in float16."""
        state = {}
        for name, tensor in self.model.state_dict().items():
            array = tensor.cpu().numpy()
            is_float_matrix = array.ndim > 1 and array.dtype.kind == "f"
            state[name] = array.astype(np.float16 if is_float_matrix else array.dtype, order="C")
        return state

    def load_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Load a result of `export_state`, and update `identity`.

        A state whose names or shapes do not match the model is ignored. The caller detects that by
        comparing identities.
        """
        import torch

        expected_shapes = {
            name: tuple(tensor.shape) for name, tensor in self.model.state_dict().items()
        }
        if {name: array.shape for name, array in state.items()} != expected_shapes:
            return
        self.model.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        self.model.eval()
        self.identity = self._compute_identity()

    def _compute_identity(self) -> str:
        digest = hashlib.sha256(self._config_json.encode())
        for _, tensor in sorted(self.model.state_dict().items()):
            digest.update(tensor.cpu().contiguous().numpy().ravel().data)
        return f"network-1-{digest.hexdigest()[:16]}"
