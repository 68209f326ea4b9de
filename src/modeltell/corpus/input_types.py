"""The types of input that the public functions accept, for use in annotations.

Other libraries' types are protocols, so annotations can be evaluated without importing them.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

from modeltell.corpus.sample import Corpus, Sample

Record: TypeAlias = Mapping[str, Any]
"""A table's row as cells by column name, or a whole table as columns by name."""


class DataFrame(Protocol):
    """A pandas `DataFrame`, or a Polars `DataFrame` or `LazyFrame`."""

    @property
    def columns(self) -> Any: ...


class HuggingFaceDataset(Protocol):
    """A `datasets.Dataset` or a `datasets.IterableDataset`."""

    @property
    def features(self) -> Mapping[str, Any] | None: ...

    def __iter__(self) -> Iterator[Record]: ...


class PillowImage(Protocol):
    """A `PIL.Image.Image`."""

    def getpixel(self, xy: tuple[int, int], /) -> Any: ...


class PixelArray(Protocol):
    """A NumPy array or a CPU tensor that holds one image, or a batch of images."""

    def __array__(self) -> Any: ...


SingleCorpusInput: TypeAlias = (
    str
    | os.PathLike[str]
    | Corpus
    | DataFrame
    | HuggingFaceDataset
    | Record
    | Iterable[Record]
    | Iterable[Sample]
)
"""One corpus. A `str` is the path of a directory or a table, or a glob pattern."""

CorpusInput: TypeAlias = SingleCorpusInput | Iterable[SingleCorpusInput]
"""One corpus, or several that are merged."""

SampleInput: TypeAlias = SingleCorpusInput | Sample | bytes | PillowImage | PixelArray
"""One sample or corpus. A `str` is a text, except that it is a path for an image attributor."""

SampleInputs: TypeAlias = SampleInput | Iterable[SampleInput]
"""One input, or several whose samples are read in order."""
