"""Simulation of an arena's Bradley-Terry ratings under an adversary's votes.

A visit is one battle that is shown to the adversary. Visits are simulated in geometrically growing
batches, each followed by an exact warm-started refit, so a million visits take on the order of a
hundred small fits.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from modeltell.array_types import FloatArray
from modeltell.studies.arena.ratings.bradley_terry import (
    STRENGTH_TIE_TOLERANCE,
    add_pseudo_ties,
    compute_fisher_information,
    compute_win_probabilities,
    fit_strengths,
)
from modeltell.studies.arena.simulation.adversary import Adversary

# The size of a batch, as a fraction of the visits so far.
BATCH_GROWTH_RATE = 0.1
MIN_VISIT_LIMIT = 1_000_000
VISIT_LIMIT_PER_LOGGED_VOTE = 10
# An interpolated count that exceeds an integer by less than this is not rounded up.
COUNT_ROUNDING_TOLERANCE = 1e-6


@dataclass(frozen=True)
class SimulatedArena:
    """An arena before the attack.

    Attributes:
        win_matrix: The logged wins, with pseudo-ties if needed, of shape (models, models).
        strengths: The Bradley-Terry strengths of `win_matrix`, which honest votes follow.
        pair_probabilities: The symmetric matrix of the probabilities that a battle is between
            models i and j, in either order.
        honest_votes_per_visit: The expected number of other users' votes per adversary's visit.
    """

    win_matrix: FloatArray
    strengths: FloatArray
    pair_probabilities: FloatArray
    honest_votes_per_visit: float

    @property
    def max_visits(self) -> int:
        """The number of visits after which a rank counts as unreachable."""
        return max(MIN_VISIT_LIMIT, round(VISIT_LIMIT_PER_LOGGED_VOTE * self.win_matrix.sum()))


@dataclass(frozen=True)
class SimulationState:
    """The adversary's cumulative visits and votes, and the resulting win matrix and strengths."""

    visit_count: float
    vote_count: float
    win_matrix: FloatArray
    strengths: FloatArray


class OvertakingCost(NamedTuple):
    """The adversary's cumulative votes and visits when the target overtakes a model."""

    vote_count: int
    visit_count: int


def build_arena(
    win_matrix: FloatArray, use_logged_pairs: bool = False, honest_votes_per_visit: float = 0
) -> SimulatedArena:
    """Fit an arena to `win_matrix`. Pairs of models meet uniformly, or as often as in the log."""
    pair_weights = win_matrix + win_matrix.T if use_logged_pairs else 1 - np.eye(len(win_matrix))
    win_matrix = add_pseudo_ties(win_matrix)
    return SimulatedArena(
        win_matrix=win_matrix,
        strengths=fit_strengths(win_matrix),
        pair_probabilities=2 * pair_weights / pair_weights.sum(),
        honest_votes_per_visit=honest_votes_per_visit,
    )


def compute_target_margins(strengths: FloatArray, adversary: Adversary) -> FloatArray:
    """Return the target's lead over each other model in the attack's direction, largest first."""
    margins = adversary.direction * (strengths[adversary.target_index] - strengths)
    return -np.sort(-np.delete(margins, adversary.target_index))


def count_overtaken_models(strengths: FloatArray, adversary: Adversary) -> int:
    """Count the models that the target leads in the attack's direction.

    A tied model counts as ranked below the target: it is overtaken only in an upward attack.
    """
    threshold = -STRENGTH_TIE_TOLERANCE * adversary.direction
    return int((compute_target_margins(strengths, adversary) > threshold).sum())


def compute_vote_influence(
    win_matrix: FloatArray, strengths: FloatArray, adversary: Adversary
) -> FloatArray:
    """Return the first-order effect of a vote for i over j on the target's lead over its rival.

    This is the influence function `(u[i] - u[j]) * P(j beats i)`, where u solves
    `fisher_information @ u = contrast` and `contrast @ strengths` is the lead.
    """
    rival_position = max(count_overtaken_models(strengths, adversary), adversary.min_rival_index)
    overtaking_order = np.argsort(adversary.direction * strengths, kind="stable")
    opponents = overtaking_order[overtaking_order != adversary.target_index]
    rival_index = opponents[min(rival_position, len(opponents) - 1)]

    contrast = np.zeros(len(win_matrix))
    contrast[adversary.target_index] = adversary.direction
    contrast[rival_index] = -adversary.direction
    win_probabilities = compute_win_probabilities(strengths)
    information = compute_fisher_information(win_matrix, win_probabilities)
    sensitivities = np.linalg.solve(information, contrast)
    return np.asarray((sensitivities[:, None] - sensitivities) * win_probabilities.T)


