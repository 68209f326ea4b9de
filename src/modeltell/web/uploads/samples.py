"""Reads the texts and files of an upload as samples to attribute."""

from collections.abc import Sequence
from pathlib import Path

from modeltell.corpus.input_expansion import find_samples
from modeltell.corpus.loader import read_samples
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.errors import ModeltellError
from modeltell.web.uploads.reading import (
    check_inside_upload,
    get_sample_path,
    is_table_file,
    make_read_options,
    merge_input_samples,
    strip_upload_directory,
    use_upload_context,
)
from modeltell.web.uploads.upload import Upload


def check_accepts_texts(kind: SampleKind | None) -> None:
    """Reject texts for an image attributor, which would read each as a path on the server."""
    if kind == "image":
        raise ModeltellError("this attributor is for images, not texts", hint="upload image files")


def read_uploaded_samples(
    upload: Upload, kind: SampleKind | None, texts: Sequence[str] = ()
) -> list[Sample]:
    """Return the samples of `texts` and then of the files. If `kind` is None, both are accepted.

    A file to which an uploaded table refers is returned once, as a row of that table.
    """
    if texts:
        check_accepts_texts(kind)
    elif not upload.files:
        raise ModeltellError("no samples were given", hint="send files, or fields named 'texts'")
    with use_upload_context(upload):
        samples_by_input = {"": list(read_samples(texts, kind))}
        for path, samples in _find_file_samples(upload, kind, has_texts=bool(texts)).items():
            samples_by_input[upload.get_file_name(path)] = [
                strip_upload_directory(sample, upload) for sample in read_samples(samples, kind)
            ]
    return merge_input_samples(samples_by_input)


def _find_file_samples(
    upload: Upload, kind: SampleKind | None, has_texts: bool
) -> dict[Path, list[Sample]]:
    """Return the samples of each uploaded file that no table lists, without loading them."""
    is_only_input = len(upload.files) == 1 and not has_texts
    samples_by_path = {}
    listed_paths = set()
    for path in upload.files:
        input_name = upload.get_file_name(path).partition("/")[0]
        options = make_read_options(upload, kind, requires_source=False, input_name=input_name)
        # The reader treats an input as one of several if the iterable has no length.
        samples = list(find_samples([path] if is_only_input else iter([path]), options))
        check_inside_upload(upload, path, samples)
        if is_table_file(path):
            listed_paths |= set(map(get_sample_path, samples))
        samples_by_path[path] = samples
    return {
        path: samples
        for path, samples in samples_by_path.items()
        if path not in listed_paths or is_table_file(path)
    }
