"""Validation of generation settings, such as `temperature` and `size`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from modeltell.errors import ModeltellError
from modeltell.providers.secrets import SECRET_NAME_PATTERN

IMAGE_SIZE_PATTERN = re.compile(r"[1-9]\d*x[1-9]\d*|auto")
# The accepted types of each setting. Error messages name the first.
SETTING_TYPES: dict[str, tuple[type, ...]] = {
    "system": (str,),
    "temperature": (float, int),
    "top_p": (float, int),
    "max_tokens": (int,),
    "size": (str,),
    "steps": (int,),
    "guidance": (float, int),
}
TYPE_DESCRIPTIONS = {
    str: "a string",
    float: "a number",
    int: "an integer",
    bool: "true or false",
    list: "an array",
    dict: "a table",
}
# Every other numeric key has a minimum of 0.
MINIMUM_BY_KEY = {"max_tokens": 1, "steps": 1, "concurrency": 1, "timeout": 1}
RESERVED_SETTING_NAMES = {"model", "messages", "prompt", "image", "n", "seed", "stream"}


def validate_settings(settings: Mapping[str, Any], location: str) -> dict[str, Any]:
    """Return a copy of `settings` after checking that they are safe to send and store.

    Args:
        settings: Values by name. Names that are not in `SETTING_TYPES` take any JSON value.
        location: Where the settings come from, as the prefix of error messages.

    Raises:
        ModeltellError: If a name is reserved or denotes a secret, or a value is invalid.
    """
    for key, value in settings.items():
        if SECRET_NAME_PATTERN.search(key):
            raise ModeltellError(
                f"{location}: '{key}' would be stored", hint="keep keys in the environment"
            )
        if key in RESERVED_SETTING_NAMES:
            raise ModeltellError(
                f"{location}: '{key}' is set by modeltell itself", hint="remove it"
            )
        if key in SETTING_TYPES:
            check_setting_value(key, value, SETTING_TYPES[key], location)
    if not IMAGE_SIZE_PATTERN.fullmatch(settings.get("size", "auto")):
        raise ModeltellError(f"{location}: 'size' must be WIDTHxHEIGHT, such as 1024x1024")
    try:
        json.dumps(dict(settings), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ModeltellError(f"{location}: settings must be JSON values ({error})") from error
    return dict(settings)


def check_setting_value(key: str, value: object, types: tuple[type, ...], location: str) -> None:
    """Check that the exact type of `value` is in `types`, and that a number is in range."""
    if type(value) not in types:
        # The message omits the value, which could be a misplaced API key.
        raise ModeltellError(f"{location}: '{key}' must be {TYPE_DESCRIPTIONS[types[0]]}")
    minimum = MINIMUM_BY_KEY.get(key, 0)
    if isinstance(value, int | float) and not value >= minimum:  # This also rejects NaN.
        raise ModeltellError(f"{location}: '{key}' must be at least {minimum}, got {value}")
