"""The `demo` command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import shorten
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modeltell import Attribution, Sample

ROWS_PER_SOURCE = 2
SOURCE_COLUMN_WIDTH = 13
EXCERPT_WIDTH = 34


def run_demo_command() -> None:
    """Attribute texts from four small open models, offline."""
    from modeltell.demo.runner import run_demo
    from modeltell.report.attributions.writers import print_attribution_table
    from modeltell.report.document import ATTRIBUTION_DISCLAIMER

    attributor, samples, attributions, group_attributions = run_demo()
    results = list(zip(samples, attributions, strict=True))
    print(
        f"Fitted on {sum(attributor.references.values())} answers from {len(attributor.sources)} "
        "models. Who wrote these answers to new prompts?\n\n"
        f"{_format_row_label('true author', 'text')}  verdict"
    )
    print_attribution_table(_iter_example_rows(attributor.sources, results))

    correct = [
        attribution for sample, attribution in results if attribution.source == sample.source
    ]
    match_count = sum(attribution.verdict == "match" for attribution in attributions)
    correct_match_count = sum(attribution.verdict == "match" for attribution in correct)
    print(
        f"\nThe most probable model is correct for {len(correct)} of {len(results)} answers. "
        f"{match_count} get a match, and {correct_match_count} of those are correct.\n"
        "Each model's answers together:\n"
    )
    print_attribution_table(group_attributions)
    print(f"\n{ATTRIBUTION_DISCLAIMER} Next: modeltell fit --help, or modeltell serve")


def _iter_example_rows(
    sources: Sequence[str], results: Sequence[tuple[Sample, Attribution]]
) -> Iterator[Attribution]:
    """Yield the first attributions of each source, with the source and an excerpt as their id."""
    for source in sources:
        source_results = [result for result in results if result[0].source == source]
        for sample, attribution in source_results[:ROWS_PER_SOURCE]:
            excerpt = shorten(sample.text, EXCERPT_WIDTH, placeholder="...")
            yield replace(attribution, id=_format_row_label(source, excerpt))


def _format_row_label(source: str, excerpt: str) -> str:
    return f"{source:{SOURCE_COLUMN_WIDTH}} {excerpt:{EXCERPT_WIDTH}}"
