"""Redaction of API keys and other secrets from stored text and error messages."""

import os
import re
from collections.abc import Iterable

from modeltell.messages import Message, MessageParts

SECRET_NAME_PATTERN = re.compile(
    r"(^|[_-]|api)(key|token|secret|password|authorization)$", re.IGNORECASE
)
SECRET_PLACEHOLDER = "[key]"
# Shorter values are placeholders, such as "ollama".
MIN_SECRET_LENGTH = 8
# From this length on, an API key is redacted from replies even if it consists of words.
MIN_API_KEY_LENGTH = 12
API_KEY_NAME_SUFFIXES = ("API_KEY", "TOKEN")
# Values that a model could write by itself: a few words and a short number, as in "postgres",
# "not-needed" or "password123", or only a number.
ORDINARY_TEXT_PATTERN = re.compile(
    r"(?=.{,19}$)(?:[A-Z]?[a-z]+|[A-Z]+)(?:[ _-](?:[A-Z]?[a-z]+|[A-Z]+))*\d{,4}!?|\d{,10}"
)


def redact_secrets(text: str, key_env: str | None = None) -> str:
    """Replace the environment's secrets, which servers and programs may echo, with "[key]".

    Args:
        text: The text to redact.
        key_env: A variable to redact besides those whose names match `SECRET_NAME_PATTERN`.
    """
    return _replace_secrets(text, _find_secrets(key_env).values())


def redact_reply(text: str, key_env: str | None = None) -> str:
    """Redact a model's reply as `redact_secrets` does, but retain values that are ordinary text.

    Replacing the word "postgres" would corrupt a sample, and would reveal that it is a password.
    """
    secrets = []
    for name, value in _find_secrets(key_env).items():
        is_api_key = name == key_env or name.upper().endswith(API_KEY_NAME_SUFFIXES)
        is_long_api_key = is_api_key and len(value) >= MIN_API_KEY_LENGTH
        if is_long_api_key or not ORDINARY_TEXT_PATTERN.fullmatch(value):
            secrets.append(value)
    return _replace_secrets(text, secrets)


def redact_message(message: Message, key_env: str | None = None) -> Message:
    """Return `message` as one line without secrets.

    It retains its parameters, unless a secret lay in a parameter or across several parts.
    """

    def redact_text(text: str) -> str:
        return re.sub(r"\s+", " ", redact_secrets(text, key_env))

    def redact_parts(parts: MessageParts) -> MessageParts:
        return tuple(redact_text(part) if isinstance(part, str) else part for part in parts)

    line = redact_text(message).strip()
    structured = Message(redact_parts(message.cause), redact_parts(message.hint))
    return structured if structured == line else Message(line)


def _find_secrets(key_env: str | None) -> dict[str, str]:
    """Return the values of the environment's secret variables, by name."""
    values = {
        name: os.environ[name].strip()
        for name in os.environ
        if name == key_env or SECRET_NAME_PATTERN.search(name)
    }
    return {name: value for name, value in values.items() if len(value) >= MIN_SECRET_LENGTH}


def _replace_secrets(text: str, secrets: Iterable[str]) -> str:
    # The longest come first, because one secret can contain another.
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, SECRET_PLACEHOLDER)
    return text
