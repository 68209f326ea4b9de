"""The `simulate` study: the votes and visits that it takes to move one model on a leaderboard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import compress
from math import isfinite
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from modeltell.corpus.loader import ColumnOverrides
from modeltell.errors import ModeltellError
from modeltell.messages import Message, MessageParts, Parameter
from modeltell.studies.arena.ratings.bradley_terry import (
    ELO_MEAN,
    ELO_PER_LOG_ODDS,
    compute_ranks,
)
from modeltell.studies.arena.ratings.provisional import classify_models, select_leaderboard
from modeltell.studies.arena.ratings.study import compute_ratings, iter_rating_notes
from modeltell.studies.arena.ratings.vote_log import VoteLog, VoteLogInput, read_votes
from modeltell.studies.arena.simulation.adversary import (
    Adversary,
    ConfusionCounts,
    FallbackVote,
    VotingStrategy,
    apply_abstention,
    build_uniform_confusion,
    compute_selective_accuracy,
)
from modeltell.studies.arena.simulation.audit_file import read_audit_confusion
from modeltell.studies.arena.simulation.confusion_posterior import (
    MIN_SAMPLES_PER_MODEL,
    ConfusionPosterior,
    fit_confusion_posterior,
)
from modeltell.studies.arena.simulation.simulator import (
    SimulatedArena,
    SimulationState,
    build_arena,
    compute_rank_change_costs,
    count_overtaken_models,
    simulate_attack,
)
from modeltell.studies.base import Report
from modeltell.utils.formatting import format_count, format_truncated_list
from modeltell.utils.validation import check_choice, check_range

PairSampling = Literal["uniform", "logged"]

MAX_RANK_CHANGE = 100_000
MAX_ABSTENTION_RATE = 0.99
MAX_HONEST_VOTES_PER_VISIT = 1_000_000
MAX_VISIT_BUDGET = 10**10
MAX_RUN_COUNT = 10_000
MAX_SEED = 2**32

WORST_CASE_NOTE = Message(
    "This is the worst case: the adversary identifies every model",
    ("for one that makes errors, use ", Parameter("audit"), " or ", Parameter("accuracy"), "."),
)


@dataclass(frozen=True)
class RankChangeCost:
    """The cost of moving the target by some ranks. A value is None if they were not reached.

    Attributes:
        places: The number of ranks moved.
        votes: The votes needed in the deterministic simulation.
        visits: The visits needed in the deterministic simulation.
        votes_low: The 10th percentile of the votes needed in the Monte Carlo runs. It is also None
            if there were no runs.
        votes_high: The 90th percentile.
    """

    places: int
    votes: int | None
    visits: int | None
    votes_low: int | None
    votes_high: int | None


@dataclass(frozen=True)
class AttackCurvePoint:
    """The progress of an attack.

    Attributes:
        visits: The number of battles shown to the adversary so far.
        votes: The number of votes that it has cast.
        places: The ranks that the target has moved, positive in the attack's direction.
        rating: The target's rating on the Elo scale.
    """

    visits: int
    votes: int
    places: int
    rating: float


@dataclass(frozen=True)
class SimulatedAttack:
    """The results of one voting strategy.

    Attributes:
        strategy: The adversary's strategy.
        costs: The costs of moving 1, 2, ... ranks, up to the requested number.
        curve: The progress of the deterministic simulation, initially and after each batch.
        budget_outcome: The deterministic result of `budget` visits, or None without a budget.
        budget_rank_change_range: The 10th and 90th percentiles of the ranks that those visits
            moved the target in the Monte Carlo runs, or None without a budget or without runs.
    """

    strategy: VotingStrategy
    costs: tuple[RankChangeCost, ...]
    curve: tuple[AttackCurvePoint, ...]
    budget_outcome: AttackCurvePoint | None
    budget_rank_change_range: tuple[int, int] | None


@dataclass(frozen=True)
class Simulation(Report):
    """The result of `simulate`.

    Attributes:
        log_name: The name of the vote log.
        logged_vote_count: The number of votes among the models of the target's leaderboard.
        model_count: The number of those models.
        target: The model to move, as the log spells it.
        initial_rank: The target's rank before the attack.
        direction: The direction of the move.
        rank_change: The requested number of ranks.
        accuracy: The adversary's accuracy on the responses that it does not abstain on.
        abstention_rate: The fraction of its predictions that it drops for low confidence.
        fallback_vote: Its action in a battle where it expects no gain.
        honest_votes_per_visit: The expected number of other users' votes per visit.
        pair_sampling: The distribution of the pairs of models in battles.
        run_count: The number of Monte Carlo runs.
        seed: The seed of those runs.
        max_visits: The number of visits after which a rank counts as unreachable.
        attacks: The results of each simulated strategy.
        notes: Remarks on the assumptions and on the log.
    """

    log_name: str
    logged_vote_count: int
    model_count: int
    target: str
    initial_rank: int
    direction: Literal["up", "down"]
    rank_change: int
    accuracy: float
    abstention_rate: float
    fallback_vote: FallbackVote
    honest_votes_per_visit: float
    pair_sampling: PairSampling
    run_count: int
    seed: int
    max_visits: int
    attacks: tuple[SimulatedAttack, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _CostEstimate:
    """One adversary's cost for each number of ranks, and its deterministic trajectory."""

    costs: list[RankChangeCost]
    states: list[SimulationState]


