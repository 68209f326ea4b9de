"""The second stage of reading: a document is read, whereas an image stays undecoded."""

from __future__ import annotations

from dataclasses import replace
from io import FileIO
from pathlib import Path
from stat import S_ISREG

from modeltell.corpus.directories import infer_sample_kind
from modeltell.corpus.documents import MAX_SMALL_FILE_BYTES, make_text_length_error, read_document
from modeltell.corpus.image_arrays import convert_array_to_image, is_multidimensional_array
from modeltell.corpus.images import is_image_file
from modeltell.corpus.limits import MAX_TEXT_CHARACTERS
from modeltell.corpus.reasoning import remove_sample_reasoning
from modeltell.corpus.sample import ImageInput, Sample, SampleKind
from modeltell.corpus.streams import translate_errors
from modeltell.errors import ModeltellError


def load_sample(sample: Sample, kind: SampleKind | None) -> Sample:
    """Read the sample's document if it has one, and set `problem` if it is not usable as `kind`.

    If `kind` is None, it is detected from the sample's content.
    """
    kind = kind or _detect_content_kind(sample.content)
    try:
        return _load_image_sample(sample) if kind == "image" else _load_text_sample(sample)
    except ModeltellError as error:
        empty_content = b"" if kind == "image" else ""
        return replace(sample, content=empty_content, problem=sample.problem or error.message)


def _detect_content_kind(content: str | ImageInput) -> SampleKind:
    """Return the kind that a file's suffix indicates, or else the kind that its content has."""
    if isinstance(content, Path) and (kind := infer_sample_kind(content)):
        return kind
    if isinstance(content, Path | bytes):
        return "image" if is_image_file(content) else "text"
    return "text" if isinstance(content, str) else "image"


def _load_image_sample(sample: Sample) -> Sample:
    if isinstance(sample.content, str):
        raise ModeltellError("a text, not an image")
    if is_multidimensional_array(sample.content):
        return replace(sample, content=convert_array_to_image(sample.content))
    return sample


def _load_text_sample(sample: Sample) -> Sample:
    if not isinstance(sample.content, str):
        sample = replace(sample, content=_read_text_file(sample.content))
    elif len(sample.content) > MAX_TEXT_CHARACTERS:
        raise make_text_length_error(MAX_TEXT_CHARACTERS)
    return remove_sample_reasoning(sample, [sample.text])


def _read_text_file(content: ImageInput) -> str:
    """Read content that is not a `str` as a document."""
    has_image_suffix = isinstance(content, Path) and infer_sample_kind(content) == "image"
    if has_image_suffix or not isinstance(content, Path | bytes):
        raise ModeltellError("an image, not a text")
    if isinstance(content, Path):
        content = _preload_small_file(content)
    return read_document(content, MAX_TEXT_CHARACTERS)


def _preload_small_file(path: Path) -> Path | bytes:
    """Return the content of a small file, and the path of a larger one."""
    with translate_errors("document"):
        status = path.stat()
        # Reading a pipe that a directory contains or a table lists could block forever.
        if not S_ISREG(status.st_mode):
            raise ModeltellError("not a regular file")
        if status.st_size > MAX_SMALL_FILE_BYTES:
            return path
        with FileIO(path) as file:
            return file.readall()
