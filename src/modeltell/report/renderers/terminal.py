"""Rendering of a report's findings and tables in the terminal."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from modeltell.messages import format_with_flags
from modeltell.report.document import ReportDocument, ReportTable
from modeltell.utils.formatting import escape_control_characters

# Wide enough that redirected output is not wrapped.
REDIRECTED_OUTPUT_WIDTH = 10_000


def print_document(document: ReportDocument) -> None:
    """Print `document` to standard output."""
    console = Console(width=None if sys.stdout.isatty() else REDIRECTED_OUTPUT_WIDTH)
    console.print(_make_text(document.title, "bold"), _make_text(document.summary), sep="\n")
    for block in document.blocks:
        console.print()
        if isinstance(block, ReportTable):
            console.print(_make_text(block.title, "bold"), _build_rich_table(block))
            if block.note:
                console.print(_make_text(block.note, "dim"))
        else:
            console.print(_make_text(format_with_flags(block)))


def _build_rich_table(table: ReportTable) -> Table:
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column_name in enumerate(table.columns):
        rich_table.add_column(
            _make_text(column_name), justify="left" if index == 0 else "right", overflow="fold"
        )
    for row in table.rows:
        rich_table.add_row(*(_make_text(str(cell)) for cell in row))
    return rich_table


def _make_text(text: str, style: str = "") -> Text:
    """Wrap `text` so that neither Rich markup nor control characters in it are interpreted."""
    return Text(escape_control_characters(text), style)
