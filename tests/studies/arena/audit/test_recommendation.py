"""The choice of the defenses that an audit recommends."""

import pytest

from modeltell.studies.arena.audit.defenses import DefenseResult
from modeltell.studies.arena.audit.recommendation import Recommendation, recommend_defenses
from modeltell.studies.arena.simulation.attack_cost import AttackCost, CountEstimate
from modeltell.studies.bootstrap import Estimate

CHANCE_ACCURACY = 0.2
ACCURACY = Estimate(0.8, 0.77, 0.83)


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        (Estimate(0.21, 0.18, 0.24), "anonymous"),
        (Estimate(0.35, 0.15, 0.6), "undetermined"),
        (Estimate(0.25, 0.22, 0.28), "identifiable"),
    ],
)
def test_anonymity_depends_on_the_accuracy_interval(accuracy, expected):
    assert recommend_defenses(accuracy, CHANCE_ACCURACY, []) == Recommendation(expected)


@pytest.mark.parametrize(
    ("defended_accuracy", "expected"),
    [
        (Estimate(0.6, 0.55, 0.65), "strip"),
        (Estimate(0.75, 0.72, 0.78), None),
        (Estimate(0.6, 0.3, 0.85), None),
    ],
    ids=["effective", "small-effect", "not-significant"],
)
def test_accuracy_defense_needs_a_substantial_and_significant_effect(defended_accuracy, expected):
    defenses = [DefenseResult("strip", "", accuracy=defended_accuracy)]

    assert recommend_defenses(ACCURACY, CHANCE_ACCURACY, defenses).accuracy_defence == expected


@pytest.mark.parametrize(
    ("account_counts", "expected"),
    [
        ({"cap": 40, "screen": 90}, "screen"),
        ({"cap": 400, "screen": 90}, "cap"),
        ({"cap": 1}, None),
    ],
)
def test_account_defense_is_the_one_that_needs_most_accounts(account_counts, expected):
    defenses = [
        DefenseResult(name, "", cost=AttackCost(*[CountEstimate(count, count, count)] * 3))
        for name, count in account_counts.items()
    ]

    assert recommend_defenses(ACCURACY, CHANCE_ACCURACY, defenses).account_defence == expected
