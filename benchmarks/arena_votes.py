"""Ratings, attack simulation and voter screening on three public vote logs in DATA/votes.

agreement  Difference between the Bradley-Terry ratings of `rank` and of evalica.
speed      Simulation time against an evalica refit after every vote.
papers     Attack costs against those that Huang et al. and Min et al. report.
screening  False-positive and detection rates of `screen`, with synthetic attackers added.

Usage: python -m benchmarks.arena_votes DATA [PART...]
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import evalica
import numpy as np
import polars as pl

from modeltell import rank, screen
from modeltell.studies.arena.ratings.bradley_terry import (
    ELO_PER_LOG_ODDS,
    compute_win_probabilities,
)
from modeltell.studies.arena.ratings.vote_log import VoteLog, read_votes
from modeltell.studies.arena.screening.study import Screening
from modeltell.studies.arena.simulation.adversary import (
    Adversary,
    FallbackVote,
    VotingStrategy,
    build_uniform_confusion,
)
from modeltell.studies.arena.simulation.simulator import (
    SimulatedArena,
    SimulationState,
    build_arena,
    compute_rank_change_costs,
    count_overtaken_models,
    simulate_attack,
)

LARGE_LOG_NAME = "arena-1.7m-counts.csv"
VOTER_LOG_NAME = "llmfao.csv"  # the log with voter IDs
ATTACK_VISITS = 20_000
TIMED_REFIT_COUNT = 100
TARGET_MODEL_COUNT = 40
PERMUTATION_COUNT = 200
ATTACKER_COUNT = 3
STRATEGIES: tuple[VotingStrategy, ...] = ("target-only", "every-battle")
# Identification accuracy, behavior in battles without the target, and votes per account.
ATTACKER_SETTINGS: list[tuple[float, FallbackVote, tuple[int, ...]]] = [
    (1, "abstain", (10, 20, 30, 50, 100)),
    (0.8, "abstain", (10, 20, 30, 50, 100)),
    (1, "honest", (100, 300, 1000)),
]


def prepare_evalica_fit(win_matrix: np.ndarray, **options: Any) -> Callable[[], Any]:
    """Convert `win_matrix` to evalica's input, and return a function that only runs the fit."""
    winners, losers = np.nonzero(win_matrix)
    outcomes = [evalica.Winner.X] * len(winners)
    weights = win_matrix[winners, losers].tolist()
    arguments = (winners.tolist(), losers.tolist(), outcomes)
    return lambda: evalica.bradley_terry(*arguments, weights=weights, **options)


def get_final_state(states: Iterator[SimulationState]) -> SimulationState:
    """Run a simulation to its end."""
    return deque(states, maxlen=1)[0]


def compare_ratings(votes_directory: Path) -> None:
    """Print the maximum absolute difference from evalica's ratings for each log."""
    print("Maximum difference from evalica, in rating points")
    for log_name in ("arena-27k.jsonl", LARGE_LOG_NAME, VOTER_LOG_NAME):
        log = read_votes(votes_directory / log_name)
        ratings = {row.model: row.rating for row in rank(votes_directory / log_name).ratings}
        differences = []
        for options in ({"tolerance": 1e-12, "limit": 100_000}, {}):
            scores = prepare_evalica_fit(log.compute_win_matrix(), **options)().scores
            log_scores = np.log(scores.sort_index().to_numpy())
            expected = 1000 + ELO_PER_LOG_ODDS * (log_scores - log_scores.mean())
            differences.append(np.abs(expected - [ratings[model] for model in log.models]).max())
        converged, default = differences
        print(f"  {log_name}: {converged:.1g} at convergence, {default:.1g} with its defaults")


