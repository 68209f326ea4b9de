"""The warning about a path that was passed as a `str`, and is therefore read as a text."""

import inspect
import os
import warnings

from modeltell.corpus.tables.column_roles import ReadOptions

MAX_PATH_LENGTH = 1_000


class PathAsTextDetector:
    """An `InputExpander` that handles no input, but warns about the first text that is a path."""

    def __init__(self) -> None:
        self.has_warned = False

    def __call__(self, item: object, options: ReadOptions, is_only_input: bool) -> None:
        if self.has_warned or options.kind == "image" or not _is_existing_path(item):
            return
        self.has_warned = True
        warnings.warn(
            f"{item!r} names an existing file or directory, but a str is read as a text; "
            f"to read its content, pass pathlib.Path({item!r})",
            stacklevel=_find_caller_stack_level(),
        )


def _is_existing_path(item: object) -> bool:
    if not isinstance(item, str) or len(item) > MAX_PATH_LENGTH or "\n" in item:
        return False
    # A text such as "." or "/" names a directory by accident.
    return bool(item.strip("./\\ ")) and os.path.exists(item)  # noqa: PTH110, as Path may raise.


def _find_caller_stack_level() -> int:
    """Return the `stacklevel` of the code that called modeltell, from the calling function."""
    caller_level = 1
    frame, level = inspect.currentframe(), 0
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == "modeltell":
            caller_level = level + 1
        frame, level = frame.f_back, level + 1
    return caller_level
