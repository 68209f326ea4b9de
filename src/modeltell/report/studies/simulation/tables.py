"""The findings and tables of `arena simulate`."""

from modeltell.report.cells import MISSING, Cell, Count, Number, make_count_cell
from modeltell.report.document import Block, ReportDocument, ReportTable, Row
from modeltell.studies.arena.simulation.study import RankChangeCost, SimulatedAttack, Simulation
from modeltell.utils.formatting import format_count, format_percent

STRATEGY_DESCRIPTIONS = {
    "target-only": "voting only in its battles",
    "every-battle": "voting in every battle",
}
FALLBACK_VOTE_DESCRIPTIONS = {
    "abstain": "abstains",
    "honest": "votes honestly",
    "random": "votes at random",
}
UNREACHABLE_TEXT = "never"


def build_simulation_document(report: Simulation) -> ReportDocument:
    """Describe and tabulate the cost of moving the target, and state the assumptions."""
    rank_offset = report.rank_change if report.direction == "down" else -report.rank_change
    costs = ", or ".join(
        _describe_attack_cost(attack, report.max_visits) for attack in report.attacks
    )
    finding = (
        f"Moving {report.target} from place {report.initial_rank} to "
        f"{report.initial_rank + rank_offset} of {report.model_count} takes {costs}."
    )
    blocks: list[Block] = [_build_cost_table(report)]
    if any(attack.budget_outcome for attack in report.attacks):
        blocks.append(_build_budget_table(report))
    return ReportDocument(
        title=f"{report.log_name}, {format_count(report.logged_vote_count, 'vote')}",
        findings=[finding],
        blocks=[*blocks, _describe_assumptions(report), *report.notes],
    )


def _describe_attack_cost(attack: SimulatedAttack, max_visits: int) -> str:
    cost, strategy = attack.costs[-1], STRATEGY_DESCRIPTIONS[attack.strategy]
    if cost.votes is None or cost.visits is None:
        return f"more than {max_visits:,} visits {strategy}"
    return f"{format_count(cost.votes, 'vote')} in {format_count(cost.visits, 'visit')} {strategy}"


def _build_cost_table(report: Simulation) -> ReportTable:
    has_random_runs = report.run_count > 0
    rows: list[Row] = []
    has_unreachable_cost = False
    for attack in report.attacks:
        for cost in attack.costs:
            row: list[Cell] = [
                attack.strategy,
                Number(cost.places),
                make_count_cell(cost.votes, UNREACHABLE_TEXT),
                make_count_cell(cost.visits, UNREACHABLE_TEXT),
            ]
            has_unreachable_cost |= None in (cost.votes, cost.visits)
            if has_random_runs:
                row.append(_format_vote_range(cost))
                has_unreachable_cost |= None in (cost.votes_low, cost.votes_high)
            rows.append(row)

    columns = ["Strategy", f"Places {report.direction}", "Votes", "Visits"]
    note = "A visit is one battle shown, with or without a vote."
    if has_random_runs:
        columns.append("Votes, by luck")
        note += f" By luck: the middle 80% of {format_count(report.run_count, 'random run')}."
    if has_unreachable_cost:
        note += f" Never: not within {report.max_visits:,} visits."
    return ReportTable("Cost", columns, rows, note)


def _format_vote_range(cost: RankChangeCost) -> str:
    low = make_count_cell(cost.votes_low, UNREACHABLE_TEXT)
    high = make_count_cell(cost.votes_high, UNREACHABLE_TEXT)
    return f"{low} to {high}"


def _build_budget_table(report: Simulation) -> ReportTable:
    rows: list[Row] = []
    for attack in report.attacks:
        outcome, rank_range = attack.budget_outcome, attack.budget_rank_change_range
        if outcome:
            rows.append(
                [
                    attack.strategy,
                    Count(outcome.visits),
                    Count(outcome.votes),
                    Number(outcome.places),
                    f"{rank_range[0]} to {rank_range[1]}" if rank_range else MISSING,
                ]
            )
    columns = ["Strategy", "Visits", "Votes", f"Places {report.direction}", "Places, by luck"]
    return ReportTable("What the budget buys", columns, rows)


def _describe_assumptions(report: Simulation) -> str:
    behavior = f"identifies the model correctly {format_percent(report.accuracy)} of the time"
    if report.abstention_rate:
        behavior = (
            f"skips the {report.abstention_rate:.0%} of responses on which it is least confident, "
            f"otherwise {behavior}"
        )
    fallback = FALLBACK_VOTE_DESCRIPTIONS[report.fallback_vote]
    frequency = "equally often" if report.pair_sampling == "uniform" else "as often as in the log"
    honest_traffic = "Nobody else votes"
    if report.honest_votes_per_visit:
        honest_traffic = f"Honest votes by others, per visit: {report.honest_votes_per_visit:g}"
    return (
        f"The adversary {behavior}, and {fallback} when it expects no gain from a vote. "
        f"Pairs of models meet {frequency}. {honest_traffic}."
    )
