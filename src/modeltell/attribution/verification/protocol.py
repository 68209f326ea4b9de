"""What replies reveal apart from their style: model names, repetition and leaked reasoning."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from modeltell.attribution.verification.results import ProtocolFindings
from modeltell.corpus.reasoning import INLINE_REASONING_COLUMN
from modeltell.corpus.sample import Sample
from modeltell.utils.formatting import format_count, truncate_text

# The columns in which `generate` records the response's `model` field and the requested model.
SERVED_MODEL_COLUMN = "served_by"
REQUESTED_MODEL_COLUMN = "generator"
# A provider's prefix, and a suffix that names a snapshot: a date, a revision number or "latest".
MODEL_NAME_AFFIX_PATTERN = re.compile(
    r"^.*/|^(?:openai|hf):|[-_@:](?:\d{4}-\d\d-\d\d|\d{3,8}|latest|preview|free)(?![a-z\d])"
)
MAX_MODEL_NAME_LENGTH = 80
MAX_LISTED_MODEL_COUNT = 5


class ReplyMetadata(NamedTuple):
    """The protocol-level properties of one reply.

    Attributes:
        other_model: Its `model` field, if that names neither the claim nor the requested model.
        has_reasoning: Whether a reasoning block was removed from it.
    """

    other_model: str | None
    has_reasoning: bool


def read_reply_metadata(sample: Sample, claim: str, sources: Sequence[str]) -> ReplyMetadata:
    """Read the columns of `sample`. The name of one of the other `sources` is always reported."""
    served_model = sample.columns.get(SERVED_MODEL_COLUMN)
    requested_model = sample.columns.get(REQUESTED_MODEL_COLUMN)
    is_expected = not served_model or (
        not find_named_rival(served_model, claim, sources)
        and normalize_model_name(served_model)
        in {normalize_model_name(name) for name in (claim, requested_model or claim)}
    )
    return ReplyMetadata(
        other_model=None if is_expected else served_model,
        has_reasoning=bool(sample.columns.get(INLINE_REASONING_COLUMN)),
    )


def normalize_model_name(name: str) -> str:
    """Reduce a name to the letters and digits that all snapshots of a model have in common."""
    return re.sub(r"[\W_]", "", MODEL_NAME_AFFIX_PATTERN.sub("", name.lower()))


def find_named_rival(model_name: str, claim: str, sources: Sequence[str]) -> str | None:
    """Return the one of `sources` that `model_name` names, unless it also names `claim`."""
    if model_name in sources:
        return None if model_name == claim else model_name
    normalized_name = normalize_model_name(model_name)
    if normalized_name == normalize_model_name(claim):
        return None
    return next((name for name in sources if normalize_model_name(name) == normalized_name), None)


def summarize_protocol(
    replies: Sequence[ReplyMetadata], repeated_count: int, reference_copy_count: int
) -> ProtocolFindings:
    """Count the findings in `replies`."""
    other_models = Counter(reply.other_model for reply in replies if reply.other_model)
    return ProtocolFindings(
        other_models=dict(other_models.most_common()),
        repeated_count=repeated_count,
        reference_copy_count=reference_copy_count,
        reasoning_count=sum(reply.has_reasoning for reply in replies),
    )


def describe_protocol(findings: ProtocolFindings) -> Iterator[str]:
    """Yield one sentence per finding."""
    for name, count in list(findings.other_models.items())[:MAX_LISTED_MODEL_COUNT]:
        yield (
            f"The model field of {format_count(count, 'response')} is "
            f"'{truncate_text(name, MAX_MODEL_NAME_LENGTH)}'."
        )
    if count := findings.repeated_count:
        yield (
            f"{format_count(count, 'sample')} repeated an earlier one, as a cache or greedy "
            "decoding would. Repeats count once."
        )
    if count := findings.reference_copy_count:
        yield (
            f"{format_count(count, 'sample')} repeated the reference for the same prompt, as a "
            "cache or greedy decoding would."
        )
    if count := findings.reasoning_count:
        yield (
            f"{format_count(count, 'response')} contained a reasoning block, which was removed "
            "before testing. A model that does not reason emits none."
        )
