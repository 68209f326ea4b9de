"""Export of per-sample scores, for filtering or rebalancing a dataset."""

from dataclasses import fields
from pathlib import Path

import polars as pl

from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.report.escape import escape_for_spreadsheet
from modeltell.studies.explain.results import SampleScores
from modeltell.utils.files import atomic_write


def write_sample_scores(scores: SampleScores, path: Path) -> None:
    """Write `scores` as Parquet or JSON Lines if `path` has that suffix, and otherwise as CSV."""
    suffix = path.suffix.lower()
    escape_text = escape_surrogates if suffix in (".parquet", ".jsonl") else escape_for_spreadsheet
    columns = {
        field.name: [
            escape_text(value) if isinstance(value, str) else value
            for value in getattr(scores, field.name)
        ]
        for field in fields(scores)
    }
    table = pl.DataFrame(columns)
    with atomic_write(path) as file:
        if suffix == ".parquet":
            table.write_parquet(file)
        elif suffix == ".jsonl":
            file.write(table.write_ndjson().encode())
        else:
            file.write(table.write_csv().encode())
