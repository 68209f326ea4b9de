"""Families from names and from the `family` column."""

import pytest

from modeltell import Corpus, ModeltellError, Sample
from modeltell.attribution.data.families import assign_families, infer_family


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Meta-Llama-3.1-8B-Instruct-Turbo", "llama"),
        ("meta-llama/Llama-3.3-70B", "llama"),
        ("gpt4_0613", "gpt"),
        ("chatgpt-4o-latest", "gpt"),
        ("o3-mini", "gpt"),
        ("gpt-oss-120b", "gpt-oss"),
        ("Mixtral-8x7B", "mistral"),
        ("QwQ-32B", "qwen"),
        ("deepseek-r1-distill-llama-8b", "deepseek"),
        ("sd-1.5", "stable-diffusion"),
        ("SDXL", "stable-diffusion"),
        ("dalle-mini", "dalle"),
        ("DALL·E 3", "dall-e"),
        ("pixart-512", "pixart"),
        ("google-imagen-3", "imagen"),
        ("olmo-2-32b", "olmo"),
        ("model-a", None),
        ("17", None),
    ],
)
def test_infer_family(source, expected):
    assert infer_family(source) == expected


def make_corpus(*pairs):
    samples = [Sample("", "text", source, columns={"family": family}) for source, family in pairs]
    return Corpus("text", tuple(samples))


def test_column_overrides_the_name_and_protected_sources_have_no_family():
    corpus = make_corpus(("gpt-4", "big"), ("gpt-4", None), ("claude-3", ""), ("human", "human"))
    assert assign_families(corpus, ["human"]) == {"claude-3": "claude", "gpt-4": "big"}


def test_source_in_two_families_is_refused():
    with pytest.raises(ModeltellError, match="'gpt-4' is in the families 'a' and 'b'"):
        assign_families(make_corpus(("gpt-4", "a"), ("gpt-4", "b")), [])
