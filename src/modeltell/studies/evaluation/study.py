"""The `evaluate` study: held-out accuracy, calibration and error rates of attribution methods."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np

from modeltell.array_types import IndexArray
from modeltell.attribution.attributor import Attributor, load
from modeltell.attribution.data.labels import encode_labels
from modeltell.attribution.diagnostics.shortcuts import Shortcut, build_shortcut_notes
from modeltell.attribution.fitting import fit
from modeltell.attribution.methods.registry import create_region_strategy, resolve_method
from modeltell.attribution.results import Attribution
from modeltell.corpus.input_types import CorpusInput
from modeltell.corpus.sample import Corpus, Sample, SampleKind
from modeltell.encoders.devices import check_device
from modeltell.errors import ModeltellError
from modeltell.generation.rewrites import transform
from modeltell.messages import Parameter
from modeltell.studies.base import Report
from modeltell.studies.evaluation.coarse_metrics import CoarseMetrics, compute_coarse_metrics
from modeltell.studies.evaluation.group_metrics import (
    GroupMetrics,
    GroupTrial,
    compute_group_metrics,
    run_group_trials,
)
from modeltell.studies.evaluation.inputs import (
    check_no_fit_options,
    is_attributor_location,
    plan_attributor_test,
    read_corpora,
)
from modeltell.studies.evaluation.open_set_metrics import OpenSetMetrics, compute_open_set_metrics
from modeltell.studies.evaluation.slices import slice_corpus
from modeltell.studies.metrics import ClassificationMetrics, compute_metrics, has_verdict
from modeltell.studies.train_test_split import SplitPlan, TrainTestSplit, plan_splits
from modeltell.utils.validation import check_range

DEFAULT_ERROR_RATE = 0.05
MIN_GROUP_SIZE = 2
MIN_LEAVE_OUT_SOURCE_COUNT = 3
# When compared with other methods, these ignore `encoder` and keep their built-in one.
BASELINE_METHODS = ("default", "words")


@dataclass(frozen=True)
class MethodEvaluation:
    """The results of one method, pooled over the test sets of all splits.

    Attributes:
        method: The method's name.
        scores: The metrics on all test samples.
        scores_by_slice: The metrics for each value of the `by` column.
        scores_by_transform: The metrics after each transform chain in `under`.
        open_set_metrics: The verdicts on the `unseen` samples, if any were given.
        leave_one_source_out_metrics: With `leave_out`, the verdicts on each source of the first
            split by an attributor that was fitted without it.
        group_metrics: With `together`, the metrics on random groups of that size.
        shortcuts: The accuracy of superficial features on the last split's training samples.
        fit_seconds: The time spent fitting on the unmodified training sets; 0 without a fit.
        identify_seconds: The time spent attributing the unmodified test sets.
        coarse_metrics: The metrics of the family and the authorship on all test samples.
        coarse_metrics_by_transform: The same after each transform chain in `under`.
    """

    method: str
    scores: ClassificationMetrics
    scores_by_slice: dict[str, ClassificationMetrics]
    scores_by_transform: dict[str, ClassificationMetrics]
    open_set_metrics: OpenSetMetrics | None
    leave_one_source_out_metrics: OpenSetMetrics | None
    group_metrics: GroupMetrics | None
    shortcuts: tuple[Shortcut, ...]
    fit_seconds: float
    identify_seconds: float
    coarse_metrics: CoarseMetrics
    coarse_metrics_by_transform: dict[str, CoarseMetrics]


@dataclass(frozen=True)
class Evaluation(Report):
    """The result of `evaluate`.

    Attributes:
        corpus_name: The name of the evaluated corpus or attributor.
        kind: "text" or "image".
        sources: The source names, in alphabetical order.
        split_description: How the data were split, such as "5 folds by prompt".
        chance_accuracy: 1 divided by the number of sources.
        slice_column: The value of `by`.
        is_refitted: The value of `refit`.
        methods: The results of each method, in the requested order.
        notes: Caveats about the split, and about shortcuts for the most accurate method.
        skipped_samples: The reason for each unusable sample, by sample ID.
    """

    corpus_name: str
    kind: SampleKind
    sources: tuple[str, ...]
    split_description: str
    chance_accuracy: float
    slice_column: str | None
    is_refitted: bool
    methods: tuple[MethodEvaluation, ...]
    notes: tuple[str, ...]
    skipped_samples: dict[str, str]


@dataclass(frozen=True)
class _EvaluationProtocol:
    """The splits and optional tests that every method goes through."""

    plan: SplitPlan
    slice_column: str | None
    slices: dict[str, IndexArray]
    unseen: Corpus | None
    transform_chains: tuple[str, ...]
    refit: bool
    leave_out: bool
    group_size: int | None


def evaluate(
    corpus: CorpusInput | Attributor,
    *,
    test: CorpusInput | None = None,
    unseen: CorpusInput | None = None,
    methods: Sequence[str] = ("default",),
    split: str = "prompt",
    folds: int | None = None,
    sources: Sequence[str] = (),
    by: str | None = None,
    under: Sequence[str] = (),
    refit: bool = False,
    leave_out: bool = False,
    together: int | None = None,
    error_rate: float = DEFAULT_ERROR_RATE,
    human: str | Iterable[str] = (),
    encoder: str | None = None,
    region: str | None = None,
    train: Mapping[str, float | str] | None = None,
    device: str = "auto",
) -> Evaluation:
    """Fit each method on the same train/test splits and score it on the held-out samples.

    Confidence intervals are 95% intervals from a cluster bootstrap over prompts.

    Args:
        corpus: Labeled samples from at least two sources, in any form that `read_corpus` accepts.
            It can also be an `Attributor`, the path of a .tell file or "builtin", which is then
            measured on `test` without a fit. Sources of `test` that it lacks count as unseen.
        test: Labeled samples to test on, in place of cross-validation. Samples of `corpus` that
            overlap them are excluded from training.
        unseen: Samples from sources that are not in `corpus`, for open-set metrics.
        methods: The names of the methods to compare.
        split: "prompt" keeps all samples of a prompt on one side of each split. With "seed", both
            sides may share prompts.
        folds: The number of cross-validation folds; 1 is a single 9:1 split. The default is 5
            below 5,000 samples, and otherwise 1. It cannot be combined with `test`.
        sources: The sources to evaluate. By default, all are.
        by: A column to break the metrics down by, or "length" for quintiles of text length.
        under: Transform chains, such as "resize:0.5+jpeg:70". The test samples are also scored
            after each one.
        refit: Whether to apply each chain in `under` to the training samples too, and refit.
        leave_out: Whether to refit without each source in turn, and test on that source. It
            requires at least three sources.
        together: If given, also test random groups of this many samples, at least 2.
        error_rate: The target error rate of `match` verdicts, as in `fit`.
        human: The source or sources to protect from false matches, as in `fit`.
        encoder: The pretrained network's name or directory, as in `fit`. When compared with other
            methods, "default" and "words" ignore it.
        region: "faces" or "tiles" to attribute a part of each image, as in `fit`.
        train: Training settings for the methods that accept them, as in `fit`.
        device: The device that runs networks, as in `fit`.

    Returns:
        The metrics of each method.

    Raises:
        ModeltellError: If an argument is invalid, an input cannot be read, or there are too few
            sources or prompts to split.

    Example:
        >>> report = modeltell.evaluate("answers.csv", by="length", under=["strip-markdown"])
        >>> print(report.methods[0].scores.top[0])
    """
    check_device(device)

    def define_protocol(plan: SplitPlan, unseen_corpus: Corpus | None) -> _EvaluationProtocol:
        return _EvaluationProtocol(
            plan=plan,
            slice_column=by,
            slices=slice_corpus(plan.test_corpus, by) if by else {},
            unseen=unseen_corpus,
            transform_chains=tuple(dict.fromkeys(under)),
            refit=refit,
            leave_out=leave_out,
            group_size=together,
        )

    if isinstance(corpus, Attributor) or is_attributor_location(corpus):
        check_no_fit_options(
            {
                "methods": list(methods) != ["default"],
                "split": split != "prompt",
                "folds": folds is not None,
                "refit": refit,
                "leave_out": leave_out,
                "error_rate": error_rate != DEFAULT_ERROR_RATE,
                "human": bool(human),
                "region": region is not None,
                "train": bool(train),
            }
        )
        if isinstance(corpus, Attributor):
            attributor, name = corpus, "the attributor"
        else:
            attributor, name = load(corpus, encoder=encoder, device=device), Path(corpus).name
        protocol = define_protocol(*plan_attributor_test(attributor, name, test, unseen, sources))
        _check_optional_tests(protocol.plan.test_corpus, under, together, leave_out)
        result = _evaluate_method(attributor.method, lambda _: attributor, protocol)
        return _build_report(name, attributor.sources, protocol, (replace(result, fit_seconds=0),))

    corpus, test, unseen = read_corpora(corpus, test, unseen, sources)
    trainable_methods = _find_trainable_methods(corpus.kind, methods, region, train)
    custom_encoder_methods = [name for name in methods if name not in BASELINE_METHODS] or methods
    _check_optional_tests(corpus, under, together, leave_out)

    region_strategy = create_region_strategy(region)
    corpus = region_strategy.filter_corpus(corpus)
    if test is not None:
        test = region_strategy.filter_corpus(test)
    protocol = define_protocol(plan_splits(corpus, test, split, folds), unseen)
    human_corpus = corpus.select_sources([human] if isinstance(human, str) else human)

    def fit_method(method: str, references: Corpus) -> Attributor:
        return fit(
            references,
            method=method,
            error_rate=error_rate,
            human=[name for name in human_corpus.source_counts if name in references.source_counts],
            encoder=encoder if method in custom_encoder_methods else None,
            region=region,
            train=train if method in trainable_methods else None,
            device=device,
        )

    results = tuple(
        _evaluate_method(method, partial(fit_method, method), protocol)
        for method in dict.fromkeys(methods)
    )
    return _build_report(corpus.name, tuple(corpus.source_counts), protocol, results)


def _build_report(
    name: str,
    sources: tuple[str, ...],
    protocol: _EvaluationProtocol,
    results: tuple[MethodEvaluation, ...],
) -> Evaluation:
    plan = protocol.plan
    best_result = max(results, key=lambda result: result.scores.top[0].value)
    shortcut_notes = build_shortcut_notes(best_result.shortcuts, best_result.scores.top[0].value)
    return Evaluation(
        corpus_name=name,
        kind=plan.splits[0].test.kind,
        sources=sources,
        split_description=plan.description,
        chance_accuracy=1 / len(sources),
        slice_column=protocol.slice_column,
        is_refitted=protocol.refit,
        methods=results,
        notes=(*plan.notes, *shortcut_notes),
        skipped_samples=plan.skipped_samples,
    )


def _find_trainable_methods(
    kind: SampleKind,
    methods: Sequence[str],
    region: str | None,
    train: Mapping[str, float | str] | None,
) -> list[str]:
    """Return the methods that accept training settings, and validate `train` against them."""
    trainable_methods = [
        name for name in methods if resolve_method(kind, name, region).training_config
    ]
    # If no method accepts settings, passing some must still raise an error.
    for name in trainable_methods or methods:
        resolve_method(kind, name, region, train)
    return trainable_methods


def _check_optional_tests(
    corpus: Corpus, transform_chains: Sequence[str], group_size: int | None, leave_out: bool
) -> None:
    for chain in transform_chains:
        transform(corpus.with_samples([]), chain)  # This only validates the chain.
    if group_size is not None:
        check_range("together", group_size, MIN_GROUP_SIZE)
    source_count = len(corpus.source_counts)
    if leave_out and source_count < MIN_LEAVE_OUT_SOURCE_COUNT:
        raise ModeltellError(
            (
                Parameter("leave_out"),
                f" needs at least {MIN_LEAVE_OUT_SOURCE_COUNT} sources, got {source_count}",
            )
        )


def _evaluate_method(
    method: str, fit_attributor: Callable[[Corpus], Attributor], protocol: _EvaluationProtocol
) -> MethodEvaluation:
    """Fit and test one method on every split, and score the pooled attributions."""
    plan, unseen, group_size = protocol.plan, protocol.unseen, protocol.group_size
    attributions: list[Attribution] = []
    attributions_by_transform: dict[str, list[Attribution]] = defaultdict(list)
    unseen_samples: list[Sample] = []
    unseen_attributions: list[Attribution] = []
    group_trials: list[GroupTrial] = []
    fit_seconds = identify_seconds = 0.0
    for split_index, split in enumerate(plan.splits):
        fit_start = perf_counter()
        attributor = fit_attributor(split.train)
        identify_start = perf_counter()
        attributions += attributor.identify(split.test)
        fit_seconds += identify_start - fit_start
        identify_seconds += perf_counter() - identify_start

        for chain in protocol.transform_chains:
            chain_attributor = attributor
            if protocol.refit:
                chain_attributor = fit_attributor(transform(split.train, chain))
            transformed_test = transform(split.test, chain)
            attributions_by_transform[chain] += chain_attributor.identify(transformed_test)
        if unseen:
            # Each unseen sample is scored once, so the splits take them in turn.
            unseen_shard = unseen.samples[split_index :: len(plan.splits)]
            unseen_samples += unseen_shard
            unseen_attributions += attributor.identify(unseen_shard)
        if group_size:
            group_corpus = split.test.with_samples([*split.test, *(unseen or ())])
            group_trials += run_group_trials(attributor, group_corpus, group_size)

    labels = encode_labels(plan.test_corpus, attributor.sources)

    def score_rows(results: list[Attribution], rows: IndexArray) -> ClassificationMetrics:
        return compute_metrics(
            [results[row] for row in rows],
            labels[rows],
            plan.test_groups[rows],
            attributor.sources,
            attributor.protected_sources,
        )

    def score_coarse_rows(results: list[Attribution], rows: IndexArray) -> CoarseMetrics:
        return compute_coarse_metrics(
            [results[row] for row in rows],
            [attributor.sources[label] for label in labels[rows]],
            plan.test_groups[rows],
            attributor.protected_sources,
        )

    return MethodEvaluation(
        method=method,
        scores=score_rows(attributions, np.arange(len(attributions))),
        scores_by_slice={
            name: score_rows(attributions, rows) for name, rows in protocol.slices.items()
        },
        scores_by_transform={
            chain: score_rows(results, _find_scorable_rows(chain, results))
            for chain, results in attributions_by_transform.items()
        },
        open_set_metrics=(
            compute_open_set_metrics(unseen_samples, unseen_attributions) if unseen else None
        ),
        leave_one_source_out_metrics=(
            _leave_one_source_out(fit_attributor, plan.splits[0]) if protocol.leave_out else None
        ),
        group_metrics=compute_group_metrics(group_trials, group_size) if group_size else None,
        shortcuts=attributor.shortcuts,
        fit_seconds=fit_seconds,
        identify_seconds=identify_seconds,
        coarse_metrics=score_coarse_rows(attributions, np.arange(len(attributions))),
        coarse_metrics_by_transform={
            chain: score_coarse_rows(results, _find_scorable_rows(chain, results))
            for chain, results in attributions_by_transform.items()
        },
    )


def _find_scorable_rows(chain: str, attributions: list[Attribution]) -> IndexArray:
    """Exclude the samples on which `chain` failed, which the transform has already reported."""
    rows = np.flatnonzero(~has_verdict(attributions, "error"))
    if len(rows) == 0:
        raise ModeltellError(
            (Parameter("under", chain), f": no sample is usable ({attributions[0].reason})")
        )
    return rows


def _leave_one_source_out(
    fit_attributor: Callable[[Corpus], Attributor], split: TrainTestSplit
) -> OpenSetMetrics:
    """Attribute each source's test samples with an attributor that was fitted without it."""
    samples: list[Sample] = []
    attributions: list[Attribution] = []
    for source in split.test.source_counts:
        references = split.train.filter_by_mask(sample.source != source for sample in split.train)
        source_samples = split.test.select_sources([source])
        samples += source_samples
        attributions += fit_attributor(references).identify(source_samples)
    return compute_open_set_metrics(samples, attributions)
