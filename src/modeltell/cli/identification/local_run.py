"""The steps that `identify` and `scan` share: reading, attributing, explaining and reporting."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import modeltell
from modeltell.cli.exit_status import exit_command
from modeltell.cli.identification.result_output import SampleResult, write_results
from modeltell.corpus.loader import read_samples
from modeltell.errors import ModeltellError
from modeltell.messages import Message
from modeltell.utils.progress import track_progress

if TYPE_CHECKING:
    from modeltell import Attribution, Attributor, Sample
    from modeltell.cli.identification.output_options import OutputOptions
    from modeltell.corpus.sample import SampleKind
    from modeltell.studies.explain.nearest_neighbors import NearestNeighborIndex

# On a terminal, this many results are computed under a progress bar before the first is printed.
TERMINAL_BUFFER_SIZE = 1_000


def run_on_samples(
    attributor: Attributor,
    attribute_samples: Callable[[Iterable[Sample]], Iterator[Attribution]],
    inputs: Sequence[Path],
    kind: SampleKind | None,
    options: OutputOptions,
    *,
    column_overrides: Mapping[str, str],
    prompt: str | None = None,
    references: NearestNeighborIndex | None = None,
) -> NoReturn:
    """Attribute each sample separately, write the results and end the command.

    Args:
        attributor: The attributor that explains the samples of its kind.
        attribute_samples: Yields one attribution per sample, in order.
        inputs: The files, directories and tables.
        kind: The kind of samples to read, or None for both.
        options: What to write.
        column_overrides: The names of the tables' columns by role.
        prompt: A prompt that replaces those of the samples.
        references: The references with which an explained sample is compared.
    """
    input_sample_counts: list[int] = []
    unread_samples = read_samples(
        inputs, kind, column_overrides, options.is_streaming, input_sample_counts.append
    )
    if prompt is not None:
        unread_samples = (replace(sample, prompt=prompt) for sample in unread_samples)
    # When streaming, two samples are read ahead: enough to tell whether there is only one.
    samples = list(islice(unread_samples, 2 if options.is_streaming else None))
    # An input that has not reported its sample count is taken to hold one sample.
    estimated_count = sum(input_sample_counts) + len(inputs) - len(input_sample_counts)
    pending_samples, attributed_samples = tee(chain(samples, unread_samples))
    results: Iterator[SampleResult] = map(
        SampleResult, attribute_samples(pending_samples), attributed_samples
    )
    if options.has_evidence:
        results = (_add_evidence(result, attributor, references) for result in results)
    total_count = estimated_count if options.is_streaming else len(samples)
    tracked_results = _add_progress_bar(results, total_count, is_printed=options.path is None)
    report_results(tracked_results, attributor, samples, len(inputs), options)


def report_results(
    results: Iterable[SampleResult],
    attributor: Attributor,
    samples: Sequence[Sample],
    input_count: int,
    options: OutputOptions,
) -> NoReturn:
    """Write the HTML report and the results, and end the command.

    Unless `options.is_streaming`, `samples` are all samples. Otherwise the first two suffice.
    """
    if input_count == len(samples) == 1:
        results = list(results)
        for attribution, _, _ in results:
            if attribution.verdict == "error":
                reason = Message(attribution.reason or "")
                raise ModeltellError(reason.add_prefix(f"{samples[0].id}: "))
    if options.html_path:
        from modeltell.report.attributions.html_page import write_identification_html

        results = list(results)
        attributions = [result.attribution for result in results]
        evidence = [result.evidence for result in results]
        write_identification_html(
            options.html_path, attributor, samples, attributions, evidence, options.is_builtin
        )
    error_count = write_results(results, attributor, options)
    exit_command(has_failures=error_count > 0)


def _add_evidence(
    result: SampleResult, attributor: Attributor, references: NearestNeighborIndex | None
) -> SampleResult:
    from modeltell.studies.explain.sample_evidence import SampleEvidence

    if result.sample and result.attribution.source:
        return result._replace(
            evidence=modeltell.explain_sample(attributor, result.sample, references)
        )
    return result._replace(evidence=SampleEvidence(result.attribution.id))


def _add_progress_bar(
    results: Iterator[SampleResult], total_count: int, is_printed: bool
) -> Iterable[SampleResult]:
    """Show progress on stderr, without overwriting result lines if stdout is a terminal too."""
    if not (is_printed and sys.stdout.isatty()):
        return track_progress(results, "Identifying", total_count)
    buffer_size = min(total_count, TERMINAL_BUFFER_SIZE)
    buffered = list(
        track_progress(islice(results, TERMINAL_BUFFER_SIZE), "Identifying", buffer_size)
    )
    return chain(buffered, results)
