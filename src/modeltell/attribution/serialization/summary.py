"""What a .tell file says about itself, read without its encoder."""

from dataclasses import dataclass
from pathlib import Path

from modeltell.attribution.serialization.container import read_format_version
from modeltell.attribution.serialization.decision_model import read_decision_model
from modeltell.attribution.serialization.schemas.dimensions import infer_dimensions
from modeltell.attribution.serialization.tell_file import open_tell_file
from modeltell.attribution.serialization.validation import TensorReader
from modeltell.corpus.sample import SampleKind


@dataclass(frozen=True)
class TellFileSummary:
    """The description of a saved attributor. The field names are the keys of `info --json`.

    Attributes:
        format: The version of the file format.
        kind: "text" or "image".
        method: The method name, followed by "+faces" or "+tiles" if a region was selected.
        backbone: The name of the transformers or timm backbone, if the method has one.
        error_rate: The fraction of matches that may be wrong.
        references: The number of references per source.
        families: The family of each source that has one.
        protected_sources: The sources of human work.
        settings: The generation settings per source, where `generate` recorded them.
        known_prompt_count: The number of prompts that have a classifier of their own.
        notes: The accuracy estimates and caveats of `fit`.
    """

    format: int
    kind: SampleKind
    method: str
    backbone: str | None
    error_rate: float
    references: dict[str, int]
    families: dict[str, str]
    protected_sources: tuple[str, ...]
    settings: dict[str, str]
    known_prompt_count: int
    notes: tuple[str, ...]


def read_summary(path: Path) -> TellFileSummary:
    """Summarize the .tell file at `path`, without loading or downloading any weights.

    Raises:
        ModeltellError: If the file is corrupt, or has a newer format.
    """
    with open_tell_file(path) as (settings, tensors):
        reader = TensorReader(tensors, infer_dimensions(tensors, len(settings["references"])))
        decision_model = read_decision_model(reader, settings, "new")
        network = settings.get("network")
        return TellFileSummary(
            format=read_format_version(path),
            kind=settings["kind"],
            method=settings["method"],
            backbone=str(network["name"]) if network and network["name"] else None,
            error_rate=float(decision_model.thresholds.error_rate),
            references=settings["references"],
            families=settings["families"],
            protected_sources=decision_model.protected_sources,
            settings=settings["settings"],
            known_prompt_count=len(tensors.get("prompts.keys", ())),
            notes=tuple(settings["notes"]),
        )
