"""The files and form fields that a client has sent."""

import os
import re
import shutil
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from modeltell.errors import ModeltellError
from modeltell.web.error_messages import format_for_web
from modeltell.web.uploads.temporary_directory import create_upload_directory

MAX_PATH_DEPTH = 16
MAX_SHOWN_FILE_NAME_LENGTH = 100  # Error messages truncate longer names.
RESERVED_CHARACTER_PATTERN = re.compile(
    r'[\x00-\x1f<>:"|?*]' if os.name == "nt" else r"[\x00-\x1f]"
)
TRUE_FORM_VALUES = ("true", "on", "1", "yes")


class Upload:
    """A private temporary directory of uploaded files, and the form fields that came with them.

    The files are deleted by `delete_files`, on garbage collection, or when the process ends.

    Attributes:
        directory: The temporary directory that contains the files.
        files: The paths of the files, in the order of the request.
        fields: The values of the other form fields, by name.
        warnings: The warnings about data that was skipped when the files were read.
        references: The files of the form field `references`, which are kept apart from the
            samples that are compared with them. It shares `fields`.
    """

    def __init__(self) -> None:
        self.directory = create_upload_directory()
        self.files: list[Path] = []
        self.fields: dict[str, list[str]] = {}
        self.warnings: list[str] = []
        self.references: Upload | None = None
        self._duplicate_counts: Counter[Path] = Counter()
        self._finalizer = weakref.finalize(self, shutil.rmtree, self.directory, ignore_errors=True)

    def delete_files(self) -> None:
        self._finalizer()
        if self.references:
            self.references.delete_files()

    def get_or_create_references(self) -> "Upload":
        if self.references is None:
            self.references = Upload()
            self.references.fields = self.fields
        return self.references

    def get_field(self, name: str) -> str:
        """Return the first value of a form field, stripped, or "" if the field is absent."""
        return self.fields.get(name, [""])[0].strip()

    def get_boolean_field(self, name: str) -> bool:
        return self.get_field(name).lower() in TRUE_FORM_VALUES

    def get_list_field(self, name: str) -> list[str]:
        """Return the non-blank values of a repeatable form field, stripped."""
        return [value.strip() for value in self.fields.get(name, []) if value.strip()]

    def get_file_name(self, path: Path) -> str:
        """Return the relative name under which the file at `path` was uploaded."""
        return path.relative_to(self.directory).as_posix()

    def strip_directory(self, text: str) -> str:
        """Remove the temporary directory from the paths in `text`, leaving the uploaded names."""
        directory = str(self.directory)
        return text.replace(f"{directory}{os.sep}", "").replace(directory, "upload")

    def format_message(self, message: str) -> str:
        """Format a library message for the web app, with the files under their uploaded names."""
        return self.strip_directory(format_for_web(message))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Apply `format_message` to any `ModeltellError` that the block raises."""
        try:
            yield
        except ModeltellError as error:
            raise type(error)(self.format_message(error.message)) from error

    def create_file(self, file_name: str) -> IO[bytes]:
        """Open a new file for the client's `file_name`, preserving its subdirectories.

        The file is always inside `directory`. A duplicate name gets a suffix, as in "a (2).png".
        """
        return self._add_file(file_name, Path.touch).open("wb")

    def link_files(self, other: "Upload") -> None:
        """Add the files of `other` as hard links, so that each upload can delete its own."""
        for path in other.files:
            self._add_file(other.get_file_name(path), partial(os.link, path))

    def remove_files(self, paths: Iterable[Path]) -> None:
        """Delete some of `files`. Their directories remain, but are not linked by `link_files`."""
        removed_paths = set(paths)
        self.files = [path for path in self.files if path not in removed_paths]
        for path in removed_paths:
            path.unlink(missing_ok=True)

    def _add_file(self, file_name: str, create_path: Callable[[Path], None]) -> Path:
        components = [
            RESERVED_CHARACTER_PATTERN.sub("_", component)
            for component in re.split(r"[/\\]", file_name)
            if component.strip(". ")  # This drops ".." and the root of an absolute path.
        ]
        requested_path = self.directory.joinpath(*(components[-MAX_PATH_DEPTH:] or ["file"]))
        path = requested_path
        try:
            requested_path.parent.mkdir(parents=True, exist_ok=True)
            while path.exists():
                self._duplicate_counts[requested_path] += 1
                copy_number = self._duplicate_counts[requested_path] + 1
                path = requested_path.with_stem(f"{requested_path.stem} ({copy_number})")
            create_path(path)
        except OSError as error:
            raise ModeltellError(
                f"{file_name[:MAX_SHOWN_FILE_NAME_LENGTH]}: cannot be stored ({error.strerror})"
            ) from error
        self.files.append(path)
        return path