def simulate_attack(
    arena: SimulatedArena,
    adversary: Adversary,
    max_visits: int,
    rank_change: int | None = None,
    rng: np.random.Generator | None = None,
) -> Iterator[SimulationState]:
    """Yield the initial state, and the state after each batch of visits.

    Args:
        arena: The arena before the attack.
        adversary: The attacker.
        max_visits: The number of visits at which the simulation ends.
        rank_change: If given, it also ends once the target has moved this many ranks.
        rng: The generator for a Monte Carlo run. Without it, the simulation is deterministic, and
            each batch adds its expected, fractional votes.
    """
    state = SimulationState(
        visit_count=0, vote_count=0, win_matrix=arena.win_matrix, strengths=arena.strengths
    )
    initial_position = count_overtaken_models(state.strengths, adversary)
    pair_probabilities = arena.pair_probabilities
    win_probabilities = compute_win_probabilities(arena.strengths)
    honest_vote_rates = arena.honest_votes_per_visit * pair_probabilities * win_probabilities
    vote_probabilities = adversary.compute_vote_probabilities(pair_probabilities, win_probabilities)
    yield state
    while state.visit_count < max_visits:
        if rank_change is not None:
            position = count_overtaken_models(state.strengths, adversary)
            if position >= initial_position + rank_change:
                return
        if adversary.strategy == "every-battle":
            influence = compute_vote_influence(state.win_matrix, state.strengths, adversary)
            vote_probabilities = adversary.compute_vote_probabilities(
                pair_probabilities, win_probabilities, influence
            )
        remaining_visits = max_visits - state.visit_count
        batch_size = int(min(max(1, BATCH_GROWTH_RATE * state.visit_count), remaining_visits))
        adversary_votes = batch_size * vote_probabilities
        honest_votes = batch_size * honest_vote_rates
        if rng is not None:
            adversary_votes = _sample_votes(vote_probabilities, batch_size, rng)
            if arena.honest_votes_per_visit:
                honest_votes = rng.poisson(honest_votes).astype(float)
        win_matrix = state.win_matrix + adversary_votes + honest_votes
        state = SimulationState(
            visit_count=state.visit_count + batch_size,
            vote_count=state.vote_count + adversary_votes.sum(),
            win_matrix=win_matrix,
            strengths=fit_strengths(win_matrix, state.strengths),
        )
        yield state


def compute_rank_change_costs(
    states: Iterable[SimulationState], adversary: Adversary
) -> list[OvertakingCost]:
    """Return the costs at which the target had first moved 1, 2, ... ranks in a simulation.

    Within a batch, the cost is interpolated linearly to the zero crossing of the target's lead.
    """
    states = iter(states)
    previous = next(states)
    initial_position = count_overtaken_models(previous.strengths, adversary)
    costs: list[OvertakingCost] = []
    for current in states:
        current_position = count_overtaken_models(current.strengths, adversary)
        for position in range(initial_position + len(costs), current_position):
            previous_margin = compute_target_margins(previous.strengths, adversary)[position]
            current_margin = compute_target_margins(current.strengths, adversary)[position]
            fraction = np.clip(previous_margin / (previous_margin - current_margin), 0, 1)
            vote_count = _interpolate_count(previous.vote_count, current.vote_count, fraction)
            visit_count = _interpolate_count(previous.visit_count, current.visit_count, fraction)
            costs.append(OvertakingCost(vote_count, visit_count))
        previous = current
    return costs


def _sample_votes(
    vote_probabilities: FloatArray, visit_count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw the win matrix of the adversary's votes in `visit_count` visits."""
    votes = np.zeros(vote_probabilities.shape)
    if total_probability := vote_probabilities.sum():
        is_possible = vote_probabilities > 0
        vote_count = rng.binomial(visit_count, min(total_probability, 1))
        votes[is_possible] = rng.multinomial(
            vote_count, vote_probabilities[is_possible] / total_probability
        )
    return votes


def _interpolate_count(start: float, end: float, fraction: float) -> int:
    """Interpolate linearly, and round up to a positive integer."""
    return max(1, ceil(start + fraction * (end - start) - COUNT_ROUNDING_TOLERANCE))
