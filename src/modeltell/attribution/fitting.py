"""Fitting an attributor: from a labeled corpus to a head and its calibrated decision model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from modeltell.array_types import BoolArray, FloatArray
from modeltell.attribution.attributor import Attributor
from modeltell.attribution.data.augmentation import augment_references
from modeltell.attribution.data.cross_validation import CrossValidationPlan, ValidationSplitPlan
from modeltell.attribution.data.families import assign_families
from modeltell.attribution.data.references import ReferenceSet, prepare_references
from modeltell.attribution.decision.calibration import compute_out_of_fold_accuracy
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.diagnostics.fit_notes import build_fit_notes
from modeltell.attribution.diagnostics.shortcuts import build_shortcut_notes, measure_shortcuts
from modeltell.attribution.heads.base import Head, SupportsPerPromptFit
from modeltell.attribution.methods.custom import (
    CUSTOM_METHOD_NAME,
    check_custom_method_options,
    define_custom_method,
)
from modeltell.attribution.methods.registry import resolve_method
from modeltell.attribution.methods.spec import CURRENT_METHOD_VERSION, MethodSpec
from modeltell.attribution.per_prompt import (
    PerPromptModel,
    WithinPromptPlan,
    fit_per_prompt_classifiers,
    plan_within_prompt_holdouts,
)
from modeltell.attribution.predictions import CalibrationData, HeadOutput
from modeltell.attribution.state import AttributorState
from modeltell.attribution.training.config import TrainingConfig
from modeltell.attribution.training.training_set import TrainingSet
from modeltell.attribution.verification.fingerprints import (
    Fingerprints,
    compute_image_fingerprints,
    compute_text_fingerprints,
)
from modeltell.attribution.verification.reference_records import PairedReferences, ReferenceScores
from modeltell.corpus.input_types import CorpusInput
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus, Sample
from modeltell.encoders.base import Encoder, SupportsReferenceFit, encode_batches, iter_batches
from modeltell.encoders.custom.protocol import EncoderArgument, get_model_name, is_custom_encoder
from modeltell.encoders.devices import check_device
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.utils.parallel import parallel_map
from modeltell.utils.validation import check_range

MIN_ERROR_RATE = 0.001
MAX_ERROR_RATE = 0.5
DEFAULT_PROTECTED_SOURCES = {"human", "real"}
# With fewer classes than this, auxiliary regression targets supply the remaining score columns.
MIN_SCORE_DIMENSION = 12


def fit(
    corpus: CorpusInput,
    *,
    method: str = "default",
    sources: Sequence[str] = (),
    error_rate: float = 0.05,
    human: str | Iterable[str] = (),
    encoder: EncoderArgument = None,
    region: str | None = None,
    train: Mapping[str, float | str] | None = None,
    device: str = "auto",
) -> Attributor:
    """Fit an attributor on reference samples whose sources are known.

    A classifier is fitted on the features of all references. Its out-of-fold predictions, from
    cross-validation grouped by prompt, calibrate the probabilities and set the thresholds of the
    verdicts. If the references repeat their prompts, per-prompt classifiers are fitted as well.

    Args:
        corpus: The labeled texts or images, in any form that `read_corpus` accepts. Each source
            needs at least 2 distinct samples, and 30 or more work best.
        method: The name of the features and the classifier. For texts: "default", "words",
            "bert-lr", "bert-fcn", "bert" or "gpt2". For images: "default", "thorough", "centroid",
            "probe", "vit", "resnet50", "pnasnet" or "resnet18".
        sources: The sources to fit on. By default, all sources in `corpus` are used.
        error_rate: The fraction of matches that may be wrong, from 0.001 to 0.5. A lower rate
            gives fewer matches.
        human: The sources that are human work, in addition to those named "human" or "real". Their
            samples are matched to a model at a much lower rate than `error_rate`.
        encoder: A directory or a Hugging Face Hub name for the method's pretrained weights. By
            default, the method's own weights are used. A `CustomEncoder` or a function replaces
            the method: a ridge classifier is fitted on its vectors.
        region: For images of which only a part is generated, "faces" to attribute the largest
            face or "tiles" to localize an edit. By default, the entire sample is attributed.
        train: Overrides of a neural network's hyperparameters, such as `{"epochs": 1}`. The keys
            are "epochs", "batch", "rate", "tokens" and "side".
        device: Where the encoder runs: "auto", "cpu" or "cuda".

    Returns:
        The fitted attributor. Its `notes` give the held-out accuracy and any caveats.

    Raises:
        ModeltellError: If `corpus` cannot be read, a source has too few usable samples, an argument
            is invalid, or the method's weights or optional dependencies are unavailable.

    Example:
        >>> attributor = modeltell.fit("references/", error_rate=0.01)
        >>> attributor.save("models.tell")
    """
    check_range("error_rate", error_rate, MIN_ERROR_RATE, MAX_ERROR_RATE)
    corpus = read_corpus(corpus)
    if sources:
        corpus = corpus.select_sources(sources)
    if is_custom_encoder(encoder):
        check_custom_method_options(method, region, train)
        method, method_spec = CUSTOM_METHOD_NAME, define_custom_method(corpus.kind, encoder)
    else:
        method_spec = resolve_method(corpus.kind, method, region, train)
    # `select_sources` rejects names that are not in the corpus.
    human_corpus = corpus.select_sources([human] if isinstance(human, str) else human)
    if method_spec.training_config and len(corpus.source_counts) < 2:
        raise ModeltellError((Parameter("method", method), " needs two sources or more"))
    check_device(device)
    sample_encoder = method_spec.create_encoder(get_model_name(encoder), device)

    references = prepare_references(
        method_spec.region.filter_corpus(corpus), keep_duplicates=not method_spec.deduplicate
    )
    if isinstance(sample_encoder, SupportsReferenceFit):
        sample_encoder.fit_references(references.corpus)
    protected_sources = _select_protected_sources(references, human_corpus)
    pipeline = _FitPipeline(
        method_spec=method_spec,
        encoder=sample_encoder,
        references=references,
        protected_sources=protected_sources,
        families=assign_families(references.corpus, protected_sources),
        error_rate=error_rate,
    )
    return pipeline.fit(method_name=f"{method}+{region}" if region else method)


def cross_val_predict(
    references: ReferenceSet, method: MethodSpec, encoder: Encoder, holdout_masks: list[BoolArray]
) -> list[HeadOutput]:
    """Return the out-of-fold head outputs for each holdout mask, without data augmentation.

    Args:
        references: The labeled samples, from a corpus that `method.region` has filtered.
        method: The method whose head is fitted.
        encoder: The encoder that `method` constructed.
        holdout_masks: Boolean masks over the references. The rows that a mask selects are
            predicted by a head that was fitted on the other rows.
    """
    training_set = TrainingSet(
        samples=references.corpus.samples,
        labels=references.labels,
        groups=references.groups,
        original_indices=np.arange(len(references.corpus)),
        encoder=encoder,
        holdout_masks=holdout_masks,
        auxiliary_target_count=0,
        training_config=method.training_config or TrainingConfig(),
        protected_sources=_select_protected_sources(references, references.corpus.with_samples(())),
    )
    return method.fit_head(training_set)[1]


@dataclass(frozen=True, kw_only=True)
class _FitPipeline:
    """The stages of `fit`, with the validated inputs that they share."""

    method_spec: MethodSpec
    encoder: Encoder
    references: ReferenceSet
    protected_sources: tuple[str, ...]
    families: Mapping[str, str]
    error_rate: float

    def fit(self, method_name: str) -> Attributor:
        """Run all stages, and return an attributor that records `method_name`."""
        references = self.references
        plan, prompt_plan = self._plan_holdouts()
        head, holdout_outputs, prompt_holdout_outputs = self._fit_head(plan, prompt_plan)
        calibration_data = plan.build_calibration_data(holdout_outputs)
        decision_model, accuracy = self._fit_decision_model(calibration_data)

        shortcuts = measure_shortcuts(references, self.encoder)
        notes = build_fit_notes(references, decision_model, calibration_data, accuracy)
        notes += build_shortcut_notes(shortcuts, accuracy)

        per_prompt_model = None
        if prompt_plan:
            per_prompt_model, note = self._fit_per_prompt_model(
                head, prompt_plan, prompt_holdout_outputs
            )
            notes.insert(1, note)  # directly after the accuracy for new prompts

        state = AttributorState(
            method=method_name,
            method_version=CURRENT_METHOD_VERSION,
            references=references.corpus.source_counts,
            settings=_collect_generation_settings(references.corpus),
            notes=tuple(notes),
            encoder=self.encoder,
            region_strategy=self.method_spec.region,
            head=head,
            decision_model=decision_model,
            per_prompt_model=per_prompt_model,
            reference_scores=ReferenceScores.fit(
                references, calibration_data.clean, decision_model
            ),
            paired_references=self._fit_paired_references(head),
        )
        return Attributor(state, skipped_samples=references.skipped_samples, shortcuts=shortcuts)

    def _plan_holdouts(self) -> tuple[CrossValidationPlan, WithinPromptPlan | None]:
        """Augment the references, and plan the holdout sets for new and for known prompts."""
        method_spec, references = self.method_spec, self.references
        dataset = augment_references(references, method_spec.augmentation_count)
        plan: CrossValidationPlan
        if method_spec.is_gradient_trained:
            plan = ValidationSplitPlan.from_references(dataset, references)
        else:
            plan = CrossValidationPlan(
                dataset=dataset,
                folds=references.collection_folds or references.folds,
                holds_out_collections=references.collection_folds is not None,
            )
        if not method_spec.uses_prompts:
            return plan, None
        return plan, plan_within_prompt_holdouts(dataset, references)

    def _fit_head(
        self, plan: CrossValidationPlan, prompt_plan: WithinPromptPlan | None
    ) -> tuple[Head, list[HeadOutput], list[HeadOutput]]:
        """Return the head, and its outputs for the holdout sets of each plan.

        Both plans go into one fit, because the solvers share work between holdout sets.
        """
        dataset, holdout_count = plan.dataset, len(plan.holdout_masks)
        prompt_holdout_masks = prompt_plan.holdout_masks if prompt_plan else []
        training_set = TrainingSet(
            samples=dataset.samples,
            labels=dataset.labels,
            groups=dataset.groups,
            original_indices=dataset.original_indices,
            encoder=self.encoder,
            holdout_masks=plan.holdout_masks + prompt_holdout_masks,
            auxiliary_target_count=max(0, MIN_SCORE_DIMENSION - len(self.references.sources)),
            training_config=self.method_spec.training_config or TrainingConfig(),
            protected_sources=self.protected_sources,
        )
        head, outputs = self.method_spec.fit_head(training_set)
        return head, outputs[:holdout_count], outputs[holdout_count:]

    def _fit_decision_model(self, data: CalibrationData) -> tuple[DecisionModel, float]:
        """Return the decision model calibrated on `data`, and its out-of-fold accuracy."""
        from threadpoolctl import threadpool_limits

        temperature_only = self.method_spec.calibration == "temperature"
        # NumPy and SciPy each have a BLAS thread pool. The optimizers alternate between them on
        # small arrays, and the idle pool would busy-wait.
        with threadpool_limits(1, "blas"):
            decision_model = DecisionModel.fit(
                data,
                self.references.corpus.kind,
                self.references.sources,
                self.protected_sources,
                self.families,
                self.error_rate,
                temperature_only,
            )
            predictions = data.interleave_folds().clean
            return decision_model, compute_out_of_fold_accuracy(predictions, temperature_only)

    def _fit_paired_references(self, head: Head) -> PairedReferences | None:
        def fingerprint_texts(samples: Sequence[Sample]) -> Fingerprints:
            text_batches = ([sample.text for sample in batch] for batch in iter_batches(samples))
            return Fingerprints.concatenate(
                list(parallel_map(compute_text_fingerprints, text_batches))
            )

        def fingerprint_images(samples: Sequence[Sample]) -> Fingerprints:
            return compute_image_fingerprints(self._embed_samples(head, samples))

        if self.references.corpus.kind == "text":
            return PairedReferences.fit(self.references, fingerprint_texts)
        # A fine-tuned encoder embeds its own references unlike new samples of the same source.
        if self.method_spec.fine_tunes_encoder:
            return None
        return PairedReferences.fit(self.references, fingerprint_images)

    def _fit_per_prompt_model(
        self, head: Head, plan: WithinPromptPlan, holdout_outputs: list[HeadOutput]
    ) -> tuple[PerPromptModel, str]:
        """Return the model for known prompts, and the note that gives its accuracy."""
        embeddings = self._embed_samples(head, plan.dataset.samples)
        assert isinstance(head, SupportsPerPromptFit)
        classifiers, blended_outputs = fit_per_prompt_classifiers(
            head,
            plan,
            embeddings,
            holdout_outputs,
            blend_with_head=self.method_spec.blend_prompt_scores,
        )
        decision_model, accuracy = self._fit_decision_model(
            plan.build_calibration_data(blended_outputs)
        )
        prompt_count = len(classifiers.prompt_hashes)
        note = f"Given one of their {prompt_count:,} prompts, it is right for {accuracy:.0%}."
        return PerPromptModel(classifiers=classifiers, decision_model=decision_model), note

    def _embed_samples(self, head: Head, samples: Iterable[Sample]) -> FloatArray:
        chunks = encode_batches(
            self.encoder, samples, lambda _, batch: head.compute_embeddings(batch)
        )
        return np.concatenate(list(chunks))


def _select_protected_sources(references: ReferenceSet, human_corpus: Corpus) -> tuple[str, ...]:
    """Return the sources that are in `human_corpus` or have a protected name, in label order."""
    human_sources = human_corpus.source_counts
    return tuple(
        source
        for source in references.sources
        if source in human_sources or source.lower() in DEFAULT_PROTECTED_SOURCES
    )


def _collect_generation_settings(corpus: Corpus) -> dict[str, str]:
    """Return each source's most frequent value in the `settings` column, which `generate` fills."""
    counts = Counter((sample.source, sample.columns.get("settings")) for sample in corpus)
    # In order of increasing frequency, so that the most frequent value is assigned last.
    pairs = (pair for pair, _ in reversed(counts.most_common()))
    return {source: settings for source, settings in pairs if source and settings}
