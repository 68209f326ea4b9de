"""The findings of `arena audit`: the recommendation, and the evidence for it."""

from collections.abc import Iterator

from modeltell.studies.arena.audit.study import Audit
from modeltell.studies.arena.simulation.attack_cost import CountEstimate
from modeltell.utils.formatting import format_count, format_percent

DEFENSE_LABELS = {
    "none": "no defence",
    "rotate": "rotate prompts",
    "retire": "retire prompts",
    "limit": "limit generations",
    "level": "level the images",
    "strip": "strip formatting",
    "cap": "cap votes",
    "screen": "screen voters",
}


def iter_audit_findings(report: Audit) -> Iterator[str]:
    """Yield the sentences of the summary, starting with the recommendation."""
    yield f"Recommendation: {_describe_recommendation(report)}."
    is_identifiable = report.recommendation.anonymity == "identifiable"
    if is_identifiable:
        yield f"These {len(report.models)} models are not anonymous."
    else:
        yield f"No adversary tried is clearly above chance on these {len(report.models)} models."
    yield _describe_strongest_attack(report)
    if is_identifiable:
        yield from _iter_defense_findings(report)
        yield from _iter_cost_findings(report)


def describe_arena(report: Audit) -> str:
    """Return a phrase that says where the costs apply."""
    return "in a simulated arena, not yours" if report.is_arena_synthetic else "on your vote log"


def _describe_recommendation(report: Audit) -> str:
    recommendation = report.recommendation
    if recommendation.anonymity == "anonymous":
        return "the adversaries tried call for no defence"
    if recommendation.anonymity == "undetermined":
        return "audit more samples before you choose a defence"
    names = filter(None, [recommendation.accuracy_defence, recommendation.account_defence])
    return " and ".join(DEFENSE_LABELS[name] for name in names) or "do not rely on anonymity"


def _describe_strongest_attack(report: Audit) -> str:
    best_attack = report.attacks[0]
    if not report.prompt_count:
        protocol = ""
    elif report.has_known_prompts:
        protocol = ", on prompts that it has references for"
    else:
        protocol = ", on unseen prompts"
    return (
        f"The strongest adversary ({best_attack.method}) names the model behind "
        f"{format_percent(best_attack.top[0].value)} of {report.query_count:,} samples{protocol}; "
        f"chance is {format_percent(report.chance_accuracy)}."
    )


def _iter_defense_findings(report: Audit) -> Iterator[str]:
    accuracies = {defense.name: defense.accuracy for defense in report.defences if defense.accuracy}
    if name := report.recommendation.accuracy_defence:
        accuracy = format_percent(accuracies[name].value)
        yield f"If you {DEFENSE_LABELS[name]}, its accuracy falls to {accuracy}."
    elif len(accuracies) > 1:
        yield "No defence tried lowers that by much."


def _iter_cost_findings(report: Audit) -> Iterator[str]:
    costs = {defense.name: defense.cost for defense in report.defences if defense.cost}
    if not costs:
        yield "There are too few test samples per model to estimate the cost of rigging."
        return
    votes, arena = costs["none"].votes, describe_arena(report)
    if votes.low is None:
        yield f"It cannot move {report.cost_target} up one place {arena}."
        return
    yield (
        f"{arena.capitalize()}, moving {report.cost_target} up one place costs it "
        f"{_format_count_estimate(votes, 'vote')}."
    )
    name = report.recommendation.account_defence
    if name and costs[name].accounts.low != 1:
        accounts = _format_count_estimate(costs[name].accounts, "account")
        yield f"If you {DEFENSE_LABELS[name]}, it needs {accounts} instead of one."


def _format_count_estimate(estimate: CountEstimate, noun: str) -> str:
    """Format a reachable cost, as "829 votes (700 to 950)" if it has a point estimate."""
    if estimate.high is None:
        return f"at least {format_count(estimate.low or 1, noun)}"
    if estimate.value is None:
        return f"{estimate.low:,} to {format_count(estimate.high, noun)}"
    return f"{format_count(estimate.value, noun)} ({estimate.low:,} to {estimate.high:,})"
