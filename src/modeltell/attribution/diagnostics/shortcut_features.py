"""Categorical features that can reveal a sample's source without reflecting its style."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from PIL import Image

from modeltell.corpus.images import open_image_stream, read_image_header
from modeltell.corpus.sample import ImageInput, LazyTransformedImage

# The columns of each feature, by its name. A column has one category per sample, or None where the
# feature does not apply.
ShortcutFeatures = dict[str, list[Sequence[Hashable]]]

MAX_LENGTH_BIN_COUNT = 16
TEXT_EDGE_CHARACTER_COUNT = 1500  # characters read from each end of a long text
MARKDOWN_MARKERS = ["**", "\n#", "\n- ", "\n* ", "\n1. ", "`", "\n|"]
SPECIAL_TOKEN_PATTERN = re.compile(
    r"<[|｜][^<>\s]{1,40}[|｜]>|</?(?:s|think|eos|bos|pad|unk|\w{1,9}_of_turn)>|<</?SYS>>"
    r"|\[/?INST\]|\[(?:EOS|PAD|UNK|SEP)\]|### (?:Human|Assistant|Instruction|Response):"
)
WRAPPED_LINE_PATTERN = re.compile(r"\n(?<=[\w,;-]\n)[a-z]")
SELF_INTRODUCTION_PATTERN = re.compile(r"(?:I am|I['’]m|My name is|my name is|As) ([^.\n]{1,80})")
MODEL_AND_VENDOR_NAMES = (
    "alibaba anthropic bard chatgpt claude cohere copilot deepmind deepseek gemini gemma google "
    "gpt grok kimi llama meta mistral openai qwen xai"
)
GENERIC_SOURCE_WORDS = {"human", "real", "model", "source", "text", "chat", "base"}


def extract_text_shortcut_features(
    texts: Sequence[str], sources: Iterable[str]
) -> ShortcutFeatures:
    """Extract the length, the Markdown markers, special tokens and self-identification.

    Args:
        texts: The samples.
        sources: The source names, whose first words are recognized as model names.
    """
    excerpts = [_extract_excerpt(text) for text in texts]
    model_names = _collect_model_names(sources)
    return {
        "length": [_compute_length_bins(texts)],
        "markdown": [[marker in excerpt for excerpt in excerpts] for marker in MARKDOWN_MARKERS],
        "special tokens": [[_find_special_token(excerpt) for excerpt in excerpts]],
        "self-naming": [[_find_self_identification(excerpt, model_names) for excerpt in excerpts]],
    }


def extract_wrapping_feature(texts: Sequence[str]) -> ShortcutFeatures:
    """Extract whether each text is hard-wrapped, which its line breaks within sentences show."""
    return {
        "line wrapping": [
            [len(WRAPPED_LINE_PATTERN.findall(_extract_excerpt(text))) > 1 for text in texts]
        ]
    }


def extract_image_shortcut_features(images: Iterable[ImageInput]) -> ShortcutFeatures:
    """Extract the file format, the size and the JPEG quantization tables from the headers."""
    formats, sizes, quantization_tables = zip(*map(_read_header_features, images), strict=True)
    return {"file format": [formats], "pixel size": [sizes], "JPEG tables": [quantization_tables]}


def _compute_length_bins(texts: Sequence[str]) -> list[int]:
    """Return each text's bin in an equal-frequency binning of the lengths."""
    lengths = [len(text) for text in texts]
    bin_count = min(MAX_LENGTH_BIN_COUNT, 1 + int(len(texts) ** 0.4))
    inner_edges = np.quantile(lengths, np.linspace(0, 1, bin_count + 1)[1:-1])
    bin_indices: list[int] = np.searchsorted(inner_edges, lengths).tolist()
    return bin_indices


def _extract_excerpt(text: str) -> str:
    """Return both ends of `text`, after a newline so that markers match on the first line."""
    if len(text) <= 2 * TEXT_EDGE_CHARACTER_COUNT:
        return f"\n{text}"
    return f"\n{text[:TEXT_EDGE_CHARACTER_COUNT]}\n{text[-TEXT_EDGE_CHARACTER_COUNT:]}"


def _collect_model_names(sources: Iterable[str]) -> set[str]:
    """Return the well-known names, and each source's first word unless it is short or generic."""
    matches = (re.match("[a-z]{4,}", source.lower()) for source in sources)
    source_words = {match[0] for match in matches if match}
    return (source_words - GENERIC_SOURCE_WORDS) | set(MODEL_AND_VENDOR_NAMES.split())


def _find_special_token(text: str) -> str:
    match = SPECIAL_TOKEN_PATTERN.search(text)
    return match[0] if match else ""


def _find_self_identification(text: str, model_names: set[str]) -> str:
    """Return the first of `model_names` after a phrase such as "I am", or an empty string."""
    words = re.findall("[a-z]+", " ".join(SELF_INTRODUCTION_PATTERN.findall(text)).lower())
    return next((word for word in words if word in model_names), "")


def _read_header_features(image: ImageInput) -> tuple[Hashable, Hashable, Hashable]:
    if isinstance(image, LazyTransformedImage):
        # A transformed image retains artifacts of its original's size and compression.
        return _read_header_features(image.original)
    if isinstance(image, Image.Image):
        quantization_tables = getattr(image, "quantization", None)
        return image.format, image.size, str(quantization_tables) if quantization_tables else None
    with open_image_stream(image) as stream:
        return _read_header_features(read_image_header(stream))
