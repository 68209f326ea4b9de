"""Access to a pretrained model's files, on the Hugging Face Hub or in a local directory."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from modeltell.errors import ModeltellError

HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")
SHA256_PATTERN = re.compile("[0-9a-f]{64}")
CONFIG_FILENAME = "config.json"
PREPROCESSOR_CONFIG_FILENAME = "preprocessor_config.json"
WEIGHTS_FILENAME = "model.safetensors"
DEFAULT_MODEL_FILENAMES = (CONFIG_FILENAME, PREPROCESSOR_CONFIG_FILENAME, WEIGHTS_FILENAME)
# The commits from which the default models are downloaded. Any other model comes from "main".
PINNED_REVISIONS = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
DEFAULT_REVISION = "main"
CONNECT_TIMEOUT_SECONDS = 4


def fetch_model_directory(
    model_name: str, filenames: Sequence[str] = DEFAULT_MODEL_FILENAMES
) -> Path:
    """Return a local directory with the model's files, downloading those that are not cached.

    Args:
        model_name: A local directory, or a hub name of the form OWNER/NAME.
        filenames: The files that the caller needs.

    Raises:
        ModeltellError: The directory does not hold the model, or a download failed.
    """
    directory = Path(model_name)
    if directory.is_dir() or not HUB_NAME_PATTERN.fullmatch(model_name):
        required_filename = WEIGHTS_FILENAME if WEIGHTS_FILENAME in filenames else filenames[0]
        if not (directory / required_filename).is_file():
            raise ModeltellError(
                f"{model_name}: no {required_filename} was found",
                hint="pass the directory that contains the model's files",
            )
        return directory
    if cached_directory := _find_cached_directory(model_name, filenames):
        return cached_directory
    from huggingface_hub import hf_hub_download

    revision = get_download_revision(model_name)
    try:
        check_hub_connection()
        paths = [hf_hub_download(model_name, name, revision=revision) for name in filenames]
    except Exception as error:  # The hub client propagates the errors of its HTTP library.
        raise ModeltellError(
            f"cannot fetch {model_name} ({describe_hub_error(error)})",
            hint=f"run once with network access, or download {', '.join(filenames)} from "
            f"https://huggingface.co/{model_name} and pass that directory as the encoder",
        ) from error
    return Path(paths[0]).parent


def get_download_revision(model_name: str) -> str:
    """Return the revision of a model to download: its pinned commit, if it has one."""
    return PINNED_REVISIONS.get(model_name, DEFAULT_REVISION)


def list_cache_revisions(model_name: str) -> list[str]:
    """Return the revisions to look for in the hub cache, in order of preference.

    A cached "main" is accepted too, because existing attributors may have been fitted with it.
    """
    return list(dict.fromkeys([get_download_revision(model_name), DEFAULT_REVISION]))


def check_hub_connection() -> None:
    """Raise `ModeltellError` at once if the hub is unreachable. A download would retry for 23 s."""
    from huggingface_hub import constants, get_session

    if constants.HF_HUB_OFFLINE:
        raise ModeltellError("HF_HUB_OFFLINE is set")
    io_timeout = constants.HF_HUB_ETAG_TIMEOUT
    timeout = (CONNECT_TIMEOUT_SECONDS, io_timeout, io_timeout, io_timeout)
    try:
        get_session().head(constants.ENDPOINT, timeout=timeout, follow_redirects=False)
    except Exception as error:
        raise ModeltellError(
            f"no connection to {urlsplit(constants.ENDPOINT).hostname}: {error}"
        ) from error


def describe_hub_error(error: Exception) -> str:
    """Return the cause of a failed download. The hub client's messages span several lines."""
    return str(error) if isinstance(error, ModeltellError) else type(error).__name__


def is_in_hub_cache(model_name: str) -> bool:
    """Check whether `model_name` is a hub name whose configuration is already downloaded."""
    if not HUB_NAME_PATTERN.fullmatch(model_name):
        return False
    return _find_cached_directory(model_name, [CONFIG_FILENAME]) is not None


def fetch_verified_weights(model_name: str, expected_sha256: str, expected_model_name: str) -> Path:
    """Return the path of a weights file, for an encoder whose identity implies specific weights.

    Args:
        model_name: A local directory or a hub name.
        expected_sha256: The hexadecimal digest that the file must have.
        expected_model_name: The model that has this digest, for the error message.

    Raises:
        ModeltellError: The file is unavailable or has another digest.
    """
    weights_path = fetch_model_directory(model_name, [WEIGHTS_FILENAME]) / WEIGHTS_FILENAME
    if compute_file_sha256(weights_path) != expected_sha256:
        raise ModeltellError(
            f"{model_name}: these are not the weights of {expected_model_name} "
            f"(expected SHA-256 {expected_sha256[:12]}...)",
            hint="download them again",
        )
    return weights_path


def read_json_config(path: Path) -> dict[str, Any]:
    """Parse one of a model's JSON files. Raises `ModeltellError` if it is missing or invalid."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModeltellError(
            f"{path}: the file is missing or is not a JSON object", hint="download the model again"
        ) from error


def compute_file_sha256(path: Path) -> str:
    """Return the file's hexadecimal SHA-256 digest."""
    # The hub cache names large files by their digest, which avoids reading them.
    resolved_path = path.resolve()
    if resolved_path.parent.name == "blobs" and SHA256_PATTERN.fullmatch(resolved_path.name):
        return resolved_path.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_cached_directory(model_name: str, filenames: Sequence[str]) -> Path | None:
    """Return a snapshot in the hub cache that has all the files, without network access."""
    from huggingface_hub import try_to_load_from_cache

    for revision in list_cache_revisions(model_name):
        paths = [try_to_load_from_cache(model_name, name, revision=revision) for name in filenames]
        if all(isinstance(path, str) for path in paths):
            return Path(str(paths[0])).parent
    return None
