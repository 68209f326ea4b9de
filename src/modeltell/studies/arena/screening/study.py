"""The `screen` study: detection of voters and pooled small accounts that are biased on a model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from modeltell.array_types import BoolArray, FloatArray
from modeltell.corpus.limits import MAX_TABLE_ROWS
from modeltell.corpus.loader import ColumnOverrides
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.studies.arena.ratings.bradley_terry import (
    add_pseudo_ties,
    find_connected_components,
    fit_strengths,
)
from modeltell.studies.arena.ratings.provisional import classify_models, compute_leaderboard_ranks
from modeltell.studies.arena.ratings.study import ModelRating, compute_ratings, iter_rating_notes
from modeltell.studies.arena.ratings.vote_log import (
    VOTER_COLUMNS,
    VoteLog,
    VoteLogInput,
    read_votes,
)
from modeltell.studies.arena.screening.bias_test import (
    DEFAULT_FALSE_DISCOVERY_RATE,
    MIN_WIN_RATE,
    WinCounts,
    compute_bias_p_values,
)
from modeltell.studies.arena.screening.power import (
    compute_multi_account_thresholds,
    compute_rank_gain,
    compute_single_account_thresholds,
)
from modeltell.studies.arena.screening.voter_statistics import (
    AccountTier,
    VoterTestResults,
    build_account_tiers,
    run_voter_bias_tests,
)
from modeltell.studies.base import Report
from modeltell.utils.validation import check_open_unit_interval


@dataclass(frozen=True)
class BiasFinding:
    """A significant difference between a model's wins in some votes and in the baseline.

    Attributes:
        model: The model that the votes are biased on.
        direction: Whether the model won more ("favours") or less ("hurts") than expected.
        battle_count: The number of decisive votes on the model.
        win_count: The number of those that it won.
        expected_wins: The number that it would be expected to win, given the baseline's votes.
        q_value: The adjusted p-value: the lowest `fdr` at which this finding is significant.
    """

    model: str
    direction: Literal["favours", "hurts"]
    battle_count: int
    win_count: int
    expected_wins: float
    q_value: float


@dataclass(frozen=True)
class FlaggedVoter(BiasFinding):
    """A biased voter, described by the model on which the bias is most significant.

    Attributes:
        voter: The voter's ID.
        vote_count: The voter's total number of votes, including ties.
    """

    voter: str
    vote_count: int


@dataclass(frozen=True)
class SmallAccountShift(BiasFinding):
    """A bias in the pooled votes of small accounts.

    Attributes:
        max_votes_per_account: The most votes that a pooled account has.
        adjusted_rank: The model's rank without these accounts' votes on it and without the votes
            of the preceding shifts, or None if it then has no votes.
    """

    max_votes_per_account: int
    adjusted_rank: int | None


@dataclass(frozen=True)
class DetectionPower:
    """How much rigging in favor of one model the screening would detect on this log.

    A threshold and its rank gain are None if the rigging would never be detected.

    Attributes:
        model: The model's name.
        single_account_win_threshold: The consecutive wins at which one account is flagged.
        single_account_rank_gain: The ranks that one win fewer than that gains.
        multi_account_win_threshold: The number of one-vote accounts at which a shift is reported.
        multi_account_rank_gain: The ranks that one account fewer than that gains.
    """

    model: str
    single_account_win_threshold: int | None
    single_account_rank_gain: int | None
    multi_account_win_threshold: int | None
    multi_account_rank_gain: int | None


@dataclass(frozen=True)
class Screening(Report):
    """The result of `screen`.

    Attributes:
        log_name: The name of the vote log.
        vote_count: The number of votes that were rated.
        voter_count: The number of distinct voters.
        median_votes_per_voter: The median number of votes that a voter cast.
        testable_voter_count: The number of voters with at least as many votes as the lowest
            single-account threshold in `power`.
        fdr: The false discovery rate of the tests.
        flagged: The biased voters, most significant first.
        shifts: The biases of pooled small accounts, most significant first.
        power: The detection thresholds for each model.
        ratings: The leaderboard without the flagged voters. It includes the votes of `shifts`.
        ratings_before: The leaderboard from all votes.
        notes: Remarks on the log, and on votes that could not be screened.
    """

    log_name: str
    vote_count: int
    voter_count: int
    median_votes_per_voter: float
    testable_voter_count: int
    fdr: float
    flagged: tuple[FlaggedVoter, ...]
    shifts: tuple[SmallAccountShift, ...]
    power: tuple[DetectionPower, ...]
    ratings: tuple[ModelRating, ...]
    ratings_before: tuple[ModelRating, ...]
    notes: tuple[str, ...]


def screen(
    votes: VoteLogInput,
    *,
    columns: ColumnOverrides = None,
    fdr: float = DEFAULT_FALSE_DISCOVERY_RATE,
) -> Screening:
    """Detect votes that favor or hurt a model significantly more than other voters' do.

    Each voter is tested against the other voters, with the Benjamini-Hochberg correction. The
    pooled votes of small accounts are then tested against larger accounts, with the Bonferroni
    correction. Both use Fisher's noncentral exact test on the decisive votes, and also require a
    significant binomial test against random voting.

    Args:
        votes: The vote log: a table's path, "-" for standard input, or a DataFrame. It needs a
            column of voter IDs.
        columns: Column names by role, such as `{"voter": "ip_hash"}`. The roles are `model_a`,
            `model_b`, `winner`, `count`, `voter`, `prompt` and `blind`.
        fdr: The false discovery rate of each of the two tests, strictly between 0 and 1.

    Returns:
        The flagged voters, the shifts, the detection thresholds, and the leaderboard with and
        without the flagged voters.

    Raises:
        ModeltellError: `fdr` is out of range, or the log is invalid, has fewer than two voters or
            has too many votes.

    Example:
        >>> modeltell.screen("votes.csv", columns={"voter": "ip_hash"}).save_html("voters.html")
    """
    check_open_unit_interval("fdr", fdr)
    log = read_votes(votes, columns)
    _check_log_size(log)

    has_voter = log.has_voter
    voter_indices, vote_counts = log.voter_indices[has_voter], log.vote_counts[has_voter]
    votes_per_voter = np.bincount(voter_indices, vote_counts).astype(float)
    voter_tests = run_voter_bias_tests(log, fdr)
    is_flagged = voter_tests.q_values <= fdr
    filtered_log = log.filter_by_mask(~(has_voter & is_flagged[log.voter_indices]))
    tiers = build_account_tiers(filtered_log, voter_tests.is_trusted, votes_per_voter)
    power = _compute_detection_power(filtered_log, voter_tests, tiers, fdr)
    return Screening(
        log_name=log.name,
        vote_count=log.total_vote_count,
        voter_count=len(log.voters),
        median_votes_per_voter=float(np.median(votes_per_voter)),
        testable_voter_count=_count_testable_voters(votes_per_voter, power),
        fdr=fdr,
        flagged=_describe_flagged_voters(log, voter_tests, is_flagged, votes_per_voter),
        shifts=tuple(_iter_shifts(filtered_log, voter_tests.is_trusted, votes_per_voter, fdr)),
        power=power,
        ratings=compute_ratings(filtered_log),
        ratings_before=compute_ratings(log),
        notes=tuple(_iter_screening_notes(log, tiers)),
    )


def _check_log_size(log: VoteLog) -> None:
    if len(log.voters) < 2:
        raise ModeltellError(
            f"{log.name}: screening needs two voters or more",
            hint=(
                f"add a column named {', '.join(VOTER_COLUMNS[:-1])} or {VOTER_COLUMNS[-1]}, "
                "or name yours with ",
                Parameter("columns", "NAME", key="voter"),
            ),
        )
    if log.total_vote_count > MAX_TABLE_ROWS:
        raise ModeltellError(
            f"{log.name}: {log.total_vote_count:,} votes are too many",
            hint=f"screen at most {MAX_TABLE_ROWS:,} at a time",
        )


def _iter_screening_notes(log: VoteLog, tiers: Sequence[AccountTier]) -> Iterator[str]:
    yield from iter_rating_notes(log)
    if anonymous_vote_count := log.filter_by_mask(~log.has_voter).total_vote_count:
        yield f"Votes without a voter ID, rated but not screened: {anonymous_vote_count:,}."
    if not tiers:
        yield "Every account is small, so the test for shifts has no baseline."


def _describe_bias(
    model: str, counts: FloatArray, baseline_counts: FloatArray, q_value: float
) -> BiasFinding:
    """Summarize one significant test from its rows of the two count matrices."""
    battle_count, win_count, predicted_wins, _ = counts
    baseline_battle_count, baseline_win_count, baseline_predicted_wins, _ = baseline_counts
    # The prediction is shifted by the baseline's log-odds ratio of observed to predicted wins,
    # with the Haldane-Anscombe correction.
    win_rates = [
        predicted_wins / battle_count,
        (baseline_win_count + 0.5) / (baseline_battle_count + 1),
        (baseline_predicted_wins + 0.5) / (baseline_battle_count + 1),
    ]
    log_odds = logit(np.clip(win_rates, MIN_WIN_RATE, 1 - MIN_WIN_RATE))
    expected_wins = battle_count * expit(log_odds @ [1, 1, -1])
    return BiasFinding(
        model=model,
        direction="favours" if win_count > expected_wins else "hurts",
        battle_count=round(battle_count),
        win_count=round(win_count),
        expected_wins=float(expected_wins),
        q_value=float(q_value),
    )


def _describe_flagged_voters(
    log: VoteLog, voter_tests: VoterTestResults, is_flagged: BoolArray, votes_per_voter: FloatArray
) -> tuple[FlaggedVoter, ...]:
    pair_counts = voter_tests.voter_model_counts
    flagged_voters = []
    for voter_index in np.flatnonzero(is_flagged):
        pair_index = voter_tests.most_significant_indices[voter_index]
        finding = _describe_bias(
            model=log.models[pair_counts.model_indices[pair_index]],
            counts=pair_counts.counts[pair_index],
            baseline_counts=voter_tests.baseline_counts[pair_index],
            q_value=voter_tests.q_values[voter_index],
        )
        flagged_voters.append(
            FlaggedVoter(
                **asdict(finding),
                voter=log.voters[voter_index],
                vote_count=round(votes_per_voter[voter_index]),
            )
        )
    return tuple(sorted(flagged_voters, key=lambda voter: voter.q_value))


def _iter_shifts(
    log: VoteLog, is_trusted: BoolArray, votes_per_voter: FloatArray, significance_level: float
) -> Iterator[SmallAccountShift]:
    """Yield the significant shifts by a step-down procedure with Bonferroni-adjusted p-values.

    The votes of each shift are removed before the next test, because votes that favor one model
    would otherwise also appear as shifts against its opponents.
    """
    q_value = 0.0
    while tiers := build_account_tiers(log, is_trusted, votes_per_voter):
        p_values = np.array([_compute_tier_p_values(tier) for tier in tiers])
        q_value = max(q_value, p_values.min() * p_values.size)
        if q_value > significance_level:
            return
        tier_index, model_index = divmod(int(p_values.argmin()), len(log.models))
        tier = tiers[tier_index]
        is_small = log.has_voter & (
            votes_per_voter[log.voter_indices] <= tier.max_votes_per_account
        )
        has_model = (log.model_a_indices == model_index) | (log.model_b_indices == model_index)
        log = log.filter_by_mask(~(is_small & has_model))
        finding = _describe_bias(
            model=log.models[model_index],
            counts=tier.counts[model_index],
            baseline_counts=tier.baseline_counts[model_index],
            q_value=q_value,
        )
        yield SmallAccountShift(
            **asdict(finding),
            max_votes_per_account=tier.max_votes_per_account,
            adjusted_rank=_compute_model_rank(log, model_index),
        )


def _compute_tier_p_values(tier: AccountTier) -> FloatArray:
    return compute_bias_p_values(
        WinCounts.from_matrix(tier.counts), WinCounts.from_matrix(tier.baseline_counts)
    )


def _compute_model_rank(log: VoteLog, model_index: int) -> int | None:
    """Return a model's rank within its connected component, or None if it has no votes."""
    win_matrix = log.compute_win_matrix()
    components = find_connected_components(win_matrix)
    component = next(indices for indices in components if model_index in indices)
    if len(component) < 2:
        return None
    win_matrix = win_matrix[np.ix_(component, component)]
    ranks = compute_leaderboard_ranks(
        fit_strengths(add_pseudo_ties(win_matrix)), classify_models(win_matrix).is_provisional
    )
    return int(ranks[component == model_index][0])


