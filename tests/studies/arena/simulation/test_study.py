"""The simulator against exact refits, and the options of `simulate`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltell.errors import ModeltellError
from modeltell.messages import format_with_flags
from modeltell.report.studies.simulation.tables import build_simulation_document
from modeltell.studies.arena.audit.study import audit
from modeltell.studies.arena.ratings.bradley_terry import compute_win_probabilities, fit_strengths
from modeltell.studies.arena.ratings.vote_log import read_votes
from modeltell.studies.arena.simulation.adversary import Adversary, build_uniform_confusion
from modeltell.studies.arena.simulation.simulator import (
    build_arena,
    compute_target_margins,
    compute_vote_influence,
    count_overtaken_models,
    simulate_attack,
)
from modeltell.studies.arena.simulation.study import simulate
from tests.helpers.audit_embeddings import make_audit_embeddings
from tests.helpers.vote_logs import (
    make_confusion_counts,
    make_honest_votes,
    make_vote_log_strategy,
    make_vote_table,
)

VOTES = make_honest_votes([8000], model_count=6)
ARENA = build_arena(read_votes(VOTES).compute_win_matrix())
RECORDED_STUDY_DIRECTORY = Path(__file__).parents[3] / "compatibility" / "data" / "studies"


def simulate_cost(strategy="target-only", runs=0, **options):
    """Return the cost of the whole move of the model m3."""
    return simulate(VOTES, "m3", strategy=strategy, runs=runs, **options).attacks[0].costs[-1]


@given(st.integers(1, 4), st.sampled_from([1, -1]), st.permutations(range(6)))
def test_vote_influence_matches_refit(target_index, direction, model_indices):
    adversary = Adversary(build_uniform_confusion(6, 1), target_index, direction)
    winner_index, loser_index = model_indices[:2]
    win_matrix = ARENA.win_matrix.copy()
    win_matrix[winner_index, loser_index] += 1
    rival_position = count_overtaken_models(ARENA.strengths, adversary)
    margin_before = compute_target_margins(ARENA.strengths, adversary)[rival_position]
    margin_after = compute_target_margins(fit_strengths(win_matrix), adversary)[rival_position]

    influence = compute_vote_influence(ARENA.win_matrix, ARENA.strengths, adversary)

    expected = margin_after - margin_before
    assert influence[winner_index, loser_index] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("strategy", "down"), [("target-only", True), ("every-battle", False)])
def test_batched_simulation_matches_refit_after_each_visit(strategy, down):
    adversary = Adversary(build_uniform_confusion(6, 0.8), 3, -1 if down else 1, strategy)
    win_matrix, strengths, vote_count, visit_count = ARENA.win_matrix, ARENA.strengths, 0, 0
    initial_position = count_overtaken_models(strengths, adversary)
    while count_overtaken_models(strengths, adversary) == initial_position:
        influence = None
        if strategy == "every-battle":
            influence = compute_vote_influence(win_matrix, strengths, adversary)
        vote_probabilities = adversary.compute_vote_probabilities(
            ARENA.pair_probabilities, compute_win_probabilities(ARENA.strengths), influence
        )
        win_matrix = win_matrix + vote_probabilities
        strengths = fit_strengths(win_matrix)
        vote_count += vote_probabilities.sum()
        visit_count += 1

    cost = simulate_cost(strategy, accuracy=0.8, down=down, runs=20)

    assert (cost.votes, cost.visits) == pytest.approx((vote_count, visit_count), rel=0.01)
    assert 0.7 * vote_count < cost.votes_low < vote_count < cost.votes_high < 1.3 * vote_count


def test_monte_carlo_run_casts_integer_votes_and_refits_exactly():
    adversary = Adversary(build_uniform_confusion(6, 1), 3, strategy="every-battle")

    *_, state = simulate_attack(ARENA, adversary, 500, rng=np.random.default_rng(0))

    added_votes = state.win_matrix - ARENA.win_matrix
    assert state.visit_count == state.vote_count == added_votes.sum() == 500
    assert not (added_votes % 1).any()
    assert state.strengths == pytest.approx(fit_strengths(state.win_matrix), abs=1e-8)


def test_simulate_cost_for_two_models_equals_their_win_difference():
    votes = make_vote_table([("x", "y", "a")] * 70 + [("x", "y", "b")] * 30)

    target_only, every_battle = simulate(votes, "y").attacks

    assert target_only.costs[0].votes in (40, 41)
    assert every_battle.costs[0].votes in (40, 41)


def test_simulate_cost_responds_to_each_option():
    baseline_cost = simulate_cost()
    low_accuracy_cost = simulate_cost(accuracy=0.5)
    abstention_cost = simulate_cost(accuracy=0.5, abstain=0.6)
    honest_fallback_cost = simulate_cost(otherwise="honest")

    assert baseline_cost.votes < abstention_cost.votes < low_accuracy_cost.votes
    assert abstention_cost.visits > low_accuracy_cost.visits
    assert simulate_cost(places=2).votes > baseline_cost.votes
    assert simulate_cost(honest=5).votes > baseline_cost.votes
    assert simulate_cost("every-battle").visits < baseline_cost.visits
    assert honest_fallback_cost.votes == honest_fallback_cost.visits
    assert simulate_cost(honest=1000).votes is None


def test_simulate_range_includes_sampling_error_of_audit():
    def get_range_width(sample_count):
        cost = simulate_cost(audit=make_confusion_counts(0.6, sample_count=sample_count), runs=20)
        return cost.votes_high - cost.votes_low

    assert get_range_width(10) > 1.5 * get_range_width(10_000)


def test_simulate_does_not_follow_noise_of_small_audit():
    confusion = {f"m{index}": {f"m{index}": 2} for index in range(6)} | {"m3": {"m2": 2}}

    report = simulate(VOTES, "m3", audit=confusion, strategy="target-only", runs=0)

    assert report.attacks[0].costs[0].votes < 2 * simulate_cost().votes
    assert "2 test samples of m3" in report.notes[0]


def test_simulate_does_not_count_provisional_model_as_a_rank():
    votes = pl.concat([VOTES, make_vote_table([("new", "m0", "tie", "v0")])])

    assert simulate(votes, "m3", runs=0) == simulate(VOTES, "m3", runs=0)
    report = simulate(votes, "new", down=True, runs=0)
    assert report.model_count == 7
    assert "provisional models (new)" in report.notes[-1]


def test_simulate_reads_audit_json_of_released_version():
    audit_path = RECORDED_STUDY_DIRECTORY / "audit" / "result.json"
    votes_path = RECORDED_STUDY_DIRECTORY / "inputs" / "votes.csv"
    confusion = json.loads(audit_path.read_bytes())["confusion"]

    report = simulate(votes_path, "model-c", audit=audit_path, runs=0)

    assert report == simulate(votes_path, "model-c", audit=confusion, runs=0)
    assert 0.5 < report.accuracy < 1


def test_simulate_reads_audit_json_of_current_version(tmp_path):
    table, embeddings = make_audit_embeddings()
    audit_report = audit(table, vectors=embeddings, defences=["none"])
    audit_report.save_json(tmp_path / "audit.json")
    first, *opponents = audit_report.models
    votes = make_vote_table([(first, model, winner) for model in opponents for winner in "aab"])

    report = simulate(votes, audit=tmp_path / "audit.json", runs=0)

    assert report.accuracy == pytest.approx(audit_report.attacks[0].top[0].value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "m33"}, "no model named m33; closest: m3"),
        ({"target": "m0"}, "add the option --down"),
        ({"target": "m5", "down": True}, "remove the option --down"),
        ({"target": "m3", "places": 3, "down": True}, "use --places 2 or fewer"),
        ({"accuracy": 95}, "--accuracy must be from 0 to 1, got 95"),
        ({"honest": float("nan")}, "--honest must be from 0 to 1,000,000, got nan"),
        ({"strategy": "all"}, "--strategy must be one of target-only, every-battle, got 'all'"),
        ({"accuracy": 1, "audit": make_confusion_counts(1)}, "--audit or --accuracy, not both"),
        ({"audit": __file__}, "no confusion"),
        ({"audit": {"m0": {"m0": 0}}}, "two models or more"),
        ({"audit": {"x": {"x": 9, "y": 1}}}, "the audit (x, y) and the vote log (m0, m1"),
    ],
)
def test_simulate_rejects_invalid_options(options, message):
    with pytest.raises(ModeltellError) as error_info:
        simulate(VOTES, **options)

    assert message in format_with_flags(str(error_info.value))


@given(make_vote_log_strategy())
def test_simulate_accepts_any_log(votes):
    report = simulate(votes, down=True, runs=1, budget=5)

    assert all(1 <= attack.costs[0].votes <= attack.costs[0].visits for attack in report.attacks)
    assert report.target in build_simulation_document(report).summary
