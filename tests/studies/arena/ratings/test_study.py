"""Bradley-Terry ratings and their confidence intervals."""

import evalica
import numpy as np
import polars as pl
import pytest
from hypothesis import given

from modeltell.errors import ModeltellError
from modeltell.report.studies.ranking.tables import build_ranking_document
from modeltell.studies.arena.ratings.bradley_terry import (
    ELO_PER_LOG_ODDS,
    add_pseudo_ties,
    compute_win_probabilities,
    fit_strengths,
)
from modeltell.studies.arena.ratings.study import rank
from modeltell.studies.arena.ratings.vote_log import read_votes
from tests.helpers.vote_logs import (
    make_honest_votes,
    make_vote_log_strategy,
    make_vote_table,
    write_vote_csv,
)

EVALICA_WINNERS = {
    "model_a": evalica.Winner.X,
    "model_b": evalica.Winner.Y,
    "tie": evalica.Winner.Draw,
}


@given(make_vote_log_strategy())
def test_rank_agrees_with_evalica(votes):
    # A chain of ties makes the maximum-likelihood ratings finite.
    ties = make_vote_table([(a, b, "tie", "u") for a, b in zip("pqrs", "qrst", strict=True)])
    votes = pl.concat([votes, ties])
    evalica_result = evalica.bradley_terry(
        votes["model_a"].to_list(),
        votes["model_b"].to_list(),
        [EVALICA_WINNERS[label] for label in votes["winner"]],
        tolerance=1e-12,
        limit=10**6,
    )
    strengths = np.log(evalica_result.scores)
    expected = 1000 + ELO_PER_LOG_ODDS * (strengths - strengths.mean())

    actual = {rating.model: rating.rating for rating in rank(votes).ratings}

    assert actual == pytest.approx(expected.to_dict(), abs=0.01)


@given(make_vote_log_strategy())
def test_rank_gives_finite_sorted_ratings_for_any_log(votes):
    report = rank(votes)

    ratings = report.ratings
    assert {rating.model for rating in ratings} == {*votes["model_a"], *votes["model_b"]}
    assert all(0 < rating.high - rating.rating < 10_000 for rating in ratings)
    sort_keys = [(rating.group, -round(rating.rating, 3)) for rating in ratings]
    assert sort_keys == sorted(sort_keys)
    assert sum(rating.wins + rating.ties + rating.losses for rating in ratings) == 2 * len(votes)
    assert ratings[0].model in build_ranking_document(report).summary


def test_fit_strengths_converges_on_imbalanced_counts():
    win_matrix = add_pseudo_ties(np.diag([1e9, 1e9, 1, 1e9], 1))

    win_probabilities = compute_win_probabilities(fit_strengths(win_matrix))

    expected_wins = ((win_matrix + win_matrix.T) * win_probabilities).sum(axis=1)
    assert expected_wins == pytest.approx(win_matrix.sum(axis=1), rel=1e-4)


def test_rank_notes_self_battles_groups_and_unbounded_ratings():
    report = rank(make_vote_table([("x", "y", "a")] * 3 + [("p", "q", "tie"), ("x", "x", "a")]))

    assert [(rating.model, rating.group, rating.place) for rating in report.ratings] == [
        ("x", 1, 1),
        ("y", 1, 2),
        ("p", 2, 1),
        ("q", 2, 1),
    ]
    self_battle_note, group_note, unbounded_note = report.notes
    assert "1 between a model and itself" in self_battle_note
    assert "2 groups" in group_note
    assert "(x, y)" in unbounded_note


def test_rank_intervals_match_bootstrap():
    votes = make_honest_votes([3000], model_count=4).drop("voter")
    log, rng = read_votes(votes), np.random.default_rng(0)
    resampled_strengths = [
        fit_strengths(log.filter_by_mask(rng.integers(3000, size=3000)).compute_win_matrix())
        for _ in range(600)
    ]
    expected = 1.96 * ELO_PER_LOG_ODDS * np.std(resampled_strengths, axis=0)

    ratings = sorted(rank(votes).ratings, key=lambda rating: rating.model)

    assert [rating.high - rating.rating for rating in ratings] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("column", ["voter", "prompt"])
def test_rank_intervals_do_not_shrink_when_clusters_are_repeated(column):
    votes = make_honest_votes([1] * 500, model_count=4).rename({"voter": column})

    original = rank(votes).ratings[0]
    repeated = rank(pl.concat([votes] * 9)).ratings[0]

    assert repeated.high - repeated.low == pytest.approx(original.high - original.low, rel=0.02)


def test_rank_applies_and_validates_column_overrides(tmp_path):
    log_path = write_vote_csv(tmp_path, "new,old,verdict,model_a\nx,y,a,z\nx,y,a,z\nx,y,b,z")

    report = rank(log_path, columns={"model_a": "new", "model_b": "old", "winner": "verdict"})

    assert [(rating.model, rating.wins) for rating in report.ratings] == [("x", 2), ("y", 1)]
    with pytest.raises(ModeltellError, match="no column role 'text'"):
        rank(log_path, columns={"text": "new"})
