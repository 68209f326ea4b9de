"""Tests of the sentence encoder, on tiny models with random weights."""

import numpy as np
import pytest

from modeltell import ModeltellError
from modeltell.encoders.text.sentence import SentenceEncoder
from tests.helpers.text_encoders import save_tiny_text_encoder

pytestmark = pytest.mark.torch

SHORT_TEXT = "a red circle"
LONG_TEXT = "a blue square and " * 20


def compute_reference_embedding(model, tokenizer, family, text):
    import torch

    input_ids = torch.tensor([tokenizer(text)["input_ids"]])
    with torch.inference_mode():
        if family == "CLIP":
            embedding = model.text_projection(model.text_model(input_ids).pooler_output)[0]
        else:
            text_model = model.encoder if family == "T5" else model
            embedding = text_model(input_ids).last_hidden_state.mean(dim=1)[0]
    return (embedding / embedding.norm()).numpy()


@pytest.mark.parametrize("family", ["T5", "Bert", "CLIP"])
def test_embed_texts_matches_unbatched_model_and_truncates(tmp_path, family):
    model, tokenizer = save_tiny_text_encoder(tmp_path, family)
    texts = [LONG_TEXT, SHORT_TEXT, LONG_TEXT + "green"]
    embeddings = SentenceEncoder(str(tmp_path), device="cpu").embed_texts(texts)
    expected = compute_reference_embedding(model, tokenizer, family, SHORT_TEXT)
    assert embeddings.vectors[1] == pytest.approx(expected, abs=2e-3)
    assert embeddings.is_truncated.tolist() == [True, False, True]
    assert embeddings.vectors[0] == pytest.approx(embeddings.vectors[2], abs=2e-3)


def test_cached_embeddings_need_no_model_and_are_specific_to_weights(tmp_path):
    directory, other_directory = tmp_path / "1", tmp_path / "2"
    save_tiny_text_encoder(directory, "Bert", seed=1)
    save_tiny_text_encoder(other_directory, "Bert", seed=2)
    expected_vectors = (
        SentenceEncoder(str(directory), device="cpu").embed_texts([LONG_TEXT]).vectors
    )
    encoder = SentenceEncoder(str(directory), device="cpu")
    (directory / "model.safetensors").unlink()

    cached_embeddings = encoder.embed_texts([LONG_TEXT])
    assert np.array_equal(cached_embeddings.vectors, expected_vectors)
    assert cached_embeddings.is_truncated.all()
    other_vectors = (
        SentenceEncoder(str(other_directory), device="cpu").embed_texts([LONG_TEXT]).vectors
    )
    assert not np.allclose(other_vectors, expected_vectors)
    with pytest.raises(ModeltellError, match="cannot load the model"):
        encoder.embed_texts(["something new"])


def test_unsupported_model_type_is_rejected(tmp_path):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    with pytest.raises(ModeltellError, match="its model type is 'resnet'"):
        SentenceEncoder(str(tmp_path), device="cpu")
