"""The base class of providers that run a PyTorch model in this process."""

import threading
from abc import abstractmethod
from pathlib import Path
from typing import Any

from modeltell.encoders.hub_files import HUB_NAME_PATTERN
from modeltell.encoders.hub_loading import import_transformers
from modeltell.errors import ModeltellError
from modeltell.providers.base import CallError, Provider, ProviderRequest, Reply
from modeltell.providers.model_spec import ModelSpec

# Sampling uses PyTorch's global RNG, so a seed is reproducible only if calls are serialized.
INFERENCE_LOCK = threading.Lock()
SUPPORTED_DTYPES = ("float32", "float16", "bfloat16")


class LocalProvider(Provider):
    """Loads its model on the first call, and runs each call with a forked, seeded RNG."""

    def __init__(self, model: ModelSpec) -> None:
        super().__init__(model)
        self.is_loaded = False
        if not Path(model.name).is_dir() and not HUB_NAME_PATTERN.fullmatch(model.name):
            raise ModeltellError(
                f"{model.name}: no such directory",
                hint="correct the path, or name a Hub model as OWNER/NAME",
            )
        if model.dtype not in (None, *SUPPORTED_DTYPES):
            raise ModeltellError(
                f"dtype must be one of {', '.join(SUPPORTED_DTYPES)}, got '{model.dtype}'"
            )

    def _execute_request(self, request: ProviderRequest) -> Reply:
        import torch

        with INFERENCE_LOCK:
            if not self.is_loaded:
                self._initialize_model()
            with torch.random.fork_rng(), torch.inference_mode():
                if request.seed is None:
                    torch.seed()
                else:
                    torch.manual_seed(request.seed)
                return self._generate_reply(request)

    def _initialize_model(self) -> None:
        """Select the device and dtype, and load the model without log output."""
        import torch

        import_transformers()
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        device = torch.device(self.model.device or accelerator or "cpu")
        dtype_name = self.model.dtype or ("float32" if device.type == "cpu" else "bfloat16")
        try:
            self._load_model(device, getattr(torch, dtype_name))
        except Exception as error:  # The Hub client and each architecture raise different types.
            raise CallError(f"cannot load {self.model.name}: {error}", fatal=True) from error
        self.is_loaded = True

    @abstractmethod
    def _load_model(self, device: Any, dtype: Any) -> None:
        """Load the weights onto a `torch.device`, with a `torch.dtype`."""

    @abstractmethod
    def _generate_reply(self, request: ProviderRequest) -> Reply:
        """Run the loaded model. The caller holds `INFERENCE_LOCK` and has seeded the RNG."""
