"""The result of `verify`, with the outcome of each of its tests."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from modeltell.attribution.results import Attribution
from modeltell.studies.base import Report

Outcome = Literal["consistent", "refuted", "inconclusive"]


@dataclass(frozen=True)
class HypothesisTest:
    """A test of the null hypothesis that the claimed source produced all the samples.

    Attributes:
        prompt_count: The number of distinct prompts. A sample without a prompt counts as one.
        sample_count: The number of samples that were tested.
        p_value: An upper bound on the p-value.
        significance_level: This test's part of the false-refutation rate.
    """

    prompt_count: int
    sample_count: int
    p_value: float
    significance_level: float

    @property
    def is_significant(self) -> bool:
        """Whether the test refutes the claim."""
        return self.p_value <= self.significance_level


@dataclass(frozen=True)
class PairedTest(HypothesisTest):
    """The comparison of the samples with the references that answer the same prompts.

    Attributes:
        effect_size: The difference between the two, as the z-score that each prompt contributes.
        effect_size_high: Its upper confidence bound.
        z_scores: The standardized statistic after each prompt.
    """

    effect_size: float
    effect_size_high: float
    z_scores: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class RoutingTest(HypothesisTest):
    """The test for a share of samples from the other enrolled sources.

    Attributes:
        rival: The source that accounts for most of that share.
        share: The estimated share of all other sources together.
        low: Its lower confidence bound.
        high: Its upper confidence bound.
        log_bayes_factors: The natural logarithm of the Bayes factor against the claim, after each
            prompt.
    """

    rival: str
    share: float
    low: float
    high: float
    log_bayes_factors: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class ProtocolFindings:
    """What the replies reveal apart from their style.

    Attributes:
        other_models: The number of replies by each value of their `model` field that names neither
            the claimed source nor the requested model.
        repeated_count: The number of samples that are identical to an earlier one.
        reference_copy_count: The number of samples that are identical to a reference for their
            prompt, apart from typography.
        reasoning_count: The number of replies that contained a reasoning block, which was removed.
    """

    other_models: dict[str, int] = field(default_factory=dict)
    repeated_count: int = 0
    reference_copy_count: int = 0
    reasoning_count: int = 0


@dataclass(frozen=True)
class InterimTest:
    """The state of `probe` at one of its tests.

    Attributes:
        call_count: The number of calls so far.
        p_value: The smallest p-value of the tests, or None if no test applied.
        significance_level: The level at which that p-value refutes the claim.
        outcome: The outcome at that point.
    """

    call_count: int
    p_value: float | None
    significance_level: float | None
    outcome: Outcome

    @classmethod
    def from_verification(cls, verification: Verification, call_count: int) -> InterimTest:
        """Summarize the result after `call_count` calls."""
        test = min(verification.tests, key=lambda test: test.p_value, default=None)
        return cls(
            call_count=call_count,
            p_value=test.p_value if test else None,
            significance_level=test.significance_level if test else None,
            outcome=verification.outcome,
        )


@dataclass(frozen=True)
class Verification(Report):
    """The result of testing the claim that one source produced a set of samples.

    Attributes:
        claim: The name of the claimed source.
        outcome: "refuted" if a test rejects the claim, "consistent" if the tests rule out the
            alternatives that `reason` names, and otherwise "inconclusive".
        reason: An explanation of the outcome.
        attribution: The result for the set, which does not depend on the claim.
        errors: One "error" result per sample that could not be read, and so was not used.
        false_refutation_rate: The largest probability of refuting a true claim, over all tests.
        paired_test: The test on prompts that the claimed source's references answer, if any.
        routing_test: The test against the other enrolled sources, if there are any.
        required_sample_count: For an inconclusive outcome, the total number of samples that would
            probably settle it. It is None if more samples of the same kind would not.
        protocol: What the replies reveal apart from their style.
        interim_tests: The tests that `probe` ran, in order.
        notes: The protocol findings as sentences, and caveats.

    Example:
        >>> verification = attributor.verify(Path("replies.csv"), "gpt-4o")
        >>> print(verification.outcome, verification.reason)
    """

    claim: str
    outcome: Outcome
    reason: str
    attribution: Attribution
    errors: tuple[Attribution, ...] = ()
    false_refutation_rate: float = 0.0
    paired_test: PairedTest | None = None
    routing_test: RoutingTest | None = None
    required_sample_count: int | None = None
    protocol: ProtocolFindings = field(default_factory=ProtocolFindings)
    interim_tests: tuple[InterimTest, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def tests(self) -> list[HypothesisTest]:
        """The tests that applied."""
        return [test for test in (self.paired_test, self.routing_test) if test]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values.

        Example:
            >>> line = json.dumps(verification.to_dict())
        """
        return asdict(self) | {
            "attribution": self.attribution.to_dict(),
            "errors": [error.to_dict() for error in self.errors],
        }
