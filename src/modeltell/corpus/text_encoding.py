"""The character encoding of input files, and their decoding.

The encoding is a context variable, so it applies to every reader that a command or study calls.
"""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import IO, TextIO, TypeVar

from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

ItemT = TypeVar("ItemT")

DEFAULT_ENCODING = "UTF-8"
NULL_CHECK_CHARACTERS = 100
NULL_RUN_PATTERN = re.compile("\0+")

_current_encoding = ContextVar("encoding", default=DEFAULT_ENCODING)


@contextmanager
def use_encoding(encoding: str | None) -> Iterator[None]:
    """Decode the text files and tables that this thread reads within a `with` block.

    Args:
        encoding: The name of a Python codec, such as `cp1252` or `utf-16`. None retains the
            current encoding, which is UTF-8 outside any block.

    Raises:
        ModeltellError: If `encoding` is not the name of a text encoding.

    Example:
        >>> with modeltell.use_encoding("cp1252"):
        ...     report = modeltell.rank("votes.csv")
    """
    token = _current_encoding.set(resolve_encoding(encoding))
    try:
        yield
    finally:
        _current_encoding.reset(token)


def iterate_with_encoding(items: Iterator[ItemT], encoding: str) -> Iterator[ItemT]:
    """Advance a lazy reader with `encoding` in effect, in whichever thread consumes it."""
    context = copy_context()
    context.run(_current_encoding.set, encoding)
    while (item := context.run(next, items, None)) is not None:
        yield item


def resolve_encoding(encoding: str | None = None) -> str:
    """Return `encoding` after validating it, or the current encoding if it is None or empty."""
    if not encoding:
        return _current_encoding.get()
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
        codecs.lookup(encoding)  # `TextIOWrapper` also accepts the pseudo-encoding "locale".
    except (LookupError, ValueError) as error:
        raise ModeltellError(
            (Parameter("encoding", encoding), " is not a text encoding"),
            hint="give a name such as utf-8, cp1252 or utf-16",
        ) from error
    return encoding


def open_text_stream(stream: IO[bytes]) -> TextIO:
    """Decode a seekable binary stream, dropping a byte-order mark and preserving line endings."""
    text_stream = io.TextIOWrapper(stream, _get_codec_name(), newline="")
    check_no_null_characters(text_stream.read(NULL_CHECK_CHARACTERS))
    text_stream.seek(0)
    return text_stream


def decode_bytes(content: bytes, errors: str = "strict") -> str:
    """Decode bytes in memory, dropping a byte-order mark."""
    return content.decode(_get_codec_name(), errors)


def check_no_null_characters(text: str) -> None:
    """Reject a binary or UTF-16 file that is also valid in the current encoding."""
    # Fixed-width exports leave null characters at the end of a text, but not all through it.
    if len(NULL_RUN_PATTERN.findall(text, 0, NULL_CHECK_CHARACTERS)) > 1 or text.startswith("\0"):
        raise make_decoding_error()


def make_decoding_error() -> ModeltellError:
    """Return the error for a file that is not valid text in the current encoding."""
    return ModeltellError(
        f"not {_current_encoding.get()} text",
        hint=(
            "save it as UTF-8, or name its encoding, as in ",
            Parameter("encoding", "cp1252"),
            " or ",
            Parameter("encoding", "utf-16"),
        ),
    )


def _get_codec_name() -> str:
    codec_name = codecs.lookup(_current_encoding.get()).name
    return "utf-8-sig" if codec_name == "utf-8" else codec_name
