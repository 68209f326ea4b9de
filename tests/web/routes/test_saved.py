"""Tests of the list of saved attributors."""

import shutil

import pytest

from modeltell import Corpus, Sample
from modeltell.web.saved_attributors import AttributorStore, suggest_attributor_name
from tests.helpers.web_server import run_test_server

RELEASED_FILE_NAME = "train-20260101-120000-000000.tell"


def test_saved_attributor_is_described_renamed_and_deleted(text_tell_path, tmp_path):
    shutil.copy(text_tell_path, tmp_path / RELEASED_FILE_NAME)
    (tmp_path / "other.tell").write_text("damaged")
    with run_test_server(tmp_path) as client:
        page = client.get("/build").text
        assert "240 texts from 4 sources: alpha, beta, delta, gamma" in page
        assert "damaged, or written by a newer version" in page
        client.post("/build/reopen", data={"name": RELEASED_FILE_NAME})

        response = client.post(
            "/build/rename", data={"name": RELEASED_FILE_NAME, "new_name": "other"}
        )
        assert "another attributor is named 'other'" in response.json()["error"]
        client.post("/build/rename", data={"name": RELEASED_FILE_NAME, "new_name": "../Für 3.5"})
        assert client.get("/api/attributor").json()["name"] == "-Für 3.5"
        download = client.post("/build/download", data={"name": "-Für 3.5.tell"})
        assert download.content == text_tell_path.read_bytes()

        client.post("/build/delete", data={"name": "-Für 3.5.tell"})
        assert client.post("/build/delete", data={"name": str(text_tell_path)}).status_code == 404
        assert client.post("/api/identify", json={"texts": ["a"]}).status_code == 200
    assert [path.name for path in tmp_path.iterdir()] == ["other.tell"]


def test_saving_never_replaces_a_file(text_attributor, tmp_path):
    store = AttributorStore(tmp_path)
    paths = [store.save_attributor(text_attributor, "gpt-4.1") for _ in range(2)]
    assert [path.name for path in paths] == ["gpt-4.1.tell", "gpt-4.1 (2).tell"]


@pytest.mark.parametrize(
    ("corpus_name", "expected_name"),
    [("reviews.csv.gz", "reviews"), ("gpt-3.5", "gpt-3.5"), ("train.csv", "a, b and 2 more")],
)
def test_generic_corpus_name_is_replaced_by_sources(corpus_name, expected_name):
    samples = tuple(Sample(source, "text", source) for source in "abcd")
    assert suggest_attributor_name(Corpus("text", samples, corpus_name)) == expected_name
