"""Benchmark cases for the HTTP routes. Each run opens new connections to a loopback server."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import modeltell
from benchmarks.clients import (
    SampleContents,
    build_identify_request,
    build_request,
    build_upload_request,
    send_requests,
    split_contents,
    start_attributor_server,
    start_noop_server,
)
from benchmarks.interfaces.inputs import SOURCE_COUNT, TINY_FILE_COUNT, Inputs
from benchmarks.interfaces.timing import Baseline, Case, Workload
from benchmarks.measurement import ResourceUsage, time_call

POLL_INTERVAL_SECONDS = 0.02


@cache
def ensure_server(inputs: Inputs, attributor_path: Path | None, *options: str) -> int:
    """Start one server per set of arguments and return its port. None selects the no-op server."""
    if attributor_path is None:
        return inputs.exit_stack.enter_context(start_noop_server())
    return inputs.exit_stack.enter_context(start_attributor_server(attributor_path, *options))


def measure_requests(port: int, requests: list[bytes], client_count: int = 1) -> ResourceUsage:
    """Time `requests`, and check that no sample failed."""
    bodies, seconds = time_call(lambda: send_requests(port, requests, client_count))
    if any(b'"verdict":"error"' in body for body in bodies):
        raise ValueError('a response contains the verdict "error"')
    return ResourceUsage(seconds)


def fetch_json(port: int, request: bytes) -> Any:
    """Send one request and parse its JSON response."""
    return json.loads(send_requests(port, [request])[0])


def iter_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield all HTTP cases, in table order."""
    yield from iter_identify_cases(inputs)
    yield from iter_analysis_cases(inputs)
    yield from iter_page_cases(inputs)
    yield from iter_job_cases(inputs)


def make_identify_case(
    inputs: Inputs,
    get_attributor_path: Callable[[], Path],
    input_label: str,
    get_batches: Callable[[], Sequence[SampleContents]],
    client_count: int = 1,
    warm_cache: bool = False,
    use_noop_baseline: bool = False,
) -> Case:
    """Create a case that sends one request per batch. The default baseline is the Python API."""

    def set_up_requests(port: int) -> Workload:
        requests = [build_identify_request(batch) for batch in get_batches()]
        return partial(measure_requests, port, requests, client_count)

    def set_up_server() -> Workload:
        port = ensure_server(inputs, get_attributor_path())
        send_requests(port, [build_identify_request(get_batches()[0][:2])])  # warm-up
        return set_up_requests(port)

    def set_up_python_api() -> Workload:
        contents = [content for batch in get_batches() for content in batch]
        return partial(modeltell.load(get_attributor_path()).identify, contents)

    if warm_cache:
        baseline = None
    elif use_noop_baseline:
        baseline = Baseline("No-op route", lambda: set_up_requests(ensure_server(inputs, None)))
    else:
        baseline = Baseline("Python API", set_up_python_api)
    return Case("POST /api/identify", input_label, set_up_server, baseline, warm_cache)


