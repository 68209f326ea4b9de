"""The table that compares the sources on each key phrase of a text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from modeltell.report.attributions.statements import describe_family

if TYPE_CHECKING:
    from modeltell.attribution.results import Attribution
    from modeltell.studies.explain.key_phrases import KeyPhrase
    from modeltell.studies.explain.sample_evidence import SampleEvidence

MAX_SOURCE_COUNT = 8
MAX_FACTOR = 100


class PhraseCell(NamedTuple):
    """One source's figure for a phrase, and its `intensity` from 0 to 1, which sets its shading."""

    text: str
    intensity: float


class PhraseRow(NamedTuple):
    phrase: KeyPhrase
    cells: list[PhraseCell]


class PhraseTable(NamedTuple):
    """A row per key phrase, and a column per entry of `sources`.

    The cells are frequencies in the references if `has_frequencies` is true, and else factors.
    """

    sources: list[str]
    rows: list[PhraseRow]
    has_frequencies: bool


def build_phrase_table(
    attribution: Attribution, evidence: SampleEvidence, max_source_count: int = MAX_SOURCE_COUNT
) -> PhraseTable | None:
    """Return the table for the human sources and the likeliest others, or None without phrases."""
    if not evidence.phrases:
        return None
    has_frequencies = bool(evidence.phrases[0].frequencies)
    values = [phrase.frequencies or phrase.source_weights for phrase in evidence.phrases]
    ranking = [source for source in attribution.probabilities or {} if source in values[0]]
    human_sources = [source for source in ranking if source in evidence.human_sources]
    selected_sources = list(dict.fromkeys([ranking[0], *human_sources, *ranking]))[
        :max_source_count
    ]
    sources = sorted(selected_sources, key=ranking.index)
    max_value = max(row[source] for row in values for source in sources)
    format_value = _format_frequency if has_frequencies else _format_factor

    def build_cell(value: float) -> PhraseCell:
        return PhraseCell(format_value(value), round(value / max_value, 2) if value > 0 else 0)

    rows = [
        PhraseRow(phrase, [build_cell(row[source]) for source in sources])
        for phrase, row in zip(evidence.phrases, values, strict=True)
    ]
    return PhraseTable(sources, rows, has_frequencies)


def describe_target(attribution: Attribution, evidence: SampleEvidence) -> str:
    """Name what the evidence is for: a source, a family, "a model" or "human work"."""
    if attribution.authorship == "human" and not evidence.heat:
        return "human work"
    if evidence.heat or attribution.verdict == "match":
        return str(evidence.source)
    if attribution.family:
        return describe_family(attribution.family)
    return "a model" if attribution.authorship in ("model", "mixed") else str(evidence.source)


def _format_frequency(frequency: float) -> str:
    return "<1%" if 0 < frequency < 0.005 else f"{frequency:.0%}"


def _format_factor(weight: float) -> str:
    factor = math.exp(max(-math.log(MAX_FACTOR), min(weight, math.log(MAX_FACTOR))))
    decimal_count = 0 if factor >= 10 else 1 if factor >= 2 else 2
    bound = ">" if weight > math.log(MAX_FACTOR) else "<" if weight < -math.log(MAX_FACTOR) else ""
    return f"\N{MULTIPLICATION SIGN}{bound}{factor:.{decimal_count}f}"
