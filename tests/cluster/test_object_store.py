"""Tests of object store addresses and endpoints that make no request."""

import os
from pathlib import PureWindowsPath

import pytest

from modeltell import ModeltellError
from modeltell.cluster.aws_config import read_profile_endpoint_url
from modeltell.cluster.object_store import ObjectStorePath

AWS_CONFIG = """
[default]
endpoint_url = http://127.0.0.1:1
[profile plain]
region = eu-west-1
[profile specific]
endpoint_url = http://127.0.0.1:1
services = private
[services private]
dynamodb =
  endpoint_url = http://127.0.0.1:9
s3 =
  endpoint_url = http://127.0.0.1:2
[profile nested]
s3 =
  addressing_style = path
  endpoint_url = http://127.0.0.1:3
[profile dangling]
services = missing
"""


@pytest.fixture(autouse=True)
def aws_config(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (tmp_path / "config").write_text(AWS_CONFIG)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


@pytest.mark.parametrize(
    ("variable", "value", "expected_url"),
    [
        ("AWS_PROFILE", "", "http://127.0.0.1:1"),
        ("AWS_PROFILE", "plain", None),
        ("AWS_PROFILE", "specific", "http://127.0.0.1:2"),
        ("AWS_DEFAULT_PROFILE", "nested", "http://127.0.0.1:3"),
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:4", None),
        ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", None),
    ],
)
def test_endpoint_follows_the_precedence_of_aws(monkeypatch, variable, value, expected_url):
    monkeypatch.setenv(variable, value)
    assert read_profile_endpoint_url() == expected_url


@pytest.mark.parametrize("profile_name", ["mistyped", "dangling"])
def test_incomplete_profile_is_rejected(monkeypatch, profile_name):
    monkeypatch.setenv("AWS_PROFILE", profile_name)
    with pytest.raises(ModeltellError, match=f"AWS profile '{profile_name}'"):
        read_profile_endpoint_url()


def test_address_survives_conversion_to_a_windows_path():
    uri = "s3://bucket/images/a.png"
    assert str(ObjectStorePath.from_uri(PureWindowsPath(uri))) == uri


def test_key_cannot_leave_a_windows_download_directory():
    with pytest.raises(ModeltellError, match="not usable as a local path"):
        ObjectStorePath("s3", "bucket", r"a\..\..\..\b").download_to(PureWindowsPath("C:/temp"))
