"""Tests of receiving multipart uploads."""

import pytest

from tests.helpers.web_server import make_upload_files


@pytest.mark.parametrize(
    ("corrupt_body", "expected_message"),
    [
        pytest.param(lambda body: body[:-20], "truncated", id="truncated"),
        pytest.param(lambda body: body.replace(b": ", b"\n"), "not readable", id="malformed"),
    ],
)
def test_corrupt_upload_is_rejected(text_client, corrupt_body, expected_message):
    files = make_upload_files([("a.txt", b"a b c")])
    request = text_client.build_request("POST", "/api/identify", files=files)
    response = text_client.post(
        "/api/identify",
        content=corrupt_body(request.read()),
        headers={"content-type": request.headers["content-type"]},
    )
    assert expected_message in response.json()["error"]


def test_file_name_cannot_escape_upload_directory(text_client, tmp_path):
    target_path = tmp_path / "outside.txt"
    for file_name in [str(target_path), f"../../../..{target_path}", ".."]:
        files = make_upload_files([(file_name, b"a b c")])
        (record,) = text_client.post("/api/identify", files=files).json()
        assert record["verdict"] == "unknown"
    assert not target_path.exists()


def test_overlong_file_name_is_rejected(text_client):
    response = text_client.post("/api/identify", files=make_upload_files([("x" * 300, b"a")]))
    assert "cannot be stored" in response.json()["error"]
