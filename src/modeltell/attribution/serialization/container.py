"""The container of a .tell file: safetensors, with JSON settings and a CRC in the metadata."""

import zlib
from pathlib import Path

import safetensors.numpy

from modeltell.attribution.serialization.validation import FormatError, Tensors
from modeltell.errors import ModeltellError
from modeltell.utils.files import atomic_write

FORMAT_VERSION = 2
MAX_FILE_BYTES = 2_000_000_000
MAX_TENSOR_BYTES = 0.99 * MAX_FILE_BYTES  # leaves room for the header
ALLOWED_DTYPES = {"F16", "F32", "F64", "I8", "I32", "I64"}


def write_container(path: Path, settings_json: str, tensors: Tensors) -> None:
    """Write `settings_json` and `tensors` to `path` atomically.

    Raises:
        ModeltellError: If the file would exceed `MAX_FILE_BYTES`.
    """
    metadata = {
        "modeltell": str(FORMAT_VERSION),
        "settings": settings_json,
        "crc": _compute_checksum(settings_json, tensors),
    }
    if sum(tensor.nbytes for tensor in tensors.values()) > MAX_TENSOR_BYTES:
        raise ModeltellError(
            f"{path}: the attributor exceeds the file size limit of {MAX_FILE_BYTES / 1e9:.0f} GB"
        )
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(dict(tensors), metadata))


def read_container(path: Path) -> tuple[str, Tensors]:
    """Return the settings JSON and the tensors in the file at `path`.

    Raises:
        ModeltellError: If the file's format version is newer than `FORMAT_VERSION`.
        FormatError: If the file's size, a tensor's dtype or the checksum is invalid.
    """
    if (file_size := path.stat().st_size) > MAX_FILE_BYTES:
        raise FormatError(f"the file has {file_size:,} bytes, expected at most {MAX_FILE_BYTES:,}")
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if (version := int(metadata["modeltell"])) > FORMAT_VERSION:
            raise ModeltellError(
                f"{path}: written in format {version}, but this version of modeltell reads "
                f"formats up to {FORMAT_VERSION}",
                hint="upgrade modeltell",
            )
        keys = file.keys()
        for key in keys:
            if (dtype := file.get_slice(key).get_dtype()) not in ALLOWED_DTYPES:
                raise FormatError(
                    f"tensor {key!r:.80} has dtype {dtype}, expected one of "
                    f"{', '.join(sorted(ALLOWED_DTYPES))}"
                )
        tensors = {key: file.get_tensor(key) for key in keys}
    checksum = _compute_checksum(metadata["settings"], tensors)
    if metadata["crc"] != checksum:
        raise FormatError(f"'crc' is {metadata['crc']!r:.20}, but the contents give {checksum!r}")
    return metadata["settings"], tensors


def read_format_version(path: Path) -> int:
    """Return the format version of a file that `read_container` has accepted."""
    with safetensors.safe_open(path, "numpy") as file:
        return int(file.metadata()["modeltell"])


def _compute_checksum(settings_json: str, tensors: Tensors) -> str:
    """Return the CRC-32 of the settings and of each tensor's key, dtype, shape and data."""
    checksum = zlib.crc32(settings_json.encode())
    for key, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{key}{tensor.dtype}{tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.ravel().data, checksum)
    return f"{checksum:08x}"
