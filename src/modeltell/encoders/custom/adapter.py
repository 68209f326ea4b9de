"""The common part of the text and image encoders that wrap a `CustomEncoder`."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.encoders.custom.protocol import CustomEncoder, EncodeFunction
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

MAX_FEATURE_COUNT = 65_536
# The relative difference that is allowed per feature. It covers another device or half precision.
PROBE_TOLERANCE = 0.05


class CustomEncoderAdapter(ABC):
    """Calls the user's encoder, validates its output, and recognizes it by its probe vectors.

    An arbitrary object has no identity that could be hashed, so its vectors are never cached. A
    .tell file stores its vectors for fixed probe inputs instead.

    Attributes:
        probe_vectors: The vectors of the probe inputs, of shape (probe_count, feature_count).

    Raises:
        ModeltellError: If `encoder` is not an encoder, or returns invalid vectors.
    """

    identity = "custom-1"
    thread_count = 1

    def __init__(self, encoder: CustomEncoder | EncodeFunction) -> None:
        # The method comes first, because calling a PyTorch module runs its forward pass.
        function = getattr(encoder, "encode", encoder)
        if not callable(function) or isinstance(encoder, type):
            raise ModeltellError(
                (Parameter("encoder"), f" is {encoder!r:.80}, which cannot encode samples"),
                hint="pass a function, or an instance with an encode method, that takes a list",
            )
        self._function = function
        self._lock = threading.Lock()
        self.probe_vectors = self._call_function(self.create_probe_inputs())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @abstractmethod
    def create_probe_inputs(self) -> Sequence[Any]:
        """Return the probe inputs. They are part of the .tell format, and must never change."""

    def matches_probe_vectors(self, stored_vectors: Any) -> bool:
        """Return whether `probe_vectors` equal `stored_vectors`, up to numerical noise.

        Each feature is compared on its own scale, so a large one cannot hide a change in the rest.
        """
        expected = np.asarray(stored_vectors, np.float32)
        if expected.shape != self.probe_vectors.shape:
            return False
        magnitudes = abs(expected).max(axis=0)
        tolerances = PROBE_TOLERANCE * (magnitudes + np.median(magnitudes))
        return bool((abs(self.probe_vectors - expected) <= tolerances).all())

    def compute_vectors(self, inputs_by_row: Mapping[int, Any], row_count: int) -> FloatArray:
        """Return vectors of shape (row_count, 1, feature_count), zero for rows without an input."""
        feature_count = self.probe_vectors.shape[1]
        vectors = np.zeros((row_count, 1, feature_count), np.float32)
        if inputs_by_row:
            computed_vectors = self._call_function(list(inputs_by_row.values()))
            if computed_vectors.shape[1] != feature_count:
                raise _make_output_error(
                    f"{feature_count} features for one batch and {computed_vectors.shape[1]} for "
                    "another"
                )
            vectors[list(inputs_by_row), 0] = computed_vectors
        return vectors

    def _call_function(self, inputs: Sequence[Any]) -> FloatArray:
        with self._lock:
            vectors = _convert_output(self._function(list(inputs)))
        if vectors.ndim != 2 or len(vectors) != len(inputs) or not vectors.size:
            raise _make_output_error(f"the shape {vectors.shape} for {len(inputs)} samples")
        if not np.isfinite(vectors).all():
            raise _make_output_error("NaN or infinity")
        return vectors


def _convert_output(output: Any) -> FloatArray:
    """Convert an array-like, a PyTorch tensor or a SciPy sparse matrix to a float32 array."""
    shape: Sequence[int] = getattr(output, "shape", ())
    if len(shape) == 2 and shape[1] > MAX_FEATURE_COUNT:
        raise _make_output_error(f"{shape[1]:,} features, and the limit is {MAX_FEATURE_COUNT:,}")
    if hasattr(output, "detach"):
        output = output.detach().float().cpu().numpy()
    elif hasattr(output, "toarray"):
        output = output.toarray()
    try:
        return np.asarray(output).astype(np.float32)
    except (TypeError, ValueError) as error:
        raise _make_output_error(f"a {type(output).__name__} that is not a matrix") from error


def _make_output_error(description: str) -> ModeltellError:
    return ModeltellError(
        (Parameter("encoder"), f" returned {description}"),
        hint="return one vector of finite numbers per sample, all of the same length",
    )
