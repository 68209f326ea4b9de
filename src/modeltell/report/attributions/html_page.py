"""The page of `identify --html` and `scan --html`: a summary, and a card per attribution."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from modeltell.attribution.mixture.shares import estimate_source_shares
from modeltell.provenance.declaration import AI_CLAIMS
from modeltell.report.attributions.html_cards import MAX_TEXT_LENGTH, render_attribution_card
from modeltell.report.attributions.statements import (
    HUMAN_NOT_ENROLLED_NOTE,
    LABEL_DESCRIPTIONS,
    PIXEL_VERDICT_NOTE,
    build_statement,
    describe_attribution,
    describe_false_positive_rate,
    is_metadata_only,
    lowercase_initial,
)
from modeltell.report.cells import Count
from modeltell.report.charts.types import ReportFigures
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.report.redaction import redact_paths
from modeltell.report.renderers.templating import render_document
from modeltell.utils.files import atomic_write
from modeltell.utils.formatting import format_count, format_probability

if TYPE_CHECKING:
    from modeltell.attribution.attributor import Attributor
    from modeltell.attribution.results import Attribution
    from modeltell.corpus.sample import Sample
    from modeltell.studies.explain.sample_evidence import SampleEvidence

MAX_CARD_COUNT = 100
MAX_TABLE_ROW_COUNT = 2000
# The cards share this many characters of text equally.
MAX_TOTAL_TEXT_LENGTH = MAX_CARD_COUNT * MAX_TEXT_LENGTH
MAX_SUMMARY_SOURCE_COUNT = 3
MIN_MIXTURE_SAMPLE_COUNT = 20


def write_identification_html(
    path: Path,
    attributor: Attributor,
    samples: Sequence[Sample],
    attributions: Sequence[Attribution],
    evidence: Sequence[SampleEvidence | None],
    is_builtin: bool,
) -> None:
    """Write the result of `render_identification_html`, with this process's command, to `path`."""
    html = render_identification_html(
        attributor, samples, attributions, evidence, sys.argv[1:], is_builtin=is_builtin
    )
    with atomic_write(path) as file:
        file.write(html.encode())


def render_identification_html(
    attributor: Attributor,
    samples: Sequence[Sample],
    attributions: Sequence[Attribution],
    evidence: Sequence[SampleEvidence | None] = (),
    arguments: Sequence[str] = (),
    *,
    is_builtin: bool = False,
) -> str:
    """Render a self-contained page with a summary and a card for each of the first attributions.

    Args:
        attributor: The attributor that produced `attributions`.
        samples: The samples that were identified.
        attributions: One attribution per sample, or one per group of samples followed by one per
            unreadable sample.
        evidence: The evidence for the first samples. It is ignored for groups.
        arguments: The command-line arguments to show on the page.
        is_builtin: Whether `attributor` is the built-in one. Its samples come from other
            collections than its references, so the page omits the estimate of the sources' shares.
    """
    is_grouped = any(attribution.samples is not None for attribution in attributions)
    shown_attributions = attributions[:MAX_CARD_COUNT]
    cards = [
        render_attribution_card(
            None if is_grouped else samples[index],
            replace(attribution, id=redact_paths(attribution.id)),
            evidence[index] if not is_grouped and index < len(evidence) else None,
            attributor=attributor,
            max_text_length=MAX_TOTAL_TEXT_LENGTH // len(shown_attributions),
        )
        for index, attribution in enumerate(shown_attributions)
    ]
    uses_attributor = not all(map(is_metadata_only, attributions))
    document = ReportDocument(
        title=_format_title(attributor, samples, attributions),
        findings=list(_iter_findings(attributor, attributions, is_grouped, is_builtin)),
        blocks=list(_iter_tables(attributions)),
    )
    figures = ReportFigures(
        study_name="Identification",
        key_metrics=_build_key_metrics(attributions),
        metadata=list(_iter_metadata(attributor)) if uses_attributor else [],
    )
    return render_document(
        "identification.html",
        document=document,
        figures=figures,
        arguments=arguments,
        notes=[],
        cards=cards,
        truncation_note=_format_truncation_note(len(attributions)),
    )


def _format_title(
    attributor: Attributor, samples: Sequence[Sample], attributions: Sequence[Attribution]
) -> str:
    image_count = sum(map(is_metadata_only, attributions))
    clauses = []
    if judged_count := len(samples) - image_count:
        sources = format_count(len(attributor.sources), "known source")
        clauses.append(f"{format_count(judged_count, attributor.kind)} compared with {sources}")
    if image_count:
        clauses.append(f"{format_count(image_count, 'image')} checked for a declared origin")
    return ", and ".join(clauses)


