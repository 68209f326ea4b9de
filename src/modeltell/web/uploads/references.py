"""Reads an upload as labeled references, for a fit and for the preview that precedes it."""

import logging
import os
from dataclasses import dataclass, field, replace
from functools import cached_property

from modeltell.corpus.loader import infer_majority_kind, read_corpus
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.corpus.text_normalization import normalize_text
from modeltell.errors import ModeltellError
from modeltell.messages import Message
from modeltell.web.original_images import resolve_original_paths
from modeltell.web.uploads.reading import (
    check_inside_upload,
    get_sample_path,
    merge_input_samples,
    strip_upload_directory,
    use_upload_context,
)
from modeltell.web.uploads.reference_inputs import (
    ONE_SOURCE_LAYOUT,
    ReferenceInput,
    find_reference_inputs,
)
from modeltell.web.uploads.upload import Upload

DEFAULT_CORPUS_NAME = "examples"
COLUMNS_HINT = "choose the columns (in the API, with the field 'columns')"

logger = logging.getLogger("modeltell")


class UnlabeledError(ModeltellError):
    """The files are readable, but neither a column nor their directories name several sources."""


@dataclass
class UploadedReferences:
    """How an upload was read as references.

    Attributes:
        upload: The upload, which holds the reader's warnings.
        inputs: Its top-level tables and directories, as far as they could be read.
        corpus: The references, or None if there is an `error`.
        error: Why the upload cannot be used, in the words of the web app.
        is_unlabeled: Whether that is only because the samples have no sources.
    """

    upload: Upload
    inputs: list[ReferenceInput] = field(default_factory=list)
    corpus: Corpus | None = None
    error: str | None = None
    is_unlabeled: bool = False

    @cached_property
    def samples_by_source(self) -> dict[str, list[Sample]]:
        """The readable samples of each source, which may be none, sorted by source name."""
        samples_by_source: dict[str, list[Sample]] = {}
        for sample in self.corpus or ():
            if sample.source:
                samples = samples_by_source.setdefault(sample.source, [])
                if not sample.problem:
                    samples.append(sample)
        return dict(sorted(samples_by_source.items()))

    @property
    def unreadable_samples(self) -> list[Sample]:
        return [sample for sample in self.corpus or () if sample.problem]

    def require_corpus(self) -> Corpus:
        """Return the corpus after the form's `exclude` and `rename:SOURCE` fields are applied.

        Raises:
            ModeltellError: If the upload cannot be used, or every source is excluded.
        """
        if self.corpus is None:
            raise ModeltellError(self.error or "")
        excluded_sources = set(self.upload.get_list_field("exclude"))
        new_names = {source: self.get_new_name(source) for source in self.corpus.source_counts}
        if excluded_sources >= new_names.keys():
            raise ModeltellError("every source is left out", hint="include at least one")
        return self.corpus.with_samples(
            replace(sample, source=sample.source and new_names[sample.source])
            for sample in self.corpus
            if sample.source not in excluded_sources
        )

    def get_new_name(self, source: str) -> str:
        return normalize_text(self.upload.get_field(f"rename:{source}")) or source

    def get_human_sources(self) -> list[str]:
        """Return the new names of the included sources that the field `human` lists."""
        excluded_sources = self.upload.get_list_field("exclude")
        sources = self.upload.get_list_field("human")
        return [self.get_new_name(source) for source in sources if source not in excluded_sources]


def read_uploaded_references(upload: Upload) -> UploadedReferences:
    """Read `upload`. A failure is recorded in the result, so that a preview can offer remedies."""
    references = UploadedReferences(upload)
    try:
        with use_upload_context(upload):
            if not upload.files:
                raise ModeltellError(
                    "no examples were given", hint="send one directory per source, or a table"
                )
            references.inputs = find_reference_inputs(upload)
            kind, inputs = _select_inputs_of_one_kind(_select_usable_inputs(references.inputs))
            references.corpus = _load_corpus(upload, kind, inputs)
    except ModeltellError as error:
        references.error = str(error)
        references.is_unlabeled = isinstance(error, UnlabeledError)
    return references


