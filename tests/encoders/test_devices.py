"""Tests of device selection. None needs a GPU: the GPU's PyTorch backend runs on the CPU."""

import pytest

import modeltell
from modeltell import ModeltellError
from modeltell.encoders import devices
from modeltell.encoders.image.texture import TextureEncoder
from modeltell.encoders.resnet import feature_extractor
from tests.helpers.array_comparison import compute_relative_error
from tests.helpers.synthetic_corpora import make_image, make_image_corpus

pytestmark = pytest.mark.torch


@pytest.fixture
def fake_gpu(monkeypatch, tmp_path):
    """Resolve "auto" and "cuda" to "cpu:0", which selects the PyTorch backend, on a cold cache."""
    monkeypatch.setenv("MODELTELL_CACHE", str(tmp_path / "gpu_cache"))
    monkeypatch.setattr(devices, "is_cuda_usable", lambda: True)
    monkeypatch.setattr(
        devices, "resolve_device", lambda device: "cpu" if device == "cpu" else "cpu:0"
    )


def is_using_torch_backend(encoder):
    from modeltell.encoders.resnet.torch_runtime import TorchSession

    return isinstance(encoder.feature_extractor.session, TorchSession)


def test_gpu_backend_matches_cpu_vectors(fake_gpu):
    image = make_image("alpha", "a prompt", image_size=150).crop((0, 0, 150, 107))
    vectors = {}
    for device in ("cpu", "cuda"):
        encoder = TextureEncoder(device=device)
        vectors[device] = encoder.encode_image(image)
        assert is_using_torch_backend(encoder) == (device == "cuda")
    assert compute_relative_error(vectors["cuda"], vectors["cpu"]) < 0.01


def test_gpu_backend_encodes_batched_views_independently(fake_gpu):
    views = [make_image("alpha", prompt, image_size=32) for prompt in "abc"]
    views.insert(2, views[0].resize((48, 16)))
    gpu_features = TextureEncoder(device="cuda").feature_extractor.extract_quadrant_features(views)
    cpu_features = TextureEncoder(device="cpu").feature_extractor.extract_quadrant_features(views)
    assert compute_relative_error(gpu_features, cpu_features) < 0.02


def test_gpu_backend_matches_cpu_verdicts(image_tell_path, fake_gpu, monkeypatch, tmp_path):
    corpus = make_image_corpus(prompts=range(100, 108))

    def identify_on_device(device):
        attributions = modeltell.load(image_tell_path, device=device).identify(corpus)
        return [(attribution.verdict, attribution.source) for attribution in attributions]

    gpu_verdicts = identify_on_device("cuda")
    monkeypatch.setenv("MODELTELL_CACHE", str(tmp_path / "cpu_cache"))
    assert gpu_verdicts == identify_on_device("cpu")


def test_auto_device_switches_to_gpu_after_pixel_threshold(fake_gpu, monkeypatch):
    monkeypatch.setattr(feature_extractor, "GPU_SWITCH_PIXEL_COUNT", 2 * 32 * 32)
    encoder = TextureEncoder(device="auto")
    image = make_image("alpha", "a prompt", image_size=32)
    encoder.encode_image(image)
    assert not is_using_torch_backend(encoder)
    encoder.encode_image(image)
    assert is_using_torch_backend(encoder)


def test_unusable_gpu_is_skipped_by_auto_and_rejected_for_cuda(image_tell_path, monkeypatch):
    monkeypatch.setattr(devices, "is_cuda_usable", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda command: command)
    assert devices.resolve_device("auto") == "cpu"
    with pytest.raises(ModeltellError, match="no CUDA GPU"):
        modeltell.load(image_tell_path, device="cuda")
    monkeypatch.setattr(devices, "is_cuda_usable", lambda: True)
    assert devices.resolve_device("auto") == "cuda"