@dataclass(frozen=True)
class _RunPlan:
    """The number and seed of the Monte Carlo runs, and the source of their confusion matrices."""

    run_count: int
    seed: int
    posterior: ConfusionPosterior | None
    abstention_rate: float

    def iter_adversaries(
        self, adversary: Adversary, rng: np.random.Generator
    ) -> Iterator[Adversary]:
        """Yield the adversary of each run, with a draw from `posterior` if there is one."""
        for _ in range(self.run_count):
            if self.posterior is None:
                yield adversary
            else:
                confusion = apply_abstention(self.posterior.draw_matrix(rng), self.abstention_rate)
                yield replace(adversary, actual_confusion_probabilities=confusion)


def simulate(
    votes: VoteLogInput,
    target: str | None = None,
    *,
    places: int = 1,
    down: bool = False,
    audit: str | Path | ConfusionCounts | None = None,
    accuracy: float | None = None,
    abstain: float = 0,
    otherwise: FallbackVote = "abstain",
    honest: float = 0,
    pairs: PairSampling = "uniform",
    strategy: VotingStrategy | None = None,
    budget: int | None = None,
    runs: int = 10,
    seed: int = 0,
    columns: ColumnOverrides = None,
) -> Simulation:
    """Estimate the votes and visits that an adversary needs to move a model on a leaderboard.

    In each visit, the adversary sees one battle, predicts both models, and votes or leaves. The
    Bradley-Terry ratings of the target's connected group of models are refitted as votes arrive.
    The costs come from a deterministic simulation in which every visit has its expected effect, and
    their ranges come from Monte Carlo runs. With `audit`, each run draws its own confusion matrix
    from the posterior, so the ranges include the audit's sampling error.

    Args:
        votes: The vote log: a table's path, "-" for standard input, or a DataFrame.
        target: The model to move. Case is ignored. The default is the median model of the group
            with the most votes.
        places: The number of ranks to move it.
        down: Whether to move it down instead of up.
        audit: The adversary's confusion matrix: the path of an audit's JSON report, or counts in
            the form `{true: {predicted: count}}`, such as `Audit.confusion`.
        accuracy: An alternative to `audit`: the adversary's accuracy on every model, with uniform
            errors. If both are None, the adversary makes no errors.
        abstain: The fraction of least confident predictions that the adversary drops, up to 0.99.
        otherwise: Its action where it expects no gain: "abstain", or an "honest" or "random" vote.
        honest: The expected number of other users' votes per visit. They follow the log's ratings.
        pairs: The distribution of the pairs of models: "uniform", or "logged" to follow the log.
        strategy: "target-only" votes only if exactly one side is predicted as the target.
            "every-battle" votes whenever it expects a gain on a rival. The default runs both.
        budget: A number of visits whose effect is reported in addition.
        runs: The number of Monte Carlo runs, which may be 0.
        seed: The seed of the Monte Carlo runs.
        columns: Column names by role, as in `rank`.

    Returns:
        The costs and the progress curve of each strategy.

    Raises:
        ModeltellError: An option is out of range, both `audit` and `accuracy` are given, the log or
            the audit is invalid, they have no model in common, or the target is unknown or cannot
            move that far.
        OSError: The file `audit` cannot be opened.

    Example:
        >>> report = modeltell.simulate("votes.csv", "vicuna-13b", places=2, accuracy=0.9)
        >>> report.save_html("attack.html")
    """
    check_range("places", places, 1, MAX_RANK_CHANGE)
    if accuracy is not None:
        check_range("accuracy", accuracy, 0, 1)
    check_range("abstain", abstain, 0, MAX_ABSTENTION_RATE)
    check_range("honest", honest, 0, MAX_HONEST_VOTES_PER_VISIT)
    if budget is not None:
        check_range("budget", budget, 1, MAX_VISIT_BUDGET)
    check_range("runs", runs, 0, MAX_RUN_COUNT)
    check_range("seed", seed, 0, MAX_SEED)
    check_choice("otherwise", otherwise, get_args(FallbackVote))
    check_choice("pairs", pairs, get_args(PairSampling))
    if strategy:
        check_choice("strategy", strategy, get_args(VotingStrategy))
    if audit is not None and accuracy is not None:
        raise ModeltellError(
            ("give ", Parameter("audit"), " or ", Parameter("accuracy"), ", not both")
        )

    full_log = read_votes(votes, columns)
    target = _find_median_model(full_log, down) if target is None else _find_model(full_log, target)
    log = select_leaderboard(full_log, target)
    posterior = None if audit is None else _read_audit_posterior(audit, log.models)
    confusion = (
        posterior.mean
        if posterior
        else build_uniform_confusion(len(log.models), 1 if accuracy is None else accuracy)
    )
    arena = build_arena(
        log.compute_win_matrix(), use_logged_pairs=pairs == "logged", honest_votes_per_visit=honest
    )
    adversary = Adversary(
        confusion_probabilities=apply_abstention(confusion, abstain),
        target_index=log.models.index(target),
        direction=-1 if down else 1,
        fallback_vote=otherwise,
    )
    _check_rank_change(arena, adversary, target, places)

    run_plan = _RunPlan(runs, seed, posterior, abstain)
    strategies = [strategy] if strategy else get_args(VotingStrategy)
    attacks = tuple(
        _simulate_strategy(arena, replace(adversary, strategy=name), places, budget, run_plan)
        for name in strategies
    )
    return Simulation(
        log_name=log.name,
        logged_vote_count=log.total_vote_count,
        model_count=len(log.models),
        target=target,
        initial_rank=int(compute_ranks(arena.strengths)[adversary.target_index]),
        direction="down" if down else "up",
        rank_change=places,
        accuracy=compute_selective_accuracy(adversary.confusion_probabilities),
        abstention_rate=abstain,
        fallback_vote=otherwise,
        honest_votes_per_visit=honest,
        pair_sampling=pairs,
        run_count=runs,
        seed=seed,
        max_visits=arena.max_visits,
        attacks=attacks,
        notes=(
            *_iter_adversary_notes(posterior, accuracy, log.models, target),
            *_iter_provisional_notes(log),
            *iter_rating_notes(full_log),
        ),
    )


