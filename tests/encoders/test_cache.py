"""Tests of the vector cache under concurrent use, interruption and corruption."""

import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

import modeltell
from modeltell.corpus.images import compute_content_hash, load_image
from modeltell.encoders import cache
from modeltell.utils.files import open_scratch_file
from tests.helpers.synthetic_corpora import make_image_corpus, write_corpus_csv

resource = pytest.importorskip("resource")

QUERY_CORPUS = make_image_corpus(prompts=range(900, 916))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELTELL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def query_csv_path(image_tell_path, empty_cache, tmp_path):
    """A table of images to identify. The attributor is fitted first, so the cache stays empty."""
    return write_corpus_csv(QUERY_CORPUS, tmp_path / "a.csv")


@pytest.fixture
def decoded_images(monkeypatch):
    """The list of image inputs that the encoders have decoded."""
    image_inputs = []

    def record_and_load_image(image_input):
        image_inputs.append(image_input)
        return load_image(image_input)

    monkeypatch.setattr("modeltell.encoders.image.base.load_image", record_and_load_image)
    return image_inputs


def start_identify(tell_path, csv_path, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "modeltell", "identify", tell_path, csv_path, "--format", "jsonl"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def count_intact_vectors():
    """Assert that the database passes SQLite's integrity check, and count its vectors."""
    with closing(sqlite3.connect(cache.get_cache_path())) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return sum(cache.count_vectors_by_encoder().values())


def test_load_or_compute_vectors_computes_only_missing_inputs(empty_cache):
    computed_values = []

    def compute_vectors(values_by_hash):
        for content_hash, value in values_by_hash.items():
            computed_values.append(value)
            yield content_hash, 7, np.array([value])

    first_entries = cache.load_or_compute_vectors("encoder", {b"a": 0.1}, compute_vectors)
    entries = cache.load_or_compute_vectors("encoder", {b"a": 0.1, b"b": 0.2}, compute_vectors)
    cache.load_or_compute_vectors("other encoder", {b"a": 0.1}, compute_vectors)
    assert computed_values == [0.1, 0.2, 0.1]
    for entry in (first_entries[b"a"], entries[b"a"]):
        assert (entry.input_size, entry.vector.tolist()) == (7, [float(np.float16(0.1))])


def compute_constant_vectors(values_by_hash):
    return [(key, 7, np.full(5000, value)) for key, value in values_by_hash.items()]


def test_damaged_entry_is_recomputed_and_replaced(empty_cache):
    cache.load_or_compute_vectors("encoder", {b"a": 0.5}, compute_constant_vectors)
    connection = cache._get_shared_connection(cache.get_cache_path())
    connection.close()
    cache._get_shared_connection.cache_clear()
    stored_bytes = np.full(100, 0.5, "<f2").tobytes()
    content = cache.get_cache_path().read_bytes()
    assert stored_bytes in content
    cache.get_cache_path().write_bytes(content.replace(stored_bytes, bytes(200), 1))

    for compute_vectors in (compute_constant_vectors, lambda _: []):
        entries = cache.load_or_compute_vectors("encoder", {b"a": 0.5}, compute_vectors)
        assert set(entries[b"a"].vector) == {0.5}


def test_unusable_cache_directory_gives_one_warning(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MODELTELL_CACHE", str(tmp_path / "file" / "cache"))
    entries = cache.load_or_compute_vectors("encoder", {b"a": 1, b"b": 2}, compute_constant_vectors)
    assert [entry.vector[0] for entry in entries.values()] == [1, 2]
    assert caplog.text.count("continuing without the vector cache") == 1
    with open_scratch_file() as file:
        assert file.write(b"a") == 1


def test_cache_is_shared_by_two_processes(image_tell_path, query_csv_path):
    first_process = start_identify(image_tell_path, query_csv_path)
    second_process = start_identify(image_tell_path, query_csv_path)
    assert first_process.communicate() == second_process.communicate()
    assert (first_process.returncode, second_process.returncode) == (0, 0)
    assert count_intact_vectors() == len(QUERY_CORPUS)


@pytest.mark.parametrize(
    ("signal_number", "expected_exit_code"),
    [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)],
)
def test_interrupted_run_resumes_from_cache(
    image_tell_path,
    image_attributor,
    query_csv_path,
    decoded_images,
    signal_number,
    expected_exit_code,
):
    process = start_identify(image_tell_path, query_csv_path)
    while process.poll() is None and not cache.count_vectors_by_encoder():
        time.sleep(0.005)
    process.send_signal(signal_number)
    _, stderr = process.communicate()
    assert (stderr.strip(), process.returncode) == (b"", expected_exit_code)
    cached_count = count_intact_vectors()
    assert 0 < cached_count < len(QUERY_CORPUS)
    attributions = image_attributor.identify(query_csv_path)
    assert all(attribution.probabilities for attribution in attributions)
    assert len(decoded_images) == len(QUERY_CORPUS) - cached_count


def test_full_disk_costs_only_the_cache(image_tell_path, query_csv_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    process = start_identify(image_tell_path, query_csv_path, preexec_fn=limit_file_size)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout.count(b"\n")) == (0, len(QUERY_CORPUS))
    assert stderr.count(b"free some space") == 1
    assert 0 < count_intact_vectors() < len(QUERY_CORPUS)


def test_refit_with_new_source_encodes_no_image_twice(empty_cache, decoded_images):
    corpus = make_image_corpus(prompts=range(4))
    modeltell.fit(corpus.select_sources(["alpha", "beta"]))
    first_fit_hashes = set(map(compute_content_hash, decoded_images))
    decoded_images.clear()
    modeltell.fit(corpus)
    second_fit_hashes = set(map(compute_content_hash, decoded_images))
    assert not first_fit_hashes & second_fit_hashes
    new_samples = corpus.select_sources(["gamma"])
    assert second_fit_hashes >= {compute_content_hash(sample.content) for sample in new_samples}


def test_cache_command_counts_clears_and_replaces_corrupt_database(
    run_cli, image_tell_path, query_csv_path
):
    image_path = next(query_csv_path.parent.glob("alpha/*.png"))
    cache.get_cache_path().parent.mkdir()
    cache.get_cache_path().write_bytes(b"junk" * 100)
    uncached_run = run_cli("identify", image_tell_path, image_path)
    assert uncached_run.returncode == 0
    assert "cache --clear" in uncached_run.stderr
    assert ": 0 vectors" in run_cli("cache", "--clear").stdout
    assert run_cli("identify", image_tell_path, image_path).returncode == 0
    assert ": 1 vectors" in run_cli("cache").stdout
    assert ": 0 vectors" in run_cli("cache", "--clear").stdout
