"""Token-based comparison of image model names, which have many spellings."""

import re

# These substitutions are applied in order to the lowercase name.
NAME_NORMALIZATION_RULES = [
    (r"\.(?:safetensors|ckpt|gguf|sft)\b|\b[0-9a-f]{8,}\b", " "),  # File suffixes and hashes.
    (r"stable[\W_]?diffusion", " sd "),
    (r"(?<![a-z])sd(?=xl|v\d)", " sd "),
    (r"^v(?=[12]-\d.*pruned)", "sd "),  # Stable Diffusion's checkpoints, such as v1-5-pruned.
    (r"dall[\W_]?e", " dalle "),
    (r"mid[\W_]?journey|(?<![a-z])mj(?=v\d|[^a-z]|$)", " midjourney "),
    (r"nano[\W_]?banana", " gemini "),
    (r"(?<![a-z])v(?=\d)|(?<=\d)\.0(?!\d)", " "),  # The "v" and the ".0" of a version.
]
TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d")
# Each set contains the tokens that identify one family of related models.
MODEL_FAMILIES = [
    {"sd", "novelai"},
    {"dalle", "gpt", "chatgpt", "openai", "sora"},
    {"imagen", "gemini"},
    {"flux"},
    {"midjourney"},
    {"firefly"},
    {"grok"},
    {"ideogram"},
    {"kandinsky"},
    {"deepfloyd"},
    {"pixart"},
    {"recraft"},
    {"qwen"},
    {"seedream"},
    {"hidream"},
]
MIN_DISTINCTIVE_NAME_LENGTH = 4


def tokenize_model_name(name: str) -> list[str]:
    """Split a name into normalized words and single digits.

    For example, `Stable Diffusion v1.5` and `sd15` both give `["sd", "1", "5"]`.
    """
    name = name.lower()
    for pattern, replacement in NAME_NORMALIZATION_RULES:
        name = re.sub(pattern, replacement, name)
    return TOKEN_PATTERN.findall(name)


def find_family_indices(name: str) -> set[int]:
    """Return the indices in `MODEL_FAMILIES` of the families that have a token in `name`."""
    tokens = set(tokenize_model_name(name))
    return {index for index, family in enumerate(MODEL_FAMILIES) if family & tokens}


def are_names_compatible(first_name: str, second_name: str) -> bool:
    """Return whether both names have tokens, and those of one are a subset of the other's."""
    first_tokens = set(tokenize_model_name(first_name))
    second_tokens = set(tokenize_model_name(second_name))
    if not first_tokens or not second_tokens:
        return False
    return first_tokens <= second_tokens or second_tokens <= first_tokens


def contains_source_name(name: str, source: str) -> bool:
    """Return whether a declared model name refers to `source`.

    A source of a known family may be any contiguous run of the name's tokens. Any other source
    could be a generic token such as `base` or `2`, so it must equal the entire name and have at
    least `MIN_DISTINCTIVE_NAME_LENGTH` characters.
    """
    normalized_name = " ".join(tokenize_model_name(name))
    normalized_source = " ".join(tokenize_model_name(source))
    if find_family_indices(source):
        return f" {normalized_source} " in f" {normalized_name} "
    is_distinctive = len(normalized_source) >= MIN_DISTINCTIVE_NAME_LENGTH
    return is_distinctive and normalized_source == normalized_name
