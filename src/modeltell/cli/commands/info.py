"""The `info` command."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from modeltell.cli.console import print_stdout
from modeltell.cli.options import JsonOutputOption, TellFileArgument
from modeltell.utils.formatting import format_count

if TYPE_CHECKING:
    from modeltell.attribution.serialization.summary import TellFileSummary


def run_info(tell_file: TellFileArgument, json_path: JsonOutputOption = None) -> None:
    """Show an attributor's sources, reference counts, families, notes and format."""
    from modeltell.attribution.serialization.locations import find_tell_file
    from modeltell.attribution.serialization.summary import read_summary
    from modeltell.report.renderers.json import write_json

    summary = read_summary(find_tell_file(tell_file))
    if json_path:
        write_json(summary, json_path)
    sections = [
        list(_format_properties(summary)),
        _format_source_table(summary),
        list(summary.notes),
    ]
    print_stdout(tell_file)
    for lines in filter(None, sections):
        for line in ("", *lines):
            print_stdout(line)


def _format_properties(summary: TellFileSummary) -> Iterator[str]:
    reference_count = format_count(sum(summary.references.values()), summary.kind)
    values_by_label = {
        "Format": summary.format,
        "Kind": summary.kind,
        "Method": summary.method,
        "Backbone": summary.backbone,
        "Error rate": f"{100 * summary.error_rate:.3g}%",
        "References": f"{reference_count}, {format_count(len(summary.references), 'source')}",
        "Known prompts": summary.known_prompt_count,
    }
    label_width = max(map(len, values_by_label))
    for label, value in values_by_label.items():
        if value:
            yield f"{label:{label_width}}  {value}"


def _format_source_table(summary: TellFileSummary) -> list[str]:
    """Return a header and a line per source, without the columns that are empty."""
    sources = list(summary.references)
    cells_by_header = {
        "Source": sources,
        "References": [f"{count:,}" for count in summary.references.values()],
        "Family": [summary.families.get(source, "") for source in sources],
        "Human": ["yes" if source in summary.protected_sources else "" for source in sources],
        "Settings": [summary.settings.get(source, "") for source in sources],
    }
    columns = []
    for header, cells in cells_by_header.items():
        if any(cells):
            width = max(map(len, [header, *cells]))
            align = str.rjust if header == "References" else str.ljust
            columns.append([align(cell, width) for cell in (header, *cells)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
