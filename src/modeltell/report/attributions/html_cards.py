"""Rendering of one attribution as an HTML card."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from modeltell.report.attributions.highlights import (
    Highlight,
    assign_source_colors,
    get_heatmap_classes,
    split_highlighted_text,
)
from modeltell.report.attributions.phrase_table import build_phrase_table, describe_target
from modeltell.report.attributions.regions import describe_region
from modeltell.report.attributions.statements import (
    HUMAN_NOT_ENROLLED_NOTE,
    build_statement,
    capitalize_initial,
    describe_segment,
    explain_statement,
    format_declarations,
)
from modeltell.report.charts.thumbnails import make_thumbnail_url
from modeltell.report.renderers.templating import render_template

if TYPE_CHECKING:
    from modeltell.attribution.attributor import Attributor
    from modeltell.attribution.results import Attribution, Segment
    from modeltell.corpus.sample import Sample
    from modeltell.studies.explain.sample_evidence import SampleEvidence

MAX_TEXT_LENGTH = 6000
MIN_BAR_COUNT = 2
MAX_BAR_COUNT = 5
MIN_BAR_PROBABILITY = 0.01
CARD_THUMBNAIL_SIZE = 352


class TextBlock(NamedTuple):
    """A passage of a mixed text, or an entire text, which has no `label` and no `authorship`.

    `fragments` are its parts with their CSS classes, up to the length limit.
    """

    label: str
    authorship: str
    fragments: list[tuple[str, str]]
    omitted_character_count: int


def render_attribution_card(
    sample: Sample | None,
    attribution: Attribution,
    evidence: SampleEvidence | None = None,
    *,
    attributor: Attributor | None = None,
    max_text_length: int | None = MAX_TEXT_LENGTH,
) -> str:
    """Render one attribution as an `<article>`.

    Args:
        sample: The sample to preview, or None for a group of samples.
        attribution: The attribution to show.
        evidence: The phrases or image cells to highlight in the preview.
        attributor: The attributor that produced `attribution`, for its error rates.
        max_text_length: The most characters to show of a text, or of each passage of a mixed text.
            None shows all.

    Returns:
        An HTML fragment, which needs the CSS from `load_stylesheet`.
    """
    text_blocks, thumbnail_url = [], ""
    if sample and attribution.verdict != "error":
        if sample.kind == "text":
            text_blocks = _build_text_blocks(sample.text, attribution, evidence, max_text_length)
        else:
            thumbnail_url = make_thumbnail_url(sample.image, CARD_THUMBNAIL_SIZE)

    colors = assign_source_colors(attribution.probabilities or {})
    # The probabilities assume a single source, so they say nothing about a mixed text.
    probabilities = [] if attribution.segments else list((attribution.probabilities or {}).items())
    probabilities.sort(key=lambda item: -item[1])
    visible_count = sum(probability >= MIN_BAR_PROBABILITY for _, probability in probabilities)
    bar_count = max(MIN_BAR_COUNT, min(visible_count, MAX_BAR_COUNT))
    if len(probabilities) == bar_count + 1:  # A bar for "1 more" can name its source.
        bar_count += 1
    target_sources = (evidence.target_sources or (str(evidence.source),)) if evidence else ()
    region = attribution.region
    return render_template(
        "card.html",
        attribution=attribution,
        statement=build_statement(attribution),
        explanation=explain_statement(attribution, attributor),
        human_note=_format_human_note(attribution),
        region_description=capitalize_initial(describe_region(region)) if region else "",
        colors=colors,
        top_probabilities=probabilities[:bar_count],
        remaining_probabilities=[probability for _, probability in probabilities[bar_count:]],
        declarations=format_declarations(attribution),
        evidence=evidence,
        target=describe_target(attribution, evidence) if evidence else "",
        target_color=colors.get(target_sources[0]) if len(target_sources) == 1 else None,
        phrase_table=build_phrase_table(attribution, evidence) if evidence else None,
        thumbnail_url=thumbnail_url,
        heatmap_classes=get_heatmap_classes(evidence.heat) if evidence else [],
        edit_map_classes=get_heatmap_classes(region.map, max_weight=1) if region else [],
        text_blocks=text_blocks,
    )


def _format_human_note(attribution: Attribution) -> str:
    if attribution.authorship or not attribution.probabilities:
        return ""
    return f"{HUMAN_NOT_ENROLLED_NOTE} This result does not show that a model was used."


def _build_text_blocks(
    text: str, attribution: Attribution, evidence: SampleEvidence | None, max_length: int | None
) -> list[TextBlock]:
    highlights = sorted(
        Highlight(start, end, "supporting" if phrase.weight > 0 else "opposing")
        for phrase in (evidence.phrases if evidence else ())
        for start, end in phrase.spans
    )

    def build_block(start: int, end: int, segment: Segment | None = None) -> TextBlock:
        shown_end = end if max_length is None else min(end, start + max_length)
        return TextBlock(
            label=describe_segment(segment) if segment else "",
            authorship=segment.authorship if segment else "",
            fragments=list(split_highlighted_text(text, start, shown_end, highlights)),
            omitted_character_count=end - shown_end,
        )

    if attribution.segments:
        return [
            build_block(segment.start, segment.end, segment) for segment in attribution.segments
        ]
    return [build_block(0, len(text))] if text else []
