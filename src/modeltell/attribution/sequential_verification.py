"""Group sequential verification, with alpha spending.

The false-refutation rate is divided among the tests, so by the union bound it holds over all of
them. The last test gets most of it, because it has the most samples.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from modeltell.attribution.claim_inference import verify_claim
from modeltell.attribution.state import AttributorState
from modeltell.attribution.verification.outcome import MAX_EFFECT_SIZE, MAX_ROUTED_SHARE
from modeltell.attribution.verification.results import InterimTest, Verification
from modeltell.corpus.sample import Sample

FIRST_INTERIM_SIZE = 10
# No interim test runs if the last test has fewer than this many times its samples.
MIN_FINAL_SIZE_FACTOR = 1.5
INTERIM_LEVEL_FRACTION = 0.25  # for all interim tests together
# A test stops early as "consistent" only if its bounds are this fraction of what that requires.
EARLY_STOP_BOUND_FRACTION = 1 / 3


class CollectedSamples(NamedTuple):
    """All usable samples so far, the calls that they took, and whether no call is left."""

    samples: Iterable[Sample]
    call_count: int
    is_exhausted: bool


def verify_sequentially(
    state: AttributorState,
    claim: str,
    collect_samples: Callable[[int], CollectedSamples | None],
    max_call_count: int,
    is_unedited: bool = True,
) -> Verification | None:
    """Test `claim` at doubling sample counts, until it is settled or the calls are exhausted.

    Args:
        state: The attributor's components.
        claim: The claimed source.
        collect_samples: Makes calls until there are as many usable samples as its argument says, or
            no call is left. It returns None if there is no usable sample.
        max_call_count: The number of calls that `collect_samples` can make.
        is_unedited: As for `verify_claim`.

    Returns:
        The result of the last test, or None if there was no usable sample.
    """
    sizes = (FIRST_INTERIM_SIZE << index for index in range(max_call_count.bit_length()))
    interim_sizes = [size for size in sizes if size * MIN_FINAL_SIZE_FACTOR <= max_call_count]
    interim_fraction = INTERIM_LEVEL_FRACTION / max(len(interim_sizes), 1)
    interim_tests: list[InterimTest] = []
    for sample_count in [*interim_sizes, max_call_count]:
        collected = collect_samples(sample_count)
        if collected is None:
            return None
        unspent_fraction = 1 - interim_fraction * len(interim_tests)
        verification = verify_claim(
            state,
            collected.samples,
            claim,
            level_fraction=unspent_fraction if collected.is_exhausted else interim_fraction,
            is_unedited=is_unedited,
        )
        interim_tests.append(InterimTest.from_verification(verification, collected.call_count))
        if collected.is_exhausted or _is_settled(verification):
            break
    return replace(verification, interim_tests=tuple(interim_tests))


def _is_settled(verification: Verification) -> bool:
    """Return whether an interim result makes further samples unnecessary."""
    if verification.outcome != "consistent":
        return verification.outcome == "refuted"
    paired_test, routing_test = verification.paired_test, verification.routing_test
    relative_bounds = (
        paired_test.effect_size_high / MAX_EFFECT_SIZE if paired_test else 0,
        routing_test.high / MAX_ROUTED_SHARE if routing_test else 0,
    )
    return max(relative_bounds) < EARLY_STOP_BOUND_FRACTION
