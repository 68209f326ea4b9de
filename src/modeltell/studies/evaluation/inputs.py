"""The inputs of `evaluate`: labeled corpora, or a saved attributor and its test corpora."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from modeltell.attribution.attributor import Attributor
from modeltell.attribution.serialization.locations import BUILTIN_NAME
from modeltell.corpus.loader import read_corpus
from modeltell.corpus.sample import Corpus, SampleKind
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.model_selection.folds import compute_group_ids
from modeltell.model_selection.near_duplicates import find_near_duplicates
from modeltell.studies.train_test_split import SplitPlan, TrainTestSplit

OVERLAP_NOTE = (
    "The attributor does not hold its references, so any that are among the test samples were not "
    "excluded, and make these figures too high."
)


def is_attributor_location(value: object) -> TypeGuard[str | os.PathLike[str]]:
    """Return whether `value` is the path of a .tell file, or the built-in attributor's name."""
    if not isinstance(value, str | os.PathLike):
        return False
    return value == BUILTIN_NAME or (
        Path(value).suffix.lower() == ".tell" and not Path(value).is_dir()
    )


def read_corpora(
    corpus: Any, test: Any, unseen: Any, sources: Sequence[str]
) -> tuple[Corpus, Corpus | None, Corpus | None]:
    """Read the three inputs, and check that their sources are consistent."""
    corpus = read_corpus(corpus)
    if sources:
        corpus = corpus.select_sources(sources)
    if len(corpus.source_counts) < 2:
        raise ModeltellError(f"{corpus.name}: an evaluation needs two sources or more")
    if test is not None:
        test = _read_test_corpus(test, corpus.kind, sources)
        if unknown_sources := test.source_counts.keys() - corpus.source_counts.keys():
            raise ModeltellError(
                f"{test.name}: source '{min(unknown_sources)}' is not in {corpus.name}",
                hint=("pass such samples as ", Parameter("unseen")),
            )
    return corpus, test, _read_unseen(unseen, corpus.kind, list(corpus.source_counts), corpus.name)


def check_no_fit_options(is_set_by_option: Mapping[str, bool]) -> None:
    """Raise `ModeltellError` if an option is set that applies only to fitting."""
    for name, is_set in is_set_by_option.items():
        if is_set:
            raise ModeltellError(
                (Parameter(name), " needs a fit, but the attributor is already fitted"),
                hint="omit it, or evaluate the references instead",
            )


def plan_attributor_test(
    attributor: Attributor, name: str, test: Any, unseen: Any, sources: Sequence[str]
) -> tuple[SplitPlan, Corpus | None]:
    """Return one split without training samples, and the samples of sources that are not enrolled.

    Args:
        attributor: The attributor to test.
        name: Its name in messages.
        test: The labeled samples. Those of sources that are not enrolled are added to `unseen`.
        unseen: Samples of sources that are not enrolled, or None.
        sources: The sources of `test` to use, or an empty sequence for all.
    """
    if test is None:
        raise ModeltellError(
            f"{name}: an attributor holds no samples to test on",
            hint=("pass labeled samples as ", Parameter("test")),
        )
    if len(attributor.sources) < 2:
        raise ModeltellError(f"{name}: an evaluation needs two sources or more")
    test = _read_test_corpus(test, attributor.kind, sources)
    unseen = _read_unseen(unseen, attributor.kind, attributor.sources, name)
    test = attributor.state.region_strategy.filter_corpus(test)
    cluster_ids, errors = find_near_duplicates(test)
    is_usable = np.array([error is None for error in errors])
    is_enrolled = np.array([sample.source in attributor.sources for sample in test])
    if not (is_tested := is_usable & is_enrolled).any():
        raise ModeltellError(
            f"{test.name}: has no usable sample of a source that is enrolled in {name}",
            hint="name the sources as 'modeltell info' lists them",
        )
    if (is_unseen := is_usable & ~is_enrolled).any():
        unseen = test.with_samples([*test.filter_by_mask(is_unseen), *(unseen or ())])
    tested = test.filter_by_mask(is_tested)
    plan = SplitPlan(
        splits=[TrainTestSplit(train=test.with_samples([]), test=tested)],
        test_groups=compute_group_ids(tested.samples, cluster_ids[is_tested]),
        description=f"tested on {test.name}",
        notes=[OVERLAP_NOTE],
        skipped_samples={
            sample.id: error for sample, error in zip(test, errors, strict=True) if error
        },
    )
    return plan, unseen


def _read_test_corpus(test: Any, kind: SampleKind, sources: Sequence[str]) -> Corpus:
    corpus = read_corpus(test, kind)
    corpus = corpus.filter_by_mask(not sources or sample.source in sources for sample in corpus)
    if len(corpus) == 0:
        raise ModeltellError(f"{corpus.name}: contains no sample of the selected sources")
    return corpus


def _read_unseen(
    unseen: Any, kind: SampleKind, enrolled_sources: Sequence[str], references_name: str
) -> Corpus | None:
    if unseen is None:
        return None
    corpus = read_corpus(unseen, kind, labelled=False)
    if known_sources := corpus.source_counts.keys() & set(enrolled_sources):
        raise ModeltellError(
            f"{corpus.name}: source '{min(known_sources)}' is also in {references_name}",
            hint=("remove its samples from ", Parameter("unseen")),
        )
    return corpus