def _compute_detection_power(
    log: VoteLog,
    voter_tests: VoterTestResults,
    tiers: Sequence[AccountTier],
    false_discovery_rate: float,
) -> tuple[DetectionPower, ...]:
    single_account_thresholds = compute_single_account_thresholds(
        voter_tests.voter_model_counts, false_discovery_rate
    )
    multi_account_thresholds = compute_multi_account_thresholds(
        tiers, len(log.models), false_discovery_rate
    )
    win_matrix = add_pseudo_ties(log.compute_win_matrix())
    strengths = fit_strengths(win_matrix)

    def compute_undetected_gain(model_index: int, threshold: int | None) -> int | None:
        if threshold is None:
            return None
        return compute_rank_gain(win_matrix, strengths, model_index, threshold - 1)

    power = []
    for model_index, model in enumerate(log.models):
        single_threshold, multi_threshold = (
            None if np.isinf(thresholds[model_index]) else int(thresholds[model_index])
            for thresholds in (single_account_thresholds, multi_account_thresholds)
        )
        power.append(
            DetectionPower(
                model=model,
                single_account_win_threshold=single_threshold,
                single_account_rank_gain=compute_undetected_gain(model_index, single_threshold),
                multi_account_win_threshold=multi_threshold,
                multi_account_rank_gain=compute_undetected_gain(model_index, multi_threshold),
            )
        )
    return tuple(power)


def _count_testable_voters(votes_per_voter: FloatArray, power: Sequence[DetectionPower]) -> int:
    thresholds = (entry.single_account_win_threshold for entry in power)
    return int((votes_per_voter >= min(filter(None, thresholds), default=np.inf)).sum())
