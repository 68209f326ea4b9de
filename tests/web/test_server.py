"""Tests of the server process that `modeltell serve` starts."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import psutil

from tests.helpers.synthetic_corpora import make_text
from tests.helpers.web_server import TIMEOUT_SECONDS, make_upload_files, wait_until

FILES = make_upload_files([("a.txt", make_text("alpha", 100).encode())])


@contextmanager
def run_server_process(tell_path, directory):
    """Yield the process and a client. Its temporary directory is `directory / "tmp"`."""
    (directory / "tmp").mkdir(exist_ok=True)
    command = [sys.executable, "-m", "modeltell", "serve", tell_path]
    command += ["--port=0", "--keep", directory]
    environment = os.environ | {"TMPDIR": str(directory / "tmp")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url = process.stdout.readline().strip()
            with httpx2.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
                yield process, client
        finally:
            process.send_signal(signal.SIGTERM)


def count_uploaded_files(directory):
    return len(list(directory.glob("tmp/**/a.txt")))


def wait_for_empty_temporary_directory(directory):
    wait_until(lambda: list(directory.glob("tmp/*")), lambda paths: not paths, "the cleanup")


def test_serve_binds_loopback_and_deletes_uploads(run_cli, text_tell_path, tmp_path):
    with run_server_process(text_tell_path, tmp_path) as (_, client):
        assert (client.base_url.host, client.base_url.query) == ("127.0.0.1", b"")
        assert client.post("/api/identify", files=FILES).json()[0]["source"] == "alpha"
        assert count_uploaded_files(tmp_path) == 0
        client.post("/results", files=FILES)  # The results page needs the files later.
        assert count_uploaded_files(tmp_path) == 1
        second_process = run_cli("serve", "--port", client.base_url.port)
        assert second_process.returncode == 2
        assert "choose another --port" in second_process.stderr
    wait_for_empty_temporary_directory(tmp_path)


def test_uploads_do_not_outlive_a_killed_server(text_tell_path, tmp_path):
    with (
        run_server_process(text_tell_path, tmp_path) as (first_process, first_client),
        run_server_process(text_tell_path, tmp_path) as (second_process, second_client),
    ):
        for client in (first_client, second_client):
            client.post("/results", files=FILES)
        # As in a power failure, the first server ends together with its cleanup process.
        for process in [*psutil.Process(first_process.pid).children(), first_process]:
            process.kill()
        first_process.wait()
        assert count_uploaded_files(tmp_path) == 2
        with run_server_process(text_tell_path, tmp_path):
            assert count_uploaded_files(tmp_path) == 1, "only the running server's upload remains"
        second_process.kill()
        wait_for_empty_temporary_directory(tmp_path)
