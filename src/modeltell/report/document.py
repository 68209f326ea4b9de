"""The content of a report, independent of the format that it is rendered in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from modeltell.report.cells import Cell, PercentInterval

ATTRIBUTION_DISCLAIMER = "An attribution is evidence, not proof."

if TYPE_CHECKING:
    from modeltell.studies.bootstrap import Estimate

Row: TypeAlias = Sequence[Cell]


@dataclass(frozen=True)
class ReportTable:
    """A table whose first column labels the rows.

    Attributes:
        title: The heading, which is also the table's key in `Report.tables()`.
        columns: The column names. The first may be empty.
        rows: The cells. `str(cell)` is the text to show.
        note: How to interpret the values.
        is_terminal_only: Whether the table is a chart drawn with characters, which HTML pages and
            data frames omit.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    is_terminal_only: bool = False


# A string is a paragraph.
Block: TypeAlias = ReportTable | str


@dataclass(frozen=True)
class ReportDocument:
    """The text and the tables of a report.

    Attributes:
        title: What was analyzed.
        findings: The result, one sentence per item. The first is the heading of the HTML page.
        blocks: The tables and paragraphs, in order.
    """

    title: str
    findings: Sequence[str]
    blocks: Sequence[Block]

    @property
    def summary(self) -> str:
        """The findings as one paragraph."""
        return " ".join(self.findings)


def format_interval(estimate: Estimate | None) -> str:
    """Format a proportion and its confidence interval as `52.5% (50.1-55.0)`, and None as `-`."""
    return str(PercentInterval.from_estimate(estimate))
