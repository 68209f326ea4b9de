"""Synthetic vote logs and confusion matrices. The models are called m0, m1, and so on."""

import numpy as np
import polars as pl
from hypothesis import strategies as st
from scipy.special import expit

from modeltell.studies.arena.simulation.adversary import build_uniform_confusion

VOTE_COLUMNS = ["model_a", "model_b", "winner", "voter"]
# The difference in log-odds between consecutive models.
STRENGTH_GAP = 0.25


def make_vote_table(rows):
    """Build a DataFrame from tuples of (model_a, model_b, winner), optionally with a voter."""
    return pl.DataFrame(rows, schema=VOTE_COLUMNS[: len(rows[0])], orient="row")


def write_vote_csv(directory, text):
    path = directory / "votes.csv"
    path.write_text(text + "\n", encoding="utf-8")
    return path


def make_honest_votes(
    votes_per_voter,
    model_count=8,
    seed=0,
    position_bias=0.0,
    logit_scale=1.0,
    tie_rate=0.2,
    voter_prefix="v",
):
    """Draw votes from a Bradley-Terry model in which m0 is the strongest.

    There is one voter per entry of `votes_per_voter`. The log-odds of a vote for the first model
    are `position_bias + logit_scale * strength_difference`.
    """
    rng = np.random.default_rng(seed)
    voter_indices = np.repeat(np.arange(len(votes_per_voter)), votes_per_voter)
    vote_count = len(voter_indices)
    models_a = rng.integers(model_count, size=vote_count)
    models_b = (models_a + rng.integers(1, model_count, vote_count)) % model_count
    log_odds = position_bias + logit_scale * STRENGTH_GAP * (models_b - models_a)
    prefers_a = rng.random(vote_count) < expit(log_odds)
    is_tie = rng.random(vote_count) < tie_rate
    return pl.DataFrame(
        {
            "model_a": [f"m{index}" for index in models_a],
            "model_b": [f"m{index}" for index in models_b],
            "winner": np.where(is_tie, "tie", np.where(prefers_a, "model_a", "model_b")),
            "voter": [f"{voter_prefix}{index}" for index in voter_indices],
        }
    )


def make_rigged_votes(target, account_count, votes_per_account, winner="model_a", model_count=8):
    """Build votes of the accounts r0, r1, ... with `target` as model_a against each opponent."""
    opponents = [f"m{index}" for index in range(model_count) if f"m{index}" != target]
    return make_vote_table(
        [
            (target, opponents[index % len(opponents)], winner, f"r{index // votes_per_account}")
            for index in range(account_count * votes_per_account)
        ]
    )


def make_vote_log_strategy():
    """Generate small logs, including disconnected groups, unbeaten models and only ties."""
    rows = st.builds(
        lambda models, winner, voter: (models[0], models[1], winner, voter),
        st.permutations("pqrst"),
        st.sampled_from(["model_a", "model_b", "tie"]),
        st.sampled_from("uvw"),
    )
    return st.lists(rows, min_size=1, max_size=40).map(make_vote_table)


def make_confusion_counts(accuracy, model_count=6, sample_count=100):
    """Build an audit's confusion counts, with `sample_count` per model and uniform errors."""
    models = [f"m{index}" for index in range(model_count)]
    counts = sample_count * build_uniform_confusion(model_count, accuracy)[:, :-1]
    return {
        model: dict(zip(models, row, strict=True))
        for model, row in zip(models, counts.tolist(), strict=True)
    }
