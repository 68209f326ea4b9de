"""Loading of an audit's inputs: samples, or only their labels if embeddings are precomputed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from modeltell.array_types import FloatArray
from modeltell.corpus.loader import ColumnOverrides, read_corpus
from modeltell.corpus.sample import Corpus, Sample
from modeltell.corpus.tables.loader import read_table_as_dataframe
from modeltell.studies.arena.audit.embeddings import EmbeddingsInput, load_embeddings

LABEL_COLUMNS = {"id", "source", "prompt"}


@dataclass(frozen=True)
class AuditInputs:
    """The data that the user supplied.

    Attributes:
        corpus: The labeled samples.
        test_corpus: The separate test samples, if any.
        embeddings: The precomputed embeddings of `samples`, if any.
        has_content: Whether the samples have texts or images. Otherwise they have only labels, and
            the corpora hold empty texts as placeholders.
    """

    corpus: Corpus
    test_corpus: Corpus | None
    embeddings: FloatArray | None
    has_content: bool

    @property
    def samples(self) -> list[Sample]:
        """The samples of `corpus`, followed by those of `test_corpus`."""
        return [*self.corpus, *(self.test_corpus or ())]

    def select_sources(self, sources: Sequence[str]) -> "AuditInputs":
        """Return only the samples of `sources`, all of which must be in `corpus`."""
        corpus = self.corpus.select_sources(sources)
        is_selected = np.array([sample.source in sources for sample in self.samples])
        test_corpus = self.test_corpus
        if test_corpus is not None:
            test_corpus = test_corpus.filter_by_mask(is_selected[len(self.corpus) :])
        return AuditInputs(
            corpus=corpus,
            test_corpus=test_corpus,
            embeddings=None if self.embeddings is None else self.embeddings[is_selected],
            has_content=self.has_content,
        )


def load_audit_inputs(
    data: Any, test_data: Any, vectors: EmbeddingsInput | None, columns: ColumnOverrides
) -> AuditInputs:
    """Read the arguments `corpus`, `test` and `vectors` of `audit`."""
    label_corpus = None if vectors is None else _read_label_table(data)
    has_content = label_corpus is None
    corpus = label_corpus or read_corpus(data, columns=columns)

    if test_data is None:
        test_corpus = None
    elif has_content:
        test_corpus = read_corpus(test_data, corpus.kind, columns=columns)
    else:
        test_corpus = _read_label_table(test_data) or read_corpus(test_data, columns=columns)

    embeddings = None
    if vectors is not None:
        sample_ids = [sample.id for sample in (*corpus, *(test_corpus or ()))]
        embeddings = load_embeddings(vectors, sample_ids)
    return AuditInputs(
        corpus=corpus, test_corpus=test_corpus, embeddings=embeddings, has_content=has_content
    )


def _read_label_table(data: Any) -> Corpus | None:
    """Read a table with a source column and only `LABEL_COLUMNS`. Return None for other data."""
    name = "data frame"
    if isinstance(data, str | os.PathLike) and Path(data).is_file():
        name, data = str(data), read_table_as_dataframe(Path(data))
    columns = set(getattr(data, "columns", ()))
    if "source" not in columns or not columns <= LABEL_COLUMNS:
        return None
    table = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data.to_dict("list"))
    samples = tuple(
        Sample(
            id=row.get("id") or str(row_number),
            content="",
            source=row["source"] or None,
            prompt=row.get("prompt") or None,
        )
        for row_number, row in enumerate(table.cast(pl.String).iter_rows(named=True), start=1)
    )
    return read_corpus(Corpus("text", samples, name))
