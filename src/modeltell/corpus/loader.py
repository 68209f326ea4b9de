"""The entry points through which every command and the Python API read samples.

Reading has two stages, `input_expansion` and `sample_loading`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modeltell.corpus.directories import get_default_source, infer_sample_kind
from modeltell.corpus.input_expansion import (
    expand_input,
    find_samples,
    get_input_name,
    split_inputs,
)
from modeltell.corpus.input_types import CorpusInput, SampleInputs
from modeltell.corpus.path_warning import PathAsTextDetector
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.corpus.sample_ids import TableIdRegistry
from modeltell.corpus.sample_loading import load_sample
from modeltell.corpus.skip_warnings import log_warning
from modeltell.corpus.source_names import check_name_spellings
from modeltell.corpus.streams import prefix_errors
from modeltell.corpus.tables.column_roles import ReadOptions, validate_column_overrides
from modeltell.corpus.text_encoding import iterate_with_encoding, resolve_encoding, use_encoding
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

ColumnOverrides = Mapping[str, str] | None

SOURCE_COLUMN_PARAMETER = Parameter("columns", "NAME", key="source")


def read_corpus(
    data: CorpusInput,
    kind: SampleKind | None = None,
    labelled: bool = True,
    columns: ColumnOverrides = None,
    encoding: str | None = None,
) -> Corpus:
    """Load a corpus into memory, or merge several.

    A sample that cannot be read stays in the corpus, with the cause in its `problem`. Images are
    not decoded, so a corrupt image is detected only when it is used. Counts of skipped files and
    rows go to the logger `modeltell`.

    Args:
        data: The path of a directory or table, a glob pattern, a pandas or Polars data frame, a
            Hugging Face dataset, a list of records or samples, a `Corpus`, or a list of these. In
            a list, a directory or table that labels no sample is one source, named after it.
        kind: `"text"` or `"image"`. By default, it is inferred from the data.
        labelled: Whether every readable sample must have a source.
        columns: A table's column names by role, such as `{"text": "reply", "source": "system"}`.
            An empty name leaves the role unassigned. Other roles are inferred from the header.
        encoding: The encoding of text files and tables, such as `"cp1252"`. The default is UTF-8.

    Returns:
        The corpus, with its samples in the order of the inputs, and of their rows or file paths.

    Raises:
        ModeltellError: If an input has no readable sample, if a column is missing or ambiguous,
            or if texts and images are merged. If `labelled` is true, also if a sample has no
            source, or if two sources' names differ only in case.

    Example:
        >>> corpus = modeltell.read_corpus(["answers.csv", "new-model/"], encoding="cp1252")
        >>> corpus.source_counts
    """
    options = ReadOptions(
        kind=kind, requires_source=labelled, column_overrides=validate_column_overrides(columns)
    )
    items = list(split_inputs(data))
    if not items:
        raise ModeltellError("no samples were given")
    with use_encoding(encoding):
        if all(isinstance(item, Sample) for item in items):
            corpora = [_load_corpus(items, kind, name="samples")]
        else:
            corpora = [
                _read_one_corpus(item, options, input_number, is_only_input=len(items) == 1)
                for input_number, item in enumerate(items, start=1)
            ]
    corpus = _merge_corpora(corpora)
    if labelled:
        for part in corpora:
            _check_has_sources(part)
        with prefix_errors(corpus.name):
            check_name_spellings(corpus.source_counts)
    return corpus


def read_samples(
    inputs: SampleInputs,
    kind: SampleKind | None,
    columns: ColumnOverrides = None,
    is_streaming: bool = False,
    on_sample_count: Callable[[int], None] = lambda _: None,
    encoding: str | None = None,
    warns_about_paths: bool = False,
) -> Iterator[Sample]:
    """Lazily read the samples of one or several inputs. They need no source.

    Args:
        inputs: One input or an iterable of inputs. A `Path` is a file, directory, table or glob
            pattern. A `str` is a path if `kind` is `"image"`, and a text otherwise. Whatever
            `read_corpus` accepts is an input too, and so are a PIL image, an array of pixels and
            the bytes of a file.
        kind: The kind of samples to read, or None for both. `Sample.kind` then tells them apart.
        columns: A table's column names by role.
        is_streaming: Whether to read tables in chunks, in constant memory and without a size
            limit. Set it only if the caller does not retain the samples.
        on_sample_count: Called with the approximate number of samples in each table or directory,
            before the first of them is yielded.
        encoding: The encoding of text files and tables. The default is the current one.
        warns_about_paths: Whether to warn if a `str` that is read as a text is an existing path.

    Raises:
        ModeltellError: During iteration, if the only input is unusable. An unusable input among
            several is yielded as a sample with a `problem`.
    """
    options = ReadOptions(
        kind=kind,
        requires_source=False,
        column_overrides=validate_column_overrides(columns),
        allows_mixed_kinds=kind is None,
        is_streaming=is_streaming,
        on_sample_count=on_sample_count,
        id_registry=TableIdRegistry(),
    )
    found_samples = find_samples(
        inputs, options, PathAsTextDetector() if warns_about_paths else None
    )
    samples = (load_sample(sample, kind) for sample in found_samples)
    return iterate_with_encoding(samples, resolve_encoding(encoding))


def _read_one_corpus(
    item: Any, options: ReadOptions, input_number: int, is_only_input: bool
) -> Corpus:
    if isinstance(item, str | os.PathLike):
        item = Path(item)
    samples = list(expand_input(item, options, input_number, is_only_input))
    kind = item.kind if isinstance(item, Corpus) else options.kind
    corpus = _load_corpus(samples, kind, get_input_name(item))
    if isinstance(item, Path) and options.requires_source and not is_only_input:
        return _assign_default_source(corpus, item)
    return corpus


def _load_corpus(samples: Sequence[Sample], kind: SampleKind | None, name: str) -> Corpus:
    kind = kind or infer_majority_kind(samples)
    corpus = Corpus(kind, tuple(load_sample(sample, kind) for sample in samples), name)
    _check_has_readable_sample(corpus)
    return corpus


def _assign_default_source(corpus: Corpus, path: Path) -> Corpus:
    """Make a directory or table one source if it has no labels other than the names of splits."""
    source = get_default_source(path)
    if not source or any(
        sample.source not in (None, sample.columns.get("split")) for sample in corpus
    ):
        return corpus
    if not path.is_dir():
        log_warning(
            f"{corpus.name}: has no source column, so all of its samples are labeled '{source}'",
            hint=("if it has one, name it with ", SOURCE_COLUMN_PARAMETER),
        )
    return corpus.with_samples(
        sample if sample.problem else replace(sample, source=source) for sample in corpus
    )


def _merge_corpora(corpora: Sequence[Corpus]) -> Corpus:
    first_corpus = corpora[0]
    for corpus in corpora:
        if corpus.kind != first_corpus.kind:
            raise ModeltellError(
                f"{corpus.name}: contains {corpus.kind}s, "
                f"but {first_corpus.name} contains {first_corpus.kind}s",
                hint="give only texts or only images",
            )
    samples = tuple(sample for corpus in corpora for sample in corpus)
    return Corpus(first_corpus.kind, samples, " + ".join(corpus.name for corpus in corpora))


def infer_majority_kind(samples: Sequence[Sample]) -> SampleKind:
    """Return `text` if more than half of the readable samples are texts, and `image` otherwise."""
    contents = [sample.content for sample in samples if not sample.problem]
    text_count = sum(
        isinstance(content, str)
        or (isinstance(content, Path) and infer_sample_kind(content) == "text")
        for content in contents
    )
    return "text" if 2 * text_count > len(contents) else "image"


def _check_has_readable_sample(corpus: Corpus) -> None:
    """Raise the first sample's problem as a `ModeltellError` if no sample is readable."""
    if not corpus.samples:
        raise ModeltellError(f"{corpus.name}: contains no samples")
    first_sample = corpus.samples[0]
    if first_sample.problem and all(sample.problem for sample in corpus):
        error = ModeltellError(first_sample.problem)
        has_location = first_sample.problem.startswith((first_sample.id, corpus.name))
        raise error if has_location else error.add_prefix(f"{first_sample.id}: ")


def _check_has_sources(corpus: Corpus) -> None:
    for sample in corpus:
        if sample.source is None and not sample.problem:
            raise ModeltellError(
                f"{corpus.name}: sample {sample.id} has no source",
                hint=(
                    "fill a 'source' column, name another with ",
                    SOURCE_COLUMN_PARAMETER,
                    ", or use one subdirectory per source",
                ),
            )