def _iter_findings(
    attributor: Attributor, attributions: Sequence[Attribution], is_grouped: bool, is_builtin: bool
) -> Iterator[str]:
    """Yield the page's heading, and then the sentences that qualify it."""
    readable = [attribution for attribution in attributions if attribution.verdict != "error"]
    images = [attribution for attribution in readable if is_metadata_only(attribution)]
    judged = [attribution for attribution in readable if not is_metadata_only(attribution)]
    for group in filter(None, (judged, images)):
        if len(group) == 1:
            yield f"{group[0].id}: {lowercase_initial(build_statement(group[0]).headline)}."
        elif group is judged:
            noun = "set" if is_grouped else attributor.kind
            if not is_builtin and (composition := _format_composition(judged, noun)):
                yield composition
            yield from _iter_batch_findings(attributor, judged, noun)
        else:
            ai_count = sum(
                any(item.says in AI_CLAIMS for item in image.declared) for image in images
            )
            yield f"The use of AI is declared in {ai_count:,} of {len(images):,} images."
    if error_count := len(attributions) - len(readable):
        yield f"{format_count(error_count, 'sample')} could not be read."
    if judged and not attributor.protected_sources:
        yield HUMAN_NOT_ENROLLED_NOTE
    if images:
        yield PIXEL_VERDICT_NOTE


def _iter_batch_findings(
    attributor: Attributor, attributions: Sequence[Attribution], noun: str
) -> Iterator[str]:
    total = format_count(len(attributions), noun)
    if attributor.protected_sources:
        rates = [item.false_positive_rate for item in attributions if item.false_positive_rate]
        verb = "is" if len(rates) == 1 else "are"
        yield f"{len(rates):,} of {total} {verb} attributed to a model, in whole or in part."
        if rates:
            yield describe_false_positive_rate(max(rates))
    else:
        yield f"{_count_matches(attributions).total():,} of {total} can be matched to a source."


def _format_composition(attributions: Sequence[Attribution], noun: str) -> str | None:
    """Give the estimated shares of the sources, if enough samples resemble a known one."""
    scored = [item for item in attributions if item.verdict != "unknown" and not item.segments]
    if len(scored) < MIN_MIXTURE_SAMPLE_COUNT:
        return None
    shares = list(estimate_source_shares(scored).items())
    clauses = [f"{format_probability(share)} {source}" for source, share in shares]
    if len(shares) > MAX_SUMMARY_SOURCE_COUNT + 1:
        other_share = sum(share for _, share in shares[MAX_SUMMARY_SOURCE_COUNT:])
        clauses[MAX_SUMMARY_SOURCE_COUNT:] = [f"{format_probability(other_share)} other sources"]
    subject = f"the {format_count(len(scored), noun)}"
    if len(scored) < len(attributions):
        subject += " that resemble one known source"
    return f"Estimated shares of {subject}: {', '.join(clauses)}."


def _count_matches(attributions: Sequence[Attribution]) -> Counter[str]:
    return Counter(
        str(attribution.source) for attribution in attributions if attribution.verdict == "match"
    )


def _build_key_metrics(attributions: Sequence[Attribution]) -> list[tuple[str, str]]:
    label_counts = Counter(
        "human" if attribution.authorship == "human" else build_statement(attribution).label
        for attribution in attributions
    )
    return [
        (f"{label_counts[label]:,}", description)
        for label, description in LABEL_DESCRIPTIONS.items()
        if label in label_counts and len(label_counts) > 1
    ]


def _iter_metadata(attributor: Attributor) -> Iterator[tuple[str, str]]:
    yield "Method", attributor.method
    counts = attributor.references.items()
    yield "References", ", ".join(f"{source} ({count:,})" for source, count in counts)
    if attributor.notes:
        yield "Notes from fitting", " ".join(attributor.notes)


def _iter_tables(attributions: Sequence[Attribution]) -> Iterator[ReportTable]:
    match_counts = _count_matches(attributions)
    if len(match_counts) > 1:
        rows: list[Row] = [[source, Count(count)] for source, count in match_counts.most_common()]
        yield ReportTable("Matches by source", ["Source", "Matches"], rows)
    if len(attributions) > MAX_CARD_COUNT:
        rows = [
            [attribution.id, build_statement(attribution).label, describe_attribution(attribution)]
            for attribution in attributions[MAX_CARD_COUNT : MAX_CARD_COUNT + MAX_TABLE_ROW_COUNT]
        ]
        yield ReportTable("Further answers", ["Sample", "Verdict", "Answer"], rows)


def _format_truncation_note(attribution_count: int) -> str:
    if attribution_count <= MAX_CARD_COUNT:
        return ""
    row_count = min(attribution_count - MAX_CARD_COUNT, MAX_TABLE_ROW_COUNT)
    omitted_count = attribution_count - MAX_CARD_COUNT - row_count
    note = (
        f"The first {MAX_CARD_COUNT} answers have cards; "
        f"a table below lists the next {row_count:,}."
    )
    if omitted_count:
        note += f" The summary also counts the last {omitted_count:,}; --format csv lists all."
    return note
