"""How often texts describe color, texture and composition, by lexicon or by an LLM judge.

The analysis follows section 5.4 of the Idiosyncrasies paper.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.studies.explain import lexicons
from modeltell.studies.explain.lexicons import COMPOSITION_CRITERIA
from modeltell.studies.explain.llm_judge import JudgeQuery, LLMJudge
from modeltell.studies.explain.results import ContentAnalysis, TermFrequency

LEXICON_RATER_NAME = "dictionary"
TERM_LEVELS = ("basic", "nuanced")
# The pattern of all terms, and the terms that are basic, by topic.
LEXICONS_BY_TOPIC = {
    "colour": (lexicons.COLOR_PATTERN, lexicons.BASIC_COLORS.split()),
    "texture": (lexicons.TEXTURE_PATTERN, lexicons.BASIC_TEXTURES.split()),
}
JUDGE_INSTRUCTION = (
    "Read the sample. Under 'basic', copy out each everyday word for how a surface feels, such as "
    "rough. Under 'nuanced', copy out each finer term for a material, finish or surface quality, "
    "such as brushed steel. Repeat a term as often as it occurs. Then give true or false for: "
    + "; ".join(
        f"'{name}', whether it {criterion.judge_question}"
        for name, criterion in COMPOSITION_CRITERIA.items()
    )
    + "."
)
RESPONSE_FORMAT = (
    '{"basic": [TERMS], "nuanced": [TERMS], '
    + ", ".join(f'"{name}": BOOLEAN' for name in COMPOSITION_CRITERIA)
    + "}"
)


def analyze_content_with_lexicons(
    texts: pl.Series, labels: IndexArray, sources: Sequence[str]
) -> ContentAnalysis:
    """Count the lexicons' terms in each source's texts."""
    lowercase_texts = texts.str.to_lowercase().str.replace_all("’", "'")
    terms = {}
    for topic, (pattern, basic_terms) in LEXICONS_BY_TOPIC.items():
        matches = lowercase_texts.str.extract_all(pattern)
        basic_counts = matches.list.eval(pl.element().is_in(basic_terms)).list.sum()
        nuanced_counts = matches.list.len() - basic_counts
        for level, counts in zip(TERM_LEVELS, (basic_counts, nuanced_counts), strict=True):
            terms[f"{level} {topic}"] = _summarize_counts(counts.to_numpy(), labels, sources)
    composition = {
        name: _compute_document_frequencies(
            lowercase_texts.str.contains(criterion.pattern).to_numpy(), labels, sources
        )
        for name, criterion in COMPOSITION_CRITERIA.items()
    }
    return ContentAnalysis(
        terms=terms,
        composition=composition,
        rater=LEXICON_RATER_NAME,
        rated_counts=_count_by_source(labels, sources),
        reply_statistics=None,
    )


def analyze_content_with_judge(
    lexicon_analysis: ContentAnalysis, judge: LLMJudge, references: ReferenceSet, rows: IndexArray
) -> ContentAnalysis:
    """Replace the texture and composition results with the judge's ratings of `rows`."""
    queries = [
        JudgeQuery(
            instruction=JUDGE_INSTRUCTION,
            samples=[references.corpus.samples[row]],
            response_format=RESPONSE_FORMAT,
        )
        for row in rows
    ]
    parsed_replies, reply_statistics = judge.run_queries(queries, _parse_rating)
    labels = references.labels[rows][[rating is not None for rating in parsed_replies]]
    ratings = [rating for rating in parsed_replies if rating is not None]
    sources = references.sources

    def get_column(key: str) -> FloatArray:
        return np.array([rating[key] for rating in ratings])

    texture_terms = {
        f"{level} texture": _summarize_counts(get_column(level), labels, sources)
        for level in TERM_LEVELS
    }
    return replace(
        lexicon_analysis,
        terms=lexicon_analysis.terms | texture_terms,
        composition={
            name: _compute_document_frequencies(get_column(name), labels, sources)
            for name in COMPOSITION_CRITERIA
        },
        rater=judge.name,
        rated_counts=_count_by_source(labels, sources),
        reply_statistics=reply_statistics,
    )


def _parse_rating(reply: dict[str, Any]) -> dict[str, int] | None:
    """Return the term count by level and 0 or 1 by criterion, or None if any entry is invalid."""
    rating = {}
    for level in TERM_LEVELS:
        terms = reply.get(level)
        if not isinstance(terms, list) or not all(isinstance(term, str) and term for term in terms):
            return None
        rating[level] = len(terms)
    for name in COMPOSITION_CRITERIA:
        if not isinstance(reply.get(name), bool):
            return None
        rating[name] = int(reply[name])
    return rating


def _summarize_counts(
    counts: FloatArray, labels: IndexArray, sources: Sequence[str]
) -> dict[str, TermFrequency]:
    """Summarize per-text term counts for each source that occurs in `labels`."""
    frequencies = {}
    for label in np.unique(labels):
        source_counts = counts[labels == label]
        frequencies[sources[label]] = TermFrequency(
            total_count=int(source_counts.sum()),
            document_frequency=float((source_counts > 0).mean()),
            mean_count=float(source_counts.mean()),
        )
    return frequencies


def _compute_document_frequencies(
    counts: FloatArray, labels: IndexArray, sources: Sequence[str]
) -> dict[str, float]:
    frequencies = _summarize_counts(counts, labels, sources)
    return {source: frequency.document_frequency for source, frequency in frequencies.items()}


def _count_by_source(labels: IndexArray, sources: Sequence[str]) -> dict[str, int]:
    return dict(zip(sources, np.bincount(labels, minlength=len(sources)).tolist(), strict=True))
