"""Tests of the output formats of attributions."""

import sys

import pytest

from modeltell import Attribution
from modeltell.messages import Message, Parameter
from modeltell.report.attributions.html_cards import render_attribution_card
from modeltell.report.attributions.writers import print_attribution_table, write_csv, write_jsonl

WRITERS = {
    "table": lambda attribution: print_attribution_table([attribution]),
    "jsonl": lambda attribution: write_jsonl([{"errors": [attribution.to_dict()]}]),
    "csv": lambda attribution: write_csv([attribution], ["alpha"], sys.stdout),
    "html": lambda attribution: print(render_attribution_card(None, attribution)),
}


@pytest.mark.parametrize("output_format", WRITERS)
def test_writer_spells_parameters_in_reason_as_flags(output_format, capsys):
    reason = Message("no text column", hint=("pass ", Parameter("columns", "NAME", key="text")))

    WRITERS[output_format](Attribution("one", "error", reason=reason))

    assert "text column; pass --column text=NAME" in capsys.readouterr().out
