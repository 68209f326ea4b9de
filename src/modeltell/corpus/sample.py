"""The data model: `Sample`, `Corpus`, and the types that represent an image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from modeltell.corpus.text_normalization import normalize_column_name
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    from PIL.Image import Image

SampleKind = Literal["text", "image"]


@dataclass(frozen=True)
class LazyTransformedImage:
    """An image with a transform that is applied each time the image is loaded.

    Attributes:
        original: The image before the transform.
        transform_name: Identifies the transform and its parameters in the content hash.
        transform: Maps the decoded original to the transformed image.
    """

    original: ImageInput
    transform_name: str
    transform: Callable[[Image], Image]


ImageInput: TypeAlias = "Path | bytes | Image | LazyTransformedImage"


@dataclass(frozen=True, slots=True)
class Sample:
    """One text or image, with its labels.

    Attributes:
        id: The identifier under which results and errors are reported.
        content: A text as a `str`, or an image as a path, the bytes of a file or a PIL image.
        source: The name of the model or author that produced the sample, if known.
        prompt: The prompt that the sample answers, or that prompt's ID, if known.
        columns: The other cells of the sample's table row, by normalized column name.
        problem: Why the sample could not be read, or None if it could.
        mask: For an edited image, an image that marks the edited pixels, if the table has one.

    Example:
        >>> sample = modeltell.Sample("q1", "Paris is the capital.", source="gpt-4o")
    """

    id: str
    content: str | ImageInput
    source: str | None = None
    prompt: str | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict)
    problem: str | None = None
    mask: ImageInput | None = None

    @property
    def kind(self) -> SampleKind:
        """`"text"` or `"image"`, for a sample that has been read."""
        return "text" if isinstance(self.content, str) else "image"

    @property
    def text(self) -> str:
        """The content of a text sample."""
        assert isinstance(self.content, str)
        return self.content

    @property
    def image(self) -> ImageInput:
        """The content of an image sample, which may not be decoded yet."""
        assert not isinstance(self.content, str)
        return self.content

    def get_column_value(self, column: str) -> str | None:
        """Return the sample's value in a column, or None if the cell is empty.

        Args:
            column: `id`, `source`, `prompt` or a key of `columns`. Case and surrounding
                whitespace are ignored.

        Raises:
            ModeltellError: If the sample has no such column.

        Example:
            >>> sample.get_column_value("language")
        """
        cells = {**self.columns, "id": self.id, "source": self.source, "prompt": self.prompt}
        key = column if column in cells else normalize_column_name(column)
        if key not in cells:
            raise ModeltellError(f"no column '{column}'", hint=f"choose from {', '.join(cells)}")
        return cells[key]


@dataclass(frozen=True)
class Corpus:
    """An immutable collection of samples of one kind. It supports `len` and iteration.

    Attributes:
        kind: `"text"` or `"image"`.
        samples: The samples in input order, including those that could not be read.
        name: The path or description that messages and reports use for the corpus.

    Example:
        >>> corpus = modeltell.read_corpus("answers.csv")
        >>> print(len(corpus), corpus.source_counts)
    """

    kind: SampleKind
    samples: tuple[Sample, ...] = field(repr=False)
    name: str = "corpus"

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @cached_property
    def source_counts(self) -> dict[str, int]:
        """The number of samples of each source, sorted by source name."""
        counts = Counter(sample.source for sample in self if sample.source is not None)
        return dict(sorted(counts.items()))

    def with_samples(self, samples: Iterable[Sample]) -> Corpus:
        """Return a corpus of `samples` with the same kind and name.

        Args:
            samples: The samples of the new corpus, which must be of this kind.

        Example:
            >>> subset = corpus.with_samples(corpus.samples[:100])
        """
        return Corpus(kind=self.kind, samples=tuple(samples), name=self.name)

    def filter_by_mask(self, mask: Iterable[object]) -> Corpus:
        """Return a corpus of the samples whose entry in `mask` is true.

        Args:
            mask: One truth value per sample.

        Raises:
            ValueError: If `mask` has another length than the corpus.

        Example:
            >>> readable = corpus.filter_by_mask(not sample.problem for sample in corpus)
        """
        return self.with_samples(
            sample for sample, is_selected in zip(self, mask, strict=True) if is_selected
        )

    def select_sources(self, sources: Iterable[str]) -> Corpus:
        """Return the samples of the given sources.

        Args:
            sources: The names of the sources to keep.

        Raises:
            ModeltellError: If one of `sources` has no sample in the corpus.

        Example:
            >>> pair = corpus.select_sources(["gpt-4o", "human"])
        """
        selected_sources = set(sources)
        if missing_sources := sorted(selected_sources - set(self.source_counts)):
            raise ModeltellError(
                f"{self.name}: no source '{missing_sources[0]}'",
                hint=f"choose from {', '.join(self.source_counts)}",
            )
        return self.filter_by_mask(sample.source in selected_sources for sample in self)
