"""The base exception, and the check for optional dependencies."""

from importlib.util import find_spec
from typing import Self

from modeltell.messages import Message, MessageText, Parameter


class ModeltellError(ValueError):
    """Unusable input or usage. `str(error)` is one line that names the cause and the fix.

    Args:
        cause: What is wrong: a string, or a tuple of strings and `Parameter` objects.
        hint: How to fix it, in the same form.

    Attributes:
        message: The cause and the hint, from which a front end spells the parameters its own way.

    Example:
        >>> try:
        ...     modeltell.fit("answers.csv", error_rate=2)
        ... except modeltell.ModeltellError as error:
        ...     print(error.parameter, error.hint)
    """

    def __init__(self, cause: MessageText, *, hint: MessageText = ()) -> None:
        self.message = Message(cause, hint)
        super().__init__(self.message)

    def __str__(self) -> str:
        return self.message

    @property
    def parameter(self) -> str | None:
        """The keyword of the first parameter that the message refers to, if any."""
        return next((parameter.name for parameter in self.message.parameters), None)

    @property
    def hint(self) -> str | None:
        """How to fix the error, if that is known."""
        return Message(self.message.hint) or None

    def add_prefix(self, prefix: str) -> Self:
        """Return an error of the same type with `prefix`, such as a path, before its cause."""
        return type(self)(self.message.add_prefix(prefix))


def require_extra(extra: str, module: str, feature: str | Parameter) -> None:
    """Raise `ModeltellError` unless `module`, which `extra` installs for `feature`, is present."""
    if find_spec(module) is None:
        raise ModeltellError(
            (feature, f" needs the '{extra}' extra"),
            hint=f'run pip install ".[{extra}]" in modeltell\'s source directory',
        )
