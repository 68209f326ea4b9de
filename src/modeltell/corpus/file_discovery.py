"""Recursive discovery of the files in a directory or glob pattern."""

import os
from collections.abc import Callable, Iterable, Iterator
from glob import has_magic, iglob
from itertools import chain, takewhile
from pathlib import Path

from modeltell.corpus.streams import is_hidden
from modeltell.corpus.tables.row_parser import GENERATED_CORPUS_FILENAME
from modeltell.errors import ModeltellError

DirectoryErrorHandler = Callable[[Path, OSError], None]


def find_files(location: Path, on_error: DirectoryErrorHandler) -> tuple[Path, Iterator[str]]:
    """Find the files that are not hidden in a directory, or that match a glob pattern.

    Symbolic links are followed. A directory that `generate` wrote contributes only its table.

    Args:
        location: The directory or pattern.
        on_error: Called during iteration with each directory that cannot be listed.

    Returns:
        The root, which is the directory or the part of the pattern before its first wildcard, and
        a lazy iterator over the files' paths in arbitrary order. They are strings, for speed.

    Raises:
        ModeltellError: If nothing matches the pattern.
    """
    root, start_paths = (location, [location]) if location.is_dir() else _expand_glob(location)
    return root, chain.from_iterable(_walk_tree(path, set(), on_error) for path in start_paths)


def get_child_prefix(directory: Path) -> str:
    """Return the start of the paths in a directory: `a/` for `a`, and nothing for `.`."""
    return str(directory / "x").removesuffix("x")


def _expand_glob(pattern: Path) -> tuple[Path, Iterable[Path]]:
    """Return the root of a pattern, and the matches that have no hidden component below it."""
    root = Path(*takewhile(lambda part: not has_magic(part), pattern.parts))
    matches = map(Path, iglob(str(pattern), recursive=True))  # noqa: PTH207
    first_match = next(matches, None)
    if first_match is None:
        raise ModeltellError(f"{pattern}: no such file or directory, and no file matches it")
    return root, (
        path
        for path in chain([first_match], matches)
        if not any(map(is_hidden, path.relative_to(root).parts))
    )


def _walk_tree(path: Path, ancestors: set[Path], on_error: DirectoryErrorHandler) -> Iterator[str]:
    """Yield the files at or below `path`, skipping links that lead back to `ancestors`."""
    if not os.path.isdir(path):  # noqa: PTH112, because Path.is_dir raises if access is denied.
        yield str(path)
        return
    if os.path.lexists(path / GENERATED_CORPUS_FILENAME):
        yield str(path / GENERATED_CORPUS_FILENAME)
        return
    resolved_path = path.resolve()
    if resolved_path in ancestors:
        return
    ancestors = ancestors | {resolved_path}
    prefix = get_child_prefix(path)
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_file(follow_symlinks=False):  # This needs no system call.
                    yield prefix + entry.name
                else:
                    yield from _walk_tree(path / entry.name, ancestors, on_error)
    except OSError as error:
        on_error(path, error)
