"""Streaming output of attributions as a terminal table, JSON Lines or CSV."""

import csv
import sys
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TextIO

import orjson

from modeltell.attribution.results import Attribution
from modeltell.messages import format_with_flags
from modeltell.report.attributions.regions import format_region_lines
from modeltell.report.attributions.statements import (
    StatementLabel,
    build_statement,
    describe_attribution,
    describe_segment,
    format_declarations,
    lowercase_initial,
)
from modeltell.report.escape import escape_for_spreadsheet
from modeltell.utils.formatting import escape_control_characters

ANSI_COLORS_BY_LABEL: dict[StatementLabel, int] = {
    "mixed": 35,
    "match": 32,
    "family": 32,
    "model": 32,
    "human": 32,
    "declared": 34,
    "unsure": 33,
    "unknown": 36,
    "error": 31,
}
MIN_LABEL_WIDTH = len("unknown")
# The table is streamed, so only the first rows determine the widths of its columns.
LOOKAHEAD_ROW_COUNT = 50
CSV_COLUMNS = (
    "id",
    "verdict",
    "statement",
    "source",
    "family",
    "authorship",
    "false_positive_rate",
    "segments",
    "candidates",
    "reason",
    "reason_code",
    "declared",
    "disagreement",
    "any_model",
    "samples",
)
CSV_LIST_SEPARATOR = " | "


def write_jsonl(records: Iterable[object], file: TextIO | None = None) -> None:
    """Write each record as one line of JSON to `file`, which defaults to standard output."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_PASSTHROUGH_SUBCLASS
    file = file or sys.stdout
    file.flush()
    for record in records:
        file.buffer.write(orjson.dumps(record, default=_serialize_message, option=options))


def write_csv(attributions: Iterable[Attribution], sources: Sequence[str], file: TextIO) -> None:
    """Write `CSV_COLUMNS` and a probability column for each of `sources` to `file`."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*CSV_COLUMNS, *(escape_for_spreadsheet(f"p({source})") for source in sources)])
    for attribution in attributions:
        cells = (_get_csv_cell(attribution, column) for column in CSV_COLUMNS)
        probabilities = attribution.probabilities
        writer.writerow(
            [
                *(
                    escape_for_spreadsheet(cell) if isinstance(cell, str) else cell
                    for cell in cells
                ),
                *(probabilities[source] if probabilities else None for source in sources),
            ]
        )


def print_attribution_table(
    attributions: Iterable[Attribution],
    extra_lines: Iterable[Iterable[str]] = (),
    file: TextIO | None = None,
) -> None:
    """Print a row for each attribution, with its details indented below it.

    Args:
        attributions: The attributions, which are printed as they arrive.
        extra_lines: Additional detail lines for each attribution, in the same order.
        file: Where to print. It defaults to standard output.
    """
    file = file or sys.stdout
    attribution_iterator, extra_line_iterator = iter(attributions), iter(extra_lines)
    lookahead = list(islice(attribution_iterator, LOOKAHEAD_ROW_COUNT))
    id_width = max((len(escape_control_characters(row.id)) for row in lookahead), default=0)
    label_width = max([MIN_LABEL_WIDTH, *(len(build_statement(row).label) for row in lookahead)])
    use_color = file.isatty()
    for attribution in chain(lookahead, attribution_iterator):
        sample_id = escape_control_characters(attribution.id)
        label = build_statement(attribution).label
        label_cell = label.ljust(label_width)
        if use_color:
            label_cell = f"\x1b[{ANSI_COLORS_BY_LABEL[label]}m{label_cell}\x1b[0m"
        summary = escape_control_characters(describe_attribution(attribution))
        print(f"{sample_id:{id_width}}  {label_cell}  {summary}", file=file)

        detail_lines = [
            *(format_region_lines(attribution.region) if attribution.region else ()),
            *format_declarations(attribution),
            attribution.disagreement,
            *next(extra_line_iterator, ()),
        ]
        for line in filter(None, detail_lines):
            print(f"    {escape_control_characters(line)}", file=file)


def _get_csv_cell(attribution: Attribution, column: str) -> object:
    if column == "statement":
        return build_statement(attribution).headline
    if column == "segments":
        return CSV_LIST_SEPARATOR.join(
            f"{segment.start}-{segment.end}: {lowercase_initial(describe_segment(segment))}"
            for segment in attribution.segments
        )
    value = getattr(attribution, column)
    if isinstance(value, tuple):
        return CSV_LIST_SEPARATOR.join(map(str, value))
    return format_with_flags(value) if isinstance(value, str) else value


def _serialize_message(value: object) -> str:
    """Convert a `str` subclass for orjson, spelling the parameters of a `Message` as flags."""
    if isinstance(value, str):
        return str(format_with_flags(value))
    raise TypeError(f"cannot serialize a value of type {type(value).__name__} as JSON")
