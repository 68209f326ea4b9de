"""The inference API: `Attributor`, and `load`, which reads one from a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from modeltell.array_types import FloatArray
from modeltell.attribution.batch_inference import attribute_batch
from modeltell.attribution.decision.group_verdict import classify_group
from modeltell.attribution.group_inference import attribute_groups
from modeltell.attribution.predictions import HeadOutput
from modeltell.attribution.regions.base import Occlusion
from modeltell.attribution.result_frames import Attributions
from modeltell.attribution.results import Attribution
from modeltell.attribution.serialization.locations import find_tell_file
from modeltell.attribution.serialization.tell_file import load_state, save_state
from modeltell.attribution.state import AttributorState
from modeltell.corpus.input_types import SampleInputs
from modeltell.corpus.loader import read_samples
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.encoders.base import EncodedBatch, encode_batches
from modeltell.encoders.custom.protocol import EncoderArgument
from modeltell.encoders.devices import check_device
from modeltell.errors import ModeltellError
from modeltell.provenance.trust_list import read_trust_list
from modeltell.utils.progress import track_progress

if TYPE_CHECKING:
    from modeltell.attribution.diagnostics.shortcuts import Shortcut
    from modeltell.attribution.mixture.results import Mixture
    from modeltell.attribution.verification.results import Verification

PromptsInput = str | Sequence[str | None] | None
"""One prompt for all samples, or a prompt or None for each sample."""


@dataclass(frozen=True)
class Attributor:
    """A fitted classifier that attributes texts or images to their sources, and can abstain.

    Get one from `fit` or `load`.

    The `inputs` of its methods are one of the following, or an iterable of them:

    - a `Path` of a file, a directory or a table;
    - a `str`, which is a text for a text attributor and a path for an image attributor;
    - a PIL image, an array of pixels, or the bytes of a file;
    - a data frame, a Hugging Face dataset, a list of records, a `Corpus` or a `Sample`.

    Their `prompts` are one prompt for all samples, or a sequence with a prompt or None per sample.
    They replace any prompts in `inputs`.

    Attributes:
        state: The fitted components, which are internal.
        skipped_samples: Why `fit` skipped each unusable reference, by ID. It is not saved.
        shortcuts: How well superficial features, such as length, predict the references' sources.
            It is not saved.

    Example:
        >>> attributor = modeltell.load("models.tell")
        >>> for result in attributor.identify(["a.png", "b.png"]):
        ...     print(result.id, result.verdict, result.source)
    """

    state: AttributorState
    skipped_samples: Mapping[str, str] = field(default_factory=dict, repr=False)
    shortcuts: tuple[Shortcut, ...] = field(default=(), repr=False)

    @property
    def method(self) -> str:
        """The method name, followed by "+faces" or "+tiles" if a region was selected."""
        return self.state.method

    @property
    def references(self) -> dict[str, int]:
        """The number of references per source."""
        return self.state.references

    @property
    def settings(self) -> dict[str, str]:
        """The generation settings per source, where `generate` recorded them."""
        return self.state.settings

    @property
    def notes(self) -> tuple[str, ...]:
        """Accuracy estimates and caveats to read before relying on the verdicts."""
        return self.state.notes

    @property
    def protected_sources(self) -> tuple[str, ...]:
        """The sources of human work, whose samples are matched to a model at a much lower rate."""
        return self.state.decision_model.protected_sources

    @property
    def families(self) -> dict[str, str]:
        """The family of each source that has one."""
        return dict(self.state.decision_model.families)

    @property
    def error_rate(self) -> float:
        """The fraction of matches that may be wrong, as passed to `fit`."""
        return self.state.decision_model.thresholds.error_rate

    @property
    def has_per_prompt_model(self) -> bool:
        """Whether passing one of the references' prompts selects a classifier for that prompt."""
        return self.state.per_prompt_model is not None

    @property
    def kind(self) -> SampleKind:
        """The kind of sample that is attributed: "text" or "image"."""
        return self.state.decision_model.kind

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the known sources, in the order of the score columns."""
        return self.state.decision_model.sources

    @property
    def region(self) -> str | None:
        """The `region` that was passed to `fit`: "faces", "tiles" or None."""
        return self.state.region_strategy.name

    def identify(
        self,
        inputs: SampleInputs,
        prompts: PromptsInput = None,
        *,
        trust_list: str | os.PathLike[str] | None = None,
    ) -> Attributions:
        """Attribute each sample separately.

        Args:
            inputs: The samples, in any form that is listed for `Attributor`.
            prompts: The samples' prompts, if known. If `has_per_prompt_model` is true, a prompt
                that the references repeat selects the classifier for that prompt.
            trust_list: A PEM file of the certificate authorities whose Content Credentials are
                reported as trusted.

        Returns:
            One result per sample, in input order. An unreadable sample has the verdict "error".

        Raises:
            ModeltellError: If `inputs` as a whole cannot be read, or `prompts` has another length.

        Example:
            >>> results = attributor.identify(Path("inbox/"))
            >>> matches = [result for result in results if result.verdict == "match"]
        """
        samples = list(self._read_samples(inputs, prompts))
        results = self.stream(samples, trust_list=trust_list)
        return Attributions(
            track_progress(results, "Identifying", len(samples)), self.sources, inputs
        )

    def stream(
        self,
        inputs: SampleInputs,
        prompts: PromptsInput = None,
        *,
        trust_list: str | os.PathLike[str] | None = None,
    ) -> Iterator[Attribution]:
        """Attribute each sample separately, keeping only a few batches in memory.

        Args:
            inputs: The samples, as for `identify`.
            prompts: The samples' prompts, as for `identify`. A sequence of prompts makes all
                samples load at once; a prompt column in `inputs` does not.
            trust_list: The trusted certificate authorities, as for `identify`.

        Yields:
            The results of `identify`, in input order, as they are computed.

        Raises:
            ModeltellError: During iteration, in the same cases as `identify`.

        Example:
            >>> for result in attributor.stream(Path("crawl.parquet")):
            ...     print(result.id, result.verdict)
        """
        samples = self._read_samples(inputs, prompts, is_streaming=True)
        anchors = read_trust_list(trust_list) if trust_list else None
        attribute = partial(attribute_batch, self.state, trust_list=anchors)
        for results in encode_batches(self.state.encoder, samples, attribute):
            yield from results

    def identify_together(
        self, inputs: SampleInputs, prompts: PromptsInput = None, by: str | None = None
    ) -> Attributions:
        """Attribute groups of samples, each of which is assumed to have a single source.

        Args:
            inputs: The samples, as for `identify`.
            prompts: The samples' prompts, if known. Samples with the same prompt are averaged into
                one observation, and near-duplicates count once.
            by: The column whose values define the groups. By default, there is one group.

        Returns:
            One result per group, followed by an "error" result for each unreadable sample.

        Raises:
            ModeltellError: If there are no samples, or in the same cases as `identify`.

        Example:
            >>> results = attributor.identify_together(Path("reviews.csv"), by="reviewer")
        """
        samples = self._read_samples(inputs, prompts, is_streaming=True)
        return Attributions(attribute_groups(self.state, samples, by), self.sources)

    def verify(
        self, inputs: SampleInputs, claim: str, prompts: PromptsInput = None
    ) -> Verification:
        """Test the claim that one known source produced all the samples.

        Samples that answer the prompts of the claimed source's references are compared with those
        references, which detects any other source. If other sources are enrolled, the samples are
        also tested for a share from them. A true claim is refuted with a probability of at most a
        fifth of `error_rate`.

        Args:
            inputs: The samples, as for `identify`.
            claim: The claimed source, which is one of `sources`.
            prompts: The samples' prompts, as for `identify_together`.

        Returns:
            The outcome of the test: "consistent", "refuted" or "inconclusive", with its reason.

        Raises:
            ModeltellError: If `claim` is unknown, or in the same cases as `identify_together`.

        Example:
            >>> attributor.verify(Path("replies.csv"), "gpt-4o").outcome
        """
        from modeltell.attribution.claim_inference import verify_claim

        samples = self._read_samples(inputs, prompts, is_streaming=True)
        return verify_claim(self.state, samples, claim)

    def estimate_mixture(self, inputs: SampleInputs, prompts: PromptsInput = None) -> Mixture:
        """Estimate each source's share of a batch, and find clusters from unenrolled sources.

        Args:
            inputs: The samples, as for `identify`.
            prompts: The samples' prompts, if known. The intervals resample prompts.

        Returns:
            The shares with their 95% intervals, and the clusters.

        Raises:
            ModeltellError: If no sample is usable, or in the same cases as `identify`.

        Example:
            >>> mixture = attributor.estimate_mixture(Path("answers.csv"))
            >>> for estimate in mixture.shares:
            ...     print(estimate.source, estimate.share, estimate.low, estimate.high)
        """
        from modeltell.attribution.mixture.estimation import estimate_mixture

        samples = self._read_samples(inputs, prompts, is_streaming=True)
        return estimate_mixture(self.state, samples)

    def embed(self, inputs: SampleInputs) -> FloatArray:
        """Return a dense vector for each sample, for clustering, search or another classifier.

        The vectors are the classifier's features, reduced by feature hashing if they are many.
        They are comparable only with vectors from the same attributor.

        Args:
            inputs: The samples, as for `identify`.

        Returns:
            A float32 array of shape (sample_count, embedding_size), in input order. The row of a
            blank or unreadable sample is NaN.

        Raises:
            ModeltellError: If `inputs` as a whole cannot be read.

        Example:
            >>> vectors = attributor.embed(["First text.", "Second text."])
        """
        samples = self._read_samples(inputs, None, is_streaming=True)
        embeddings, input_sizes = self.embed_samples(samples)
        return np.where(input_sizes[:, None] > 0, embeddings, np.nan).astype(np.float32, copy=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the attributor to a .tell file, which `load` reads.

        The file holds arrays and JSON, but no code and no reference samples. It includes the
        encoder's weights only if the method fine-tunes them.

        Args:
            path: The file to write. An existing file is replaced atomically.

        Raises:
            ModeltellError: If the file would exceed 2 GB.

        Example:
            >>> attributor.save("models.tell")
        """
        save_state(self.state, Path(path))

    def set_encoder_threads(self, thread_count: int) -> None:
        """Set how many batches are encoded concurrently."""
        self.state.encoder.thread_count = thread_count

    def encode_samples(self, samples: Iterable[Sample]) -> Iterator[EncodedBatch]:
        """Yield the encoder's feature vectors for `samples`, batch by batch and in order."""
        return encode_batches(self.state.encoder, samples, lambda _, batch: batch)

    def embed_samples(self, samples: Iterable[Sample]) -> tuple[FloatArray, NDArray[np.int64]]:
        """Return the head's dense embeddings of `samples`, and their input sizes.

        The shapes are (sample_count, embedding_size) and (sample_count,). The input size of a blank
        or unreadable sample is 0.
        """
        batch_results = list(
            encode_batches(
                self.state.encoder,
                samples,
                lambda _, batch: (self.state.head.compute_embeddings(batch), batch.input_sizes),
            )
        )
        if not batch_results:
            return np.zeros((0, 0), np.float32), np.zeros(0, np.int64)
        embeddings, input_sizes = zip(*batch_results, strict=True)
        return np.concatenate(embeddings), np.concatenate(input_sizes)

    def predict_outputs(self, samples: Iterable[Sample]) -> tuple[HeadOutput, list[str | None]]:
        """Return the head's uncalibrated outputs, and per sample its read error or None.

        `samples` must not be empty.
        """
        batch_results = list(
            encode_batches(
                self.state.encoder,
                samples,
                lambda _, batch: (self.state.head.predict_outputs(batch), batch.errors),
            )
        )
        outputs, errors = zip(*batch_results, strict=True)
        return HeadOutput.concatenate(outputs), [error for batch in errors for error in batch]

    def predict_occluded(
        self, sample: Sample, occlusions: Sequence[Occlusion], grid_size: int
    ) -> HeadOutput:
        """Return the head's outputs for an image: unmodified in row 0, then per occlusion.

        Each occlusion lists (row, column) cells of a `grid_size` x `grid_size` grid.
        """
        return self.state.region_strategy.predict_occluded(
            sample, [[], *occlusions], grid_size, self.state.encoder, self.state.head
        )

    def calibrate_outputs(self, outputs: HeadOutput) -> FloatArray:
        """Return the probabilities for `outputs`, with one column per entry of `sources`."""
        return self.state.decision_model.calibrator.predict_proba(outputs)

    def classify_group(self, group_id: str, outputs: HeadOutput) -> Attribution:
        """Return the verdict on independent, usable samples, given the head's outputs."""
        return classify_group(self.state.decision_model, group_id, outputs, np.arange(len(outputs)))

    def is_claim_refuted(self, claim: str, outputs: HeadOutput) -> bool:
        """Return whether the routing test of `verify` refutes `claim` on independent samples."""
        from modeltell.attribution.claim_inference import is_routing_significant

        return is_routing_significant(self.state, claim, outputs)

    def _read_samples(
        self, inputs: SampleInputs, prompts: PromptsInput, is_streaming: bool = False
    ) -> Iterable[Sample]:
        """Read `inputs` and assign `prompts`, lazily unless `prompts` is a sequence."""
        samples = read_samples(inputs, self.kind, is_streaming=is_streaming, warns_about_paths=True)
        if prompts is None:
            return samples
        if isinstance(prompts, str):
            return (replace(sample, prompt=prompts) for sample in samples)
        sample_list = list(samples)
        if len(sample_list) != len(prompts):
            raise ModeltellError(
                f"{len(prompts)} prompts for {len(sample_list)} samples",
                hint="give one prompt per sample",
            )
        return [
            replace(sample, prompt=prompt)
            for sample, prompt in zip(sample_list, prompts, strict=True)
        ]


def load(
    path: str | os.PathLike[str], *, encoder: EncoderArgument = None, device: str = "auto"
) -> Attributor:
    """Load an attributor from a .tell file.

    The file's contents are validated, and it cannot run code or name weights to download.

    Args:
        path: The file that `Attributor.save` or `modeltell fit` wrote, or "builtin" for the
            built-in text attributor.
        encoder: A directory or a Hugging Face Hub name for the encoder's pretrained weights. It is
            required if `fit` was given a backbone that is not in the Hub cache. If `fit` was given
            a `CustomEncoder` or a function, pass the same one again.
        device: Where the encoder runs: "auto", "cpu" or "cuda".

    Returns:
        The attributor. Its `skipped_samples` and `shortcuts` are empty, because they are not saved.

    Raises:
        ModeltellError: If the file is missing or corrupt, has a newer format, or was
            fitted with another encoder.

    Example:
        >>> attributor = modeltell.load("models.tell")
    """
    tell_path = find_tell_file(path)
    check_device(device)
    return Attributor(load_state(tell_path, encoder, device))
