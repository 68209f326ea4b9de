"""Terminal output. Results go to stdout and messages to stderr, with control characters escaped."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from modeltell.messages import format_with_flags
from modeltell.utils.formatting import (
    escape_control_characters,
    format_count,
    format_truncated_list,
)

if TYPE_CHECKING:
    from modeltell.report.document import ReportDocument
    from modeltell.studies.base import Report

# The most skipped samples, or reasons for skipping, that are listed.
MAX_LISTED_SKIP_COUNT = 3


def print_stdout(line: str) -> None:
    print(escape_control_characters(line))


def print_stderr(message: str, prefix: str = "") -> None:
    """Print `prefix` and `message`. If that is a `Message`, its parameters are spelled as flags."""
    print(escape_control_characters(prefix + format_with_flags(message)), file=sys.stderr)


def print_skipped_samples(reasons_by_id: Mapping[str, str]) -> None:
    """Print a line for each of a few samples, or one line that groups many samples by reason."""
    if len(reasons_by_id) <= MAX_LISTED_SKIP_COUNT:
        for sample_id, reason in reasons_by_id.items():
            print_stderr(reason, prefix=f"left out {sample_id}: ")
        return
    ids_by_reason = defaultdict(list)
    for sample_id, reason in reasons_by_id.items():
        ids_by_reason[format_with_flags(reason)].append(sample_id)
    groups = sorted(ids_by_reason.items(), key=lambda item: -len(item[1]))
    clauses = [
        f"{format_count(len(ids), 'sample')} ({format_truncated_list(ids)}): {reason}"
        for reason, ids in groups[:MAX_LISTED_SKIP_COUNT]
    ]
    if other_count := sum(len(ids) for _, ids in groups[MAX_LISTED_SKIP_COUNT:]):
        clauses.append(f"{other_count:,} more for other reasons")
    print_stderr("; ".join(clauses), prefix="left out ")


def output_report(
    report: Report, document: ReportDocument, json_path: Path | None, html_path: Path | None
) -> None:
    """Write the JSON and HTML files that were requested, and then print `document`."""
    from modeltell.report.renderers.terminal import print_document

    write_report_files(report, json_path, html_path, document)
    print_document(document)


def write_report_files(
    report: Report,
    json_path: Path | None,
    html_path: Path | None,
    document: ReportDocument | None = None,
) -> None:
    """Write the JSON and HTML files that were requested. `document` is built if it is None."""
    from modeltell.report.renderers.html import write_html
    from modeltell.report.renderers.json import write_json

    if json_path:
        write_json(report, json_path)
    if html_path:
        write_html(report, html_path, document, sys.argv[1:])
