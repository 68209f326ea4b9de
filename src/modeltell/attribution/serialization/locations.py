"""The location of a .tell file, including that of the built-in attributor."""

import os
from pathlib import Path

from modeltell.errors import ModeltellError

BUILTIN_NAME = "builtin"
BUILTIN_PATH = Path(__file__).parent / "builtin.tell"


def find_tell_file(location: str | os.PathLike[str]) -> Path:
    """Return the path of an existing file. Only the `str` "builtin" names the built-in attributor.

    Raises:
        ModeltellError: If there is no such file.
    """
    path = BUILTIN_PATH if location == BUILTIN_NAME else Path(location)
    if not path.is_file():
        raise ModeltellError(
            f"{path}: no such file",
            hint=f"create one with 'modeltell fit', or use '{BUILTIN_NAME}' for texts",
        )
    return path
