"""The fixed explanations of verdicts other than "match"."""

from enum import StrEnum
from functools import lru_cache

from modeltell.corpus.sample import SampleKind
from modeltell.encoders.base import ProcessingDifference

UNREADABLE_CODE = "unreadable"
# The code of the reasons that only say how much more data a verdict on a group would need.
INSUFFICIENT_DATA_CODE = "insufficient_data"


class Reason(StrEnum):
    """Why a sample or a group was not matched. Results hold the value, as a plain `str`.

    The values appear in machine-readable output, so their wording is part of the public interface.
    So are the names, which in lower case are the reason codes.
    """

    EMPTY_TEXT = "the text is empty"
    BLANK_IMAGE = "the picture is blank"
    TEXT_TOO_SHORT = "too short to judge"
    IMAGE_TOO_SMALL = "too small to judge"
    TEXT_OUT_OF_DISTRIBUTION = "its language or vocabulary is unlike all references"
    TYPOGRAPHY_DECIDES = "its wrapping or typography sways this older attributor; fit it again"
    TEXT_IS_CODE = "it is largely code or formulas, which this attributor does not judge"
    IMAGE_OUT_OF_DISTRIBUTION = "this kind of picture is unlike all references"
    IMAGE_IS_GRAPHIC = "it is a diagram, a page or a flat graphic, unlike the references"
    IMAGE_MUCH_SMALLER = "its resolution is far below that of the references"
    IMAGE_MUCH_MORE_COMPRESSED = "it is far more compressed than the references"
    IMAGE_REPROCESSED = (
        "its size or compression is unlike the references', which can hide or mimic an edit"
    )
    OUTLIER = "unlike every known source"
    UNKNOWN_CLASS_PLAUSIBLE = "a source that is not enrolled cannot be ruled out"
    HUMAN_PLAUSIBLE = "human work cannot be ruled out"
    TOPIC_SHIFT_PLAUSIBLE = (
        "another source or a narrow topic could explain the samples; vary the prompts"
    )
    MIXED_SOURCES = "the samples look like a mixture of sources; use mixture to estimate the shares"
    ERROR_RATE_UNSUPPORTED = "the references cannot support a match at this error rate"
    SINGLE_SOURCE = "only one source is enrolled, so use verify to test a claim"
    SOURCE_UNSUPPORTED = "the references cannot tell the likeliest source from others reliably"
    MIXED_AUTHORSHIP = "a model wrote part of the text"
    MODEL_PASSAGE_PLAUSIBLE = "a model-written passage cannot be ruled out"
    PIXELS_NOT_JUDGED = (
        "only the declared origin was read; for a verdict from the pixels, fit an attributor on "
        "reference images and use identify"
    )
    NO_USABLE_FACE = "no picture has a usable face"
    EDIT_NOT_FOUND = "no edit was found, but cropping or resizing can hide one"
    NO_EDITED_REFERENCES = "the references hold no known edits, so an edit cannot be ruled out"
    REGION_UNVALIDATED = (
        "a part is more like another source, and the references hold no edits to check that"
    )


EMPTY_REASONS: dict[SampleKind, Reason] = {"text": Reason.EMPTY_TEXT, "image": Reason.BLANK_IMAGE}
TOO_SMALL_REASONS: dict[SampleKind, Reason] = {
    "text": Reason.TEXT_TOO_SHORT,
    "image": Reason.IMAGE_TOO_SMALL,
}
OUT_OF_DISTRIBUTION_REASONS: dict[SampleKind, Reason] = {
    "text": Reason.TEXT_OUT_OF_DISTRIBUTION,
    "image": Reason.IMAGE_OUT_OF_DISTRIBUTION,
}


@lru_cache(maxsize=256)
def find_reason_code(reason: str) -> str:
    """Return the lowercase name of the `Reason` with which `reason` starts."""
    codes = (member.name.lower() for member in Reason if reason.startswith(member))
    return next(codes, INSUFFICIENT_DATA_CODE)


MISMATCH_REASONS: dict[ProcessingDifference, Reason] = {
    ProcessingDifference.GRAPHIC: Reason.IMAGE_IS_GRAPHIC,
    ProcessingDifference.MUCH_SMALLER: Reason.IMAGE_MUCH_SMALLER,
    ProcessingDifference.MUCH_MORE_COMPRESSED: Reason.IMAGE_MUCH_MORE_COMPRESSED,
}
