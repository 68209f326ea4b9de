"""Benchmark cases for the command line. Each run is a new process."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter

from benchmarks.clients import start_attributor_server
from benchmarks.interfaces.baselines import (
    make_file_read_baseline,
    make_image_decode_baseline,
    make_interpreter_baseline,
    make_large_table_baseline,
    make_latency_baseline,
    make_svm_fit_baseline,
    make_svm_predict_baseline,
)
from benchmarks.interfaces.inputs import (
    CALL_COUNT,
    LARGE_TEXT_COUNT,
    SOURCE_COUNT,
    TINY_FILE_COUNT,
    Inputs,
)
from benchmarks.interfaces.timing import Baseline, Case
from benchmarks.measurement import MODELTELL_EXECUTABLE, ResourceUsage, measure_command

VERIFY_EXIT_CODES = (0, 3, 4)  # one per outcome
NUMPY_IMPORT_BASELINE = make_interpreter_baseline("import numpy")

ArgumentFactory = Callable[[], Sequence[object]]


def make_case(
    command: str,
    input_label: str,
    make_arguments: ArgumentFactory = list,
    baseline: Baseline | None = None,
    warm_cache: bool = False,
) -> Case:
    """Create a case for `modeltell COMMAND ARGUMENTS`. `make_arguments` is called for each run."""
    exit_codes = VERIFY_EXIT_CODES if command.startswith("verify") else (0,)

    def run_command() -> ResourceUsage:
        arguments = *command.split(), *make_arguments()
        return measure_command(MODELTELL_EXECUTABLE, *arguments, expected_exit_codes=exit_codes)

    return Case(command, input_label, lambda: run_command, baseline, warm_cache)


def iter_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield all command-line cases, in table order."""
    for command in ("--help", "--version", "cache"):
        yield make_case(command, "", baseline=make_interpreter_baseline("pass"))
    yield make_case("demo", "")
    yield from iter_fit_cases(inputs)
    yield make_case("info", "texts", lambda: [inputs.text_attributor], NUMPY_IMPORT_BASELINE)
    yield make_case("scan", "1 text", lambda: [inputs.single_text_file], NUMPY_IMPORT_BASELINE)
    yield make_case("scan", "4,108 texts", lambda: [inputs.test_text_table])
    yield from iter_text_identify_cases(inputs)
    yield from iter_image_identify_cases(inputs)
    yield from iter_verify_cases(inputs)
    yield from iter_study_cases(inputs)
    yield from iter_arena_cases(inputs)
    yield from iter_generate_cases(inputs)
    yield make_serve_case(inputs)


def iter_fit_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `fit` cases, which save the attributors that later cases load."""

    def make_fit_case(label: str, get_corpus: Callable[[], Path], has_baseline: bool) -> Case:
        return make_case(
            "fit",
            label,
            lambda: [get_corpus(), "-o", inputs.get_attributor_path(get_corpus())],
            make_svm_fit_baseline(get_corpus) if has_baseline else None,
        )

    for label, get_corpus in [
        ("366 texts", lambda: inputs.small_text_table),
        ("11,913 texts", lambda: inputs.train_text_table),
        (f"{SOURCE_COUNT} sources, 4,000 texts", lambda: inputs.many_source_table),
    ]:
        yield make_fit_case(label, get_corpus, has_baseline=True)
    yield make_fit_case("60 images", lambda: inputs.small_image_table, has_baseline=False)
    yield make_fit_case("675 images", lambda: inputs.train_image_table, has_baseline=False)


def iter_text_identify_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `identify` cases for texts."""

    def get_single_text_arguments() -> list[Path]:
        return [inputs.text_attributor, inputs.single_text_file]

    def get_max_length_arguments() -> list[Path]:
        return [inputs.text_attributor, inputs.max_length_text_file]

    yield make_case("identify", "1 text", get_single_text_arguments, NUMPY_IMPORT_BASELINE)
    for options in ("", " --format jsonl", " --format csv", " --together"):
        yield make_case(
            f"identify{options}",
            f"{LARGE_TEXT_COUNT:,} texts",
            lambda: [inputs.text_attributor, inputs.large_text_table],
            make_large_table_baseline(inputs),
        )
    yield make_case(
        "identify",
        f"{TINY_FILE_COUNT:,} tiny files",
        lambda: [inputs.text_attributor, inputs.tiny_file_directory],
        make_file_read_baseline(inputs),
    )
    baseline = make_svm_predict_baseline(inputs, lambda: [inputs.max_length_text])
    yield make_case("identify", "the longest text", get_max_length_arguments, baseline)
    yield make_case("identify --explain", "the longest text", get_max_length_arguments)
    yield make_case(
        "identify",
        f"{SOURCE_COUNT} sources, 1 text",
        lambda: [inputs.many_source_attributor, inputs.single_text_file],
        NUMPY_IMPORT_BASELINE,
    )
    yield make_case(
        "identify",
        f"{SOURCE_COUNT} sources, 4,108 texts",
        lambda: [inputs.many_source_attributor, inputs.test_text_table],
    )
    yield make_case(
        "identify --explain", "1 text", get_single_text_arguments, NUMPY_IMPORT_BASELINE
    )
    yield make_case(
        "identify --html",
        "366 texts",
        lambda: [make_html_path(inputs), inputs.text_attributor, inputs.small_text_table],
    )


