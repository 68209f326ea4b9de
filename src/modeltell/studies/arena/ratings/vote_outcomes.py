"""Parsers for the outcome layouts of vote logs: winner and loser, labels, one-hot and counts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.errors import ModeltellError
from modeltell.studies.arena.ratings.vote_table import VoteTable, normalize_label

# The score of a vote is that of its first model.
WIN_SCORE = 1.0
TIE_SCORE = 0.5
LOSS_SCORE = 0.0

TIE_LABELS = (
    *("tie", "draw", "tievote", "both_good", "tie_inconsistent"),
    *("both_bad", "bothbad", "tie_bothbad", "tie_both_bad", "bothbad_vote"),
)
# A tie with any qualifier, such as "tie (inconsistent)".
QUALIFIED_TIE_PATTERN = re.compile(r"tie ?\(.*\)", re.IGNORECASE)
# The missing values that R, pandas and SQL clients write to text files.
MISSING_VALUE_LABELS = ("NA", "N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
SCORES_BY_LABEL = {
    **dict.fromkeys(("model_a", "a", "left", "leftvote"), WIN_SCORE),
    **dict.fromkeys(("model_b", "b", "right", "rightvote"), LOSS_SCORE),
    **dict.fromkeys(TIE_LABELS, TIE_SCORE),
}
SCORES_BY_ONE_HOT_COLUMN = {f"winner_{label}": score for label, score in SCORES_BY_LABEL.items()}
SCORES_BY_COUNT_COLUMN = {
    "wins_a": WIN_SCORE,
    "wins_b": LOSS_SCORE,
    **dict.fromkeys(("ties", "draws", *TIE_LABELS), TIE_SCORE),
}
# An unknown column whose name has one of these words probably holds votes that would be ignored.
OUTCOME_KEYWORDS = {"winner", "tie", "ties", "draw", "draws", "both", "bothbad"}


@dataclass(frozen=True)
class VoteOutcomes:
    """Entry k represents `vote_counts[k]` votes with `scores[k]` in table row `row_indices[k]`.

    The score is NaN if the row's outcome is blank.
    """

    row_indices: IndexArray
    scores: FloatArray
    vote_counts: FloatArray

    def filter_by_mask(self, mask: BoolArray) -> "VoteOutcomes":
        return VoteOutcomes(self.row_indices[mask], self.scores[mask], self.vote_counts[mask])


def parse_outcomes(table: VoteTable, models_a: pl.Series, models_b: pl.Series) -> VoteOutcomes:
    """Detect the table's outcome layout and parse it, given the table's two model columns."""
    row_indices = np.arange(len(table))
    has_count_column = "count" in table.columns
    row_counts = table.parse_count_column("count") if has_count_column else np.ones(len(table))

    if models_a.name == "winner":
        return VoteOutcomes(
            row_indices, np.where(models_a.is_null(), np.nan, WIN_SCORE), row_counts
        )
    if "winner" in table.columns:
        scores = _parse_winner_column(table, models_a, models_b)
        return VoteOutcomes(row_indices, scores, row_counts)

    if scores_by_column := _match_layout(table, SCORES_BY_ONE_HOT_COLUMN, "winner_tie"):
        return VoteOutcomes(
            row_indices, _parse_one_hot_columns(table, scores_by_column), row_counts
        )
    scores_by_column = _match_layout(table, SCORES_BY_COUNT_COLUMN, "ties")
    if not scores_by_column:
        raise table.build_missing_column_error(
            "column for the outcome",
            hint="expected winner, winner_model_a and winner_model_b, or wins_a and wins_b",
        )
    return VoteOutcomes(
        row_indices=np.tile(row_indices, len(scores_by_column)),
        scores=np.repeat(list(scores_by_column.values()), len(table)),
        vote_counts=np.concatenate([table.parse_count_column(name) for name in scores_by_column]),
    )


def _match_layout(
    table: VoteTable, layout: Mapping[str, float], tie_column: str
) -> dict[str, float]:
    """Return the entries of `layout` that the table has, or none if a side has no win column.

    `tie_column` is the name that the error for an unknown outcome column suggests.
    """
    scores_by_column = {name: score for name, score in layout.items() if name in table.columns}
    if not {WIN_SCORE, LOSS_SCORE} <= set(scores_by_column.values()):
        return {}
    for column in table.columns:
        if column not in layout and OUTCOME_KEYWORDS & set(column.split("_")):
            raise ModeltellError(
                f"{table.name}: the column {column} looks like an outcome, but is not a known one",
                hint=f"remove it, or rename it to {tie_column}",
            )
    return scores_by_column


def _parse_one_hot_columns(table: VoteTable, scores_by_column: Mapping[str, float]) -> FloatArray:
    """Return the score of each row's one marked column, or NaN if all its cells are blank."""
    columns = list(scores_by_column)
    indicators = np.array([table.parse_count_column(name, allow_blank=True) for name in columns])
    is_blank = np.all([table.get_text_column(name).is_null() for name in columns], axis=0)
    totals = pl.Series(" + ".join(columns), indicators.sum(axis=0).astype(int))
    table.check_cells(
        totals,
        (totals == 1) | pl.Series(is_blank),
        cause="should be 1",
        hint="mark exactly one outcome",
    )
    return np.where(is_blank, np.nan, list(scores_by_column.values()) @ indicators)


def _parse_winner_column(table: VoteTable, models_a: pl.Series, models_b: pl.Series) -> FloatArray:
    """Return the scores of a `winner` column that has either only sides or only model names.

    The interpretation with fewer invalid cells applies. If both are valid, they must agree. A blank
    cell has the score NaN.
    """
    winners = table.get_text_column("winner")
    known_scores = SCORES_BY_LABEL | {models_a.name: WIN_SCORE, models_b.name: LOSS_SCORE}
    scores_by_label = {
        label: TIE_SCORE
        if QUALIFIED_TIE_PATTERN.fullmatch(label)
        else known_scores.get(normalize_label(label))
        for label in winners.drop_nulls().unique()
    }
    scores_as_sides = winners.replace_strict(
        scores_by_label, default=None, return_dtype=pl.Float64
    ).to_numpy()
    scores_as_names = np.select(
        [
            (winners == models_a).fill_null(False).to_numpy(),
            (winners == models_b).fill_null(False).to_numpy(),
            scores_as_sides == TIE_SCORE,
        ],
        [WIN_SCORE, LOSS_SCORE, TIE_SCORE],
        np.nan,
    )
    is_blank = winners.is_in(MISSING_VALUE_LABELS).fill_null(True).to_numpy() & np.isnan(
        scores_as_names
    )
    scores = min(scores_as_sides, scores_as_names, key=lambda values: np.isnan(values).sum())
    table.check_cells(
        winners,
        pl.Series(is_blank | ~np.isnan(scores)),
        cause="is not an outcome",
        hint=f"use {models_a.name}, {models_b.name}, tie or both_bad, or leave it blank",
    )
    if not np.isnan(scores_as_names[~is_blank]).any():
        table.check_cells(
            winners,
            pl.Series(is_blank | (scores == scores_as_names)) | (models_a == models_b),
            cause="could be a side or a model",
            hint=f"use {models_a.name} or {models_b.name}",
        )
    return scores
