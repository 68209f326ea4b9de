"""Tests of images that an endpoint returns as links."""

import pytest

from modeltell.generation.generate import generate
from modeltell.providers import image_download
from modeltell.providers.base import CallError
from modeltell.providers.factory import connect
from tests.helpers.files import read_jsonl_rows, write_file, write_prompts
from tests.helpers.mock_endpoint import FAKE_API_KEY
from tests.helpers.synthetic_corpora import encode_png, make_image

pytestmark = pytest.mark.usefixtures("endpoint", "sleep_durations")

IMAGE_BYTES = encode_png(make_image("alpha", 1))


def script_link(endpoint, url, *download_responses):
    responses = iter([(200, {"data": [{"url": url}]}, {}), *download_responses])
    endpoint.script = lambda _: next(responses)


def test_link_is_downloaded_without_key_and_without_generating_again(endpoint):
    script_link(
        endpoint,
        f"{endpoint.url}/a.png",
        (503, {}, {}),
        (302, {}, {"Location": "/b.png"}),
        (200, IMAGE_BYTES, {}),
    )
    assert connect("openai:m").ask("a", output="image").image == IMAGE_BYTES
    downloads = endpoint.requests[1:]
    assert [request.path for request in downloads] == ["/v1/a.png", "/v1/a.png", "/b.png"]
    assert not any(FAKE_API_KEY in str(request.headers) for request in downloads)


def test_link_is_stored_if_download_fails(endpoint, tmp_path):
    url = f"{endpoint.url}/a.png?signature={'x' * 500}"
    script_link(endpoint, url, (403, {}, {}))
    generate(write_prompts(tmp_path, 1), ["openai:m"], tmp_path / "out", job="image")
    (row,) = read_jsonl_rows(tmp_path / "out", "rejected.jsonl")
    assert (row["status"], row["image_url"]) == ("failed", url)


def test_oversized_download_fails(endpoint, monkeypatch):
    monkeypatch.setattr(image_download, "MAX_IMAGE_BYTES", 10)
    script_link(endpoint, "/a.png", (200, IMAGE_BYTES, {}))
    with pytest.raises(CallError, match="exceeds"):
        connect("openai:m").ask("a", output="image")


def test_link_to_local_file_is_rejected(endpoint, tmp_path):
    script_link(endpoint, write_file(tmp_path, "a.png", IMAGE_BYTES).as_uri())
    with pytest.raises(CallError, match="neither public HTTPS"):
        connect("openai:m").ask("a", output="image")


def test_check_image_url_rejects_private_and_unencrypted_hosts(monkeypatch):
    """Name resolution is mocked, and the check itself opens no connection."""
    addresses = {"api.test": {"1.0.0.1"}, "cdn.test": {"1.0.0.2"}, "intranet.test": {"10.0.0.1"}}
    monkeypatch.setattr(image_download, "_resolve_addresses", addresses.get)
    image_download.check_image_url("https://cdn.test/a.png", "api.test")
    for url in ("http://cdn.test/a.png", "https://intranet.test/a.png"):
        with pytest.raises(CallError, match="neither public HTTPS"):
            image_download.check_image_url(url, "api.test")
