"""Tests of the redaction of secrets from replies and errors."""

import pytest

from modeltell import ModeltellError
from modeltell.generation.generate import generate
from modeltell.providers.factory import connect
from tests.helpers.files import write_file, write_prompts
from tests.helpers.mock_endpoint import FAKE_API_KEY

pytestmark = pytest.mark.usefixtures("endpoint")


@pytest.mark.parametrize(
    ("name", "value", "is_redacted"),
    [
        ("POSTGRES_PASSWORD", "postgres", False),
        ("DB_PASSWORD", "Password123", False),
        ("DB_PASSWORD", "12345678", False),
        ("CACHE_KEY", "development", False),
        ("OPENAI_API_KEY", "not-needed", False),
        ("OPENAI_API_KEY", "my-private-key", True),
        ("DB_PASSWORD", "x7Kq9mPz", True),
        ("DB_PASSWORD", "correct horse battery staple", True),
    ],
)
def test_reply_retains_only_secrets_that_are_ordinary_text(monkeypatch, name, value, is_redacted):
    monkeypatch.setenv(name, value)
    expected = "m on [key]" if is_redacted else f"m on {value}"
    assert connect("openai:m").ask(value).text == expected


@pytest.mark.parametrize("spec", [f"command:{FAKE_API_KEY}", f"{'x' * 30}{FAKE_API_KEY}"])
def test_connect_redacts_error(spec):
    with pytest.raises(ModeltellError, match=r"\[key\]"):
        connect(spec)


@pytest.mark.parametrize("directory_exists", [False, True])
def test_import_redacts_error(tmp_path, directory_exists):
    import_directory = tmp_path / FAKE_API_KEY
    if directory_exists:
        import_directory.mkdir()
        write_file(import_directory, "other.txt", b"A reply to another prompt.")
    models = [f"a=folder:{import_directory}"]
    (summary,) = generate(write_prompts(tmp_path, 1), models, tmp_path / "out")
    assert "[key]" in summary.last_error and FAKE_API_KEY not in summary.last_error