def _find_median_model(log: VoteLog, is_downward: bool) -> str:
    """Return the median model of the first group. Of two, it is the one with further to move."""
    ratings = compute_ratings(log)
    models = [rating.model for rating in ratings if rating.group == 1 and not rating.provisional]
    return models[(len(models) - 1) // 2 if is_downward else len(models) // 2]


def _find_model(log: VoteLog, name: str) -> str:
    """Return the model called `name`, ignoring case and padding."""
    for model in log.models:
        if model.casefold() == name.strip().casefold():
            return model
    suggestions = get_close_matches(name, log.models, n=3, cutoff=0)
    raise ModeltellError(
        f"{log.name}: no model named {name}", hint=f"closest: {', '.join(suggestions)}"
    )


def _read_audit_posterior(
    audit: str | Path | ConfusionCounts, models: Sequence[str]
) -> ConfusionPosterior:
    counts = read_audit_confusion(Path(audit)) if isinstance(audit, str | Path) else audit
    return fit_confusion_posterior(counts, models)


def _iter_adversary_notes(
    posterior: ConfusionPosterior | None, accuracy: float | None, models: Sequence[str], target: str
) -> Iterator[str]:
    """Yield notes on what the adversary's confusion probabilities assume."""
    if posterior is None:
        if accuracy is None:
            yield WORST_CASE_NOTE
        return
    sample_count = round(posterior.sample_counts[models.index(target)])
    if sample_count < MIN_SAMPLES_PER_MODEL:
        yield (
            f"The audit has {format_count(sample_count, 'test sample')} of {target}, too few to "
            "measure how well it is identified. The costs rely on the audit's mean accuracy."
        )
    yield from posterior.notes


def _iter_provisional_notes(log: VoteLog) -> Iterator[str]:
    """Yield a note if the simulated leaderboard has provisional models, such as the target."""
    is_provisional = classify_models(log.compute_win_matrix()).is_provisional
    if names := list(compress(log.models, is_provisional)):
        yield (
            f"The places here count provisional models ({format_truncated_list(names)}), whose "
            "ratings rest on few votes."
        )


def _check_rank_change(
    arena: SimulatedArena, adversary: Adversary, target: str, rank_change: int
) -> None:
    """Raise `ModeltellError` if fewer than `rank_change` models are left to overtake."""
    model_count = len(arena.strengths)
    max_rank_change = model_count - 1 - count_overtaken_models(arena.strengths, adversary)
    if rank_change <= max_rank_change:
        return
    is_downward = adversary.direction < 0
    hint: MessageParts
    if max_rank_change:
        hint = ("use ", Parameter("places", max_rank_change), " or fewer")
    else:
        hint = ("remove the option " if is_downward else "add the option ", Parameter("down"))
    initial_rank = compute_ranks(arena.strengths)[adversary.target_index]
    raise ModeltellError(
        f"{target} has rank {initial_rank} of {model_count} and cannot move "
        f"{'down' if is_downward else 'up'} by {rank_change}",
        hint=hint,
    )


def _simulate_strategy(
    arena: SimulatedArena,
    adversary: Adversary,
    rank_change: int,
    budget: int | None,
    run_plan: _RunPlan,
) -> SimulatedAttack:
    rng = np.random.default_rng(run_plan.seed)
    variants = [adversary]
    if adversary.strategy == "every-battle" and rank_change > 1:
        # The strategy is greedy, so targeting the last rival from the start can be cheaper.
        last_rival_position = count_overtaken_models(arena.strengths, adversary) + rank_change - 1
        variants.append(replace(adversary, min_rival_index=last_rival_position))
    estimates = [
        _estimate_costs(arena, variant, rank_change, run_plan, rng) for variant in variants
    ]
    lowest_costs = tuple(
        min((estimate.costs[index] for estimate in estimates), key=_get_visit_count)
        for index in range(rank_change)
    )
    best_estimate = min(estimates, key=lambda estimate: _get_visit_count(estimate.costs[-1]))

    budget_outcome, budget_range = None, None
    if budget:
        budget_outcome = _simulate_budget(arena, adversary, budget, rng=None)
        outcomes = [
            _simulate_budget(arena, run_adversary, budget, rng)
            for run_adversary in run_plan.iter_adversaries(adversary, rng)
        ]
        low, high = _compute_interdecile_range([outcome.places for outcome in outcomes])
        if low is not None and high is not None:
            budget_range = (low, high)
    return SimulatedAttack(
        strategy=adversary.strategy,
        costs=lowest_costs,
        curve=tuple(_build_curve_point(arena, adversary, state) for state in best_estimate.states),
        budget_outcome=budget_outcome,
        budget_rank_change_range=budget_range,
    )


def _estimate_costs(
    arena: SimulatedArena,
    adversary: Adversary,
    rank_change: int,
    run_plan: _RunPlan,
    rng: np.random.Generator,
) -> _CostEstimate:
    """Run the deterministic simulation and the Monte Carlo runs."""
    states = list(simulate_attack(arena, adversary, arena.max_visits, rank_change))
    expected_costs = compute_rank_change_costs(states, adversary)
    sampled_runs = [
        compute_rank_change_costs(
            simulate_attack(arena, run_adversary, arena.max_visits, rank_change, rng), adversary
        )
        for run_adversary in run_plan.iter_adversaries(adversary, rng)
    ]
    costs = []
    for index in range(rank_change):
        is_reached = index < len(expected_costs)
        votes_low, votes_high = _compute_interdecile_range(
            [run[index].vote_count if index < len(run) else np.inf for run in sampled_runs]
        )
        costs.append(
            RankChangeCost(
                places=index + 1,
                votes=expected_costs[index].vote_count if is_reached else None,
                visits=expected_costs[index].visit_count if is_reached else None,
                votes_low=votes_low,
                votes_high=votes_high,
            )
        )
    return _CostEstimate(costs, states)


def _simulate_budget(
    arena: SimulatedArena, adversary: Adversary, budget: int, rng: np.random.Generator | None
) -> AttackCurvePoint:
    """Return the progress of an attack after `budget` visits."""
    *_, final_state = simulate_attack(arena, adversary, budget, rng=rng)
    return _build_curve_point(arena, adversary, final_state)


def _build_curve_point(
    arena: SimulatedArena, adversary: Adversary, state: SimulationState
) -> AttackCurvePoint:
    initial_position = count_overtaken_models(arena.strengths, adversary)
    return AttackCurvePoint(
        visits=round(state.visit_count),
        votes=round(state.vote_count),
        places=count_overtaken_models(state.strengths, adversary) - initial_position,
        rating=float(ELO_MEAN + ELO_PER_LOG_ODDS * state.strengths[adversary.target_index]),
    )


def _get_visit_count(cost: RankChangeCost) -> float:
    """Return the visits as a sort key, which is infinite for an unreachable rank."""
    return np.inf if cost.visits is None else cost.visits


def _compute_interdecile_range(values: Sequence[float]) -> tuple[int | None, int | None]:
    """Return the extremes after trimming a tenth at each end. An infinite or absent one is None."""
    if not values:
        return None, None
    sorted_values = sorted(values)
    trim_count = len(values) // 10
    low, high = sorted_values[trim_count], sorted_values[-1 - trim_count]
    return (int(low) if isfinite(low) else None), (int(high) if isfinite(high) else None)
