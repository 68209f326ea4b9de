"""Sentence embeddings from a frozen T5 encoder, CLIP or SigLIP text tower, or BERT-like model."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.encoders import cache
from modeltell.encoders.hub_files import (
    CONFIG_FILENAME,
    WEIGHTS_FILENAME,
    compute_file_sha256,
    fetch_model_directory,
    read_json_config,
)
from modeltell.encoders.hub_loading import load_pretrained_component, load_pretrained_model
from modeltell.encoders.lazy_model import LazyModel
from modeltell.errors import ModeltellError, require_extra
from modeltell.utils.progress import track_progress

DEFAULT_SENTENCE_MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER_FILENAME = "tokenizer.json"
TOKENIZER_CONFIG_FILENAME = "tokenizer_config.json"
REQUIRED_FILENAMES = (
    CONFIG_FILENAME,
    WEIGHTS_FILENAME,
    TOKENIZER_FILENAME,
    TOKENIZER_CONFIG_FILENAME,
)
MODEL_CLASS_NAMES = {
    "t5": "T5EncoderModel",
    "clip": "CLIPTextModelWithProjection",
    "siglip": "SiglipTextModel",
    **dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta", "mpnet"), "AutoModel"),
}
# The position IDs of these model types start after the padding index.
RESERVED_POSITION_COUNTS = dict.fromkeys(("roberta", "xlm-roberta", "mpnet"), 2)
TEXT_TOWER_MAX_LENGTHS = {"clip": 77, "siglip": 64}
DEFAULT_MAX_LENGTH = 512
DEFAULT_CLIP_PROJECTION_SIZE = 512
MAX_BATCH_TOKEN_COUNT = 2048
MAX_CHARACTERS_PER_TOKEN = 100  # An upper bound, used to truncate texts before tokenization.


@dataclass(frozen=True)
class SentenceEmbeddings:
    """The embeddings of a sequence of texts.

    Attributes:
        vectors: L2-normalized embeddings of shape (text_count, feature_count).
        is_truncated: Whether each text exceeds the model's maximum length, of shape (text_count,).
    """

    vectors: FloatArray
    is_truncated: BoolArray


class SentenceEncoder:
    """Embeds a text by mean-pooling the last hidden layer, or with a text tower's output head.

    Args:
        model_name: A hub name or a local directory. The default is `DEFAULT_SENTENCE_MODEL_NAME`.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Attributes:
        max_length: The number of tokens to which texts are truncated.
        identity: A hash of the weights, the configuration and the tokenizer.

    Raises:
        ModeltellError: The model is unavailable, or its type is not in `MODEL_CLASS_NAMES`.
    """

    def __init__(self, model_name: str | None = None, *, device: str) -> None:
        self.model_name = model_name or DEFAULT_SENTENCE_MODEL_NAME
        require_extra("torch", "transformers", f"the text encoder {self.model_name}")
        self._directory = fetch_model_directory(self.model_name, REQUIRED_FILENAMES)
        config = read_json_config(self._directory / CONFIG_FILENAME)
        if config.get("model_type") not in MODEL_CLASS_NAMES:
            raise ModeltellError(
                f"{self.model_name}: its model type is '{config.get('model_type')}'",
                hint=f"pass a text encoder of type {', '.join(MODEL_CLASS_NAMES)}",
            )
        self._model_type: str = config["model_type"]
        if self._model_type == "siglip":  # Its tokenizer is built from the SentencePiece file.
            fetch_model_directory(self.model_name, ["spiece.model"])
        tokenizer_config = read_json_config(self._directory / TOKENIZER_CONFIG_FILENAME)
        self.max_length = _infer_max_length(config, tokenizer_config)
        self.identity = self._compute_identity(config, tokenizer_config)

        options = {"use_safetensors": True}
        if self._model_type == "clip":
            options["projection_dim"] = config.get("projection_dim", DEFAULT_CLIP_PROJECTION_SIZE)
        class_name = MODEL_CLASS_NAMES[self._model_type]
        self._model = LazyModel(
            partial(load_pretrained_model, class_name, self._directory, **options), device=device
        )

    def embed_texts(self, texts: Sequence[str]) -> SentenceEmbeddings:
        """Embed `texts`. Each distinct text is computed once, and stored in the vector cache."""
        max_character_count = self.max_length * MAX_CHARACTERS_PER_TOKEN
        prefixes = [escape_surrogates(text[:max_character_count]) for text in texts]
        content_hashes = [hashlib.sha256(prefix.encode()).digest() for prefix in prefixes]
        entries_by_hash = cache.load_or_compute_vectors(
            self.identity, dict(zip(content_hashes, prefixes, strict=True)), self._compute_vectors
        )
        entries = [entries_by_hash[content_hash] for content_hash in content_hashes]
        return SentenceEmbeddings(
            vectors=np.array([entry.vector for entry in entries], np.float32),
            is_truncated=np.array([entry.input_size > self.max_length for entry in entries], bool),
        )

    def _compute_identity(self, config: dict[str, Any], tokenizer_config: dict[str, Any]) -> str:
        tokenizer_definition = read_json_config(self._directory / TOKENIZER_FILENAME)
        weights_sha256 = compute_file_sha256(self._directory / WEIGHTS_FILENAME)
        description = json.dumps(
            [weights_sha256, config, tokenizer_config, tokenizer_definition], sort_keys=True
        )
        return f"sentences-1-{hashlib.sha256(description.encode()).hexdigest()[:16]}"

    def _compute_vectors(self, texts_by_hash: dict[bytes, str]) -> cache.ComputedVectors:
        """Embed texts in batches of similar length, which minimizes padding."""
        items = sorted(texts_by_hash.items(), key=lambda item: (-len(item[1]), item[1]))
        batch_size = max(1, MAX_BATCH_TOKEN_COUNT // self.max_length)
        batch_starts = range(0, len(items), batch_size)
        for start in track_progress(batch_starts, "Encoding texts", unit="batches"):
            content_hashes, texts = zip(*items[start : start + batch_size], strict=True)
            token_counts, embeddings = self._embed_batch(list(texts))
            yield from zip(content_hashes, token_counts, embeddings, strict=True)

    def _embed_batch(self, texts: list[str]) -> tuple[list[int], FloatArray]:
        """Return each text's token count before truncation, and its normalized embedding."""
        import torch

        # SigLIP was trained with padding to the maximum length and without an attention mask.
        is_siglip = self._model_type == "siglip"
        with self._model.acquire_for_inference() as model:
            untruncated_ids = self._tokenizer(texts, verbose=False)["input_ids"]
            inputs = self._tokenizer(
                texts,
                padding="max_length" if is_siglip else "longest",
                truncation=True,
                max_length=self.max_length,
                return_attention_mask=not is_siglip,
                return_tensors="pt",
            ).to(model.device)
            attention_mask = inputs.get("attention_mask")
            outputs = model(input_ids=inputs["input_ids"], attention_mask=attention_mask)
            if is_siglip:
                embeddings = outputs.pooler_output
            elif self._model_type == "clip":
                embeddings = outputs.text_embeds
            else:  # After normalization, the sum over the tokens equals their mean.
                embeddings = (outputs.last_hidden_state * attention_mask[..., None]).sum(dim=1)
            embeddings = torch.nn.functional.normalize(embeddings, dim=1)
            return [len(token_ids) for token_ids in untruncated_ids], np.asarray(embeddings.cpu())

    @cached_property
    def _tokenizer(self) -> Any:
        return load_pretrained_component("AutoTokenizer", self._directory)


def _infer_max_length(config: dict[str, Any], tokenizer_config: dict[str, Any]) -> int:
    """Return the number of tokens that both the model and its tokenizer support."""
    model_type = config["model_type"]
    text_config = config.get("text_config") or config
    default_position_count = TEXT_TOWER_MAX_LENGTHS.get(model_type, DEFAULT_MAX_LENGTH)
    position_count = text_config.get("max_position_embeddings", default_position_count)
    position_count -= RESERVED_POSITION_COUNTS.get(model_type, 0)
    return int(min(position_count, tokenizer_config.get("model_max_length") or DEFAULT_MAX_LENGTH))
