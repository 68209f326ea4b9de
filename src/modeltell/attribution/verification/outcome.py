"""The rule that turns the results of the tests into an outcome and its reason."""

import math
from typing import NamedTuple

from modeltell.attribution.results import Attribution
from modeltell.attribution.verification.results import (
    HypothesisTest,
    Outcome,
    PairedTest,
    RoutingTest,
)
from modeltell.utils.formatting import format_count

# "consistent" requires upper confidence bounds of at most these values. The effect size is one that
# nearly all pairs of distinct chat models exceed.
MAX_ROUTED_SHARE = 0.3
MAX_EFFECT_SIZE = 0.06
MIN_PROMPTS_FOR_CONSISTENT = 10

# The expected z-scores at which the paired test has about 80% power: to rule out `MAX_EFFECT_SIZE`,
# and to refute the claim.
EQUIVALENCE_Z_SCORE = 2.5
REFUTATION_Z_SCORE = 4.5
REFUTATION_LOG_BAYES_FACTOR = 6
MIN_GROWTH_FACTOR = 1.5
MAX_SUGGESTED_SAMPLE_COUNT = 2000
SAMPLE_COUNT_STEP = 10
MIN_REPORTED_P_VALUE = 1e-6


class ClaimDecision(NamedTuple):
    """An outcome, its reason and, if it is inconclusive, the sample count that would settle it."""

    outcome: Outcome
    reason: str
    required_sample_count: int | None = None


def decide_claim(
    claim: str,
    paired_test: PairedTest | None,
    routing_test: RoutingTest | None,
    attribution: Attribution,
) -> ClaimDecision:
    """Return the outcome of the tests, of which at least one applied.

    "consistent" requires that the routing test, if it applies, bounds the share of the enrolled
    sources. An unenrolled source must be ruled out as well: by the paired test if that covers at
    least half of the samples, and otherwise by a match of the set `attribution` with `claim`.
    """
    if routing_test and routing_test.is_significant:
        return ClaimDecision("refuted", _describe_routing(routing_test))
    if paired_test and paired_test.is_significant:
        return ClaimDecision(
            "refuted",
            f"on {paired_test.prompt_count:,} shared prompts, the samples differ from {claim}'s "
            f"references ({format_p_value(paired_test)})",
        )

    if paired_test and routing_test and 2 * paired_test.sample_count < routing_test.sample_count:
        paired_test = None
    exclusions, shortfalls, required_counts = [], [], []
    if routing_test:
        if _has_enough_prompts(routing_test) and routing_test.high <= MAX_ROUTED_SHARE:
            exclusions.append(
                f"at most {routing_test.high:.0%} of the samples come from another enrolled source"
            )
        else:
            shortfalls.append(
                f"up to {routing_test.high:.0%} of the samples may come from another enrolled "
                f"source, such as {routing_test.rival}"
            )
            required_counts.append(_estimate_routing_prompt_count(routing_test))
    if paired_test:
        prompts = format_count(paired_test.prompt_count, "shared prompt")
        if _has_enough_prompts(paired_test) and paired_test.effect_size_high <= MAX_EFFECT_SIZE:
            exclusions.append(f"a full swap for any other model is ruled out on {prompts}")
        else:
            shortfalls.append(f"a swap for another model is not ruled out on {prompts}")
            required_counts.append(_estimate_paired_prompt_count(paired_test))

    if shortfalls:
        return _suggest_sample_count("; ".join(shortfalls), max(required_counts))
    if not paired_test and (attribution.verdict, attribution.source) != ("match", claim):
        return ClaimDecision(
            "inconclusive",
            f"the samples do not match {claim}, which a narrow topic or a source that is not "
            "enrolled could explain; use the references' prompts",
        )
    return ClaimDecision("consistent", ", and ".join(exclusions))


def format_p_value(test: HypothesisTest) -> str:
    """Format the upper bound on the p-value of `test`, rounded up to one significant digit."""
    p_value = max(test.p_value, MIN_REPORTED_P_VALUE)
    unit = 10 ** math.floor(math.log10(p_value))
    return f"p <= {math.ceil(p_value / unit - 1e-9) * unit:.6f}".rstrip("0").rstrip(".")


def _describe_routing(test: RoutingTest) -> str:
    return (
        f"about {test.share:.0%} of the samples ({test.low:.0%} to {test.high:.0%}) look like "
        f"another source, most like {test.rival} ({format_p_value(test)})"
    )


def _has_enough_prompts(test: HypothesisTest) -> bool:
    return test.prompt_count >= MIN_PROMPTS_FOR_CONSISTENT


def _estimate_routing_prompt_count(test: RoutingTest) -> float:
    """Extrapolate to the prompt count at which the share is bounded or the claim is refuted."""
    growth_factors = [math.inf]
    if test.share < MAX_ROUTED_SHARE:
        # An interval shrinks as 1 / n at the boundary 0, and as 1 / sqrt(n) away from it.
        width_ratio = (test.high - test.share) / (MAX_ROUTED_SHARE - test.share)
        growth_factors.append(width_ratio**2 if test.share else MIN_GROWTH_FACTOR * width_ratio)
    if (log_bayes_factor := test.log_bayes_factors[-1]) > 0:
        growth_factors.append(REFUTATION_LOG_BAYES_FACTOR / log_bayes_factor)
    if test.share >= MAX_ROUTED_SHARE:
        growth_factors.append(((test.high - test.low) / test.share) ** 2)
    return test.prompt_count * max(min(growth_factors), MIN_GROWTH_FACTOR)


def _estimate_paired_prompt_count(test: PairedTest) -> float:
    """Extrapolate to the prompt count at which the effect is bounded or the claim is refuted."""
    counts = [REFUTATION_Z_SCORE / test.effect_size] if test.effect_size else []
    if test.effect_size < MAX_EFFECT_SIZE:
        counts.append(EQUIVALENCE_Z_SCORE / (MAX_EFFECT_SIZE - test.effect_size))
    return max(min(counts), MIN_GROWTH_FACTOR * test.prompt_count)


def _suggest_sample_count(shortfall: str, prompt_count: float) -> ClaimDecision:
    if prompt_count > MAX_SUGGESTED_SAMPLE_COUNT:
        return ClaimDecision("inconclusive", f"{shortfall}; more samples are unlikely to settle it")
    count = math.ceil(prompt_count / SAMPLE_COUNT_STEP) * SAMPLE_COUNT_STEP
    suggestion = f"about {count:,} samples with distinct prompts would probably settle it"
    return ClaimDecision("inconclusive", f"{shortfall}; {suggestion}", count)