def iter_identify_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases of POST /api/identify."""
    make_text_case = partial(make_identify_case, inputs, lambda: inputs.text_attributor)
    make_image_case = partial(make_identify_case, inputs, lambda: inputs.image_attributor)
    yield make_text_case("1 text", lambda: [inputs.test_texts[:1]], use_noop_baseline=True)
    yield make_text_case("4,108 texts", lambda: [inputs.test_texts])
    yield make_text_case(
        "4,108 texts from 16 clients, 16 at a time",
        lambda: split_contents(inputs.test_texts, 16),
        client_count=16,
    )
    yield make_text_case(
        "4,108 texts from 16 clients, 1 at a time",
        lambda: split_contents(inputs.test_texts, 1),
        client_count=16,
        use_noop_baseline=True,
    )
    yield make_text_case("the longest text", lambda: [[inputs.max_length_text]])
    yield make_text_case(
        f"{TINY_FILE_COUNT:,} tiny files", lambda: [list(inputs.tiny_file_directory.iterdir())]
    )
    yield make_identify_case(
        inputs,
        lambda: inputs.many_source_attributor,
        f"{SOURCE_COUNT} sources, 4,108 texts",
        lambda: [inputs.test_texts],
    )
    yield make_image_case("1 image", lambda: [inputs.test_image_paths[:1]])
    yield make_image_case("336 images", lambda: [inputs.test_image_paths])
    yield make_image_case("336 images, warm", lambda: [inputs.test_image_paths], warm_cache=True)


def iter_analysis_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases of the other routes that take samples, each against its Python function."""

    def build_fields(route: str) -> dict[str, str]:
        is_verify = route == "verify"
        return {"claim": modeltell.load(inputs.text_attributor).sources[0]} if is_verify else {}

    def set_up_server(route: str) -> Workload:
        port = ensure_server(inputs, inputs.text_attributor)
        body = json.dumps({"texts": inputs.test_texts, **build_fields(route)}).encode()
        return partial(measure_requests, port, [build_request(f"POST /api/{route}", body)])

    def set_up_python_api(route: str) -> Workload:
        attributor = modeltell.load(inputs.text_attributor)
        functions: dict[str, Callable[..., object]] = {
            "scan": modeltell.scan,
            "verify": attributor.verify,
            "mixture": attributor.estimate_mixture,
        }
        return partial(functions[route], inputs.test_texts, **build_fields(route))

    for route in ("scan", "verify", "mixture"):
        baseline = Baseline("Python API", partial(set_up_python_api, route))
        yield Case(f"POST /api/{route}", "4,108 texts", partial(set_up_server, route), baseline)


def iter_page_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the GET cases for pages and downloads that need no background job."""

    def set_up_get(path: str) -> Workload:
        port = ensure_server(inputs, inputs.text_attributor)
        return partial(measure_requests, port, [build_request(f"GET {path}")])

    def set_up_result(path_suffix: str) -> Workload:
        port = ensure_server(inputs, inputs.text_attributor)
        request = build_request("POST /results", json.dumps({"texts": inputs.test_texts}).encode())
        return set_up_get(fetch_json(port, request)["next"] + path_suffix)

    for path in ("/", "/sources", "/build", "/docs", "/api/attributor", "/api/attributor.tell"):
        yield Case(f"GET {path}", "", partial(set_up_get, path))
    for suffix in ("", "/evidence/0", "/answers.csv", "/report.html"):
        yield Case(f"GET /results/KEY{suffix}", "4,108 texts", partial(set_up_result, suffix))


def measure_fit_job(port: int, corpus_path: Path) -> ResourceUsage:
    """Upload a corpus to /api/fit, and poll until the job finishes."""
    start_time = perf_counter()
    request = build_upload_request("POST /api/fit", {"examples.parquet": corpus_path})
    status = fetch_json(port, request)
    while status["state"] == "running":
        sleep(POLL_INTERVAL_SECONDS)
        status = fetch_json(port, build_request("GET /api/fit"))
    if status["error"]:
        raise ValueError(status["error"])
    return ResourceUsage(perf_counter() - start_time)


def measure_preview(port: int, corpus_path: Path) -> ResourceUsage:
    request = build_upload_request("POST /api/fit/preview", {"examples.parquet": corpus_path})
    return measure_requests(port, [request])


def measure_study_job(port: int, corpus_path: Path, page_path: str) -> ResourceUsage:
    """Poll a page until its progress bar is gone. An untimed fit first clears cached studies."""
    measure_fit_job(port, corpus_path)
    start_time = perf_counter()
    while b"<progress" in send_requests(port, [build_request(f"GET {page_path}")])[0]:
        pass
    return ResourceUsage(perf_counter() - start_time)


def iter_job_cases(inputs: Inputs) -> Iterator[Case]:
    """Yield the cases that run a background job."""

    def set_up_job(measure_job: Callable[[int, Path], ResourceUsage]) -> Workload:
        # A fit replaces the server's attributor. The extra option selects a separate server.
        port = ensure_server(inputs, inputs.text_attributor, "--no-browser")
        return partial(measure_job, port, inputs.small_text_table)

    yield Case("POST /api/fit/preview", "366 texts", partial(set_up_job, measure_preview))
    yield Case("POST /api/fit", "366 texts, until fitted", partial(set_up_job, measure_fit_job))
    for path in ("/quiz", "/sources/report"):
        set_up = partial(set_up_job, partial(measure_study_job, page_path=path))
        yield Case(f"GET {path}", "366 texts, until rendered", set_up)
