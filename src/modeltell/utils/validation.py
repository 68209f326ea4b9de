"""Range and choice checks for the parameters of public functions."""

from collections.abc import Collection

from modeltell.errors import ModeltellError
from modeltell.messages import Parameter


def check_range(name: str, value: float, minimum: float, maximum: float | None = None) -> None:
    """Raise `ModeltellError` unless `minimum <= value <= maximum`. NaN is out of any range.

    Args:
        name: The parameter's Python keyword.
        value: The value that was passed.
        minimum: The smallest valid value.
        maximum: The largest valid value, or None if there is no upper limit.
    """
    if minimum <= value and (maximum is None or value <= maximum):
        return
    bounds = f"at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise ModeltellError((Parameter(name), f" must be {bounds}, got {value}"))


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `ModeltellError` unless `value`, passed for the keyword `name`, is in `choices`."""
    if value not in choices:
        raise ModeltellError(
            (Parameter(name), f" must be one of {', '.join(choices)}, got {value!r}")
        )


def check_open_unit_interval(name: str, value: float) -> None:
    """Raise `ModeltellError` unless `0 < value < 1`. `name` is the parameter's Python keyword."""
    if not 0 < value < 1:
        raise ModeltellError(
            (Parameter(name), f" must be greater than 0 and less than 1, got {value}")
        )
