"""Rule-based keyword extraction for English, by splitting a text at stop words and punctuation."""

import re
from functools import cache

from modeltell.transforms.texts import strip_markdown

# A word with inner hyphens and apostrophes, any other visible character, or a line break.
TOKEN_PATTERN = re.compile(r"[^\s!-/:-@\[-`{-~‘-‟–—…•。、，]+(?:[-'’]\w+)*|\S|\n")
MAX_PHRASE_WORD_COUNT = 3
# These are stop words in scikit-learn's list, but carry content in an image caption.
STOP_WORD_EXCEPTIONS = """
    above back behind below bottom empty fire front full side thick thin top under
    two three four five six eight nine ten eleven twelve
"""
CAPTION_STOP_WORDS = """
    image picture photo photograph scene shows showing shown depicts depicting depicted
    features featuring captures capturing appears appear appearing suggests suggesting visible
    overall likely possibly slightly includes contains creates creating does it's there's here's
"""


def extract_keywords(text: str, max_phrase_count: float) -> str:
    """Return the first `max_phrase_count` distinct key phrases, lowercased and comma-separated.

    A key phrase is a run of at most `MAX_PHRASE_WORD_COUNT` consecutive content words.
    """
    normalized_text = strip_markdown(text).lower().replace("’", "'")
    phrases: list[list[str]] = [[]]
    for token in TOKEN_PATTERN.findall(normalized_text):
        is_content_word = token[0].isalnum() and token not in _load_stop_words()
        if not is_content_word or len(phrases[-1]) == MAX_PHRASE_WORD_COUNT:
            phrases.append([])
        if is_content_word:
            phrases[-1].append(token)
    distinct_phrases = list(dict.fromkeys(" ".join(words) for words in phrases if words))
    return ", ".join(distinct_phrases[: int(max_phrase_count)])


@cache
def _load_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    general_stop_words = ENGLISH_STOP_WORDS - set(STOP_WORD_EXCEPTIONS.split())
    return frozenset(general_stop_words | set(CAPTION_STOP_WORDS.split()))
