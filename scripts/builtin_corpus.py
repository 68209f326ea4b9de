"""The references of the built-in attributor, derived from the text pool."""

import random
import re
from pathlib import Path

import polars as pl

from modeltell import Corpus, Sample
from modeltell.transforms.texts import extract_excerpt

HUMAN_SOURCE = "human"
OTHER_SOURCE = "other-model"
# A class is a generation of a family. The first pattern that matches a model's name selects it.
CLASS_PATTERNS = {
    "gpt-3.5-to-4": r"gpt-3\.5|gpt-4$",
    "gpt-4o": r"gpt-4o|o1|o3-mini",
    "gpt-4.1": r"gpt-4\.1|chatgpt",
    "gpt-5": r"gpt-5|o3|o4",
    "claude-2-to-3": r"claude-(2023|.*-3$)",
    "claude-3.5-to-3.7": r"claude.*-3\.[57]",
    "claude-4-to-4.5": r"claude.*-4(\.[15])?$",
    "claude-4.6-to-5": r"claude",
    "gemini-1.5-to-2": r"gemini-(1|2\.0)",
    "gemini-2.5": r"gemini-2",
    "gemini-3": r"gemini",
    "gemma": r"gemma",
    "llama-3": r"llama-3",
    "llama-4": r"llama",
    "qwen-2": r"qwen2",
    "qwen-3": r"qw",
    "deepseek-r1": r"deepseek-r1",
    "deepseek-v": r"deepseek",
    "mistral": r"mistral",
    "grok-2-to-3": r"grok-[23]",
    "grok-4": r"grok",
    "kimi": r"kimi",
    "glm": r"glm",
    HUMAN_SOURCE: HUMAN_SOURCE,
}
# Collections that have a handful of prompts must not outweigh the others.
MAX_TEXTS_PER_MODEL_AND_COLLECTION = 300
MAX_TEXTS_PER_MODEL_AND_PROMPT = 6

MARKDOWN_CHARACTER_PATTERN = re.compile(r"```[\w+#-]*|[*`#]")

WINDOW_WORD_RANGE = (25, 250)
MIN_WINDOWED_WORD_COUNT = 120
WINDOWS_PER_HUMAN_TEXT = 2
MODEL_WINDOW_PROBABILITY = 0.4

# This group holds most of the human texts, in nearly every genre, so a fit without it does not
# resemble the final one. Its collections share texts only within a genre, so it is held out genre
# by genre.
SPLIT_GROUP = "detectgpt"
GENRE_PATTERNS = {
    "news": r"news|sport",
    "fiction": r"story|creative",
    "academic": r"essay|science|academic|medical|legal",
    "other": r"",
}


def read_pool(data_directory: Path) -> pl.DataFrame:
    """Return the pool's English texts, in a fixed random order."""
    pool = pl.read_parquet(sorted((data_directory / "text" / "pool").glob("*.parquet")))
    return pool.filter(language="en").sample(fraction=1, shuffle=True, seed=0)


def find_class(model_name: str) -> str:
    names = (name for name, pattern in CLASS_PATTERNS.items() if re.match(pattern, model_name))
    return next(names, OTHER_SOURCE)


def find_holdout_unit(group: str, genre: str) -> str:
    if group != SPLIT_GROUP:
        return group
    return next(
        f"{group}/{name}" for name, pattern in GENRE_PATTERNS.items() if re.search(pattern, genre)
    )


def build_references(pool: pl.DataFrame) -> Corpus:
    """Return the capped texts of `pool`, and windows of them.

    A sample's `collection` and `parent` are its holdout unit. Cross-validation therefore holds out
    entire units, and an n-gram must occur in several of them to become a feature.
    """
    row_index = pl.int_range(pl.len())
    is_human = pl.col("source") == HUMAN_SOURCE
    pool = pool.filter(
        is_human
        | (row_index.over("source", "collection", "prompt") < MAX_TEXTS_PER_MODEL_AND_PROMPT)
    ).filter(
        is_human | (row_index.over("source", "collection") < MAX_TEXTS_PER_MODEL_AND_COLLECTION)
    )
    rng = random.Random(0)
    samples = []
    for row in pool.iter_rows(named=True):
        source, unit = find_class(row["source"]), find_holdout_unit(row["group"], row["genre"])
        columns = {"collection": unit, "parent": unit}
        plain_text = _remove_layout(row["text"])
        for text in [plain_text, *_cut_windows(plain_text, source, rng)]:
            samples.append(Sample(str(len(samples)), text, source, columns=columns))
    return Corpus("text", tuple(samples), name="pool")


def _remove_layout(text: str) -> str:
    """Remove paragraphs and Markdown, which in the pool depend on the collection.

    Most of its human texts, for example, were published without their paragraph breaks.
    """
    return " ".join(MARKDOWN_CHARACTER_PATTERN.sub("", text).split())


def _cut_windows(text: str, source: str, rng: random.Random) -> list[str]:
    word_count = len(text.split())
    if word_count < MIN_WINDOWED_WORD_COUNT:
        return []
    window_count = WINDOWS_PER_HUMAN_TEXT
    if source != HUMAN_SOURCE:
        window_count = int(rng.random() < MODEL_WINDOW_PROBABILITY)
    min_count, max_count = WINDOW_WORD_RANGE
    ratio = min(max_count, word_count / 2) / min_count
    return [
        extract_excerpt(text, min_count * ratio ** rng.random(), variant)
        for variant in range(window_count)
    ]
