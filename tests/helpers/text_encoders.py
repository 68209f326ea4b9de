"""Tiny text encoders with random weights, saved in the layout of the Hugging Face Hub."""

from tests.helpers.transfer_datasets import COLORS, GRID_COLUMNS, GRID_ROWS, SHAPES

CAPTION_VOCABULARY = [
    "<pad>",
    "<unk>",
    "a",
    "and",
    "the",
    "here",
    *COLORS,
    *GRID_COLUMNS,
    *GRID_ROWS,
    *SHAPES,
    "</s>",
]
EOS_TOKEN_ID = CAPTION_VOCABULARY.index("</s>")
MAX_TOKEN_COUNT = 36  # Exactly enough for the captions of the sources `sky` and `rounds`.

TOKEN_CONFIG = {
    "vocab_size": len(CAPTION_VOCABULARY),
    "bos_token_id": 0,
    "pad_token_id": 0,
    "eos_token_id": EOS_TOKEN_ID,
}
TRANSFORMER_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def save_tiny_text_encoder(directory, family, seed=0):
    """Save a "T5", "Bert" or "CLIP" model with its tokenizer to `directory`, and return both."""
    import torch
    import transformers

    tokenizer = _build_tokenizer()
    torch.manual_seed(seed)
    config = getattr(transformers, f"{family}Config")(**_build_config_options(family))
    model = getattr(transformers, f"{family}Model")(config).eval()
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    if family == "CLIP":
        transformers.CLIPImageProcessorPil().save_pretrained(directory)
    return model, tokenizer


def _build_config_options(family):
    return {
        "T5": TOKEN_CONFIG
        | {"d_model": 32, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2},
        "Bert": TOKEN_CONFIG | TRANSFORMER_CONFIG,
        "CLIP": {
            "text_config": TOKEN_CONFIG | TRANSFORMER_CONFIG,
            "vision_config": TRANSFORMER_CONFIG | {"image_size": 32, "patch_size": 16},
            "projection_dim": 24,
        },
    }[family]


def _build_tokenizer():
    import tokenizers
    import transformers

    token_ids = {token: index for index, token in enumerate(CAPTION_VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(token_ids, "<unk>"))
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", EOS_TOKEN_ID)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", model_max_length=MAX_TOKEN_COUNT
    )
