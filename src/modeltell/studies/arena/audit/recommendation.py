"""The advice with which an audit's report begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from modeltell.studies.arena.audit.defenses import DefenseResult
from modeltell.studies.bootstrap import Estimate

# The models count as anonymous only if the accuracy's interval ends this close to chance.
MAX_ANONYMOUS_ACCURACY_MARGIN = 0.1
# A defense is worth recommending if it removes this fraction of the accuracy above chance.
MIN_ACCURACY_REDUCTION = 0.2
# The defenses that make the adversary open more accounts, in order of preference without costs.
ACCOUNT_DEFENSES = ("screen", "cap")

Anonymity = Literal["identifiable", "anonymous", "undetermined"]


@dataclass(frozen=True)
class Recommendation:
    """What the operator should do.

    Attributes:
        anonymity: "identifiable" if the strongest adversary is significantly above chance,
            "anonymous" if it is at most slightly above chance, and otherwise "undetermined".
        accuracy_defence: The defense that leaves the lowest accuracy, if the reduction is both
            significant and substantial.
        account_defence: The one of "screen" and "cap" that forces the adversary to open the most
            accounts, if any.
    """

    anonymity: Anonymity
    accuracy_defence: str | None = None
    account_defence: str | None = None


def recommend_defenses(
    accuracy: Estimate, chance_accuracy: float, defenses: Sequence[DefenseResult]
) -> Recommendation:
    """Choose among the evaluated `defenses`, given the adversary's `accuracy` without any."""
    if accuracy.low <= chance_accuracy:
        is_near_chance = accuracy.high <= chance_accuracy + MAX_ANONYMOUS_ACCURACY_MARGIN
        return Recommendation("anonymous" if is_near_chance else "undetermined")

    max_accuracy = accuracy.value - MIN_ACCURACY_REDUCTION * (accuracy.value - chance_accuracy)
    reduced_accuracies = {
        defense.name: defense.accuracy.value
        for defense in defenses
        if defense.accuracy
        and defense.accuracy.value <= max_accuracy
        and defense.accuracy.high < accuracy.value
    }
    return Recommendation(
        anonymity="identifiable",
        accuracy_defence=min(reduced_accuracies, key=reduced_accuracies.__getitem__, default=None),
        account_defence=_select_account_defense(defenses),
    )


def _select_account_defense(defenses: Sequence[DefenseResult]) -> str | None:
    costs = {defense.name: defense.cost for defense in defenses}
    names = [name for name in ACCOUNT_DEFENSES if name in costs]
    account_counts = {
        name: cost.accounts.value for name in names if (cost := costs[name]) and cost.accounts.value
    }
    if not account_counts:
        return next(iter(names), None)
    best_name = max(account_counts, key=account_counts.__getitem__)
    return best_name if account_counts[best_name] > 1 else None
