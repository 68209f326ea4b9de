"""Writing of results to standard output or a file, followed by a summary on standard error."""

from __future__ import annotations

import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from modeltell.cli.console import print_stderr
from modeltell.report.attributions.evidence import format_evidence_lines, format_segment_lines
from modeltell.report.attributions.statements import (
    HUMAN_NOT_ENROLLED_NOTE,
    PIXEL_VERDICT_NOTE,
    build_statement,
    is_metadata_only,
)
from modeltell.report.attributions.writers import print_attribution_table, write_csv, write_jsonl
from modeltell.report.document import ATTRIBUTION_DISCLAIMER
from modeltell.utils.files import atomic_write

if TYPE_CHECKING:
    from modeltell import Attribution, Attributor, Sample
    from modeltell.cli.identification.output_options import OutputOptions
    from modeltell.studies.explain.sample_evidence import SampleEvidence


class SampleResult(NamedTuple):
    """An attribution, with its sample unless it is for a group, and its evidence if requested."""

    attribution: Attribution
    sample: Sample | None = None
    evidence: SampleEvidence | None = None


def write_results(
    results: Iterable[SampleResult], attributor: Attributor, options: OutputOptions
) -> int:
    """Write `results` as they arrive, and return the number of unreadable samples."""
    label_counts: Counter[str] = Counter()
    notes = set() if attributor.protected_sources else {HUMAN_NOT_ENROLLED_NOTE}

    def iter_and_count() -> Iterator[SampleResult]:
        for result in results:
            label_counts[build_statement(result.attribution).label] += 1
            if is_metadata_only(result.attribution):
                notes.add(PIXEL_VERDICT_NOTE)
            yield result

    with _open_output(options.path) as file:
        if options.output_format == "jsonl":
            write_jsonl(map(_build_record, iter_and_count()), file)
        elif options.output_format == "csv":
            write_csv((result.attribution for result in iter_and_count()), attributor.sources, file)
        else:
            rows, details = tee(iter_and_count())
            attributions = (row.attribution for row in rows)
            print_attribution_table(attributions, map(_iter_detail_lines, details), file)
        file.flush()
    if options.path or options.output_format == "table":
        prefix = f"Saved {options.path}: " if options.path else ""
        print_stderr(" ".join([format_summary(label_counts), *sorted(notes)]), prefix)
    return label_counts["error"]


def format_summary(label_counts: Counter[str]) -> str:
    counts = ", ".join(f"{count:,} {label}" for label, count in label_counts.most_common())
    return f"{counts}. {ATTRIBUTION_DISCLAIMER}"


@contextmanager
def _open_output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with atomic_write(path) as binary_file:
        file = io.TextIOWrapper(binary_file, "utf-8", "backslashreplace", newline="")
        yield file
        file.detach()  # `atomic_write` closes the binary file.


def _build_record(result: SampleResult) -> dict[str, Any]:
    record = result.attribution.to_dict()
    return record | {"evidence": result.evidence.to_dict()} if result.evidence else record


def _iter_detail_lines(result: SampleResult) -> Iterator[str]:
    if result.sample and result.attribution.segments:
        yield from format_segment_lines(result.sample.text, result.attribution)
    if result.evidence:
        yield from format_evidence_lines(result.attribution, result.evidence)
