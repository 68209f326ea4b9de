"""The exit statuses of the command line."""

from enum import IntEnum
from typing import NoReturn

from typer import Exit


class ExitStatus(IntEnum):
    SUCCESS = 0
    SOME_SAMPLES_FAILED = 1
    UNUSABLE_INPUT = 2
    REFUTED = 3
    INCONCLUSIVE = 4
    # 128 + SIGPIPE, as shells report it. With status 0, `verify` would report "consistent".
    CLOSED_PIPE = 141


def exit_command(*, has_failures: bool) -> NoReturn:
    """End a command that has completed, with status 1 if some samples or calls failed."""
    raise Exit(ExitStatus.SOME_SAMPLES_FAILED if has_failures else ExitStatus.SUCCESS)
