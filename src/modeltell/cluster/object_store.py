"""Paths in Amazon S3 and Google Cloud Storage, accessed through PyArrow's file systems.

Credentials come from the standard environment variables and configuration files of each provider.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from shutil import copyfileobj
from typing import Any
from urllib.parse import urlencode

from modeltell.cluster.aws_config import read_profile_endpoint_url
from modeltell.corpus.limits import MAX_SAMPLE_BYTES
from modeltell.corpus.streams import READ_CHUNK_BYTES, is_hidden, make_size_limit_error
from modeltell.errors import ModeltellError

# The second slash is optional, because `Path` collapses repeated slashes.
OBJECT_URI_PATTERN = re.compile(
    r"(?P<scheme>s3|gs)://?(?P<bucket>[\w.-]+)(?:/(?P<key>.*))?", re.DOTALL
)
MAX_CONNECTION_COUNT = 8
DOWNLOAD_CHUNK_BYTES = 16 * READ_CHUNK_BYTES


class ObjectNotFoundError(ModeltellError):
    """The requested object does not exist."""


@dataclass(frozen=True)
class ObjectStorePath:
    """The path of an object or of a prefix. Its I/O methods raise `ModeltellError` on failure.

    Attributes:
        scheme: "s3" or "gs".
        bucket: The bucket's name.
        key: The path within the bucket, without leading or trailing slashes.
    """

    scheme: str
    bucket: str
    key: str

    @classmethod
    def from_uri(cls, uri: object) -> ObjectStorePath | None:
        """Parse an s3:// or gs:// string or `Path`. Any other value gives None."""
        if isinstance(uri, PurePath):
            uri = uri.as_posix()  # On Windows, `str` would separate with backslashes.
        match = OBJECT_URI_PATTERN.fullmatch(uri) if isinstance(uri, str) else None
        if match is None:
            return None
        key = (match["key"] or "").strip("/")
        return cls(scheme=match["scheme"], bucket=match["bucket"], key=key)

    def __str__(self) -> str:
        return f"{self.scheme}://{self._filesystem_path}"

    def __truediv__(self, relative_path: str) -> ObjectStorePath:
        """Join and normalize a path. Components named ".." cannot leave the bucket."""
        key = posixpath.normpath(posixpath.join("/", self.key, relative_path))
        return ObjectStorePath(scheme=self.scheme, bucket=self.bucket, key=key.strip("/"))

    @property
    def parent(self) -> ObjectStorePath:
        """The prefix that contains this path."""
        return self / ".."

    def is_object(self) -> bool:
        """Check whether an object exists at exactly this path."""
        with self._access_filesystem() as filesystem:
            return bool(filesystem.get_file_info(self._filesystem_path).is_file)

    def iter_objects(self) -> Iterator[ObjectStorePath]:
        """Yield the non-hidden objects under this prefix by name, listing one level at a time."""
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._filesystem_path, allow_not_found=True)
        with self._access_filesystem() as filesystem:
            entries = sorted(
                (entry.base_name, entry.is_file) for entry in filesystem.get_file_info(selector)
            )
        for name, is_object in entries:
            if not name or is_hidden(name):
                continue
            if is_object:
                yield self / name
            else:
                yield from (self / name).iter_objects()

    def read_bytes(self) -> bytes:
        """Read an object of at most `MAX_SAMPLE_BYTES`."""
        with (
            self._access_filesystem() as filesystem,
            filesystem.open_input_file(self._filesystem_path) as file,
        ):
            if file.size() > MAX_SAMPLE_BYTES:
                raise make_size_limit_error(MAX_SAMPLE_BYTES)
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        """Create or replace the object."""
        with (
            self._access_filesystem() as filesystem,
            filesystem.open_output_stream(self._filesystem_path, compression=None) as stream,
        ):
            stream.write(content)

    def download_to(self, directory: Path) -> Path:
        """Download the object to `directory/BUCKET/KEY`, and return that path."""
        normalized_path = self / "."  # A key that contains ".." must not escape `directory`.
        local_path = directory / normalized_path._filesystem_path
        if ".." in local_path.relative_to(directory).parts:  # Windows also splits at backslashes.
            raise ModeltellError(f"{self}: the key is not usable as a local path")
        with (
            self._access_filesystem() as filesystem,
            filesystem.open_input_stream(self._filesystem_path, compression=None) as stream,
        ):
            local_path.parent.mkdir(parents=True, exist_ok=True)
            with local_path.open("wb") as local_file:
                copyfileobj(stream, local_file, DOWNLOAD_CHUNK_BYTES)
        return local_path

    @property
    def _filesystem_path(self) -> str:
        return f"{self.bucket}/{self.key}".rstrip("/")

    @contextmanager
    def _access_filesystem(self) -> Iterator[Any]:
        """Yield the bucket's file system, and translate I/O errors to `ModeltellError`."""
        from pyarrow import ArrowException

        try:
            yield _get_filesystem(self.scheme, self.bucket)
        except FileNotFoundError as error:
            raise ObjectNotFoundError(f"{self}: no such object") from error
        except (OSError, ArrowException) as error:
            single_line_cause = " ".join(str(error).split())
            raise ModeltellError(f"{self}: {single_line_cause}") from error


def build_bucket_uri(scheme: str, bucket: str) -> str:
    """Return the URI from which PyArrow creates a bucket's file system."""
    endpoint_url = read_profile_endpoint_url() if scheme == "s3" else None
    query = f"?{urlencode({'endpoint_override': endpoint_url})}" if endpoint_url else ""
    return f"{scheme}://{bucket}{query}"


@cache
def _get_filesystem(scheme: str, bucket: str) -> Any:
    from pyarrow.fs import FileSystem

    filesystem, _ = FileSystem.from_uri(build_bucket_uri(scheme, bucket))
    return filesystem
