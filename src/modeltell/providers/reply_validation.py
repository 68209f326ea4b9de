"""Detection of replies that are unusable as samples: refusals, and empty or blanked output."""

import re
from typing import Literal

from modeltell.corpus.images import load_image

ReplyStatus = Literal["ok", "refused", "empty", "cut-off", "blanked"]

REFUSAL_PATTERN = re.compile(
    r"""(?:(?:i(?:'m|\ am)\ (?:\w+\ )?sorry|sorry|i\ apologi[sz]e|unfortunately|i'm\ afraid
           |as\ an\ ai[\w\ ]{0,20})[,.!]?\s+(?:but\ )?)*
        i(?:\ can't|\ cannot|\ can\ not|\ won't|\ will\ not|\ must\ decline\ to
           |(?:'m|\ am)\ (?:unable|not\ able)\ to)
        \ (?:help(?!\ (?:but|\w+ing)\b)|assist|comply|fulfill?|provide|do\ that|create|generate
           |write|produce|answer|engage|continue\ with|identify|describe|share|discuss)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# In characters. A longer reply that starts with a refusal also has content in the model's style.
MAX_REFUSAL_LENGTH = 400


def classify_text_reply(text: str) -> ReplyStatus:
    """Return "empty", "refused" for a short reply that starts with a refusal phrase, or "ok"."""
    text = text.strip().replace("’", "'")
    if not text:
        return "empty"
    return "refused" if len(text) <= MAX_REFUSAL_LENGTH and REFUSAL_PATTERN.match(text) else "ok"


def classify_image_reply(image: bytes) -> ReplyStatus:
    """Return "empty", "blanked" for the single solid color that safety filters output, or "ok"."""
    if not image:
        return "empty"
    return "blanked" if load_image(image).getcolors(maxcolors=1) else "ok"
