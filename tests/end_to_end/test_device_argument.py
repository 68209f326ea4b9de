"""Tests that each entry point validates `device`, and passes it to every encoder."""

import polars as pl
import pytest

import modeltell
from modeltell import ModeltellError
from modeltell.attribution.methods.registry import METHODS, resolve_method
from modeltell.attribution.methods.spec import MethodSpec
from modeltell.encoders import devices
from modeltell.encoders.backbone import Backbone
from modeltell.encoders.lazy_model import LazyModel
from modeltell.encoders.resnet.feature_extractor import ResNetFeatureExtractor
from modeltell.studies.explain import study as explain_study
from modeltell.studies.transfer.encoders import load_transfer_encoders
from tests.helpers.backbones import save_tiny_backbone
from tests.helpers.synthetic_corpora import SOURCES, make_text_corpus
from tests.helpers.text_encoders import save_tiny_text_encoder
from tests.helpers.transfer_datasets import render_unrelated_scene, write_transfer_dataset

CORPUS = make_text_corpus(SOURCES[:2], range(12), seeds=(0, 1, 2), word_count=20)


@pytest.fixture
def recorded_devices(monkeypatch):
    """Record the device of each method's encoder, and of each model within any encoder."""
    device_names = []
    create_encoder = MethodSpec.create_encoder

    def create_encoder_and_record(self, model_name, device):
        device_names.append(device)
        return create_encoder(self, model_name, device)

    def patch_constructor(model_class):
        constructor = model_class.__init__

        def construct_and_record(self, *args, device):
            device_names.append(device)
            constructor(self, *args, device=device)

        monkeypatch.setattr(model_class, "__init__", construct_and_record)

    monkeypatch.setattr(MethodSpec, "create_encoder", create_encoder_and_record)
    for model_class in (Backbone, LazyModel, ResNetFeatureExtractor):
        patch_constructor(model_class)
    return device_names


@pytest.mark.parametrize("function_name", ["fit", "evaluate", "explain", "audit"])
def test_corpus_function_passes_device_to_encoders(function_name, recorded_devices):
    getattr(modeltell, function_name)(CORPUS, device="cpu")
    assert set(recorded_devices) == {"cpu"}


def test_load_passes_device_to_encoder(text_tell_path, recorded_devices):
    modeltell.load(text_tell_path, device="cpu")
    assert recorded_devices == ["cpu"]


def test_transfer_passes_device_to_encoders(tmp_path, recorded_devices):
    table_path = write_transfer_dataset(tmp_path, 12, [render_unrelated_scene])
    # Originals that are not paths skip the ablation that classifies them.
    table = pl.read_csv(table_path).with_columns(pl.col("original") + "?")
    table.write_csv(table_path)

    modeltell.transfer(table_path, method="default", quick=True, folds=2, device="cpu")

    assert set(recorded_devices) == {"cpu"}


def test_explain_passes_device_to_sentence_encoder(monkeypatch):
    def raise_with_device(model_name, device):
        raise RuntimeError(f"device={device}")

    monkeypatch.setattr(explain_study, "SentenceEncoder", raise_with_device)
    with pytest.raises(RuntimeError, match="device=cpu"):
        modeltell.explain(CORPUS, explainer="hf:unused", device="cpu")


@pytest.mark.torch
@pytest.mark.slow
def test_pretrained_encoders_pass_device_to_their_models(tmp_path, recorded_devices):
    clip_directory = tmp_path / "clip"
    clip_directory.mkdir()
    save_tiny_text_encoder(clip_directory, "CLIP")
    clip, bert = str(clip_directory), save_tiny_backbone(tmp_path / "bert", "Bert")
    methods_and_model_names = [
        *((METHODS["image"][name], None) for name in ("default", "thorough", "resnet18")),
        *((METHODS["image"][name], clip) for name in ("centroid", "probe")),
        *((METHODS["text"][name], bert) for name in ("bert", "bert-lr")),
        (resolve_method("image", "default", "tiles"), None),
    ]

    for method, model_name in methods_and_model_names:
        method.create_encoder(model_name, "cpu")
    load_transfer_encoders(clip, [clip], has_images=True, quick=False, device="cpu")

    assert set(recorded_devices) == {"cpu"}


@pytest.mark.parametrize("function_name", ["fit", "evaluate", "explain", "audit"])
def test_corpus_function_rejects_unknown_device(function_name):
    with pytest.raises(ModeltellError, match=r"device must be one of .+, got 'tpu'"):
        getattr(modeltell, function_name)(CORPUS, device="tpu")


def test_cluster_functions_reject_unknown_device(text_tell_path, tmp_path):
    with pytest.raises(ModeltellError, match="got 'tpu'"), modeltell.on_cluster(None, "tpu"):
        pass
    with pytest.raises(ModeltellError, match="got 'tpu'"):
        modeltell.identify_on_cluster(text_tell_path, [], tmp_path, "local", device="tpu")


def test_on_cluster_requires_no_local_gpu(monkeypatch):
    monkeypatch.setattr(devices, "is_cuda_usable", lambda: False)
    with modeltell.on_cluster(None, "cuda") as read_corpus:
        assert read_corpus is modeltell.read_corpus
