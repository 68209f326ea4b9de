"""Models with far fewer votes than the rest of their leaderboard."""

import polars as pl
import pytest

from modeltell.report.studies.ranking.tables import build_ranking_document
from modeltell.studies.arena.ratings.study import rank

# Rows of (model_a, model_b, winner, count).
ESTABLISHED_ROWS = [
    (*pair, winner, count)
    for pair in ("xy", "yz", "xz")
    for winner, count in (("model_a", 120), ("model_b", 80))
]


def rank_rows(rows):
    return rank(pl.DataFrame(rows, ["model_a", "model_b", "winner", "count"], orient="row"))


def get_bounds(report):
    """Return the bounds of the intervals of x, y and z."""
    ratings = {rating.model: rating for rating in report.ratings}
    return [bound for model in "xyz" for bound in (ratings[model].low, ratings[model].high)]


@pytest.mark.parametrize(
    ("new_rows", "tolerance"),
    [
        ([("new", "x", "tie", 1)], 1e-6),
        ([(f"new {index}", "x", "tie", 2) for index in range(9)], 1e-6),
        ([("new", "x", "tie", 1), ("new", "newer", "tie", 150)], 1e-6),
        # An unbeaten model adds pseudo-ties to all models.
        ([("new", "x", "model_a", 1)], 0.5),
    ],
    ids=["one-tie", "many-models", "weakly-connected-pair", "one-win"],
)
def test_new_models_are_provisional_and_leave_other_intervals_unchanged(new_rows, tolerance):
    report = rank_rows(ESTABLISHED_ROWS + new_rows)

    expected = get_bounds(rank_rows(ESTABLISHED_ROWS))
    assert get_bounds(report) == pytest.approx(expected, abs=tolerance)
    assert [(rating.model, rating.place) for rating in report.ratings[:3]] == [
        ("x", 1),
        ("y", 2),
        ("z", 3),
    ]
    assert all(rating.provisional == rating.model.startswith("new") for rating in report.ratings)
    summary = build_ranking_document(report).summary
    assert summary.startswith("x leads 3 models")
    assert "provisional: new" in summary
    assert report.tables()["Ratings"]["Model"].to_list() == ["x", "y", "z"]


def test_model_with_enough_votes_is_ranked_without_widening_other_intervals():
    rows = [(*row[:3], 1000 * row[3]) for row in ESTABLISHED_ROWS]

    report = rank_rows([*rows, ("new", "x", "model_a", 300), ("new", "x", "model_b", 200)])

    assert (report.ratings[0].model, report.ratings[0].provisional) == ("new", False)
    assert get_bounds(report) == pytest.approx(get_bounds(rank_rows(rows)))


def test_no_model_is_provisional_if_all_meet_one_baseline():
    report = rank_rows([(f"m{index}", "baseline", "tie", 50) for index in range(12)])

    assert not any(rating.provisional for rating in report.ratings)
