"""User-facing messages that refer to parameters without fixing how they are spelled.

The library calls an option `error_rate`, the command line calls it `--error-rate`, and the web app
may not offer it at all. A `Message` keeps each `Parameter` apart from the text around it, so that
each front end can spell it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

# The flags that are not the keyword with hyphens in place of underscores.
FLAGS_BY_KEYWORD = {
    "address": "--ray",
    "columns": "--column",
    "defences": "--defence",
    "maps": "--map",
    "methods": "--method",
    "models": "--model",
    "models_file": "--models",
    "n": "-n",
    "settings": "--set",
    "sources": "--source",
    "text_encoders": "--text-encoder",
}


@dataclass(frozen=True)
class Parameter:
    """A reference to a parameter of the public API.

    Attributes:
        name: The Python keyword, such as `error_rate`.
        value: An actual or example value to show with the name.
        key: The entry of a mapping parameter, such as `source` in `columns`.
    """

    name: str
    value: object = None
    key: str | None = None

    def to_keyword(self) -> str:
        """Spell it as in Python: `folds`, `folds=3` or `columns={'source': 'NAME'}`."""
        if self.value is None:
            return self.name if self.key is None else f"{self.name}[{self.key!r}]"
        argument = self.value if self.key is None else {self.key: self.value}
        return f"{self.name}={argument!r}"

    def to_flag(self) -> str:
        """Spell it as on the command line: `--folds`, `--folds 3` or `--column source=NAME`."""
        flag = FLAGS_BY_KEYWORD.get(self.name, f"--{self.name.replace('_', '-')}")
        argument = "=".join(str(part) for part in (self.key, self.value) if part is not None)
        return f"{flag} {argument}" if argument else flag


MessageParts = tuple[str | Parameter, ...]
MessageText = str | MessageParts
ParameterFormatter = Callable[[Parameter], str]


class Message(str):
    """The string `cause; hint`, with parameters spelled as Python keywords.

    It can be stored wherever a string can. String operations return a plain `str` and so lose the
    parameters: in place of an f-string, use `add_prefix`, or make it a part of another `Message`.

    Attributes:
        cause: What is wrong.
        hint: How to fix it, in the imperative. It may be empty.
    """

    cause: MessageParts
    hint: MessageParts

    def __new__(cls, cause: MessageText, hint: MessageText = ()) -> Self:
        if isinstance(cause, Message):
            hint = hint or cause.hint
            cause = cause.cause
        cause, hint = _to_parts(cause), _to_parts(hint)
        message = super().__new__(cls, _format_parts(cause, hint, Parameter.to_keyword))
        message.cause, message.hint = cause, hint
        return message

    def __reduce__(self) -> tuple[type[Self], tuple[MessageParts, MessageParts]]:
        return type(self), (self.cause, self.hint)

    @property
    def parameters(self) -> list[Parameter]:
        """The parameters that the cause and the hint refer to, in order."""
        return [part for part in (*self.cause, *self.hint) if isinstance(part, Parameter)]

    def add_prefix(self, prefix: str) -> "Message":
        """Return the message with `prefix`, such as a file's name, before its cause."""
        return Message((prefix, *self.cause), self.hint)


def format_message(text: str, format_parameter: ParameterFormatter) -> str:
    """Spell the parameters of a `Message` with `format_parameter`. Other strings are unchanged."""
    if isinstance(text, Message):
        return _format_parts(text.cause, text.hint, format_parameter)
    return text


def format_with_flags(text: str) -> str:
    """Spell the parameters of a `Message` as command-line flags."""
    return format_message(text, Parameter.to_flag)


def _to_parts(text: MessageText) -> MessageParts:
    """Return the nonempty parts of `text`. A nested `Message` is replaced by its own parts."""
    parts: list[str | Parameter] = []
    for part in (text,) if isinstance(text, str) else text:
        parts += _join_parts(part.cause, part.hint) if isinstance(part, Message) else [part]
    return tuple(filter(None, parts))


def _join_parts(cause: MessageParts, hint: MessageParts) -> MessageParts:
    return (*cause, "; ", *hint) if hint else cause


def _format_parts(
    cause: MessageParts, hint: MessageParts, format_parameter: ParameterFormatter
) -> str:
    parts = _join_parts(cause, hint)
    return "".join(part if isinstance(part, str) else format_parameter(part) for part in parts)
