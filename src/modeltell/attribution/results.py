"""The result types of `Attributor`, and their JSON representations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from modeltell.attribution.reasons import UNREADABLE_CODE, find_reason_code
from modeltell.provenance.declaration import Declaration

Verdict = Literal["match", "unsure", "unknown", "error"]
Authorship = Literal["model", "human", "mixed", "unsure"]

BOX_DECIMAL_COUNT = 4


@dataclass(frozen=True, slots=True)
class ImageRegion:
    """The part of an image that an attribution refers to.

    Attributes:
        kind: "face" for the largest face, "edit" for a localized edit, or "whole" for the entire
            image. A "faint" part resembles an edit, but not enough to rule out an unedited image.
        box: The left, top, right and bottom edges, as fractions of the upright image's sides.
        map: For an edit, a score from 0 (unedited) to 1 per tile, indexed `map[row][column]`.
        closest: The source that the edit resembles most, if the references of a format-1 file
            contain no edits. The attribution is then that of the entire image.
        faces: For a face, the number of faces that were detected.
    """

    kind: Literal["face", "edit", "faint", "whole"]
    box: tuple[float, float, float, float]
    map: tuple[tuple[float, ...], ...] = ()
    closest: str | None = None
    faces: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, without the optional fields that are empty."""
        box = [round(edge, BOX_DECIMAL_COUNT) for edge in self.box]
        optional_fields = {
            "map": [list(row) for row in self.map],
            "closest": self.closest,
            "faces": self.faces,
        }
        record: dict[str, Any] = {"kind": self.kind, "box": box}
        return record | {key: value for key, value in optional_fields.items() if value}


# A named tuple, because `polars.DataFrame` cannot convert a dataclass that the first row lacks.
class Segment(NamedTuple):
    """A passage of a text that is partly model-written.

    Attributes:
        start: The offset of the passage's first character in the text as read.
        end: The offset after its last character.
        authorship: "model", "human" or "unsure".
        source: The source that wrote the passage, if that is established.
        family: The family of that source, if that is established.

    Example:
        >>> for segment in result.segments:
        ...     print(segment.authorship, text[segment.start : segment.end])
    """

    start: int
    end: int
    authorship: Authorship
    source: str | None = None
    family: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, without those that are None.

        Example:
            >>> records = [segment.to_dict() for segment in result.segments]
        """
        return {key: value for key, value in self._asdict().items() if value is not None}


@dataclass(frozen=True, slots=True)
class Attribution:
    """The result for one sample, or for a group of samples that share a source.

    Attributes:
        id: The ID of the sample, or the name of the group.
        verdict: "match" if `source` is identified at the attributor's error rate, "unsure" if the
            attributor abstains, "unknown" if the sample is unlike every known source or too small
            to classify, and "error" if it could not be read.
        source: The most probable source, or None if the sample could not be scored. Treat it as
            the answer only if `verdict` is "match".
        candidates: The prediction set, in order of decreasing probability. If `verdict` is
            "unsure" and `family` is set, these are the family's members.
        probabilities: The calibrated probability of each known source, in decreasing order, or
            None if the sample could not be scored. The values sum to 1.
        reason: Why the verdict is not "match", if the probabilities alone do not explain it.
        any_model: The probability that any model produced the sample, if human work is enrolled
            and the sample is like the references. It is not a finding; `authorship` is.
        samples: For a group, the number of distinct samples that were used.
        declared: The provenance metadata in an image's file. It does not affect the verdict.
        disagreement: A description of the conflict, if `declared` contradicts a match.
        region: The part of the image that was attributed, if the attributor has a `region`.
        family: The group of related sources that is established, at the error rate of a match.
            Families that the references cannot separate are joined by "/".
        authorship: "model", "human", "mixed" or "unsure", if human work is enrolled.
        false_positive_rate: If `authorship` is "model" or "mixed", the largest fraction of human
            work like the references that gets either verdict.
        segments: For a "mixed" text, its consecutive passages.

    Example:
        >>> (result,) = attributor.identify(Path("essay.txt"))
        >>> answer = result.source if result.verdict == "match" else None
    """

    id: str
    verdict: Verdict
    source: str | None = None
    candidates: tuple[str, ...] = ()
    probabilities: dict[str, float] | None = None
    reason: str | None = None
    any_model: float | None = None
    samples: int | None = None
    declared: tuple[Declaration, ...] = ()
    disagreement: str | None = None
    region: ImageRegion | None = None
    family: str | None = None
    authorship: Authorship | None = None
    false_positive_rate: float | None = None
    segments: tuple[Segment, ...] = ()

    @property
    def reason_code(self) -> str | None:
        """A stable identifier of `reason`, such as "text_too_short", or None without a reason."""
        if self.reason is None:
            return None
        return UNREADABLE_CODE if self.verdict == "error" else find_reason_code(self.reason)

    def with_unsure_verdict(self, reason: str) -> Attribution:
        """Return a copy that abstains for `reason`, with the same probabilities."""
        return replace(
            self,
            verdict="unsure",
            reason=reason,
            any_model=None,
            family=None,
            authorship=self.authorship and "unsure",
            false_positive_rate=None,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that `modeltell identify` writes for this result as JSON Lines.

        The keys from "id" to "family" are always present, and the others only if set.

        Example:
            >>> line = json.dumps(result.to_dict())
        """
        record: dict[str, Any] = {
            "id": self.id,
            "verdict": self.verdict,
            "source": self.source,
            "candidates": list(self.candidates),
            "probabilities": self.probabilities,
            "family": self.family,
        }
        optional_fields = {
            "authorship": self.authorship,
            "false_positive_rate": self.false_positive_rate,
            "reason": self.reason,
            "reason_code": self.reason_code,
            "any_model": self.any_model,
            "samples": self.samples,
            "disagreement": self.disagreement,
        }
        record |= {key: value for key, value in optional_fields.items() if value is not None}
        if self.authorship:
            record.setdefault("any_model", None)
        if self.segments:
            record["segments"] = [segment.to_dict() for segment in self.segments]
        if self.declared:
            record["declared"] = [declaration.to_dict() for declaration in self.declared]
        if self.region:
            record["region"] = self.region.to_dict()
        return record
