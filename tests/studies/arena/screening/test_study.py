"""False positives, detection and reported power of `screen`."""

from math import ceil

import polars as pl
import pytest
from hypothesis import given

from modeltell.errors import ModeltellError
from modeltell.messages import format_with_flags
from modeltell.report.studies.screening.tables import build_screening_document
from modeltell.studies.arena.ratings.study import rank
from modeltell.studies.arena.screening.bias_test import compute_max_undetected_votes
from modeltell.studies.arena.screening.study import screen
from tests.helpers.vote_logs import (
    make_honest_votes,
    make_rigged_votes,
    make_vote_log_strategy,
    make_vote_table,
)

HONEST_VOTES = make_honest_votes([2] * 30 + [20] * 30 + [100] * 30)


def screen_with_attack(attack_votes):
    return screen(pl.concat([HONEST_VOTES, attack_votes]))


def find_flagged_voters(attack_votes):
    return {flag.voter for flag in screen_with_attack(attack_votes).flagged}


def test_screen_rarely_flags_honest_voters_with_unusual_effects():
    effects = [{"logit_scale": 0}, {"logit_scale": 2.5}, {"position_bias": 3}, {"tie_rate": 0.9}]
    false_positive_count = 0
    for seed in range(20):
        typical_votes = make_honest_votes([2] * 50 + [60] * 50, seed=seed)
        unusual_votes = [
            make_honest_votes([400], seed=99 + seed, voter_prefix=str(effect), **effect)
            for effect in effects
        ]
        report = screen(pl.concat([typical_votes, *unusual_votes]))
        false_positive_count += bool(report.flagged or report.shifts)

    assert false_positive_count <= 2


@pytest.mark.parametrize(("winner", "direction"), [("model_a", "favours"), ("model_b", "hurts")])
def test_screen_flags_attackers_and_restores_ratings(winner, direction):
    report = screen_with_attack(make_rigged_votes("m4", 3, 100, winner))

    flags = {(flag.voter, flag.direction, flag.model, flag.battle_count) for flag in report.flagged}
    assert flags == {(f"r{index}", direction, "m4", 100) for index in range(3)}
    assert report.ratings == rank(HONEST_VOTES).ratings
    order_before = [rating.model for rating in report.ratings_before]
    assert order_before != [rating.model for rating in report.ratings]


def test_screen_flags_only_attackers_when_they_outvote_honest_voters():
    flagged_voters = find_flagged_voters(make_rigged_votes("m6", 20, 100))

    assert flagged_voters == {f"r{index}" for index in range(20)}


def test_screen_flags_attacker_who_votes_honestly_in_other_battles():
    rigged_winner = (
        pl.when(pl.col("model_a") == "m5")
        .then(pl.lit("model_a"))
        .when(pl.col("model_b") == "m5")
        .then(pl.lit("model_b"))
        .otherwise("winner")
    )
    votes = make_honest_votes([150], seed=1, voter_prefix="r").with_columns(winner=rigged_winner)

    assert find_flagged_voters(votes) == {"r0"}


def test_screen_reports_many_small_accounts_as_a_shift():
    report = screen_with_attack(make_rigged_votes("m5", 150, 1))

    (shift,) = report.shifts
    assert not report.flagged
    assert (shift.model, shift.direction, shift.max_votes_per_account) == ("m5", "favours", 3)
    rigged_rank = next(rating.place for rating in report.ratings if rating.model == "m5")
    assert shift.adjusted_rank > rigged_rank
    blocks = build_screening_document(report).blocks
    assert "Shifts" in [getattr(block, "title", "") for block in blocks]


def test_screen_power_matches_detection_thresholds():
    power = screen(HONEST_VOTES).power[4]
    win_count, account_count = power.single_account_win_threshold, power.multi_account_win_threshold

    assert find_flagged_voters(make_rigged_votes("m4", 1, win_count + 2)) == {"r0"}
    assert not find_flagged_voters(make_rigged_votes("m4", 1, win_count - 2))
    assert len(screen_with_attack(make_rigged_votes("m4", account_count + 3, 1)).shifts) == 1
    assert not screen_with_attack(make_rigged_votes("m4", account_count - 3, 1)).shifts


def test_max_undetected_votes_is_just_below_detection():
    def make_attack(votes_per_account):
        return make_rigged_votes("m7", ceil(200 / votes_per_account), votes_per_account)

    undetected_votes = compute_max_undetected_votes(200, voter_count=90)

    assert not find_flagged_voters(make_attack(undetected_votes))
    assert find_flagged_voters(make_attack(undetected_votes + 3))


@given(make_vote_log_strategy())
def test_screen_accepts_any_log(votes):
    ties = make_vote_table([("p", "q", "tie", voter) for voter in ("u", "v", None)])
    votes = pl.concat([votes, ties])

    report = screen(votes)

    assert report.vote_count == len(votes)
    assert "Votes without a voter ID, rated but not screened: 1." in report.notes
    assert f"of {report.voter_count} voters" in build_screening_document(report).summary


def test_screen_requires_a_voter_column():
    votes = HONEST_VOTES.rename({"voter": "IP hash"})

    with pytest.raises(ModeltellError, match="name yours with columns=") as error_info:
        screen(votes)
    assert "name yours with --column voter=" in format_with_flags(str(error_info.value))
    with pytest.raises(ModeltellError, match="no column named ip"):
        screen(votes, columns={"voter": "ip"})
    assert screen(votes, columns={"voter": "IP hash"}).voter_count == 90


def test_screen_rejects_invalid_fdr():
    expected_message = "fdr must be greater than 0 and less than 1, got 5"
    with pytest.raises(ModeltellError, match=expected_message) as error_info:
        screen(HONEST_VOTES, fdr=5)
    assert f"--{expected_message}" in format_with_flags(str(error_info.value))
