"""`scan`, which judges any mix of texts and images without references."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

from modeltell.attribution.attributor import Attributor, load
from modeltell.attribution.reasons import Reason
from modeltell.attribution.result_frames import Attributions
from modeltell.attribution.results import Attribution
from modeltell.attribution.serialization.locations import BUILTIN_NAME
from modeltell.corpus.images import count_pixels
from modeltell.corpus.input_types import SampleInputs
from modeltell.corpus.loader import read_samples
from modeltell.corpus.sample import Sample
from modeltell.errors import ModeltellError
from modeltell.provenance.trust_list import TrustList, read_trust_list
from modeltell.utils.progress import track_progress


def scan(inputs: SampleInputs, *, trust_list: str | os.PathLike[str] | None = None) -> Attributions:
    """Judge texts with the built-in attributor, and report the origin that images declare.

    Args:
        inputs: Texts and images in any mix, in the forms that `Attributor.identify` accepts. A
            `str` is a text, and a `Path` is a file, a directory or a table.
        trust_list: A PEM file of the certificate authorities whose Content Credentials are reported
            as trusted.

    Returns:
        One result per sample, in input order. The result for a text has `authorship`, and `family`
        or `segments` where they are established. The result for an image has `declared`, and the
        verdict "unknown", because judging its pixels takes an attributor that is fitted on images.

    Raises:
        ModeltellError: If `inputs` as a whole, or `trust_list`, cannot be read.

    Example:
        >>> (result,) = modeltell.scan(Path("essay.txt"))
        >>> print(result.authorship, result.family)
    """
    samples = list(read_samples(inputs, None, warns_about_paths=True))
    results = track_progress(scan_samples(samples, trust_list), "Scanning", len(samples))
    return Attributions(results, inputs=inputs)


def scan_samples(
    samples: Iterable[Sample], trust_list: str | os.PathLike[str] | None = None
) -> Iterator[Attribution]:
    """Yield the results of `scan` as they are computed."""
    anchors = read_trust_list(trust_list) if trust_list else None
    for kind, run in groupby(samples, key=lambda sample: sample.kind):
        if kind == "text":
            yield from load_builtin().stream(run)
        else:
            yield from (_scan_image(sample, anchors) for sample in run)


@cache
def load_builtin() -> Attributor:
    """Return the built-in attributor, which is loaded once."""
    return load(BUILTIN_NAME)


def _scan_image(sample: Sample, trust_list: TrustList | None) -> Attribution:
    from modeltell.provenance.reader import read_declarations

    if sample.problem:
        return Attribution(id=sample.id, verdict="error", reason=sample.problem)
    try:
        count_pixels(sample.image)
    except ModeltellError as error:
        return Attribution(id=sample.id, verdict="error", reason=str(error))
    return Attribution(
        id=sample.id,
        verdict="unknown",
        reason=Reason.PIXELS_NOT_JUDGED.value,
        declared=read_declarations(sample.image, trust_list),
    )
