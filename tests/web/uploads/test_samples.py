"""Tests that no part of a request is read as a path on the server."""

import json

import pytest
import xlsxwriter

from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import encode_png, make_image, make_text, make_text_corpus
from tests.helpers.web_server import (
    make_upload_files,
    run_test_server,
    wait_for_build,
    wait_for_page,
)


@pytest.mark.parametrize(
    "make_cell",
    [
        pytest.param(str, id="absolute"),
        pytest.param(lambda path: f"../../../../..{path}", id="relative"),
        pytest.param(lambda path: f" {path}", id="leading-space"),
        pytest.param(lambda path: str(path).replace("/", "\\"), id="backslashes"),
        pytest.param(lambda path: {"path": str(path)}, id="nested"),
    ],
)
def test_table_cannot_refer_to_file_outside_upload(text_client, tmp_path, make_cell):
    private_path = tmp_path / "private.txt"
    private_path.write_text(make_text("alpha", 1))
    for path in (private_path, tmp_path / "missing.txt"):
        row = {"path": make_cell(path), "source": "alpha"}
        files = make_upload_files([("table.jsonl", json.dumps(row).encode())])
        assert text_client.post("/api/identify", files=files).status_code == 400
        text_client.post("/api/fit", files=files)
        error = wait_for_build(text_client)["error"]
        assert error.startswith("table.jsonl: names a file outside")


def test_texts_names_and_originals_are_not_read_as_server_paths(
    image_attributor, image_tell_path, tmp_path
):
    private_path = tmp_path / "private.png"
    private_path.write_bytes(encode_png(make_image("alpha", 1)))
    with run_test_server(tmp_path / "data", ActiveAttributor(image_attributor, "images")) as client:
        for response in [
            client.post("/api/identify", json={"texts": [str(private_path)]}),
            client.post("/api/identify", files={"texts": (None, "a.png")}),
        ]:
            assert "upload image files" in response.json()["error"]
        assert client.post("/build/reopen", data={"name": str(image_tell_path)}).status_code == 404
        assert client.get("/static/%2e%2e/server.py").status_code == 404

        table = "\n".join(
            json.dumps(
                {"text": sample.text, "source": sample.source, "original": str(private_path)}
            )
            for sample in make_text_corpus(("alpha", "beta"), range(15))
        )
        client.post("/api/fit", files=make_upload_files([("table.jsonl", table.encode())]))
        assert wait_for_build(client)["state"] == "done"
        assert wait_for_page(client, "/quiz/ask/0?name=a&original=1").status_code == 404


def test_oversized_workbook_is_refused_and_server_continues(text_client, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "Large.xlsx") as workbook:
        # One shared string of 32,000 characters expands to 640 MB.
        workbook.add_worksheet().write_column(0, 0, ["text", *["x" * 32_000] * 20_000])
    files = make_upload_files([("Large.xlsx", (tmp_path / "Large.xlsx").read_bytes())])
    for route in ("/api/identify", "/api/fit/preview"):
        error = text_client.post(route, files=files).json()["error"]
        assert error.startswith("Large.xlsx: ")
        assert "limit" in error
