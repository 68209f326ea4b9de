"""Warnings about what a reader skipped or guessed."""

import logging
from collections.abc import Sequence

from modeltell.messages import Message, MessageText
from modeltell.utils.formatting import escape_control_characters, format_count

MAX_LISTED_NAMES = 3

logger = logging.getLogger("modeltell")


def warn_skipped(
    location: object, count: int, noun: str, reason: str, names: Sequence[str] = ()
) -> None:
    """Log a warning such as `data: skipped 2 files of another kind: a.json, b.json`.

    Args:
        location: The file, directory or corpus that was read.
        count: The number of skipped items. Nothing is logged if it is zero.
        noun: The singular noun for an item.
        reason: The phrase that follows the noun.
        names: The names of skipped items, of which the first `MAX_LISTED_NAMES` are listed.
    """
    if not count:
        return
    message = f"{location}: skipped {format_count(count, noun)} {reason}"
    if names:
        message += f": {', '.join(names[:MAX_LISTED_NAMES])}"
        if count > MAX_LISTED_NAMES:
            message += ", ..."
    log_warning(message)


def log_warning(cause: MessageText, hint: MessageText = ()) -> None:
    """Log a `Message` as the record's only argument, with control characters escaped."""
    message = Message(cause, hint)
    escaped_cause, escaped_hint = (
        tuple(escape_control_characters(part) if isinstance(part, str) else part for part in parts)
        for parts in (message.cause, message.hint)
    )
    logger.warning("%s", Message(escaped_cause, escaped_hint))
