"""Tests of access control. Other hosts appear only in headers; all requests go to loopback."""

import pytest

from modeltell import ModeltellError
from modeltell.web.server import create_access_policy
from modeltell.web.workspace import ActiveAttributor
from tests.helpers.synthetic_corpora import make_text
from tests.helpers.web_server import make_upload_files, run_test_server

REQUEST_BODY = {"texts": [make_text("alpha", 100)]}
MAX_REQUEST_BYTES = 10**6


def get_policy_token(bound_address, host_names=()):
    return create_access_policy(bound_address, host_names, MAX_REQUEST_BYTES).token


@pytest.fixture(scope="module")
def client(text_attributor, tmp_path_factory):
    active = ActiveAttributor(text_attributor, "texts")
    policy = create_access_policy("127.0.0.1", (), MAX_REQUEST_BYTES)
    with run_test_server(tmp_path_factory.mktemp("data"), active, policy) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"host": "localhost:8355", "origin": "http://localhost:8355"}, 200),
        ({"host": "[::1]:8355"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
    ],
)
def test_middleware_checks_host_and_origin(client, headers, expected_status):
    response = client.post("/api/identify", json=REQUEST_BODY, headers=headers)
    assert response.status_code == expected_status


@pytest.mark.parametrize(
    ("destination", "expected_status"), [("document", 200), ("iframe", 403), ("image", 403)]
)
def test_middleware_allows_cross_site_links_but_not_embedding(client, destination, expected_status):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": destination}
    assert client.get("/", headers=headers).status_code == expected_status


def test_access_policy_requires_token_for_other_addresses_and_names():
    assert get_policy_token("127.0.0.1") is None
    assert get_policy_token("::1") is None
    tokens = {get_policy_token("0.0.0.0"), get_policy_token("127.0.0.1", ["a.example"])}
    assert len(tokens - {None}) == 2


def test_access_policy_validates_token_from_environment(monkeypatch):
    monkeypatch.setenv("MODELTELL_TOKEN", "short")
    with pytest.raises(ModeltellError, match="16 or more"):
        get_policy_token("0.0.0.0")
    monkeypatch.setenv("MODELTELL_TOKEN", "a" * 16)
    assert get_policy_token("127.0.0.1") == "a" * 16


def test_middleware_accepts_bearer_token_or_cookie(text_attributor, tmp_path):
    policy = create_access_policy("0.0.0.0", ["lab.example"], MAX_REQUEST_BYTES)
    with run_test_server(tmp_path, ActiveAttributor(text_attributor, "texts"), policy) as client:
        for path in ["/", "/?token=wrong", "/?token=é", "/openapi.json", "/api/attributor.tell"]:
            assert client.get(path).status_code == 401
        for token, host, expected_status in [
            ("wrong", "lab.example", 401),
            (policy.token, "lab.example", 200),
            (policy.token, "192.0.2.1:8355", 200),
            (policy.token, "other.example", 403),
        ]:
            headers = {"authorization": f"Bearer {token}", "host": host}
            response = client.post("/api/identify", json=REQUEST_BODY, headers=headers)
            assert response.status_code == expected_status
        sign_in_response = client.get("/", params={"token": policy.token})
        assert sign_in_response.headers["location"] == "/"
        assert "HttpOnly" in sign_in_response.headers["set-cookie"]
        assert client.get("/").status_code == 200


def test_middleware_limits_size_with_and_without_content_length(client):
    files = make_upload_files([("a.txt", b"word " * 220_000)])
    request = client.build_request("POST", "/api/identify", files=files)
    headers = {"content-type": request.headers["content-type"]}
    for response in [
        client.post("/api/identify", files=files),
        client.post("/api/identify", content=iter([request.read()]), headers=headers),
        client.post("/api/identify", content=iter([b" " * 1_100_000])),
    ]:
        assert response.status_code == 413
        assert "limit of 1 MB" in response.json()["error"]
