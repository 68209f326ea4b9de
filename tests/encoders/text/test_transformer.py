"""Transformer text backbones: batching, and loading of their tokenizers."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from modeltell import ModeltellError, Sample
from modeltell.encoders.hub_loading import load_pretrained_component
from modeltell.encoders.text.transformer import MeanPooledTextBackbone, TextBackbone
from tests.helpers.backbones import save_tiny_backbone
from tests.helpers.synthetic_corpora import WORDS

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("family", "backbone_class"),
    [("Bert", MeanPooledTextBackbone), ("Bert", TextBackbone), ("GPT2", TextBackbone)],
)
def test_embedding_is_independent_of_batch(family, backbone_class, tmp_path):
    samples = [Sample("", text) for text in ("", WORDS[0], " ".join(WORDS[:500]))]
    backbone = backbone_class(save_tiny_backbone(tmp_path, family), device="cpu")
    items = backbone.preprocess_samples(samples)
    single_embeddings = np.concatenate([backbone.compute_embeddings([item]) for item in items])
    assert np.allclose(backbone.compute_embeddings(items), single_embeddings, atol=1e-5)
    assert backbone.encode(samples).input_sizes[0] == 0


def test_tokenizer_is_downloaded_if_cache_has_only_model(tmp_path, monkeypatch):
    from transformers import AutoTokenizer

    complete_directory = save_tiny_backbone(tmp_path / "complete", "Bert")
    partial_directory = tmp_path / "partial"
    partial_directory.mkdir()
    shutil.copy(Path(complete_directory, "config.json"), partial_directory)
    with pytest.raises(ModeltellError, match="tokenizer is missing"):
        load_pretrained_component("AutoTokenizer", partial_directory)

    load_tokenizer = AutoTokenizer.from_pretrained

    def load_from_fake_hub(name, local_files_only=False, **options):
        return load_tokenizer(partial_directory if local_files_only else complete_directory)

    monkeypatch.setattr(AutoTokenizer, "from_pretrained", load_from_fake_hub)
    assert WORDS[0] in load_pretrained_component("AutoTokenizer", "someone/tiny").get_vocab()
