"""String formatting for messages and reports."""

import re
from collections.abc import Sequence

# C0 and C1 controls, line and paragraph separators, bidirectional controls and lone surrogates.
CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
MAX_LISTED_ITEM_COUNT = 5


def escape_control_characters(text: str) -> str:
    """Backslash-escape the characters that could move the cursor, or restyle or reorder a line."""
    return CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def truncate_text(text: str, max_length: int) -> str:
    """Collapse whitespace, and truncate to `max_length` characters including the ellipsis."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage with one decimal, and None as a hyphen."""
    return "-" if fraction is None else f"{fraction:.1%}"


def format_truncated_list(names: Sequence[str], max_count: int = MAX_LISTED_ITEM_COUNT) -> str:
    """Join the first `max_count` names, and append "..." if there are more."""
    listed_names = ", ".join(names[:max_count])
    return f"{listed_names}, ..." if len(names) > max_count else listed_names


def format_probability(probability: float) -> str:
    """Format a probability as a whole percentage, without ever showing 0% or 100%."""
    if probability > 0.99:
        return ">99%"
    if probability < 0.01:
        return "<1%"
    return f"{probability:.0%}"
