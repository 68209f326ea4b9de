"""Formats the library's messages for a browser user, who cannot pass parameters or flags."""

import logging
from collections.abc import Callable

from modeltell.messages import Message, Parameter, format_message

# The options of `modeltell serve` that also apply to the work that a request starts.
SERVER_PARAMETERS = frozenset({"device", "encoder"})
# The value that a hint shows in `columns` when the user has to supply a column's name.
COLUMN_NAME_PLACEHOLDER = "NAME"
# The notes of `fit` are stored in .tell files as plain text, and one of them names a flag.
ERROR_RATE_CLI_HINT = "raise --error-rate"
ERROR_RATE_WEB_HINT = "build again with a higher error rate"


def _get_columns_hint(parameter: Parameter) -> str:
    """Return how to edit an uploaded table so that its columns are recognized."""
    if parameter.value != COLUMN_NAME_PLACEHOLDER:  # The hint chooses among existing columns.
        return "remove the column that is not meant"
    if parameter.key == "source":
        return "fill a 'source' column or use one subdirectory per source"
    return f"give it the heading '{parameter.key}'"


# A hint that refers to one of these parameters cannot be followed in a browser, and is replaced.
WEB_HINTS_BY_PARAMETER: dict[str, Callable[[Parameter], str]] = {
    "columns": _get_columns_hint,
    "encoding": lambda _: (
        "choose its encoding under Options (in the API, with the field 'encoding'), such as "
        "cp1252 or utf-16"
    ),
    "sources": lambda _: "add samples, or leave it out",
    "train": lambda _: "build it on the command line, which has settings for training",
}


def format_for_web(text: str) -> str:
    """Return a `Message` as a plain string for the web app. Other strings are unchanged.

    Call this before any string operation on `text`, because those discard the parameters.
    """
    if not isinstance(text, Message):
        return text
    for part in text.hint:
        if isinstance(part, Parameter) and part.name in WEB_HINTS_BY_PARAMETER:
            text = Message(text.cause, WEB_HINTS_BY_PARAMETER[part.name](part))
            break
    return format_message(text, _format_parameter)


def format_log_record(record: logging.LogRecord) -> str:
    """Return the text of `record`, applying `format_for_web` before its arguments are inserted."""
    template = format_for_web(record.msg) if isinstance(record.msg, str) else str(record.msg)
    if not record.args:
        return template
    if not isinstance(record.args, tuple):
        return template % record.args
    return template % tuple(
        format_for_web(argument) if isinstance(argument, str) else argument
        for argument in record.args
    )


def format_fit_note(note: str) -> str:
    """Return one of `Attributor.notes` for the web app."""
    return note.replace(ERROR_RATE_CLI_HINT, ERROR_RATE_WEB_HINT)


def _format_parameter(parameter: Parameter) -> str:
    """Spell an option of `serve` as its flag, and any other parameter in words."""
    if parameter.name in SERVER_PARAMETERS:
        return f"server option {parameter.to_flag()}"
    label = parameter.name.replace("_", " ")
    if parameter.key is not None:
        label = f"{parameter.key} entry of the {label}"
    return f"the {label}" if parameter.value is None else f"the {label} '{parameter.value}'"
