"""Ranking the sources' samples for one prompt by level of detail, by a feature or an LLM judge.

The analysis follows section 5.4 of the Idiosyncrasies paper.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from modeltell.array_types import FloatArray, IndexArray
from modeltell.attribution.data.references import ReferenceSet
from modeltell.studies.explain.llm_judge import JudgeQuery, LLMJudge
from modeltell.studies.explain.results import DetailRanking, ReplyStatistics

MISSING_ROW = -1
JUDGE_INSTRUCTIONS = {
    "text": "Order the samples by how much concrete, checkable information each one gives.",
    "image": "Order the samples by how much distinct visual detail each one shows.",
}
RESPONSE_FORMAT = '{"ranking": [EVERY SAMPLE NUMBER ONCE, THE MOST DETAILED FIRST]}'


def select_prompt_matched_samples(labels: IndexArray, groups: IndexArray) -> IndexArray:
    """Draw one sample of each source for every prompt group that all sources share.

    Returns:
        Sample indices of shape (prompts, sources), with the prompts in random order.
    """
    rng = np.random.default_rng(0)
    matched_rows = np.full((groups.max() + 1, labels.max() + 1), MISSING_ROW)
    rows = rng.permutation(len(labels))
    matched_rows[groups[rows], labels[rows]] = rows
    return rng.permutation(matched_rows[(matched_rows != MISSING_ROW).all(axis=1)])


def rank_detail_by_feature(
    feature_name: str, values: FloatArray, sources: Sequence[str]
) -> DetailRanking:
    """Rank each row of `values`, shape (prompts, sources), in descending order.

    Tied samples divide the ranks that they span equally.
    """
    rank_counts = np.zeros((len(sources), len(sources)))
    for prompt_values in values:
        has_rank = prompt_values[:, None] == np.sort(prompt_values)[::-1]
        rank_counts += has_rank / has_rank.sum(axis=1, keepdims=True)
    return _summarize_ranks(feature_name, len(values), rank_counts, sources)


def rank_detail_with_judge(
    judge: LLMJudge, references: ReferenceSet, matched_rows: IndexArray
) -> DetailRanking:
    """Have the judge rank the samples in each row of `matched_rows`, shape (prompts, sources).

    Each row is shuffled first, so that the judge's position bias favors no source.
    """
    corpus, source_count = references.corpus, len(references.sources)
    shuffled_rows = np.random.default_rng(0).permuted(matched_rows, axis=1)
    queries = [
        JudgeQuery(
            instruction=JUDGE_INSTRUCTIONS[corpus.kind],
            samples=[corpus.samples[row] for row in rows],
            response_format=RESPONSE_FORMAT,
        )
        for rows in shuffled_rows
    ]
    rankings, statistics = judge.run_queries(queries, partial(_parse_ranking, source_count))
    rank_counts = np.zeros((source_count, source_count))
    for rows, ranking in zip(shuffled_rows, rankings, strict=True):
        if ranking is not None:
            rank_counts[references.labels[rows[ranking]], np.arange(source_count)] += 1
    ranking_count = statistics.call_count - statistics.invalid_count
    return _summarize_ranks(judge.name, ranking_count, rank_counts, references.sources, statistics)


def _parse_ranking(sample_count: int, reply: dict[str, Any]) -> IndexArray | None:
    """Return the zero-based ranking, or None unless it is a permutation of 1 to `sample_count`."""
    ranking = reply.get("ranking")
    if not isinstance(ranking, list):
        return None
    entries = [str(entry) for entry in ranking]
    if sorted(entries) != sorted(str(index + 1) for index in range(sample_count)):
        return None
    return np.array([int(entry) - 1 for entry in entries])


def _summarize_ranks(
    rater: str,
    ranking_count: int,
    rank_counts: FloatArray,
    sources: Sequence[str],
    reply_statistics: ReplyStatistics | None = None,
) -> DetailRanking:
    """Turn `rank_counts`, shape (sources, ranks), into distributions and mean ranks."""
    distributions, mean_ranks = {}, {}
    if ranking_count:
        for source, distribution in zip(sources, rank_counts / ranking_count, strict=True):
            distributions[source] = tuple(distribution.tolist())
            mean_ranks[source] = float(distribution @ np.arange(1, len(distribution) + 1))
    return DetailRanking(
        rater=rater,
        ranking_count=ranking_count,
        rank_distributions=distributions,
        mean_rank=mean_ranks,
        reply_statistics=reply_statistics,
    )
