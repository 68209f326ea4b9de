"""The in-memory form of an arena's pairwise votes, and the function that reads it from a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from modeltell.array_types import BoolArray, FloatArray, IndexArray
from modeltell.corpus.input_types import DataFrame
from modeltell.corpus.loader import ColumnOverrides
from modeltell.corpus.source_names import check_name_spellings
from modeltell.corpus.streams import prefix_errors
from modeltell.corpus.tables.arrow_reader import convert_dataframe_to_table
from modeltell.corpus.tables.loader import load_table
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.studies.arena.ratings.vote_outcomes import VoteOutcomes, parse_outcomes
from modeltell.studies.arena.ratings.vote_table import VoteTable, normalize_label

# Column names, in order of precedence.
MODEL_COLUMN_PAIRS = (
    ("model_a", "model_b"),
    ("left", "right"),
    ("model_left", "model_right"),
    ("left_model", "right_model"),
    ("model_1", "model_2"),
    ("model1", "model2"),
    ("winner", "loser"),
)
VOTER_COLUMNS = ("voter", "voter_id", "worker", "worker_id", "judge", "user", "user_id")
PROMPT_COLUMNS = ("prompt_id", "question_id", "prompt")
# These columns are false if the voter could see the models' names.
BLIND_COLUMNS = ("anony", "blind", "is_blind")
# The names by which the header row of a table is recognized.
HEADER_NAMES = {"winner", *(column for pair in MODEL_COLUMN_PAIRS for column in pair)}

MISSING_INDEX = -1
NOT_BLIND_REASON = "not blind"

VoteLogInput = str | Path | DataFrame
"""A vote log: the path of a table, "-" for standard input, or a data frame."""


@dataclass(frozen=True)
class VoteLog:
    """Pairwise votes, as arrays of shape (rows,). A row represents one or more identical votes.

    Attributes:
        name: The log's name in messages and reports.
        models: The model names, sorted.
        voters: The voter IDs, sorted.
        model_a_indices: The first model of each row, as an index into `models`.
        model_b_indices: The second model of each row.
        scores: The first model's score: 1 for a win, 0.5 for a tie and 0 for a loss.
        vote_counts: The number of votes that each row represents.
        voter_indices: The voter of each row, as an index into `voters`, or `MISSING_INDEX`.
        prompt_indices: An integer ID for the prompt of each row, or `MISSING_INDEX`.
        excluded_vote_counts: The number of the table's votes that were excluded, by reason.
    """

    name: str
    models: tuple[str, ...]
    voters: tuple[str, ...]
    model_a_indices: IndexArray
    model_b_indices: IndexArray
    scores: FloatArray
    vote_counts: FloatArray
    voter_indices: IndexArray
    prompt_indices: IndexArray
    excluded_vote_counts: Mapping[str, int]

    @property
    def total_vote_count(self) -> int:
        return int(self.vote_counts.sum())

    @property
    def has_voter(self) -> BoolArray:
        """Whether each row has a voter ID."""
        return np.asarray(self.voter_indices != MISSING_INDEX)

    def compute_win_matrix(self) -> FloatArray:
        """Return the matrix whose entry [i, j] is the wins of i over j, plus half of their ties."""
        model_count = len(self.models)
        wins_as_a = np.bincount(
            self.model_a_indices * model_count + self.model_b_indices,
            weights=self.vote_counts * self.scores,
            minlength=model_count**2,
        )
        wins_as_b = np.bincount(
            self.model_b_indices * model_count + self.model_a_indices,
            weights=self.vote_counts * (1 - self.scores),
            minlength=model_count**2,
        )
        return np.asarray(wins_as_a + wins_as_b, float).reshape(model_count, model_count)

    def filter_by_mask(self, mask: BoolArray) -> VoteLog:
        """Return the selected rows. `models` and `voters` are unchanged."""
        return replace(
            self,
            model_a_indices=self.model_a_indices[mask],
            model_b_indices=self.model_b_indices[mask],
            scores=self.scores[mask],
            vote_counts=self.vote_counts[mask],
            voter_indices=self.voter_indices[mask],
            prompt_indices=self.prompt_indices[mask],
        )

    def select_models(self, model_indices: IndexArray) -> VoteLog:
        """Return the battles among `model_indices`, which must be ascending, and reindex them."""
        subset = self.filter_by_mask(
            np.isin(self.model_a_indices, model_indices)
            & np.isin(self.model_b_indices, model_indices)
        )
        return replace(
            subset,
            models=tuple(self.models[index] for index in model_indices),
            model_a_indices=np.searchsorted(model_indices, subset.model_a_indices),
            model_b_indices=np.searchsorted(model_indices, subset.model_b_indices),
        )


def read_votes(votes: VoteLogInput, columns: ColumnOverrides = None) -> VoteLog:
    """Read a vote log in any supported layout.

    Votes that were not blind, rows without an outcome and battles of a model with itself are
    excluded and counted.

    Args:
        votes: A table's path, "-" for standard input, or a DataFrame.
        columns: Column names for any of `VOTE_COLUMN_ROLES`. An empty name disables the role.

    Raises:
        ModeltellError: The table is unreadable, lacks a required column, has an invalid cell,
            spells a model's name in two ways, or has no votes between two different models.
    """
    table = _load_vote_table(votes, columns)
    models_a, models_b = _read_model_columns(table)
    outcomes, excluded_vote_counts = _exclude_votes(
        table, parse_outcomes(table, models_a, models_b), models_a == models_b
    )
    row_indices = outcomes.row_indices
    is_excluded = pl.repeat(True, len(table), eager=True).scatter(row_indices, False)
    for names in (models_a, models_b):
        table.check_cells(
            names,
            names.is_not_null() | is_excluded,
            cause="is not a model's name",
            hint="fill it in",
        )

    models, model_indices = _factorize_column(
        pl.concat([models_a.gather(row_indices), models_b.gather(row_indices)])
    )
    with prefix_errors(table.name):
        check_name_spellings(models, noun="model")
    voters, voter_indices = _factorize_column(
        table.get_optional_column("voter", VOTER_COLUMNS).gather(row_indices)
    )
    _, prompt_indices = _factorize_column(
        table.get_optional_column("prompt", PROMPT_COLUMNS).gather(row_indices)
    )
    return VoteLog(
        name=table.name,
        models=models,
        voters=voters,
        model_a_indices=model_indices[: len(row_indices)],
        model_b_indices=model_indices[len(row_indices) :],
        scores=outcomes.scores,
        vote_counts=outcomes.vote_counts,
        voter_indices=voter_indices,
        prompt_indices=prompt_indices,
        excluded_vote_counts=excluded_vote_counts,
    )


def format_excluded_votes(vote_counts: Mapping[str, int]) -> str:
    """Format vote counts by reason, as in "12 not blind, 3 without an outcome"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in vote_counts.items())


