"""Text backbones: pretrained transformers that can be frozen or fine-tuned."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.corpus.sample import Sample, SampleKind
from modeltell.corpus.text_normalization import escape_surrogates, normalize_text
from modeltell.encoders import cache
from modeltell.encoders.backbone import Backbone
from modeltell.encoders.base import EncodedBatch
from modeltell.encoders.hub_loading import load_pretrained_component, load_pretrained_model
from modeltell.encoders.text.tokenizer import tokenize
from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Parameter

DEFAULT_MAX_LENGTH = 512
MAX_BATCH_TOKEN_COUNT = 2048
# Far above any language's average. It is used to truncate texts before tokenization.
MAX_CHARACTERS_PER_TOKEN = 30
PADDING_ID = -1  # Not a valid token ID, so a padded batch also encodes its attention mask.

TokenIdArray = NDArray[np.int32]


class TextBackbone(Backbone):
    """Embeds a text as the input of the model's sequence classification head.

    That is the pooler's output if the model has a pooler. Otherwise it is the last hidden state of
    the [CLS] token, or of the last token if the tokenizer has no [CLS].

    Args:
        model_name: A hub name or a local directory. Of an encoder-decoder or a multimodal model,
            only the text encoder is used.
        input_size: The number of tokens to which texts are truncated. The default is the model's
            maximum, up to `DEFAULT_MAX_LENGTH`.
        device: Where the model runs: "auto", "cpu" or "cuda".

    Raises:
        ModeltellError: The model cannot be loaded, or supports no texts of `input_size` tokens.
    """

    identity_tag = "TextNetwork"
    kind: SampleKind = "text"
    thread_count = 1
    max_cpu_batch_size = 8

    def __init__(self, model_name: str, input_size: int | None = None, *, device: str) -> None:
        require_extra("torch", "transformers", f"the network {model_name}")
        model = _load_text_model(model_name)
        self._tokenizer = load_pretrained_component("AutoTokenizer", model_name)
        position_count = getattr(model.config, "max_position_embeddings", DEFAULT_MAX_LENGTH)
        max_length = min(position_count, self._tokenizer.model_max_length)
        if input_size and input_size > max_length:
            raise ModeltellError(
                f"{model_name} supports {max_length} tokens at most, got {input_size}"
            )
        input_size = input_size or min(max_length, DEFAULT_MAX_LENGTH)
        super().__init__(model_name, model, input_size, self._tokenizer.get_vocab(), device=device)

    def preprocess_samples(self, samples: Sequence[Sample]) -> list[TokenIdArray]:
        return [self._tokenize_text(self._extract_text_prefix(sample)) for sample in samples]

    def collate_inputs(self, items: Sequence[Any]) -> Any:
        import torch

        rows = [torch.tensor(token_ids, dtype=torch.long) for token_ids in items]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING_ID)

    def extract_features(self, inputs: Any) -> Any:
        attention_mask = inputs != PADDING_ID
        input_ids = inputs.where(attention_mask, self._tokenizer.pad_token_id or 0)
        outputs = self.model(input_ids=input_ids, attention_mask=attention_mask.long())
        return self._pool_hidden_states(outputs, attention_mask)

    def encode(self, samples: Sequence[Sample]) -> EncodedBatch:
        """Return float16 embeddings of shape (sample_count, 1, feature_count), using the cache."""
        texts = [self._extract_text_prefix(sample) for sample in samples]
        sequences = [self._tokenize_text(text) for text in texts]
        content_hashes = [hashlib.sha256(token_ids.tobytes()).digest() for token_ids in sequences]
        entries_by_hash = cache.load_or_compute_vectors(
            self.identity, dict(zip(content_hashes, sequences, strict=True)), self._compute_vectors
        )
        vectors = np.array(
            [entries_by_hash[content_hash].vector for content_hash in content_hashes]
        )
        return EncodedBatch(
            vectors=vectors[:, None],
            input_sizes=tokenize(texts).word_counts,
            errors=[sample.problem for sample in samples],
        )

    def _compute_vectors(
        self, sequences_by_hash: dict[bytes, TokenIdArray]
    ) -> cache.ComputedVectors:
        """Embed sequences from longest to shortest, in batches of a bounded padded size."""
        pending_items = sorted(sequences_by_hash.items(), key=lambda item: len(item[1]))
        while pending_items:
            _, longest_sequence = pending_items[-1]
            batch_size = max(1, MAX_BATCH_TOKEN_COUNT // len(longest_sequence))
            content_hashes, sequences = zip(*pending_items[-batch_size:], strict=True)
            del pending_items[-batch_size:]
            embeddings = self.compute_embeddings(sequences)
            yield from zip(content_hashes, map(len, sequences), embeddings, strict=True)

    def _extract_text_prefix(self, sample: Sample) -> str:
        max_character_count = self.input_size * MAX_CHARACTERS_PER_TOKEN
        return escape_surrogates(normalize_text(sample.text)[:max_character_count])

    def _tokenize_text(self, text: str) -> TokenIdArray:
        with self._lock:
            encoding = self._tokenizer(text, truncation=True, max_length=self.input_size)
        # A model needs at least one token, which an empty text lacks under some tokenizers.
        return np.array(encoding["input_ids"] or [0], np.int32)

    def _pool_hidden_states(self, outputs: Any, attention_mask: Any) -> Any:
        pooler_output = getattr(outputs, "pooler_output", None)
        if pooler_output is not None:
            return pooler_output
        token_indices = 0 if self._tokenizer.cls_token else attention_mask.sum(dim=1) - 1
        return outputs.last_hidden_state[range(len(attention_mask)), token_indices]


class MeanPooledTextBackbone(TextBackbone):
    """Embeds a text as the mean of its tokens' last hidden states."""

    identity_tag = "MeanPooled"

    def _pool_hidden_states(self, outputs: Any, attention_mask: Any) -> Any:
        state_sums = (outputs.last_hidden_state * attention_mask[..., None]).sum(dim=1)
        return state_sums / attention_mask.sum(dim=1)[:, None]


def _load_text_model(model_name: str) -> Any:
    model = load_pretrained_model("AutoModel", model_name)
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    model = getattr(model, "text_model", model)
    if model.main_input_name != "input_ids":
        raise ModeltellError(
            f"{model_name}: not a model for texts",
            hint=("pass a text model as ", Parameter("encoder")),
        )
    return model
