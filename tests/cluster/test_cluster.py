"""Compares runs on a real Ray cluster and a mock S3 server with single-process runs.

Everything listens on the loopback interface only.
"""

import json
import os
import signal
import socket
import time
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl
import psutil
import pytest
from PIL import Image

import modeltell
from modeltell import ModeltellError, Sample, identify_on_cluster, on_cluster
from modeltell.cluster import parquet_output, tasks
from modeltell.cluster.object_store import ObjectStorePath, build_bucket_uri
from modeltell.cluster.session import (
    LOOPBACK_ADDRESS,
    NO_TPU_RESOURCES,
    connect_to_cluster,
    restrict_to_loopback,
)
from modeltell.corpus.sample import LazyTransformedImage
from modeltell.corpus.text_encoding import use_encoding
from modeltell.encoders import base
from tests.helpers.synthetic_corpora import make_image_corpus, make_text_corpus, write_corpus_csv

pytestmark = [pytest.mark.ray, pytest.mark.slow]

NODE_OPTIONS = {
    "num_cpus": 1,
    "resources": NO_TPU_RESOURCES,
    "node_ip_address": LOOPBACK_ADDRESS,
    "object_store_memory": 2e8,
}
NODE_FAILURE_TIMEOUT_SECONDS = 180
TEXT_CORPUS = make_text_corpus(prompts=range(100, 110))
IMAGE_CORPUS = make_image_corpus(prompts=range(100, 104))


