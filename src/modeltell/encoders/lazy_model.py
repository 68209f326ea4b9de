"""Lazy loading of a frozen PyTorch model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from modeltell.encoders import devices


class LazyModel:
    """A frozen PyTorch model that is loaded on first use, and used by one thread at a time.

    A run whose vectors are all cached therefore imports no PyTorch and loads no weights. The device
    "auto" is resolved on first use too, on the machine that runs the model.

    Args:
        load_model: Returns the model. It must be picklable for the encoder to run on a cluster.
        device: Where the model runs: "auto", "cpu" or "cuda".
    """

    def __init__(self, load_model: Callable[[], Any], *, device: str) -> None:
        self._load_model = load_model
        self._requested_device = device
        self._model: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def acquire_for_inference(self) -> Iterator[Any]:
        """Yield the loaded model, holding its lock and with PyTorch in inference mode."""
        import torch

        with self._lock, torch.inference_mode():
            if self._model is None:
                self._model = self._load_model().to(devices.resolve_device(self._requested_device))
            yield self._model
