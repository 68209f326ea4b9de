"""The family of each source, from a `family` column or from the source's name."""

import re
from collections import Counter
from collections.abc import Iterable

from modeltell.corpus.sample import Corpus
from modeltell.errors import ModeltellError

FAMILY_COLUMN = "family"
MERGED_FAMILY_SEPARATOR = "/"

# A pattern must start at the beginning of a word of the lowercase name. The earliest match in the
# name wins, so that "deepseek-r1-distill-llama" is a DeepSeek model.
FAMILY_PATTERNS = {
    "gpt-oss": r"gpt[\W_]?oss",
    "gpt": r"(?:chat)?gpt|o[1-9](?![a-z\d])",
    "claude": r"claude|opus|sonnet|haiku",
    "gemini": r"gemini",
    "gemma": r"(?:code)?gemma",
    "llama": r"(?:code)?llama",
    "qwen": r"qwen|qwq",
    "deepseek": r"deepseek",
    "mistral": r"(?:mis|mix|minis|magis|codes|devs|pix)tral",
    "grok": r"grok",
    "kimi": r"kimi",
    "glm": r"(?:chat)?glm",
    "cohere": r"cohere|command[\W_]?[ra](?![a-z])",
    "stable-diffusion": r"stable[\W_]?diffusion|sd(?:xl|v?\d|(?![a-z]))",
    "dall-e": r"dall[\W_]?e(?![\W_]?mini)",
    "flux": r"flux",
    "midjourney": r"mid[\W_]?journey",
}
FAMILY_NAME_PATTERN = re.compile(
    "|".join(f"(?<![a-z])({pattern})" for pattern in FAMILY_PATTERNS.values())
)
# A name that starts with one of these words, as "model-a" does, says nothing about its lineage.
GENERIC_WORDS = {"ai", "class", "generator", "llm", "model", "other", "source", "system", "unknown"}
# Maker names that precede the name of a family, as in "google-imagen-3".
VENDOR_WORDS = {"amazon", "anthropic", "google", "meta", "microsoft", "nvidia", "openai"}


def infer_family(source: str) -> str | None:
    """Return a well-known family in the name `source`, else its first word, unless that is generic.

    A hub organization, which precedes a slash, is ignored.
    """
    name = source.rpartition("/")[2].lower()
    if match := FAMILY_NAME_PATTERN.search(name):
        return list(FAMILY_PATTERNS)[(match.lastindex or 1) - 1]
    words = (word for word in re.findall(r"[^\W\d_]+", name) if word not in VENDOR_WORDS)
    first_word = next(words, None)
    return None if first_word in GENERIC_WORDS else first_word


def assign_families(corpus: Corpus, protected_sources: Iterable[str]) -> dict[str, str]:
    """Return the family of each source that has one. Protected sources have none.

    A value in the `family` column takes precedence over the source's name.

    Raises:
        ModeltellError: If the column gives one source several families.
    """
    pairs = Counter((sample.source, sample.columns.get(FAMILY_COLUMN)) for sample in corpus)
    declared_families: dict[str, str] = {}
    for source, cell in pairs:
        family = (cell or "").strip()
        if source and family and declared_families.setdefault(source, family) != family:
            raise ModeltellError(
                f"{corpus.name}: source '{source}' is in the families "
                f"'{declared_families[source]}' and '{family}'",
                hint=f"give each source one value in the column '{FAMILY_COLUMN}'",
            )
    families = {
        source: declared_families.get(source) or infer_family(source)
        for source in corpus.source_counts
        if source not in protected_sources
    }
    return {source: family for source, family in families.items() if family}