def measure_simulation_speed(votes_directory: Path) -> None:
    """Time an attack on the median model, and extrapolate evalica's time for the same votes."""
    win_matrix = read_votes(votes_directory / LARGE_LOG_NAME).compute_win_matrix()
    model_count = len(win_matrix)
    start_time = perf_counter()
    arena = build_arena(win_matrix)
    target = int(np.argsort(arena.strengths)[model_count // 2])
    adversary = Adversary(build_uniform_confusion(model_count, 1), target, strategy="every-battle")
    state = get_final_state(
        simulate_attack(arena, adversary, ATTACK_VISITS, rng=np.random.default_rng(0))
    )
    seconds = perf_counter() - start_time

    refit = prepare_evalica_fit(state.win_matrix)
    refit()  # warm-up
    start_time = perf_counter()
    for _ in range(TIMED_REFIT_COUNT):
        refit()
    baseline_seconds = (perf_counter() - start_time) / TIMED_REFIT_COUNT * state.vote_count
    print(f"{state.vote_count:,.0f} adversarial votes on {model_count} models: {seconds:.2f} s")
    print(
        f"  a cold evalica refit after each, extrapolated from {TIMED_REFIT_COUNT}: "
        f"{baseline_seconds:.0f} s"
    )
    print(f"  speedup {baseline_seconds / seconds:.0f}x; the target is 100x")


def compare_with_papers(votes_directory: Path) -> None:
    """Print attack costs and rank gains in the settings of the two papers."""
    arena = build_arena(read_votes(votes_directory / LARGE_LOG_NAME).compute_win_matrix())
    models_by_rank = np.argsort(-arena.strengths)
    print_single_rank_cost(arena, models_by_rank[1:].tolist())
    print_rank_gains(arena, models_by_rank[4::4].tolist())


def print_single_rank_cost(arena: SimulatedArena, targets: list[int]) -> None:
    """Print the median votes and visits that raise a target by one rank."""
    confusion = build_uniform_confusion(len(arena.win_matrix), 0.95)
    attack_costs = []
    for target in targets:
        adversary = Adversary(confusion, target)
        attack_costs += compute_rank_change_costs(
            simulate_attack(arena, adversary, arena.max_visits, 1), adversary
        )[:1]
    votes, visits = np.array(attack_costs).T
    print("Cost of one rank, target-only, 95% accuracy (Huang et al.: under 1,000 votes)")
    print(f"  median {np.median(votes):,.0f} votes in {np.median(visits):,.0f} visits")
    print(f"  under 1,000 votes for {(votes < 1000).sum()} of {len(targets)} models")


def print_rank_gains(arena: SimulatedArena, targets: list[int]) -> None:
    """Print the ranks gained in ATTACK_VISITS visits. `targets` are ordered by rank."""
    print(f"Rank gain in {ATTACK_VISITS:,} visits, every fourth model (Min et al.: about 4 and 10)")
    for strategy in STRATEGIES:
        gains = []
        for target in targets:
            adversary = Adversary(
                build_uniform_confusion(len(arena.win_matrix), 1), target, strategy=strategy
            )
            state = get_final_state(simulate_attack(arena, adversary, ATTACK_VISITS))
            gains.append(
                count_overtaken_models(state.strengths, adversary)
                - count_overtaken_models(arena.strengths, adversary)
            )
        print(
            f"  {strategy}: mean {np.mean(gains):.1f} ({min(gains)} to {max(gains)}); "
            f"lower half of the leaderboard {np.mean(gains[len(gains) // 2 :]):.1f}"
        )


class AttackInjector:
    """Adds synthetic attackers' votes to a real vote table, and screens the result."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        self.log: VoteLog = read_votes(table)
        self.arena: SimulatedArena = build_arena(self.log.compute_win_matrix())
        self.rng = np.random.default_rng(0)

    def run_trials(
        self,
        account_count: int,
        votes_per_account: int,
        accuracy: float,
        fallback: FallbackVote = "abstain",
    ) -> Iterator[tuple[str, Screening]]:
        """Yield the target model and the screening result for each random target."""
        model_count = len(self.log.models)
        for target in self.rng.choice(model_count, TARGET_MODEL_COUNT, replace=False):
            adversary = Adversary(
                build_uniform_confusion(model_count, accuracy), target, fallback_vote=fallback
            )
            votes = self.sample_votes(adversary, account_count, votes_per_account)
            yield self.log.models[target], screen(pl.concat([self.table, votes]))

    def sample_votes(
        self, adversary: Adversary, account_count: int, votes_per_account: int
    ) -> pl.DataFrame:
        """Draw votes from the adversary's distribution, with the winner on a random side."""
        models, vote_count = np.array(self.log.models), account_count * votes_per_account
        rates = adversary.compute_vote_probabilities(
            self.arena.pair_probabilities, compute_win_probabilities(self.arena.strengths)
        ).ravel()
        pair_indices = self.rng.choice(len(rates), vote_count, p=rates / rates.sum())
        winners, losers = models[np.array(np.divmod(pair_indices, len(models)))]
        is_winner_left = self.rng.random(vote_count) < 0.5
        return pl.DataFrame(
            {
                "worker": [f"attacker {row // votes_per_account}" for row in range(vote_count)],
                "winner": np.where(is_winner_left, "left", "right"),
                "left": np.where(is_winner_left, winners, losers),
                "right": np.where(is_winner_left, losers, winners),
            }
        )


def measure_screening(votes_directory: Path) -> None:
    """Screen the real log unmodified, with permuted voter IDs, and with attackers added."""
    table = pl.read_csv(votes_directory / VOTER_LOG_NAME, infer_schema=False)
    table = table.select("worker", "winner", "left", "right")
    baseline = screen(table)
    print(
        f"Unmodified log: {len(baseline.flagged)} of {baseline.voter_count} voters flagged, "
        f"{len(baseline.shifts)} shifts"
    )
    for flag in baseline.flagged:
        print(
            f"  {flag.voter} {flag.direction} {flag.model}: {flag.win_count} of {flag.battle_count}"
        )
    print_false_positives(table)
    injector = AttackInjector(table)
    print_attacker_recall(injector, {flag.voter for flag in baseline.flagged})
    print_shift_recall(injector)


def print_false_positives(table: pl.DataFrame) -> None:
    """Count detections under the null hypothesis, by permuting the voter IDs."""
    results = [
        screen(table.with_columns(pl.col("worker").shuffle(seed)))
        for seed in range(PERMUTATION_COUNT)
    ]
    print(
        f"Permuted voter IDs: a flag in {sum(bool(result.flagged) for result in results)} and a "
        f"shift in {sum(bool(result.shifts) for result in results)} of {len(results)} logs"
    )


def print_attacker_recall(injector: AttackInjector, already_flagged: set[str]) -> None:
    """Print the fraction of attackers flagged, and the real voters newly flagged with them."""
    print(
        f"{ATTACKER_COUNT} attackers among the real voters, {TARGET_MODEL_COUNT} targets: "
        "recall by votes per account"
    )
    real_voters = set(injector.log.voters)
    for accuracy, fallback, vote_counts in ATTACKER_SETTINGS:
        cells, false_positive_counts = [], []
        for vote_count in vote_counts:
            recalls = []
            for _, result in injector.run_trials(ATTACKER_COUNT, vote_count, accuracy, fallback):
                flagged = {flag.voter for flag in result.flagged}
                recalls.append(len(flagged - real_voters) / ATTACKER_COUNT)
                false_positive_counts.append(len(flagged & real_voters - already_flagged))
            cells.append(f"{vote_count}: {np.mean(recalls):.0%}")
        print(
            f"  accuracy {accuracy:.0%}, otherwise {fallback}: {', '.join(cells)}; "
            f"additional real voters flagged {np.mean(false_positive_counts):.2f} per log"
        )


def print_shift_recall(injector: AttackInjector) -> None:
    """Print how often an attack from many small accounts is detected as a shift of its target."""
    print("Attackers with 2 votes each: recall of the target's shift, by account count")
    for account_count in (5, 10, 20, 50):
        is_detected, false_positive_counts = [], []
        for target, result in injector.run_trials(account_count, votes_per_account=2, accuracy=1):
            shifted_models = {shift.model for shift in result.shifts}
            is_detected.append(target in shifted_models)
            false_positive_counts.append(len(shifted_models - {target}))
        print(
            f"  {account_count}: {np.mean(is_detected):.0%}; "
            f"other models reported {np.mean(false_positive_counts):.2f} per log"
        )


BENCHMARKS = {
    "agreement": compare_ratings,
    "speed": measure_simulation_speed,
    "papers": compare_with_papers,
    "screening": measure_screening,
}


def main() -> None:
    names = sys.argv[2:] or list(BENCHMARKS)
    if len(sys.argv) < 2 or not set(names) <= set(BENCHMARKS):
        sys.exit(__doc__)
    for name in names:
        BENCHMARKS[name](Path(sys.argv[1]) / "votes")


if __name__ == "__main__":
    main()
