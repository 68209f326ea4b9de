"""Tests of the JSON API, through a real server."""

import json
from unittest.mock import ANY

import pytest
from PIL import PngImagePlugin

import modeltell
from modeltell.web.batching import MAX_BATCH_SIZES
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import (
    encode_png,
    make_image,
    make_text,
    make_text_corpus,
    write_corpus_csv,
)
from tests.helpers.web_server import (
    approximate_attributions,
    approximate_records,
    make_directory_upload,
    make_upload_files,
    run_test_server,
    wait_for_build,
)

TEXT_SOURCES = ["alpha", "beta", "gamma"]
TEXTS = [make_text(source, 100 + index) for index, source in enumerate(TEXT_SOURCES)]


@pytest.mark.filterwarnings("ignore:.*/etc/hostname")  # The library warns that it is a path.
def test_identify_texts_matches_library(text_client, text_attributor):
    texts = [*TEXTS, "", "truncated \ud83d", "/etc/hostname"]
    records = text_client.post("/api/identify", content=json.dumps({"texts": texts})).json()
    assert records == approximate_attributions(text_attributor.identify(texts))
    assert [record["source"] for record in records[:3]] == TEXT_SOURCES
    assert text_client.post("/api/identify", json={"texts": []}).json() == []


def test_identify_together_matches_library(text_client, text_attributor):
    records = text_client.post("/api/identify", json={"texts": TEXTS, "together": True}).json()
    assert records == approximate_attributions(text_attributor.identify_together(TEXTS))


def test_identify_uploads_matches_cli(text_client, run_cli, text_tell_path, tmp_path):
    write_corpus_csv(make_text_corpus(prompts=[200]), tmp_path / "table.csv")
    (tmp_path / "é one.txt").write_text(TEXTS[0])
    (tmp_path / "damaged.docx").write_bytes(b"PK\3\4")
    (tmp_path / "image.png").write_bytes(encode_png(make_image("alpha", 0)))
    file_names = ["é one.txt", "table.csv", "damaged.docx", "image.png"]
    process = run_cli("identify", text_tell_path, *file_names, "--format=jsonl", cwd=tmp_path)
    expected = approximate_records(map(json.loads, process.stdout.splitlines()))
    files = make_upload_files((name, (tmp_path / name).read_bytes()) for name in file_names)
    assert len(expected) == 7
    records = text_client.post("/api/identify", files=files).json()
    assert records[0]["statement"] == "Matches alpha"
    assert records == [record | {"statement": ANY} for record in expected]


def test_identify_returns_one_record_per_image_despite_duplicate_names(image_attributor, tmp_path):
    alpha_png, beta_png = (encode_png(make_image(source, 100)) for source in ("alpha", "beta"))
    files = [
        ("list.csv", b"path,id\nin/a.png,listed\n"),
        ("in/a.png", alpha_png),
        ("b.png", alpha_png),
        ("b.png", beta_png),
        ("bad.png", b"nothing"),
    ]
    with run_test_server(tmp_path, ActiveAttributor(image_attributor, "images")) as client:
        records = client.post("/api/identify", files=make_upload_files(files)).json()
    attributions = image_attributor.identify([alpha_png, alpha_png, beta_png, b"nothing"])
    expected_ids = ["listed", "b.png", "b (2).png", "bad.png"]
    assert records == [
        record | {"id": sample_id}
        for record, sample_id in zip(
            approximate_attributions(attributions), expected_ids, strict=True
        )
    ]


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        pytest.param(b"", "not JSON", id="empty"),
        pytest.param(b"\xff", "not JSON", id="invalid-utf8"),
        pytest.param(b"[" * 100_000, "not JSON", id="deeply-nested"),
        pytest.param(b'["a"]', "the body", id="array"),
        pytest.param(b'{"texts": "a"}', "texts: ", id="texts-not-a-list"),
        pytest.param(b'{"texts": [null]}', "texts.0", id="null-text"),
        pytest.param(b'{"texts": [], "paths": ["a"]}', "paths", id="unknown-key"),
        pytest.param(b'{"texts": ["a"], "prompts": []}', "as many", id="prompt-count"),
    ],
)
def test_identify_rejects_invalid_body(text_client, body, expected_message):
    response = text_client.post("/api/identify", content=body)
    assert response.status_code == 400
    assert expected_message in response.json()["error"]


def test_identify_preserves_order_across_batches(text_client):
    repeat_count = MAX_BATCH_SIZES["text"] // len(TEXTS) + 5
    texts = TEXTS * repeat_count
    records = text_client.post("/api/identify", json={"texts": texts}).json()
    assert [record["source"] for record in records] == TEXT_SOURCES * repeat_count
    assert [record["id"] for record in records] == [str(index + 1) for index in range(len(texts))]


