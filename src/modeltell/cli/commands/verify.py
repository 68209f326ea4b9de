"""The `verify` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

import modeltell
from modeltell.cli.console import (
    print_skipped_samples,
    print_stderr,
    print_stdout,
    write_report_files,
)
from modeltell.cli.exit_status import ExitStatus, exit_command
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
from modeltell.cli.options import (
    ColumnsOption,
    DeviceOption,
    EncoderOption,
    HtmlOutputOption,
    JsonOutputOption,
    PromptOption,
    parse_column_options,
)
from modeltell.cli.output_paths import TELL_FILE, check_outputs_distinct
from modeltell.errors import ModeltellError

if TYPE_CHECKING:
    from modeltell.generation.probe import ProbeResult

EXIT_STATUS_BY_OUTCOME = {"refuted": ExitStatus.REFUTED, "inconclusive": ExitStatus.INCONCLUSIVE}


def run_verify(
    references: Annotated[
        str,
        Argument(
            metavar="FILE.tell|CORPUS",
            help="An attributor made by fit, or a corpus with the claimed source's references.",
        ),
    ],
    claim: Annotated[str, Option(metavar="SOURCE", help="The claimed source of the samples.")],
    inputs: Annotated[
        list[Path] | None,
        Argument(metavar="INPUT...", readable=False, help="The samples, as for identify."),
    ] = None,
    prompt: PromptOption = None,
    columns: ColumnsOption = None,
    output_format: Annotated[Literal["table", "jsonl"], Option("--format")] = "table",
    encoder: EncoderOption = None,
    device: DeviceOption = "auto",
    model: Annotated[
        str | None, Option(metavar="KIND:NAME", help="Call this model for the samples.")
    ] = None,
    models_file: ModelsFileOption = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="Send these prompts instead of the built-in ones.")
    ] = None,
    job: JobOption = None,
    instruction: InstructionOption = None,
    system: SystemPromptOption = None,
    temperature: TemperatureOption = None,
    max_tokens: MaxTokensOption = None,
    settings: ModelSettingsOption = None,
    max_calls: Annotated[
        int, Option(min=1, metavar="N", help="The maximum number of calls.")
    ] = 100,
    concurrency: ConcurrencyOption = 8,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIRECTORY", help="Save the replies here.")
    ] = None,
    json_path: JsonOutputOption = None,
    html_path: HtmlOutputOption = None,
) -> None:
    """Test the claim that one source made a set of samples, or is behind a model.

    Exit status: 0 consistent, 3 refuted, 4 inconclusive.
    """
    from modeltell.corpus.loader import read_samples
    from modeltell.report.attributions.writers import write_jsonl

    model_settings = parse_model_settings(settings, system, temperature, max_tokens)
    if bool(inputs) == bool(model):
        raise ModeltellError("name the samples or pass --model KIND:NAME, but not both")
    is_corpus = _is_corpus(references)
    if model and (prompt or (columns and not is_corpus)):
        raise ModeltellError("--prompt and --column describe samples; with --model use --prompts")
    if inputs and any([models_file, prompts, job, instruction, model_settings, output]):
        raise ModeltellError("options for calling a model need --model KIND:NAME")
    check_outputs_distinct([Path(references), *(inputs or ()), prompts], json_path, html_path)
    column_names = parse_column_options(columns)
    if is_corpus:
        from modeltell.attribution.corpus_verification import fit_for_claim

        attributor = fit_for_claim(
            references, claim, columns=column_names, encoder=encoder, device=device
        )
        print_skipped_samples(attributor.skipped_samples)
    else:
        attributor = modeltell.load(references, encoder=encoder, device=device)
    if model:
        probe_result = modeltell.probe(
            attributor,
            claim,
            model,
            models_file=models_file,
            prompts=prompts,
            job=job,
            instruction=instruction,
            settings=model_settings,
            max_calls=max_calls,
            concurrency=concurrency,
            output=output,
        )
        _print_probe_summary(probe_result)
        verification, extra_fields = probe_result.verification, {"calls": probe_result.call_count}
    else:
        samples = read_samples(inputs or [], attributor.kind, column_names, is_streaming=True)
        verification, extra_fields = attributor.verify(samples, claim, prompt), {}
    print_skipped_samples({error.id: error.reason or "" for error in verification.errors})
    write_report_files(verification, json_path, html_path)
    if output_format == "jsonl":
        write_jsonl([verification.to_dict() | extra_fields])
    else:
        sample_count = verification.attribution.samples
        print_stdout(
            f"{verification.outcome}: {verification.reason} (distinct samples: {sample_count})"
        )
        for note in verification.notes:
            print_stderr(note)
    if verification.outcome in EXIT_STATUS_BY_OUTCOME:
        raise Exit(EXIT_STATUS_BY_OUTCOME[verification.outcome])
    exit_command(has_failures=bool(verification.errors))


def _is_corpus(name: str) -> bool:
    """Return whether `name` is that of a corpus, as opposed to an attributor."""
    from modeltell.attribution.serialization.locations import BUILTIN_NAME

    path = Path(name)
    if name == BUILTIN_NAME:
        return False
    if path.is_file():
        return not TELL_FILE.matches_file(path)
    return path.is_dir() or any(character in name for character in "*?[")


def _print_probe_summary(result: "ProbeResult") -> None:
    settings = json.dumps(result.settings) if result.settings else "the model's default settings"
    outcomes = format_outcome_counts(result.status_counts)
    print_stderr(f"{result.call_count} calls with {settings}: {outcomes}.")
    if not result.has_recorded_settings:
        print_stderr(
            "The references record no settings; other settings can look like another model."
        )
    if result.last_error:
        print_stderr(result.last_error, prefix="failed: ")