def _select_usable_inputs(inputs: list[ReferenceInput]) -> list[ReferenceInput]:
    """Return the inputs that have samples. Raise the error of any other that is not optional."""
    usable_inputs = [reference_input for reference_input in inputs if reference_input.samples]
    for reference_input in inputs:
        if reference_input.error is None:
            continue
        message = reference_input.error.message
        if any(parameter.name == "columns" for parameter in message.parameters):
            message = Message(message.cause, COLUMNS_HINT)
        if not (reference_input.is_optional and usable_inputs):
            raise ModeltellError(message)
        logger.warning("%s", message.add_prefix("skipped "))
    if not usable_inputs:
        raise UnlabeledError(
            "the files have no sources", hint="send one directory per source, or a table"
        )
    return usable_inputs


def _select_inputs_of_one_kind(
    inputs: list[ReferenceInput],
) -> tuple[SampleKind, list[ReferenceInput]]:
    """Skip unlabeled inputs of the other kind, such as the images beside a table of captions."""
    labeled_inputs = [reference_input for reference_input in inputs if not reference_input.layout]
    kind = infer_majority_kind(
        [
            sample
            for reference_input in labeled_inputs or inputs
            for sample in reference_input.samples
        ]
    )
    selected_inputs = []
    for reference_input in inputs:
        is_readable = any(not sample.problem for sample in reference_input.samples)
        if (
            reference_input.layout
            and is_readable
            and infer_majority_kind(reference_input.samples) != kind
        ):
            logger.warning("skipped %s: does not contain %ss", str(reference_input.path), kind)
        else:
            selected_inputs.append(reference_input)
    return kind, selected_inputs


def _load_corpus(upload: Upload, kind: SampleKind, inputs: list[ReferenceInput]) -> Corpus:
    samples_by_input = {}
    for reference_input in inputs:
        path = reference_input.path
        check_inside_upload(upload, path, reference_input.samples)
        corpus = resolve_original_paths(
            Corpus(kind, tuple(map(_mark_missing_file, reference_input.samples))),
            path if path.is_dir() else path.parent,
            allowed_directory=upload.directory,
        )
        samples_by_input[path.name] = [
            replace(sample, id=upload.strip_directory(sample.id)) for sample in corpus
        ]
    name = inputs[0].path.name if len(inputs) == 1 else DEFAULT_CORPUS_NAME
    corpus = read_corpus(Corpus(kind, tuple(merge_input_samples(samples_by_input)), name))
    _check_sources_are_intended(corpus, inputs)
    return corpus.with_samples(strip_upload_directory(sample, upload) for sample in corpus)


def _mark_missing_file(sample: Sample) -> Sample:
    path = get_sample_path(sample)
    # Path.exists raises OSError if the name is too long.
    if path is None or sample.problem or os.path.exists(path):  # noqa: PTH110
        return sample
    problem = Message("not in the upload", "add it, under the path that the table gives")
    return replace(sample, problem=problem)


def _check_sources_are_intended(corpus: Corpus, inputs: list[ReferenceInput]) -> None:
    """Reject a single source that is named after its file or directory without being asked for.

    That happens if the source column has an unusual name, or if one directory was forgotten.
    """
    if len(corpus.source_counts) > 1:
        return
    for reference_input in inputs:
        if reference_input.layout is None or reference_input.is_layout_chosen:
            continue
        if reference_input.table:
            raise UnlabeledError(
                f"{reference_input.table.path}: no column is recognized as the source",
                hint=COLUMNS_HINT,
            )
        if reference_input.layout == ONE_SOURCE_LAYOUT:
            raise UnlabeledError(
                f"{reference_input.path}: would be the only source",
                hint="add a directory for each other source, or choose the layout 'one source'",
            )
