"""Text transforms that simulate copying, and the ablations in Table 3 of the Idiosyncrasies paper.

The random transforms are deterministic, because their generator is seeded with the text.
"""

import random
import re
import unicodedata

# The repetitions are bounded so that matching takes linear time.
MARKDOWN_SUBSTITUTIONS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        # Code fences, horizontal rules and table separators.
        (r"^[ \t]*(?:```.*|[-*_=|:][-*_=|: ]{2,})$\n?", ""),
        # Markers of headings, block quotes and list items.
        (r"^[ \t]*(?:(?:#{1,6}|>|[-*+•]|\d{1,3}[.)])[ \t]+)+", ""),
        # Links and images, which are replaced by their text.
        (r"!?\[([^\[\]\n]{1,500})\]\([^()\n]{1,2000}\)", r"\1"),
        # Italics.
        (r"(?<![\w*])\*(?=[^\s*])([^*\n]{1,2000})\*(?![\w*])", r"\1"),
        # Delimiters of bold text, inline code and strikethrough.
        (r"\*{2,}|`+|~~|(?<!\w)__|__(?!\w)", ""),
    ]
]
SENTENCE_END_PATTERN = re.compile(r"[.!?][\"'\u201d\u2019)*_]*$")
WORD_PATTERN = re.compile(r"\S+")
RANDOM_EXCERPT_WORD_RANGE = (20, 200)
MAX_RANDOM_EXCERPT_FRACTION = 0.6


def strip_markdown(text: str) -> str:
    """Remove Markdown syntax, and keep the text that it marks up."""
    for pattern, replacement in MARKDOWN_SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    return text


def strip_special_characters(text: str) -> str:
    """Keep only letters, combining marks, numbers and whitespace."""
    return "".join(
        character
        for character in text
        if character.isspace() or unicodedata.category(character)[0] in "LMN"
    )


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace, including line breaks, with one space."""
    return " ".join(text.split())


def truncate_text(text: str, max_length: float) -> str:
    """Strip surrounding whitespace, and keep the first `max_length` characters."""
    return text.strip()[: int(max_length)]


def shuffle_words(text: str) -> str:
    """Shuffle the whitespace-separated words, which preserves only their frequencies."""
    words = text.split()
    _create_seeded_rng(text).shuffle(words)
    return " ".join(words)


def shuffle_letters(text: str) -> str:
    """Shuffle the characters of the entire text, which preserves only their frequencies."""
    return "".join(_create_seeded_rng(text).sample(text, len(text)))


def extract_excerpt(text: str, word_count: float, variant: float = 0) -> str:
    """Return about `word_count` consecutive words, from a random sentence start to a sentence end.

    The excerpt is cut within a sentence only if it would otherwise be more than twice as long.
    """
    words = list(WORD_PATTERN.finditer(text))
    word_count = int(word_count)
    if len(words) <= word_count:
        return text
    sentence_bounds = [0]
    sentence_bounds += [
        index + 1 for index, word in enumerate(words) if SENTENCE_END_PATTERN.search(word[0][-8:])
    ]
    rng = _create_seeded_rng(f"{variant}{collapse_whitespace(text)}")
    start = rng.choice([bound for bound in sentence_bounds if bound <= len(words) - word_count])
    end = min(bound for bound in [*sentence_bounds, len(words)] if bound >= start + word_count)
    if end > start + 2 * word_count:
        end = start + word_count
    return text[words[start].start() : words[end - 1].end()]


def apply_random_edit(text: str, variant: float) -> str:
    """Cut an excerpt of log-uniform length, selected by the text and `variant`, as augmentation.

    Half of the excerpts lose their Markdown.
    """
    words = text.split()
    rng = _create_seeded_rng(f"{variant}:{' '.join(words)}")
    min_count, max_count = RANDOM_EXCERPT_WORD_RANGE
    max_fitting_count = max(min_count, min(max_count, MAX_RANDOM_EXCERPT_FRACTION * len(words)))
    word_count = min_count * (max_fitting_count / min_count) ** rng.random()
    excerpt = extract_excerpt(text, word_count, variant)
    return strip_markdown(excerpt) if rng.random() < 0.5 else excerpt


def _create_seeded_rng(seed_text: str) -> random.Random:
    return random.Random(seed_text.encode("utf-8", "surrogatepass"))
