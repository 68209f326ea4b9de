"""Tiny backbones with random weights, saved in the layout of a Hugging Face Hub model."""

import json

from tests.helpers.synthetic_corpora import WORDS

BACKBONE_IMAGE_SIZE = 32
TRANSFORMER_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VOCABULARY = ["<pad>", "<unk>", "<cls>", *sorted(set(WORDS))]
TEXT_MODEL_CONFIG = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "eos_token_id": 0}
CONFIG_BY_FAMILY = {
    "Bert": TEXT_MODEL_CONFIG
    | TRANSFORMER_CONFIG
    | {"max_position_embeddings": 32, "initializer_range": 0.1},
    "GPT2": TEXT_MODEL_CONFIG | {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 32},
    "T5": TEXT_MODEL_CONFIG
    | {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2},
    "ViT": TRANSFORMER_CONFIG | {"image_size": BACKBONE_IMAGE_SIZE, "patch_size": 16},
    "SiglipVision": TRANSFORMER_CONFIG | {"image_size": BACKBONE_IMAGE_SIZE, "patch_size": 16},
    "ResNet": {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]},
}


def save_tiny_backbone(directory, family, seed=0):
    """Save a model of `family`, a key of `CONFIG_BY_FAMILY`, and return `directory` as a str."""
    import torch
    import transformers

    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(**CONFIG_BY_FAMILY[family])
    getattr(transformers, f"{family}Model")(config).save_pretrained(directory)
    if "vocab_size" in CONFIG_BY_FAMILY[family]:
        _build_tokenizer(has_cls_token=family == "Bert").save_pretrained(directory)
    else:
        normalization = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
        (directory / "preprocessor_config.json").write_text(json.dumps(normalization))
    return str(directory)


def _build_tokenizer(has_cls_token):
    import tokenizers
    import transformers

    token_ids = {token: index for index, token in enumerate(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(token_ids, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special_tokens = {"cls_token": "<cls>", "pad_token": "<pad>"} if has_cls_token else {}
    if has_cls_token:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            single="<cls> $A", special_tokens=[("<cls>", 2)]
        )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=32, **special_tokens
    )