def iter_image_identify_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `identify` cases for images."""
    for command in ("identify", "identify --explain"):
        yield make_case(
            command,
            "1 image",
            lambda: [inputs.image_attributor, inputs.test_image_paths[0]],
            make_interpreter_baseline("import onnxruntime, PIL.Image"),
        )
    for label, warm_cache in [("336 images", False), ("336 images, warm", True)]:
        yield make_case(
            "identify",
            label,
            lambda: [inputs.image_attributor, inputs.test_image_table],
            make_image_decode_baseline(inputs),
            warm_cache,
        )


def iter_verify_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `verify` cases, for stored texts and for a live model, and the `mixture` case."""

    def make_verify_case(label: str, make_arguments: ArgumentFactory, baseline: Baseline) -> Case:
        return make_case(
            "verify",
            label,
            lambda: [inputs.text_attributor, "--claim=human", *make_arguments()],
            baseline,
        )

    yield make_verify_case("20 texts", lambda: [inputs.human_text_table], NUMPY_IMPORT_BASELINE)
    yield make_verify_case(
        f"{LARGE_TEXT_COUNT:,} texts",
        lambda: [inputs.large_text_table],
        make_large_table_baseline(inputs),
    )
    yield make_verify_case(
        "a model",
        lambda: ["--model", inputs.mock_model, "--max-calls=10"],
        make_latency_baseline(10),
    )
    yield make_case(
        "mixture",
        f"{LARGE_TEXT_COUNT:,} texts",
        lambda: [inputs.text_attributor, inputs.large_text_table],
        make_large_table_baseline(inputs),
    )


def iter_study_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `evaluate`, `explain` and `transfer` cases."""
    yield make_case("evaluate", "366 texts", lambda: [inputs.small_text_table])
    baseline = make_svm_fit_baseline(lambda: inputs.train_text_table)
    yield make_case("evaluate", "11,913 texts", lambda: [inputs.train_text_table], baseline)
    yield make_case(
        "evaluate --folds 1 --html",
        f"{SOURCE_COUNT} sources",
        lambda: [make_html_path(inputs), inputs.many_source_table],
    )
    yield make_case("evaluate", "60 images", lambda: [inputs.small_image_table])
    yield make_case("explain", "366 texts", lambda: [inputs.small_text_table])
    yield make_case(
        "explain --html", "4,108 texts", lambda: [make_html_path(inputs), inputs.test_text_table]
    )
    yield make_case("explain", "60 images", lambda: [inputs.small_image_table])
    yield make_case("transfer --quick", "1,520 captions", lambda: [inputs.train_caption_table])
    yield make_case(
        "transfer --quick --method default",
        "60 captions, 120 images",
        lambda: [inputs.rendered_caption_table],
    )


def iter_arena_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases of the `arena` subcommands."""
    yield make_case("arena audit", "366 texts", lambda: [inputs.small_text_table])
    yield make_case(
        "arena audit",
        "30,000 vectors",
        lambda: [inputs.synthetic_arena[0], "--vectors", inputs.synthetic_arena[1]],
    )
    baseline = make_interpreter_baseline("import numpy, polars")
    for command in ("arena rank", "arena simulate", "arena screen"):
        yield make_case(command, "8,931 votes", lambda: [inputs.small_vote_log], baseline)
    for command in ("arena rank", "arena simulate"):
        yield make_case(
            command, "1.7 million votes", lambda: [inputs.aggregated_vote_log], baseline
        )
    yield make_case("arena screen", "200,000 votes", lambda: [inputs.large_vote_log], baseline)


def iter_generate_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the `generate` cases, against the mock endpoint."""

    def make_arguments(call_count: int) -> list[object]:
        prompts_path = inputs.write_prompts(call_count)
        return [prompts_path, "--model", inputs.mock_model, "-o", inputs.make_directory()]

    baseline = make_interpreter_baseline("import openai")
    yield make_case("generate", "1 prompt", lambda: make_arguments(1), baseline)
    baseline = make_latency_baseline(CALL_COUNT)
    yield make_case(
        "generate", f"{CALL_COUNT} prompts", lambda: make_arguments(CALL_COUNT), baseline
    )


def make_serve_case(inputs: Inputs) -> Case:
    """Create the case that times `serve` from launch to its first response."""

    def measure_startup() -> ResourceUsage:
        attributor_path = inputs.text_attributor
        start_time = perf_counter()
        with start_attributor_server(attributor_path):
            return ResourceUsage(perf_counter() - start_time)

    baseline = make_interpreter_baseline("import fastapi, numpy, uvicorn")
    return Case("serve", "until the first response", lambda: measure_startup, baseline)


def make_html_path(inputs: Inputs) -> Path:
    """Return an unused path for an HTML report."""
    return inputs.make_directory() / "report.html"
