"""The `generate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import modeltell
from modeltell.cli.console import print_stderr, print_stdout
from modeltell.cli.exit_status import exit_command
from modeltell.cli.model_options import (
    ConcurrencyOption,
    InstructionOption,
    JobOption,
    MaxTokensOption,
    ModelSettingsOption,
    ModelsFileOption,
    SystemPromptOption,
    TemperatureOption,
    format_outcome_counts,
    parse_model_settings,
)
from modeltell.cli.options import ColumnsOption, parse_column_options
from modeltell.errors import ModeltellError
from modeltell.generation.recipes import RECIPES
from modeltell.utils.formatting import format_count

if TYPE_CHECKING:
    from modeltell.generation.generate import GenerationSummary


def run_generate(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIRECTORY", help="Write, or add to, this corpus.")
    ],
    prompts: Annotated[
        Path | None,
        Argument(
            metavar="PROMPTS",
            help="A table with a prompt column, or a prompt on each line. For jobs on texts or "
            "images, a directory or table of those.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="KIND:NAME",
            help="KIND is openai, hf, diffusers, command or folder. SOURCE=KIND:NAME names the "
            "source; SOURCE alone picks it from the file or recipe. Repeatable.",
        ),
    ] = None,
    models_file: ModelsFileOption = None,
    probes: Annotated[bool, Option("--probes", help="Use the built-in prompts.")] = False,
    columns: ColumnsOption = None,
    job: JobOption = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help=f"One of {', '.join(RECIPES)}.")
    ] = None,
    instruction: InstructionOption = None,
    example: Annotated[
        Path | None, Option(metavar="FILE", help="The example review, for the review job.")
    ] = None,
    n: Annotated[int, Option("-n", min=1, metavar="K", help="Samples per input and model.")] = 1,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Use seeds from N, and send them to endpoints.")
    ] = None,
    system: SystemPromptOption = None,
    temperature: TemperatureOption = None,
    max_tokens: MaxTokensOption = None,
    settings: ModelSettingsOption = None,
    concurrency: ConcurrencyOption = 8,
    max_calls: Annotated[
        int | None, Option(min=0, metavar="N", help="The maximum number of calls.")
    ] = None,
    retry_rejected: Annotated[
        bool, Option("--retry-rejected", help="Repeat the calls whose replies were unusable.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the calls.")] = False,
) -> None:
    """Generate a labeled corpus from models. A rerun makes only the missing calls."""
    if probes == (prompts is not None):
        raise ModeltellError("name PROMPTS or pass --probes, but not both")
    summaries = modeltell.generate(
        prompts,
        models or (),
        output,
        columns=parse_column_options(columns),
        job=job,
        recipe=recipe,
        models_file=models_file,
        instruction=instruction,
        example=example,
        settings=parse_model_settings(settings, system, temperature, max_tokens),
        n=n,
        seed=seed,
        concurrency=concurrency,
        max_calls=max_calls,
        retry_rejected=retry_rejected,
        dry_run=dry_run,
    )
    for summary in summaries:
        outcomes = format_outcome_counts(summary.status_counts)
        print_stdout(f"{summary.source}: {format_count(summary.call_count, 'call')}; {outcomes}")
    call_count = sum(summary.call_count for summary in summaries)
    if dry_run:
        exceeds_cap = max_calls is not None and call_count > max_calls
        cap_note = f", of which --max-calls allows {max_calls:,}" if exceeds_cap else ""
        print(f"{format_count(call_count, 'call')} to make{cap_note}. Nothing was sent.")
        return
    _print_run_messages(summaries, call_count, output)
    exit_command(has_failures=any(map(_has_failed, summaries)))


def _print_run_messages(
    summaries: "list[GenerationSummary]", call_count: int, output_directory: Path
) -> None:
    """Print each model's last error, why samples are missing, and the totals."""
    calls = format_count(call_count, "call")
    for summary in summaries:
        if summary.last_error:
            state = "stopped" if summary.is_stopped else "failed"
            print_stderr(summary.last_error, prefix=f"{state}: {summary.source}: ")
    if any(
        summary.status_counts.get("missing") and not summary.is_stopped for summary in summaries
    ):
        print_stderr(f"Stopped at the cap of {calls}; run it again for the rest.")
    if any(
        summary.status_counts.get("cut-off") and not summary.is_stopped for summary in summaries
    ):
        print_stderr("Cut-off replies are not references; raise --max-tokens, in a new directory.")
    usable_count = sum(summary.status_counts.get("ok", 0) for summary in summaries)
    print_stderr(f"{output_directory}: {usable_count:,} usable, from {calls} in this run.")


def _has_failed(summary: "GenerationSummary") -> bool:
    """Return whether a call to the model failed, or it was called and has no usable sample."""
    return bool(summary.last_error or (summary.call_count and not summary.status_counts.get("ok")))