def test_scan_matches_library_whichever_attributor_is_active(text_client, tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text(
        "parameters", "a cat\nSteps: 20, Sampler: Euler, CFG scale: 7, Seed: 1, Model: sdxl"
    )
    make_image("alpha", 0).save(tmp_path / "a.png", pnginfo=metadata)
    (tmp_path / "b.txt").write_text(TEXTS[0])
    paths = [tmp_path / "a.png", tmp_path / "b.txt"]
    files = make_upload_files((path.name, path.read_bytes()) for path in paths)
    records = text_client.post("/api/scan", files=files).json()
    expected = approximate_attributions(modeltell.scan(paths))
    assert records == [
        record | {"id": path.name} for record, path in zip(expected, paths, strict=True)
    ]
    assert records[0]["statement"].startswith("Declared as made by AI")
    page = text_client.get(text_client.post("/scan", files=files).json()["next"]).text
    assert records[0]["statement"] in page
    assert "only its metadata is read" in page


def test_fit_activates_and_saves_attributor(tmp_path):
    data_directory, download_path = tmp_path / "data", tmp_path / "download.tell"
    files = make_directory_upload(make_text_corpus(("alpha", "beta"), range(20)))
    files += make_upload_files(
        [("examples/beta/empty.txt", b" "), ("examples/beta/stray.xyz", b"?")]
    )
    with run_test_server(data_directory) as client:
        assert client.get("/api/attributor").json()["name"] == "builtin"
        assert client.post("/api/fit", files=files).status_code == 202
        assert wait_for_build(client)["state"] == "done"
        assert client.get("/api/attributor").json()["references"] == {"alpha": 20, "beta": 20}
        sources_page = client.get("/sources").text
        assert "examples/beta/empty.txt" in sources_page
        assert "stray.xyz" in sources_page
        download_path.write_bytes(client.get("/api/attributor.tell").content)

        # A failed build must leave the previous attributor active.
        client.post("/api/fit", files=make_upload_files([("examples/alpha/1.txt", b"one text")]))
        assert wait_for_build(client)["error"].startswith("examples: source 'alpha' has 1 usable")
        assert "has 1 usable" in client.get("/build/progress").text
        records = client.post("/api/identify", json={"texts": TEXTS}).json()

    (saved_path,) = data_directory.iterdir()
    assert records == approximate_attributions(modeltell.load(download_path).identify(TEXTS))
    with run_test_server(data_directory) as client:
        build_page = client.get("/build").text
        assert "<bdi>beta, alpha</bdi>" in build_page
        assert str(data_directory) in build_page
        client.post("/build/reopen", data={"name": saved_path.name})
        response = client.post("/api/identify", json={"texts": TEXTS})
        assert response.json() == approximate_records(records)


def test_fit_reports_save_error_and_allows_download(tmp_path):
    (tmp_path / "file").touch()
    files = make_directory_upload(make_text_corpus(("alpha", "beta"), range(10)))
    with run_test_server(tmp_path / "file" / "data") as client:
        client.post("/api/fit", files=files)
        assert wait_for_build(client)["state"] == "done"
        assert "could not be saved" in client.get("/").text
        assert len(client.get("/api/attributor.tell").content) > 1000


def test_openapi_describes_request_and_records(text_client):
    spec = text_client.get("/openapi.json").json()
    request_bodies = spec["paths"]["/api/identify"]["post"]["requestBody"]["content"]
    assert set(request_bodies) == {"application/json", "multipart/form-data"}
    record_properties = spec["components"]["schemas"]["Record"]["properties"]
    assert set(record_properties) == {*modeltell.Attribution.__slots__, "reason_code", "statement"}


def test_openapi_names_are_stable(text_client):
    spec = text_client.get("/openapi.json").json()
    operations = [operation for path in spec["paths"].values() for operation in path.values()]
    assert {operation["operationId"] for operation in operations} == {
        "identify_api_identify_post",
        "describe_api_attributor_get",
        "download_api_attributor_tell_get",
        "scan_api_scan_post",
        "verify_api_verify_post",
        "mixture_api_mixture_post",
        "fit_api_fit_post",
        "preview_api_fit_preview_post",
        "progress_api_fit_get",
        "stop_api_fit_delete",
    }
    expected_schema_names = {"Description", "Problem", "Progress", "Record", "Region"}
    assert set(spec["components"]["schemas"]) >= expected_schema_names
