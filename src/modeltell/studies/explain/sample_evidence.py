"""`explain_sample`, which collects the evidence for one sample's attribution."""

from dataclasses import dataclass, replace
from typing import Any

from modeltell.array_types import RelativeBox
from modeltell.attribution.attributor import Attributor
from modeltell.attribution.results import Attribution
from modeltell.corpus.sample import Corpus, Sample
from modeltell.studies.explain.key_phrases import KeyPhrase, find_key_phrases
from modeltell.studies.explain.nearest_neighbors import NearestNeighborIndex
from modeltell.studies.explain.occlusion import Passage, compute_heat_map, compute_passage_weights


@dataclass(frozen=True)
class SampleEvidence:
    """The result of `explain_sample`.

    A weight is the decrease in the log-odds of `source` when a part is occluded. A positive weight
    is evidence for the source, and a negative one is evidence against it. An attributor with a
    single source gives no weights.

    Attributes:
        id: The sample's ID.
        source: The most probable source, or None if the sample could not be scored.
        passages: For a text, non-overlapping spans with their weights, in reading order.
        heat: For an image, `heat[row][column]` is the weight of one cell of an even grid over the
            upright image, or over `box` if there is one.
        similar: The IDs of the nearest references, the most similar first.
        similar_sources: The source of each reference in `similar`.
        box: If a face was attributed, its left, top, right and bottom edges as fractions of the
            image's width and height.
        phrases: For a text, the few phrases that speak most for and against `target_sources`.
            It is empty if the result is "unknown" and establishes no authorship.
        target_sources: For a text, the sources that the verdict stands for: a family's members, all
            models or all human sources if only that much is established, and else `source` alone.
        human_sources: The attributor's protected sources, which reports always compare.
    """

    id: str
    source: str | None = None
    passages: tuple[Passage, ...] = ()
    heat: tuple[tuple[float, ...], ...] = ()
    similar: tuple[str, ...] = ()
    similar_sources: tuple[str | None, ...] = ()
    box: RelativeBox | None = None
    phrases: tuple[KeyPhrase, ...] = ()
    target_sources: tuple[str, ...] = ()
    human_sources: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the `evidence` object of `identify`'s JSON output, which omits empty values."""
        record = {
            "source": self.source,
            "passages": tuple(
                {"start": passage.start, "end": passage.end, "weight": passage.weight}
                for passage in self.passages
            ),
            "heat": self.heat,
            "similar": self.similar,
            "similar_sources": self.similar_sources,
            "box": self.box,
            "phrases": tuple(phrase.to_dict() for phrase in self.phrases),
            "target_sources": self.target_sources,
        }
        return {key: value for key, value in record.items() if value}


def explain_sample(
    attributor: Attributor, sample: Sample, references: Corpus | NearestNeighborIndex | None = None
) -> SampleEvidence:
    """Find the parts of a sample that support its most probable source, by occlusion sensitivity.

    Each passage of a text is deleted in turn, and each cell of a 5 x 5 grid over an image is
    blurred in turn. A part's weight is the resulting decrease in the source's log-odds.

    Args:
        attributor: A fitted attributor.
        sample: A text or an image, of the attributor's kind.
        references: Samples among which to find the five nearest neighbors, and to count each
            source's use of a text's phrases. To explain many samples, pass
            `NearestNeighborIndex.from_references(attributor, references)`, which encodes them only
            once.

    Returns:
        The weights and the nearest references. Only `id` is set if the sample cannot be scored.

    Raises:
        ModeltellError: If `references` is not of the attributor's kind or has no usable sample.

    Example:
        >>> evidence = modeltell.explain_sample(attributor, sample, references)
        >>> for phrase in evidence.phrases:
        ...     print(phrase.text, phrase.frequencies)
    """
    (attribution,) = attributor.identify([sample])
    source, region = attribution.source, attribution.region
    if source is None:
        return SampleEvidence(id=sample.id)
    if isinstance(references, Corpus):
        references = NearestNeighborIndex.from_references(attributor, references)
    neighbors = [] if references is None else references.find_neighbors(sample)
    evidence = SampleEvidence(
        id=sample.id,
        source=source,
        similar=tuple(neighbor.id for neighbor in neighbors),
        similar_sources=tuple(neighbor.source for neighbor in neighbors),
        box=region.box if region and region.kind == "face" else None,
    )
    if len(attributor.sources) == 1:
        return evidence
    if attributor.kind == "image":
        return replace(evidence, heat=compute_heat_map(attributor, sample, source))
    passages = compute_passage_weights(attributor, sample, source)
    if attribution.verdict == "unknown" and attribution.authorship in (None, "unsure"):
        return replace(evidence, passages=passages)
    target_sources = _select_target_sources(attributor, attribution)
    counter = references.phrase_counter if references else None
    return replace(
        evidence,
        passages=passages,
        phrases=find_key_phrases(attributor, sample, target_sources, passages, counter),
        target_sources=target_sources,
        human_sources=attributor.protected_sources,
    )


def _select_target_sources(attributor: Attributor, attribution: Attribution) -> tuple[str, ...]:
    """Return the sources for which the attribution's most specific statement stands."""
    if attribution.authorship == "human":
        return attributor.protected_sources
    if attribution.family and len(attribution.candidates) < len(attributor.sources):
        return attribution.candidates
    if attribution.verdict != "match" and attribution.authorship in ("model", "mixed"):
        human_sources = attributor.protected_sources
        return tuple(source for source in attributor.sources if source not in human_sources)
    return (str(attribution.source),)
