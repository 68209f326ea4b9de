"""Validation and resolution of the `device` argument, which selects where encoders run."""

import shutil
from functools import cache
from importlib.util import find_spec

from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Parameter
from modeltell.utils.validation import check_choice

DEVICES = ("auto", "cpu", "cuda")


def check_device_name(device: str) -> None:
    """Check that `device` is one of `DEVICES`, without requiring it on this machine."""
    check_choice("device", device, DEVICES)


def check_device(device: str) -> None:
    """Check that this machine can run encoders on `device`. Only "cuda" imports PyTorch.

    Raises:
        ModeltellError: `device` is unknown, or it is "cuda" and no GPU is usable.
    """
    check_device_name(device)
    if device != "cuda":
        return
    require_extra("torch", "torch", Parameter("device", "cuda"))
    if not is_cuda_usable():
        raise ModeltellError(
            "PyTorch finds no CUDA GPU that is usable",
            hint=("check the driver and the PyTorch build, or omit ", Parameter("device", "cuda")),
        )


def resolve_device(device: str) -> str:
    """Resolve "auto" to "cuda" if a GPU is usable, else to "cpu". Other values are unchanged."""
    if device != "auto":
        return device
    # Look for the driver first, because importing PyTorch takes seconds.
    if shutil.which("nvidia-smi") and find_spec("torch") and is_cuda_usable():
        return "cuda"
    return "cpu"


@cache
def is_cuda_usable() -> bool:
    """Check that PyTorch can run a convolution on a CUDA GPU."""
    import torch

    if not torch.cuda.is_available():
        return False
    # A build that has no kernels for the GPU's architecture still reports it as available.
    try:
        ones = torch.ones(1, 1, 3, 3, device="cuda")
        return bool(torch.conv2d(ones, ones) == ones.numel())
    except RuntimeError:
        return False
