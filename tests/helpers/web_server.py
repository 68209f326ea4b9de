"""Runs the real web server on a loopback port, on a thread of the test process."""

import threading
import time
from contextlib import contextmanager

import httpx2
import pytest

from modeltell.report.attributions.statements import build_statement
from modeltell.web.server import create_access_policy, create_server, open_listening_socket
from modeltell.web.workspace import Workspace, load_active_builtin

TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.02
MAX_REQUEST_BYTES = 10**8


@contextmanager
def run_test_server(data_directory, active_attributor=None, access_policy=None, **options):
    """Yield an HTTP client that ignores proxy settings. `options` are passed to `Workspace`."""
    listener = open_listening_socket("127.0.0.1", 0)
    base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    access_policy = access_policy or create_access_policy("127.0.0.1", (), MAX_REQUEST_BYTES)
    server = create_server(
        Workspace(data_directory, active_attributor or load_active_builtin(), **options),
        access_policy,
    )
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        with httpx2.Client(base_url=base_url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def make_upload_files(files):
    """Convert (file name, content) pairs to the `files` argument of a request."""
    return [("files", (file_name, content)) for file_name, content in files]


def make_directory_upload(corpus, root_directory="examples"):
    """Return the `files` of a text corpus, named as when a browser uploads a directory."""
    return make_upload_files(
        (f"{root_directory}/{sample.source}/{sample.id}.txt", sample.text.encode())
        for sample in corpus
    )


def wait_until(get_value, is_ready, description):
    """Poll `get_value`, and return its first value that satisfies `is_ready`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not is_ready(value := get_value()):
        assert time.monotonic() < deadline, f"timeout while waiting for {description}"
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


def wait_for_build(client):
    """Return the final status of the latest build."""
    return wait_until(
        lambda: client.get("/api/fit").json(),
        lambda status: status["state"] != "running",
        "the build",
    )


def wait_for_page(client, path):
    """Return the first response for `path` that is not a progress page."""
    return wait_until(
        lambda: client.get(path), lambda response: "refresh" not in response.headers, path
    )


def approximate_records(records):
    """Return `records` with a tolerance on the probabilities, which vary with the batching."""
    expected_records = []
    for record in records:
        if record["probabilities"]:
            record = record | {"probabilities": pytest.approx(record["probabilities"], abs=1e-4)}
        expected_records.append(record)
    return expected_records


def approximate_attributions(attributions):
    """Return the records that the API is expected to send for `attributions`."""
    return approximate_records(
        {"statement": build_statement(attribution).headline, **attribution.to_dict()}
        for attribution in attributions
    )