def _load_vote_table(votes: VoteLogInput, columns: ColumnOverrides) -> VoteTable:
    overrides = {
        normalize_label(role): normalize_label(name) for role, name in (columns or {}).items()
    }
    if isinstance(votes, str | Path):
        table = load_table(Path(votes), {*HEADER_NAMES, *overrides.values()})
        return VoteTable(str(votes), table, overrides)
    return VoteTable("the table", convert_dataframe_to_table(votes), overrides)


def _read_model_columns(table: VoteTable) -> tuple[pl.Series, pl.Series]:
    """Return the first pair of model columns that the table has."""
    pair = next((pair for pair in MODEL_COLUMN_PAIRS if set(pair) <= set(table.columns)), None)
    if pair is None:
        raise table.build_missing_column_error(
            "columns for the two models",
            hint=("expected model_a and model_b, or ", Parameter("columns", "NAME", key="model_a")),
        )
    return table.get_text_column(pair[0]), table.get_text_column(pair[1])


def _exclude_votes(
    table: VoteTable, outcomes: VoteOutcomes, is_self_battle: pl.Series
) -> tuple[VoteOutcomes, dict[str, int]]:
    """Return the outcomes that can be rated, and the number of other votes by reason.

    Raises:
        ModeltellError: No vote remains.
    """
    is_blind = table.parse_boolean_column("blind", BLIND_COLUMNS).fill_null(True)
    masks_by_reason = {
        NOT_BLIND_REASON: ~is_blind.to_numpy()[outcomes.row_indices],
        "without an outcome": np.isnan(outcomes.scores),
        "between a model and itself": is_self_battle.fill_null(False).to_numpy()[
            outcomes.row_indices
        ],
    }
    is_rated = outcomes.vote_counts > 0
    excluded_vote_counts = {}
    for reason, mask in masks_by_reason.items():
        if vote_count := round(outcomes.vote_counts[is_rated & mask].sum()):
            excluded_vote_counts[reason] = vote_count
        is_rated &= ~mask
    if is_rated.any():
        return outcomes.filter_by_mask(is_rated), excluded_vote_counts

    cause = f"{table.name}: no votes between two different models"
    if excluded_vote_counts:
        cause += f" (excluded: {format_excluded_votes(excluded_vote_counts)})"
    hint = ("to rate votes that are not blind, use ", Parameter("columns", "", key="blind"))
    raise ModeltellError(cause, hint=hint if NOT_BLIND_REASON in excluded_vote_counts else ())


def _factorize_column(cells: pl.Series) -> tuple[tuple[str, ...], IndexArray]:
    """Return the sorted distinct values, and each cell's index among them or `MISSING_INDEX`."""
    values = cells.drop_nulls().unique().sort()
    indices = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(MISSING_INDEX)
    return tuple(values), indices.to_numpy().astype(np.intp)
