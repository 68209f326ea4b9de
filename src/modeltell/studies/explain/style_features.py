"""Interpretable style features of texts and images, and their standardized mean differences."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from PIL import Image

from modeltell.array_types import FloatArray, IndexArray
from modeltell.corpus.images import load_image
from modeltell.corpus.sample import Corpus, Sample
from modeltell.studies.explain.results import FeatureEffect
from modeltell.studies.explain.word_ngrams import WordSequence
from modeltell.utils.parallel import parallel_map
from modeltell.utils.progress import track_progress

# Arrays of shape (samples,), by the feature's name and unit.
StyleFeatures = dict[tuple[str, str], FloatArray]

FORMATTING_PATTERNS = {
    "headings": r"(?m)^#{1,6} ",
    "bold text": r"\*\*[^*\n]+\*\*",
    "bullet lists": r"(?m)^[ \t]*[-*•+] ",
    "numbered lists": r"(?m)^[ \t]*[0-9]+[.)] ",
    "tables": r"(?m)^\|.*\|[ \t]*$",
    "code blocks": "```",
    "emoji": r"\p{Emoji_Presentation}",
    "curly quotes": "[‘’“”]",
    "an opening exclamation": r"^[^.?\n]{0,80}!",
    "a closing question": r"\?$",
}
PUNCTUATION_MARKS = {
    "commas": ",",
    "colons": ":",
    "semicolons": ";",
    "em dashes": "—",
    "brackets": "(",
    "exclamation marks": "!",
}
SENTENCE_BREAK_PATTERN = r"[.!?]\s+|[。！？]\s*|\n\s*"
PARAGRAPH_BREAK_PATTERN = r"\n\s*\n"
TEXT_DETAIL_FEATURE = ("distinct content words", "per text")
IMAGE_DETAIL_FEATURE = ("edge density", "% of pixels")
IMAGE_SIZE_PIXELS = 256
EDGE_GRADIENT_THRESHOLD = 16  # In gray levels per pixel.
COLORFULNESS_MEAN_WEIGHT = 0.3

# These keep the effect size finite if a feature is constant within each source.
TOTAL_STD_WEIGHT = 0.01
STD_EPSILON = 1e-9
MIN_EFFECT_SIZE = 0.3
MIN_Z_SCORE = 3
EFFECT_DECIMALS = 4


def extract_text_style_features(texts: pl.Series, words: WordSequence) -> StyleFeatures:
    """Measure the length, formatting and punctuation of `texts`, whose tokens are `words`."""

    def sum_per_text(token_values: FloatArray) -> FloatArray:
        return np.bincount(words.text_indices, token_values, len(texts)).astype(float)

    is_word = words.match_pattern(r"\w").astype(float)
    token_lengths = words.vocabulary.str.len_chars().to_numpy()[words.token_ids]
    word_counts, letter_counts = sum_per_text(is_word), sum_per_text(is_word * token_lengths)
    sentence_counts = texts.str.count_matches(SENTENCE_BREAK_PATTERN).to_numpy() + 1
    paragraph_counts = texts.str.count_matches(PARAGRAPH_BREAK_PATTERN).to_numpy() + 1.0
    features: StyleFeatures = {
        ("words", "per text"): word_counts,
        TEXT_DETAIL_FEATURE: _count_distinct_tokens(words.select_content_words()),
        ("paragraphs", "per text"): paragraph_counts,
        ("sentence length", "words"): word_counts / sentence_counts,
        ("word length", "letters"): letter_counts / np.maximum(word_counts, 1),
    }
    for name, pattern in FORMATTING_PATTERNS.items():
        features[name, "share"] = texts.str.contains(pattern).to_numpy().astype(float)
    for name, character in PUNCTUATION_MARKS.items():
        counts = texts.str.count_matches(character, literal=True).to_numpy()
        features[name, "per 100 words"] = 100 * counts / np.maximum(word_counts, 1)
    return features


def extract_image_style_features(corpus: Corpus) -> StyleFeatures:
    """Measure the tone, color and sharpness of each image in a non-empty corpus."""
    samples = track_progress(corpus, "Measuring", len(corpus))
    measurements = list(parallel_map(_measure_image, samples))
    values = np.array([list(measurement.values()) for measurement in measurements])
    return dict(zip(measurements[0], values.T, strict=True))


def compute_feature_effects(
    features: StyleFeatures, labels: IndexArray, sources: Sequence[str]
) -> tuple[FeatureEffect, ...]:
    """Compute each source's standardized mean difference (Cohen's d) on each feature.

    d is the source's mean minus the unweighted mean of the other sources' means, divided by the
    pooled within-source standard deviation plus 1% of the total standard deviation.
    """

    def round_by_source(values: FloatArray) -> dict[str, float]:
        return dict(zip(sources, np.round(values, EFFECT_DECIMALS).tolist(), strict=True))

    effects = []
    for (name, unit), values in features.items():
        means = np.bincount(labels, values) / np.bincount(labels)
        other_means = (means.sum() - means) / (len(means) - 1)
        std = (values - means[labels]).std() + TOTAL_STD_WEIGHT * values.std() + STD_EPSILON
        effects.append(
            FeatureEffect(
                name=name,
                unit=unit,
                means=round_by_source(means),
                effect_sizes=round_by_source((means - other_means) / std),
            )
        )
    return tuple(effects)


def select_notable_features(
    effects: Sequence[FeatureEffect], source: str, sample_count: int, other_sample_count: int
) -> tuple[str, ...]:
    """Return the names of the features that set `source` apart, by descending |d|.

    |d| must reach both `MIN_EFFECT_SIZE` and `MIN_Z_SCORE` standard errors, where the standard
    error is `sqrt(1 / sample_count + 1 / other_sample_count)`.
    """
    standard_error = (1 / sample_count + 1 / other_sample_count) ** 0.5
    threshold = max(MIN_EFFECT_SIZE, MIN_Z_SCORE * standard_error)
    ranking = sorted(effects, key=lambda effect: -abs(effect.effect_sizes[source]))
    return tuple(effect.name for effect in ranking if abs(effect.effect_sizes[source]) >= threshold)


def _count_distinct_tokens(words: WordSequence) -> FloatArray:
    """Return the number of distinct tokens in each text."""
    text_count = words.text_count
    token_text_keys = pl.Series(words.token_ids * text_count + words.text_indices).unique()
    return np.bincount(token_text_keys.to_numpy() % text_count, minlength=text_count).astype(float)


def _measure_image(sample: Sample) -> dict[tuple[str, str], float]:
    """Measure an image at a fixed size, so that its resolution is not mistaken for sharpness."""
    size = (IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS)
    image = load_image(sample.image).resize(size, Image.Resampling.BICUBIC)
    red, green, blue = np.asarray(image, np.float32).transpose(2, 0, 1)
    gray = np.asarray(image.convert("L"), np.float32)
    # The colorfulness metric of Hasler and Suesstrunk (2003), on opponent color channels.
    opponents = np.array([red - green, (red + green) / 2 - blue]).reshape(2, -1)
    opponent_std = np.hypot(*opponents.std(axis=1))
    colorfulness = opponent_std + COLORFULNESS_MEAN_WEIGHT * np.hypot(*opponents.mean(axis=1))
    laplacian = np.diff(gray, 2, axis=0)[:, 1:-1] + np.diff(gray, 2, axis=1)[1:-1]
    is_edge = np.hypot(*np.gradient(gray)) > EDGE_GRADIENT_THRESHOLD
    return {
        ("brightness", "mean gray level, 0-255"): gray.mean(),
        ("contrast", "standard deviation of gray levels"): gray.std(),
        ("saturation", "HSV, 0-255"): np.asarray(image.convert("HSV"))[..., 1].mean(),
        ("colourfulness", "Hasler-Suesstrunk index"): colorfulness,
        ("warmth", "red minus blue, in 8-bit levels"): (red - blue).mean(),
        ("green tint", "green minus magenta, in 8-bit levels"): (green - (red + blue) / 2).mean(),
        ("sharpness", "mean absolute Laplacian, in gray levels"): abs(laplacian).mean(),
        IMAGE_DETAIL_FEATURE: 100 * is_edge.mean(),
    }
