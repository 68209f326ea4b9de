"""Tests for the conversion of attributions to Parquet rows, without a cluster."""

import pytest

from modeltell.attribution.results import Attribution
from modeltell.cluster.parquet_output import build_attribution_table
from modeltell.messages import Message, Parameter


@pytest.mark.ray
def test_build_attribution_table_spells_parameters_as_flags() -> None:
    reason = Message(
        "no column of texts", hint=("name it with ", Parameter("columns", "NAME", key="text"))
    )
    attributions = [
        Attribution(id="table.csv", verdict="error", reason=reason),
        Attribution(id="text.txt", verdict="match", source="first"),
    ]

    table = build_attribution_table(attributions, ["first", "second"])

    assert table["reason"].to_pylist() == [
        "no column of texts; name it with --column text=NAME",
        None,
    ]
