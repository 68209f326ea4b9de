"""The findings and tables of `arena rank`."""

from collections.abc import Iterator, Sequence

from modeltell.report.cells import Cell, Count, Number
from modeltell.report.document import ReportDocument, ReportTable, Row
from modeltell.studies.arena.ratings.study import ModelRating, Ranking
from modeltell.utils.formatting import format_count, format_truncated_list

RATING_COLUMNS = ("Rating", "Interval", "Won", "Tied", "Lost")
RATING_SCALE_NOTE = (
    "Bradley-Terry ratings on the Elo scale, mean 1000, with 95% intervals. "
    "A tie counts as half a win."
)
PROVISIONAL_NOTE = (
    "These models have too few votes against the others to take a place among them, and do "
    "not count in the mean of 1000."
)


def build_ranking_document(report: Ranking) -> ReportDocument:
    """Describe the leading model, and tabulate all ratings."""
    return ReportDocument(
        title=f"{report.log_name}, {format_count(report.vote_count, 'vote')}",
        findings=list(_iter_findings(report.ratings)),
        blocks=[*build_rating_tables("Ratings", report.ratings), *report.notes],
    )


def build_rating_tables(
    title: str, ratings: Sequence[ModelRating], previous_ratings: Sequence[ModelRating] = ()
) -> list[ReportTable]:
    """Build a leaderboard for each group of comparable models, and list its provisional models.

    Args:
        title: The title, to which the group's number is added if there are several groups.
        ratings: The ratings, in order of rank.
        previous_ratings: Earlier ratings, whose ranks are shown in an additional column.
    """
    previous_ranks = {rating.model: rating.place for rating in previous_ratings}
    rank_columns = ["Place", "Was"] if previous_ranks else ["Place"]
    groups = sorted({rating.group for rating in ratings})
    tables = []
    for group in groups:
        suffix = f", group {group}" if len(groups) > 1 else ""
        rows: list[Row] = []
        provisional_rows: list[Row] = []
        for rating in (rating for rating in ratings if rating.group == group):
            cells = _build_rating_cells(rating)
            if rating.provisional:
                provisional_rows.append([rating.model, *cells])
            else:
                previous_rank = [Number(previous_ranks[rating.model])] if previous_ranks else []
                rows.append([rating.model, Number(rating.place), *previous_rank, *cells])
        note = RATING_SCALE_NOTE if group == groups[-1] else ""
        tables.append(
            ReportTable(title + suffix, ["Model", *rank_columns, *RATING_COLUMNS], rows, note)
        )
        if provisional_rows:
            tables.append(
                ReportTable(
                    title=f"Provisional ratings{suffix}",
                    columns=["Model", *RATING_COLUMNS],
                    rows=provisional_rows,
                    note=PROVISIONAL_NOTE,
                )
            )
    return tables


def _iter_findings(ratings: Sequence[ModelRating]) -> Iterator[str]:
    yield _describe_leader([rating for rating in ratings if not rating.provisional])
    if names := [rating.model for rating in ratings if rating.provisional]:
        yield f"Too few votes for a place, so provisional: {format_truncated_list(names)}."


def _describe_leader(ratings: Sequence[ModelRating]) -> str:
    first, second = ratings[:2]
    model_count = sum(rating.group == 1 for rating in ratings)
    scope = f"{model_count} models"
    if model_count < len(ratings):
        scope = f"group 1's {scope}"
    if second.place == 1:
        return f"{first.model} and {second.model} share the lead among {scope}."
    overlap = "; their intervals overlap" if first.low <= second.high else ""
    return (
        f"{first.model} leads {scope}, {first.rating - second.rating:.0f} points "
        f"ahead of {second.model}{overlap}."
    )


def _build_rating_cells(rating: ModelRating) -> list[Cell]:
    return [
        Number(rating.rating),
        f"{rating.low:.0f} to {rating.high:.0f}",
        Count(rating.wins),
        Count(rating.ties),
        Count(rating.losses),
    ]
