"""The .tell files that the web app has saved. A file's stem is the attributor's name."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import count
from pathlib import Path

from starlette.exceptions import HTTPException

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.serialization.container import read_container
from modeltell.attribution.serialization.tell_file import CORRUPT_FILE_ERRORS
from modeltell.corpus.directories import SPLIT_DIRECTORY_NAMES
from modeltell.corpus.sample import Corpus
from modeltell.corpus.streams import strip_compression_suffix
from modeltell.errors import ModeltellError

TELL_SUFFIX = ".tell"
MAX_NAME_LENGTH = 60  # At four bytes per character, this fits a file name of 255 bytes.
MAX_NAMED_SOURCE_COUNT = 2
SUMMARY_CACHE_SIZE = 1000
# The characters that some file system rejects in a name.
RESERVED_CHARACTERS_PATTERN = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]+')
GENERIC_CORPUS_NAMES = {"corpus", "data", "examples", "metadata", "references"}


@dataclass(frozen=True)
class SavedAttributor:
    """The summary of a .tell file.

    Attributes:
        path: The file.
        modified_time: When it was written.
        kind: "text" or "image", or None if this version cannot read the file.
        references: The number of references per source.
    """

    path: Path
    modified_time: datetime
    kind: str | None
    references: dict[str, int]


@dataclass(frozen=True)
class AttributorStore:
    """The .tell files in `directory`. No operation replaces an existing file."""

    directory: Path

    def list_attributors(self) -> list[SavedAttributor]:
        """Return the saved attributors, newest first."""
        summaries = [
            _read_summary(path, path.stat().st_mtime)
            for path in self.directory.glob(f"*{TELL_SUFFIX}")
            if path.is_file()
        ]
        return sorted(summaries, key=lambda summary: summary.modified_time, reverse=True)

    def find_file(self, file_name: str) -> Path:
        """Look up `file_name`, which is never used as a path. Raise status 404 if it is absent."""
        for path in self.directory.glob(f"*{TELL_SUFFIX}"):
            if path.name == file_name:
                return path
        raise HTTPException(404, "no attributor of that name is saved on the server")

    def save_attributor(self, attributor: Attributor, name: str) -> Path:
        """Save under `name`, with a suffix such as " (2)" if that is in use."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        paths = (
            self._get_path(name, suffix="" if number == 1 else f" ({number})")
            for number in count(1)
        )
        path = next(path for path in paths if not path.exists())
        attributor.save(path)
        return path

    def rename_file(self, path: Path, name: str) -> Path:
        """Rename a saved attributor, and return its new path.

        Raises:
            ModeltellError: If `name` is blank, or another attributor has it.
        """
        if not name.strip():
            raise ModeltellError("the name must not be empty")
        new_path = self._get_path(name)
        if new_path.exists() and not new_path.samefile(path):
            raise ModeltellError(
                f"another attributor is named '{new_path.stem}'", hint="choose another name"
            )
        return path.rename(new_path)

    def _get_path(self, name: str, suffix: str = "") -> Path:
        stem = RESERVED_CHARACTERS_PATTERN.sub("-", name)[:MAX_NAME_LENGTH].strip(". ")
        return self.directory / f"{stem or 'attributor'}{suffix}{TELL_SUFFIX}"


def suggest_attributor_name(corpus: Corpus) -> str:
    """Return the corpus's name, or its shortest source names if that is as generic as "train"."""
    name = strip_compression_suffix(Path(corpus.name)).name
    name = re.sub(r"\.[A-Za-z]+$", "", name)  # A table's suffix, but not the ".5" of "gpt-3.5".
    if name.lower() not in GENERIC_CORPUS_NAMES | SPLIT_DIRECTORY_NAMES:
        return name
    sources = sorted(corpus.source_counts, key=len)
    name = ", ".join(sources[:MAX_NAMED_SOURCE_COUNT])
    other_count = len(sources) - MAX_NAMED_SOURCE_COUNT
    return f"{name} and {other_count} more" if other_count > 0 else name


@lru_cache(SUMMARY_CACHE_SIZE)
def _read_summary(path: Path, modified_timestamp: float) -> SavedAttributor:
    modified_time = datetime.fromtimestamp(modified_timestamp)
    try:
        settings = json.loads(read_container(path)[0])
        references = {source: int(count) for source, count in settings["references"].items()}
        return SavedAttributor(path, modified_time, str(settings["kind"]), references)
    except (*CORRUPT_FILE_ERRORS, AttributeError, OSError):
        return SavedAttributor(path, modified_time, None, {})
