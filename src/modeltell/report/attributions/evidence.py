"""The terminal's detail lines on one sample: the passages of a mixed text, and the evidence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from modeltell.report.attributions.phrase_table import build_phrase_table, describe_target
from modeltell.report.attributions.statements import describe_segment, lowercase_initial
from modeltell.utils.formatting import truncate_text

if TYPE_CHECKING:
    from modeltell.attribution.results import Attribution
    from modeltell.studies.explain.sample_evidence import SampleEvidence

MAX_LISTED_SOURCE_COUNT = 3
# The most words that are quoted from each end of a passage.
QUOTED_WORD_COUNT = 5
MAX_QUOTE_LENGTH = 90


def format_segment_lines(text: str, attribution: Attribution) -> Iterator[str]:
    """Yield each passage of a mixed text with its offsets, and its first and last words."""
    for segment in attribution.segments:
        words = text[segment.start : segment.end].split()
        if len(words) > 2 * QUOTED_WORD_COUNT:
            words[QUOTED_WORD_COUNT:-QUOTED_WORD_COUNT] = ["..."]
        yield (
            f"characters {segment.start}-{segment.end}, "
            f"{lowercase_initial(describe_segment(segment))}: "
            f'"{truncate_text(" ".join(words), MAX_QUOTE_LENGTH)}"'
        )


def format_evidence_lines(attribution: Attribution, evidence: SampleEvidence) -> Iterator[str]:
    """Yield the key phrases or the heat map's rows, and then the nearest references."""
    if table := build_phrase_table(attribution, evidence, MAX_LISTED_SOURCE_COUNT):
        figure = (
            "the share of each source's references that use them"
            if table.has_frequencies
            else "each source's relative weight"
        )
        target = describe_target(attribution, evidence)
        yield f"phrases for (+) and against (-) {target}, with {figure}:"
        width = max(len(row.phrase.text) for row in table.rows) + len('""')
        for phrase, cells in table.rows:
            figures = zip(table.sources, cells, strict=True)
            quote = f'"{phrase.text}"'.ljust(width)
            description = ", ".join(f"{source} {cell.text}" for source, cell in figures)
            yield f"{'+' if phrase.weight > 0 else '-'} {quote}  {description}"
    if evidence.heat:
        subject = "face" if evidence.box else "image"
        yield f"for (+) and against (-) {evidence.source}, in log-odds per region of the {subject}:"
    for row in evidence.heat:
        yield " ".join(f"{weight:+6.2f}" for weight in row)
    if evidence.similar:
        neighbors = zip(evidence.similar, evidence.similar_sources, strict=True)
        labels = [
            f"{sample_id} ({source})" if source else sample_id for sample_id, source in neighbors
        ]
        yield f"most similar: {', '.join(labels)}"
