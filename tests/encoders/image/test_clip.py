"""Tests of the CLIP and SigLIP image encoder, on tiny models with random weights."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save

from modeltell import ModeltellError, audit, fit
from modeltell.encoders.image.clip import CLIPImageEncoder
from tests.helpers.synthetic_corpora import make_image, make_image_corpus

pytestmark = pytest.mark.torch

TINY_CONFIG = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
IMAGE = make_image("alpha", 0).resize((301, 170))


def save_tiny_model(directory, family, image_size=224, seed=0):
    """Save a model and its image processor in the hub's layout, and return both."""
    import torch
    import transformers

    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(
        text_config=TINY_CONFIG | {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 2},
        vision_config=TINY_CONFIG | {"image_size": image_size, "patch_size": 32},
        **({"projection_dim": 12} if family == "CLIP" else {}),
    )
    model = getattr(transformers, f"{family}Model")(config).eval()
    processor = getattr(transformers, f"{family}ImageProcessorPil")()
    model.save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor


def update_json_file(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clip")
    save_tiny_model(directory, "CLIP")
    return directory


@pytest.fixture
def copied_directory(model_directory, tmp_path):
    """A copy of the model that a test may modify."""
    return shutil.copytree(model_directory, tmp_path / "copy")


@pytest.mark.parametrize(("family", "image_size"), [("CLIP", 224), ("Siglip", 224), ("CLIP", 96)])
def test_embedding_matches_transformers_without_center_crop(tmp_path, family, image_size):
    import torch

    model, processor = save_tiny_model(tmp_path, family, image_size)
    inputs = processor(
        IMAGE,
        size={"height": image_size, "width": image_size},
        do_center_crop=False,
        resample=Image.Resampling.BICUBIC,
        return_tensors="pt",
    )
    with torch.inference_mode():
        expected = model.get_image_features(**inputs).pooler_output.numpy()
    encoder = CLIPImageEncoder(str(tmp_path), device="cpu")
    embedding = encoder.encode_image(IMAGE)
    assert embedding.shape == encoder.output_shape
    np.testing.assert_allclose(embedding, expected / np.linalg.norm(expected), atol=1e-5)


def test_identity_depends_on_weights_and_preprocessing_but_not_path(
    model_directory, copied_directory, tmp_path
):
    original_identity = CLIPImageEncoder(str(model_directory), device="cpu").identity
    assert CLIPImageEncoder(str(copied_directory), device="cpu").identity == original_identity
    update_json_file(copied_directory / "preprocessor_config.json", image_mean=[0, 0, 0])
    save_tiny_model(tmp_path / "other", "CLIP", seed=1)
    changed_identities = {
        CLIPImageEncoder(str(directory), device="cpu").identity
        for directory in (copied_directory, tmp_path / "other")
    }
    assert len(changed_identities - {original_identity}) == 2


def test_cached_vectors_need_no_model(model_directory, copied_directory):
    samples = make_image_corpus(prompts=range(2)).samples
    expected_vectors = CLIPImageEncoder(str(model_directory), device="cpu").encode(samples).vectors
    encoder = CLIPImageEncoder(str(copied_directory), device="cpu")
    (copied_directory / "model.safetensors").unlink()
    np.testing.assert_array_equal(encoder.encode(samples).vectors, expected_vectors)


def test_other_model_types_and_pickled_weights_are_rejected(copied_directory):
    update_json_file(copied_directory / "config.json", model_type="resnet")
    with pytest.raises(ModeltellError, match="CLIP or SigLIP"):
        CLIPImageEncoder(str(copied_directory), device="cpu")
    (copied_directory / "model.safetensors").rename(copied_directory / "pytorch_model.bin")
    with pytest.raises(ModeltellError, match=r"no model\.safetensors"):
        CLIPImageEncoder(str(copied_directory), device="cpu")


def test_incomplete_or_corrupt_weights_are_rejected(copied_directory):
    weights_path = copied_directory / "model.safetensors"
    weights = load_file(weights_path)
    incomplete_weights = {
        name: weights[name] for name in weights if "visual_projection" not in name
    }
    weights_path.write_bytes(save(incomplete_weights, {"format": "pt"}))
    with pytest.raises(ModeltellError, match="lack visual_projection"):
        CLIPImageEncoder(str(copied_directory), device="cpu").encode_image(IMAGE)
    weights_path.write_bytes(b"truncated")
    with pytest.raises(ModeltellError, match="download it again"):
        CLIPImageEncoder(str(copied_directory), device="cpu").encode_image(IMAGE)


def test_audit_and_identify_agree_on_centroid_method(model_directory):
    train_corpus = make_image_corpus(prompts=range(6), seeds=(0, 1, 2))
    test_corpus = make_image_corpus(prompts=range(6), seeds=(3, 4))
    encoder = str(model_directory)
    report = audit(
        train_corpus, test=test_corpus, methods=["centroid"], encoder=encoder, defences=["level"]
    )
    attributions = fit(train_corpus, method="centroid", encoder=encoder).identify(test_corpus)
    expected_confusion = {model: dict.fromkeys(report.models, 0) for model in report.models}
    for sample, attribution in zip(test_corpus, attributions, strict=True):
        expected_confusion[sample.source][attribution.source] += 1
    assert report.confusion == expected_confusion
    assert report.defences[1].description == "Level size and format (96 px, JPEG 90)"
    assert report.defences[1].method == "centroid"
