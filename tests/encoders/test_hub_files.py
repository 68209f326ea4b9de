"""Tests of access to a pretrained model's files."""

import socket

import pytest

from modeltell import ModeltellError
from modeltell.encoders.hub_files import (
    PINNED_REVISIONS,
    fetch_model_directory,
    fetch_verified_weights,
    is_in_hub_cache,
)
from modeltell.encoders.resnet.feature_extractor import RESNET_MODEL_NAME, WEIGHTS_SHA256


def test_fetch_verified_weights_rejects_wrong_digest(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(ModeltellError, match="not the weights of"):
        fetch_verified_weights(str(tmp_path), WEIGHTS_SHA256, RESNET_MODEL_NAME)


@pytest.fixture
def model_cache_directory(tmp_path, monkeypatch):
    """Return the ResNet's directory in an empty hub cache. The hub refuses connections."""
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        yield tmp_path / "models--microsoft--resnet-50"


def write_snapshot(model_cache_directory, commit):
    directory = model_cache_directory / "snapshots" / commit
    directory.mkdir(parents=True)
    (directory / "config.json").write_text("{}")
    return directory


def test_cache_lookup_prefers_pinned_revision_and_accepts_main(model_cache_directory):
    assert not is_in_hub_cache(RESNET_MODEL_NAME)
    main_directory = write_snapshot(model_cache_directory, "a" * 40)
    (model_cache_directory / "refs").mkdir()
    (model_cache_directory / "refs" / "main").write_text("a" * 40)
    assert fetch_model_directory(RESNET_MODEL_NAME, ["config.json"]) == main_directory
    pinned_directory = write_snapshot(model_cache_directory, PINNED_REVISIONS[RESNET_MODEL_NAME])
    assert fetch_model_directory(RESNET_MODEL_NAME, ["config.json"]) == pinned_directory
    assert is_in_hub_cache(RESNET_MODEL_NAME)


@pytest.mark.usefixtures("model_cache_directory")
def test_download_requests_pinned_revision(monkeypatch):
    monkeypatch.setattr("modeltell.encoders.hub_files.check_hub_connection", lambda: None)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda _, filename, revision: f"{revision}/{filename}"
    )
    assert fetch_model_directory(RESNET_MODEL_NAME).name == PINNED_REVISIONS[RESNET_MODEL_NAME]


@pytest.mark.usefixtures("model_cache_directory")
def test_unreachable_hub_fails_before_download_and_its_retries(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("called"))
    with pytest.raises(ModeltellError, match=r"no connection to 127\.0\.0\.1: .*refused"):
        fetch_model_directory(RESNET_MODEL_NAME)
