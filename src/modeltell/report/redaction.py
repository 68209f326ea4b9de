"""Redaction of local paths and secrets from HTML reports, which are meant to be shared."""

import re
import shlex
from collections.abc import Sequence
from os.path import isdir
from pathlib import Path

from modeltell.providers.secrets import SECRET_PLACEHOLDER, redact_secrets

PATH_ROOT_PATTERN = re.compile(r"(?<![\w.~/\\…>-])(?:/|[A-Za-z]:[\\/])(?=[^\s/])")
PATH_SEPARATOR_PATTERN = re.compile(r"[\\/]")
SECRET_KEYWORDS = r"(?:key|token|secret|password|authorization)"
SECRET_OPTION_PATTERN = re.compile(rf"--?[\w-]*{SECRET_KEYWORDS}", re.IGNORECASE)
INLINE_SECRET_PATTERN = re.compile(
    rf"""(?:{SECRET_KEYWORDS}["']?\s*[=:]\s*["']?(?:bearer\s+|basic\s+)?"""  # key=SECRET
    rf"|-[\w-]*{SECRET_KEYWORDS}\s+"  # --token SECRET
    r"|bearer\s+"  # Bearer SECRET
    r"|://(?=[^\s/]*@))"  # https://SECRET@host
    r"""(?P<secret>[^\s"'&@]+)""",
    re.IGNORECASE,
)
SHELL_SAFE_PATTERN = re.compile(r"[\w…@%+=:,./-]+")


def redact_paths(text: str) -> str:
    """Shorten each absolute path in `text`, such as `/srv/data/a.csv` to `…/data/a.csv`.

    Only directories that exist are removed. The last one is retained, unless it is a top-level
    directory or a user's home directory.
    """
    if not PATH_ROOT_PATTERN.search(text):
        return text
    home = Path.home()
    if home.name:
        text = re.sub(rf"(?<![\w./]){re.escape(str(home))}(?![\w.\\/-])", "~", text)
    fragments = []
    offset = 0
    for root in PATH_ROOT_PATTERN.finditer(text):
        if root.start() < offset:
            continue
        directory_ends = _find_directory_ends(text, root)
        if not directory_ends:
            continue
        last_directory = Path(text[root.start() : directory_ends[-1]])
        is_private = len(directory_ends) == 1 or last_directory.parent == home.parent
        fragments += [text[offset : root.start()], "…/"]
        offset = directory_ends[-1] if is_private else directory_ends[-2]
    return "".join([*fragments, text[offset:]])


def format_redacted_command(arguments: Sequence[str]) -> str:
    """Format `modeltell` and its `arguments` as a shell command, without paths and secrets."""
    tokens = ["modeltell"]
    for previous_argument, argument in zip(["", *arguments], arguments, strict=False):
        if SECRET_OPTION_PATTERN.fullmatch(previous_argument):
            argument = SECRET_PLACEHOLDER
        argument = INLINE_SECRET_PATTERN.sub(_mask_secret, argument)
        argument = redact_paths(redact_secrets(argument))
        tokens.append(argument if SHELL_SAFE_PATTERN.fullmatch(argument) else shlex.quote(argument))
    return " ".join(tokens)


def _find_directory_ends(text: str, root: re.Match[str]) -> list[int]:
    """Return the offset after each existing directory of the path that starts at `root`."""
    offsets = []
    for separator in PATH_SEPARATOR_PATTERN.finditer(text, root.end()):
        # Unlike `Path.is_dir`, `isdir` never raises, whatever the string.
        if not isdir(text[root.start() : separator.start()]):  # noqa: PTH112
            break
        offsets.append(separator.end())
    return offsets


def _mask_secret(match: re.Match[str]) -> str:
    return match[0].removesuffix(match["secret"]) + SECRET_PLACEHOLDER