@pytest.fixture(scope="module", autouse=True)
def s3_client():
    """Start the mock S3 server before any Ray node, so that the nodes inherit its environment."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(LOOPBACK_ADDRESS, 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK_ADDRESS}:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "*",
        "RAY_AUTH_TOKEN": "0123456789abcdef" * 4,
        "RAY_raylet_start_wait_time_s": "120",
        "RAY_worker_register_timeout_seconds": "180",
        "RAY_memory_monitor_refresh_ms": "0",
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_"))]:
            monkeypatch.delenv(name)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="bucket")
        yield client
    server.stop()


@pytest.fixture(scope="class")
def cluster(s3_client):
    """A connected cluster of two nodes with one CPU each."""
    from ray.cluster_utils import Cluster

    with restrict_to_loopback():
        ray_cluster = Cluster(shutdown_at_exit=False)
        try:
            ray_cluster.add_node(wait=False, include_dashboard=False, **NODE_OPTIONS)
            ray_cluster.add_node(wait=False, **NODE_OPTIONS)
            ray_cluster.wait_for_nodes(timeout=120)
            with connect_to_cluster(ray_cluster.address):
                yield ray_cluster
        finally:
            ray_cluster.shutdown()


def upload_directory(s3_client, directory, prefix):
    for path in filter(Path.is_file, directory.rglob("*")):
        key = f"{prefix}/{path.relative_to(directory).as_posix()}"
        s3_client.put_object(Bucket="bucket", Key=key, Body=path.read_bytes())


def drop_null_fields(records):
    return [
        {name: value for name, value in record.items() if value is not None} for record in records
    ]


def read_output_rows(output_directory):
    assert (output_directory / "_SUCCESS").exists()
    return drop_null_fields(pl.read_parquet(output_directory).to_dicts())


def convert_to_rows(attributions):
    return drop_null_fields(attribution.to_dict() for attribution in attributions)


def test_identify_command_on_local_cluster_matches_single_process(
    run_cli, text_tell_path, tmp_path
):
    (tmp_path / "a.txt").write_text(TEXT_CORPUS.samples[0].text)
    inputs = [write_corpus_csv(TEXT_CORPUS, tmp_path / "a.csv").name, "a.txt", "missing.txt"]
    command = ["identify", text_tell_path, *inputs]
    cluster_run = run_cli(*command, "--ray", "local", "-o", "out", cwd=tmp_path)
    assert (cluster_run.returncode, cluster_run.stdout) == (1, "")
    assert cluster_run.stderr.startswith("Saved out: ")
    assert "1 error" in cluster_run.stderr
    single_process_run = run_cli(*command, "--format", "jsonl", cwd=tmp_path)
    expected_rows = drop_null_fields(map(json.loads, single_process_run.stdout.splitlines()))
    assert read_output_rows(tmp_path / "out") == expected_rows


def test_evaluate_command_on_local_cluster_matches_single_process(run_cli, s3_client, tmp_path):
    csv_path = write_corpus_csv(make_text_corpus(prompts=range(80)), tmp_path / "a.csv")
    upload_directory(s3_client, tmp_path, "study")
    options = "--folds", 1, "--ray", "local", "--json", tmp_path / "cluster.json"
    cluster_run = run_cli("evaluate", "s3://bucket/study/a.csv", *options)
    assert cluster_run.returncode == 0, cluster_run.stderr
    modeltell.evaluate(csv_path, folds=1).save_json(tmp_path / "expected.json")
    cluster_report = json.loads((tmp_path / "cluster.json").read_text())
    expected_report = json.loads((tmp_path / "expected.json").read_text())
    assert cluster_report["methods"][0]["scores"] == expected_report["methods"][0]["scores"]


def test_identify_on_cluster_rejects_invalid_arguments_before_connecting(text_tell_path, tmp_path):
    (tmp_path / "old.parquet").touch()
    new_directory = tmp_path / "out"
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind((LOOPBACK_ADDRESS, 0))
        closed_address = f"{LOOPBACK_ADDRESS}:{non_listening_socket.getsockname()[1]}"
        for inputs, output, address, expected_message in [
            (TEXT_CORPUS, tmp_path, closed_address, "not empty"),
            (tmp_path / "missing", new_directory, closed_address, "no such file"),
            (Path("s3://bucket/none"), new_directory, closed_address, "s3://bucket/none: no text"),
            (TEXT_CORPUS, new_directory, "head", "HOST:PORT"),
            (TEXT_CORPUS, new_directory, closed_address, "no Ray cluster at"),
        ]:
            with pytest.raises(ModeltellError, match=expected_message):
                identify_on_cluster(text_tell_path, inputs, output, address)


def test_profile_endpoint_receives_the_requests(s3_client, tmp_path, monkeypatch):
    endpoint_url = os.environ["AWS_ENDPOINT_URL"]
    s3_client.create_bucket(Bucket="private")
    s3_client.put_object(Bucket="private", Key="a.txt", Body=b"Hello")
    (tmp_path / "config").write_text(f"[default]\nendpoint_url = {endpoint_url}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # This comes first, so that a fault cannot send the request to AWS.
    assert unquote(build_bucket_uri("s3", "private")).endswith(f"endpoint_override={endpoint_url}")
    assert ObjectStorePath.from_uri("s3://private/a.txt").read_bytes() == b"Hello"


class TestTwoNodeCluster:
    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        """Make small inputs span several blocks and part files."""
        monkeypatch.setattr(tasks, "MAX_BATCHES_PER_BLOCK", 1)
        monkeypatch.setattr(base, "MAX_TEXT_BATCH_SIZE", 2)
        monkeypatch.setattr(parquet_output, "PART_FILE_ROW_COUNT", 10)

    def test_head_node_uses_only_loopback_and_starts_no_dashboard(self, cluster):
        processes = cluster.head_node.all_processes
        assert "dashboard" not in processes
        servers = [
            psutil.Process(processes[name][0].process.pid) for name in ("gcs_server", "raylet")
        ]
        hosts = {
            connection.laddr.ip.removeprefix("::ffff:")
            for server in servers
            for connection in server.net_connections()
        }
        assert hosts - {"::1"} == {LOOPBACK_ADDRESS}

    def test_identify_reads_and_writes_images_in_object_store(
        self, cluster, s3_client, image_tell_path, image_attributor, tmp_path
    ):
        input_directory = tmp_path / "in"
        csv_path = write_corpus_csv(IMAGE_CORPUS, input_directory / "list.csv")
        (input_directory / "broken +1%.png").write_bytes(b"not an image")
        upload_directory(s3_client, input_directory, "in")
        uri_csv_path = tmp_path / "uris.csv"
        uri_csv_path.write_text("path\ns3://bucket/in/missing.png\n")
        inputs = ["s3://bucket/in", "s3://bucket/in/list.csv", uri_csv_path]

        output = "s3://bucket/out"
        verdict_counts = identify_on_cluster(image_tell_path, inputs, output, cluster.address)
        for object_path in ObjectStorePath.from_uri(output).iter_objects():
            object_path.download_to(tmp_path)
        *rows, missing_row = read_output_rows(tmp_path / "bucket/out")
        assert rows == [
            row | {"id": row["id"].replace(str(tmp_path), "s3://bucket")}
            for row in convert_to_rows(image_attributor.identify([input_directory, csv_path]))
        ]
        assert missing_row["id"] == "s3://bucket/in/missing.png"
        assert missing_row["reason"] == "no such object"
        assert (verdict_counts.total(), verdict_counts["error"]) == (26, 2)

    def test_identify_reads_tables_under_prefix(
        self, cluster, s3_client, text_tell_path, text_attributor, tmp_path
    ):
        directory = tmp_path / "texts"
        directory.mkdir()
        frame = pl.DataFrame({"text": [sample.text for sample in TEXT_CORPUS][:5]})
        frame.write_ndjson(directory / "a.jsonl.gz", compression="gzip")
        (directory / "b.csv").write_text('text,source\n"open,x\n')
        (directory / "README.md").write_text("About")
        upload_directory(s3_client, directory, "texts")
        identify_on_cluster(
            text_tell_path, Path("s3://bucket/texts"), tmp_path / "out", cluster.address
        )
        local_json = json.dumps(convert_to_rows(text_attributor.identify(directory)))
        expected_rows = json.loads(local_json.replace(str(tmp_path), "s3://bucket"))
        assert read_output_rows(tmp_path / "out") == expected_rows

    def test_fit_matches_single_process(self, cluster, s3_client, tmp_path, monkeypatch):
        monkeypatch.setattr(base, "MAX_TEXT_BATCH_SIZE", 32)
        csv_path = write_corpus_csv(make_text_corpus(prompts=range(20)), tmp_path / "a.csv")
        upload_directory(s3_client, tmp_path, "fit")
        modeltell.fit(csv_path).save(tmp_path / "expected.tell")
        with on_cluster(cluster.address) as read_corpus:
            modeltell.fit(read_corpus("s3://bucket/fit/a.csv")).save(tmp_path / "cluster.tell")
        expected = modeltell.load(tmp_path / "expected.tell").identify(TEXT_CORPUS)
        assert modeltell.load(tmp_path / "cluster.tell").identify(TEXT_CORPUS) == expected

    def test_images_are_encoded_on_workers(self, cluster, s3_client, image_attributor, tmp_path):
        csv_path = write_corpus_csv(IMAGE_CORPUS, tmp_path / "a.csv")
        upload_directory(s3_client, tmp_path, "references")

        def flip_and_record_pid(image):
            (tmp_path / f"{os.getpid()}.pid").touch()
            return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

        def encode_corpus(corpus, transform_name):
            """Distinct transform names keep the two runs from sharing cached vectors."""
            samples = [
                replace(
                    sample,
                    content=LazyTransformedImage(
                        sample.content, transform_name, flip_and_record_pid
                    ),
                )
                for sample in corpus
            ]
            batch_vectors = base.encode_batches(
                image_attributor.state.encoder, samples, lambda _, encoded: encoded.vectors
            )
            return np.concatenate(list(batch_vectors))

        with on_cluster(cluster.address) as read_corpus:
            cluster_vectors = encode_corpus(read_corpus("s3://bucket/references/a.csv"), "remote")
        assert not (tmp_path / f"{os.getpid()}.pid").exists()
        expected_vectors = encode_corpus(modeltell.read_corpus(csv_path), "local")
        assert np.array_equal(cluster_vectors, expected_vectors)

    def test_workers_decode_documents_with_the_encoding(
        self, cluster, text_tell_path, text_attributor, tmp_path
    ):
        text = TEXT_CORPUS.samples[0].text + " Café"
        (tmp_path / "a.txt").write_text(text, "utf-16")
        with use_encoding("utf-16"):
            identify_on_cluster(text_tell_path, tmp_path / "a.txt", tmp_path / "o", cluster.address)
        (row,) = read_output_rows(tmp_path / "o")
        assert row["probabilities"] == text_attributor.identify([text])[0].probabilities

    def test_sample_that_crashes_its_worker_gets_an_error(
        self, cluster, text_tell_path, tmp_path, monkeypatch
    ):
        class WorkerEndingText(str):
            """Ends the worker process that unpickles it."""

            def __reduce__(self):
                return os._exit, (1,)

        monkeypatch.setattr(tasks, "MAX_TASK_RETRIES", 0)
        samples = [Sample("crash", WorkerEndingText("a")), TEXT_CORPUS.samples[0]]
        identify_on_cluster(text_tell_path, samples, tmp_path / "out", cluster.address)
        crash_row, valid_row = read_output_rows(tmp_path / "out")
        assert (crash_row["verdict"], crash_row["reason"]) == ("error", tasks.WORKER_CRASH_PROBLEM)
        assert valid_row["source"] == samples[1].source

    def test_node_failure_loses_and_duplicates_no_rows(
        self, cluster, text_tell_path, text_attributor, tmp_path
    ):
        """This test must run last, because it leaves the cluster with one node."""
        (worker_node,) = cluster.worker_nodes
        raylet_pid = worker_node.all_processes["raylet"][0].process.pid
        failure_marker_path = tmp_path / "killed"

        def inject_node_failure(text):
            """Kill the worker node in the middle of a block. On the head node, wait for that."""
            if raylet_pid in [parent.pid for parent in psutil.Process().parents()]:
                failure_marker_path.touch()
                os.kill(raylet_pid, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
            deadline = time.monotonic() + NODE_FAILURE_TIMEOUT_SECONDS
            while not failure_marker_path.exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            return text

        class FaultInjectingText(str):
            """Calls `inject_node_failure` when a worker unpickles it."""

            def __reduce__(self):
                return inject_node_failure, (str.__str__(self),)

        samples = [
            Sample(sample.id, FaultInjectingText(sample.text) if index >= 10 else sample.text)
            for index, sample in enumerate(TEXT_CORPUS)
        ]
        identify_on_cluster(text_tell_path, samples, tmp_path / "out", cluster.address)
        assert failure_marker_path.exists()
        expected_rows = convert_to_rows(text_attributor.identify(TEXT_CORPUS))
        assert read_output_rows(tmp_path / "out") == expected_rows
