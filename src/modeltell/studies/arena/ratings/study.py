"""The `rank` study: Bradley-Terry ratings on the Elo scale, with confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.corpus.loader import ColumnOverrides
from modeltell.studies.arena.ratings.bradley_terry import (
    ELO_MEAN,
    ELO_PER_LOG_ODDS,
    add_pseudo_ties,
    find_connected_components,
    fit_strengths,
    has_finite_ratings,
)
from modeltell.studies.arena.ratings.confidence_intervals import compute_interval_half_widths
from modeltell.studies.arena.ratings.provisional import classify_models, compute_leaderboard_ranks
from modeltell.studies.arena.ratings.vote_log import (
    VoteLog,
    VoteLogInput,
    format_excluded_votes,
    read_votes,
)
from modeltell.studies.arena.ratings.vote_outcomes import LOSS_SCORE, TIE_SCORE, WIN_SCORE
from modeltell.studies.base import Report
from modeltell.utils.formatting import format_truncated_list


@dataclass(frozen=True)
class ModelRating:
    """One row of a leaderboard.

    Attributes:
        model: The model's name.
        rating: The Bradley-Terry rating on the Elo scale. The mean within a group is 1000, not
            counting models with far fewer votes than the others.
        low: The lower bound of the rating's 95% confidence interval.
        high: The upper bound of that interval.
        place: The rank within the group, starting at 1. Tied models have the same rank, and
            provisional models come after all others.
        group: The connected component of the comparison graph, starting at 1 for the one with the
            most votes. Ratings are comparable only within a group.
        wins: The number of votes that the model won.
        ties: The number of votes that it tied.
        losses: The number of votes that it lost.
        provisional: Whether it has too few votes to be ranked among the other models.
    """

    model: str
    rating: float
    low: float
    high: float
    place: int
    group: int
    wins: int
    ties: int
    losses: int
    provisional: bool


@dataclass(frozen=True)
class Ranking(Report):
    """The result of `rank`.

    Attributes:
        log_name: The name of the vote log.
        vote_count: The number of votes that were rated.
        ratings: The models, ordered by group and then by `place`.
        notes: Remarks on excluded votes, disconnected groups and unbounded ratings.
    """

    log_name: str
    vote_count: int
    ratings: tuple[ModelRating, ...]
    notes: tuple[str, ...]


def rank(votes: VoteLogInput, *, columns: ColumnOverrides = None) -> Ranking:
    """Rate the models of a vote log with the Bradley-Terry model.

    The ratings are maximum-likelihood estimates on the Elo scale, and a tie counts as half a win.
    Each 95% confidence interval comes from the sandwich estimator, and is the widest of those with
    independent votes, clustered by voter and clustered by prompt. A model with far fewer votes than
    the others is provisional: it is ranked after them, and does not shift their scale.

    Args:
        votes: The vote log: a table's path, "-" for standard input, or a DataFrame.
        columns: Column names by role, such as `{"winner": "verdict"}`. The roles are `model_a`,
            `model_b`, `winner`, `count`, `voter`, `prompt` and `blind`.

    Returns:
        The leaderboard.

    Raises:
        ModeltellError: The log is unreadable, lacks a required column, has an invalid cell, or has
            no votes between two different models.

    Example:
        >>> for rating in modeltell.rank("votes.csv").ratings:
        ...     print(rating.place, rating.model)
    """
    log = read_votes(votes, columns)
    return Ranking(
        log_name=log.name,
        vote_count=log.total_vote_count,
        ratings=compute_ratings(log),
        notes=tuple(iter_rating_notes(log)),
    )


def compute_ratings(log: VoteLog) -> tuple[ModelRating, ...]:
    """Rate each connected component separately. Models without votes are omitted."""
    components = find_connected_components(log.compute_win_matrix())
    rated_components = [component for component in components if len(component) > 1]
    ratings: list[ModelRating] = []
    for group, component in enumerate(rated_components, start=1):
        ratings += _rate_component(log.select_models(component), group)
    return tuple(ratings)


def iter_rating_notes(log: VoteLog) -> Iterator[str]:
    """Yield a note for each of excluded votes, disconnected groups and unbounded ratings."""
    if log.excluded_vote_counts:
        yield f"Votes excluded: {format_excluded_votes(log.excluded_vote_counts)}."
    win_matrix = log.compute_win_matrix()
    components = find_connected_components(win_matrix)
    if len(components) > 1:
        yield (
            f"The models form {len(components)} groups with no battles between them. "
            "Ratings and places are comparable only within a group."
        )
    if not all(has_finite_ratings(win_matrix[np.ix_(indices, indices)]) for indices in components):
        is_unbeaten, is_winless = win_matrix.sum(axis=0) == 0, win_matrix.sum(axis=1) == 0
        names = [log.models[index] for index in np.flatnonzero(is_unbeaten | is_winless)]
        examples = f" ({format_truncated_list(names)})" if names else ""
        yield (
            f"Some models won, or lost, every battle against the others{examples}, so their "
            "ratings are unbounded. One tie was added for each model to keep the ratings finite."
        )


def _rate_component(log: VoteLog, group: int) -> list[ModelRating]:
    """Rate the models of a connected log, best first."""
    logged_win_matrix = log.compute_win_matrix()
    is_provisional, is_anchor = classify_models(logged_win_matrix)
    win_matrix = add_pseudo_ties(logged_win_matrix)
    strengths = fit_strengths(win_matrix)
    elo_ratings = ELO_MEAN + ELO_PER_LOG_ODDS * (strengths - strengths[is_anchor].mean())
    half_widths = ELO_PER_LOG_ODDS * compute_interval_half_widths(
        log, win_matrix, strengths, is_anchor
    )
    ranks = compute_leaderboard_ranks(strengths, is_provisional)
    wins, ties, losses = (
        _count_outcomes(log, score) for score in (WIN_SCORE, TIE_SCORE, LOSS_SCORE)
    )
    ratings = [
        ModelRating(
            model=model,
            rating=float(elo_ratings[index]),
            low=float(elo_ratings[index] - half_widths[index]),
            high=float(elo_ratings[index] + half_widths[index]),
            place=int(ranks[index]),
            group=group,
            wins=int(wins[index]),
            ties=int(ties[index]),
            losses=int(losses[index]),
            provisional=bool(is_provisional[index]),
        )
        for index, model in enumerate(log.models)
    ]
    return sorted(ratings, key=lambda rating: rating.place)


def _count_outcomes(log: VoteLog, score: float) -> IndexArray:
    """Count, per model, the votes that gave it `score` on either side."""
    model_indices = np.r_[log.model_a_indices, log.model_b_indices]
    has_score = np.r_[log.scores, 1 - log.scores] == score
    vote_counts = np.tile(log.vote_counts, 2) * has_score
    return np.bincount(model_indices, vote_counts, len(log.models)).astype(np.intp)
