"""The check that no source or model has its name spelled in two ways."""

import unicodedata
from collections.abc import Iterable

from modeltell.errors import ModeltellError


def check_name_spellings(names: Iterable[str], noun: str = "source") -> None:
    """Raise `ModeltellError` if two of `names` differ only in case or padding.

    Padding is whitespace, invisible characters and a final period. Full-width letters count as
    another case.

    Args:
        names: The distinct names, in the order in which the message should list them.
        noun: What the names identify, such as `source` or `model`.
    """
    names_by_key: dict[str, str] = {}
    for name in names:
        key = _fold_name(name)
        if (other_name := names_by_key.setdefault(key, name)) != name:
            raise ModeltellError(
                f"the {noun} names '{other_name}' and '{name}' differ only in case or padding",
                hint=f"use one spelling, or rename one if they are different {noun}s",
            )


def _fold_name(name: str) -> str:
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).strip(" .")
