"""Tests of reading a models file and selecting models from it."""

import shlex

import pytest

from modeltell import ModeltellError
from modeltell.providers.models_file import read_models_file, resolve_model_specs
from tests.helpers.mock_endpoint import (
    FAKE_API_KEY,
)

pytestmark = pytest.mark.usefixtures("endpoint")


def test_models_file_defines_models_and_settings(tmp_path):
    (tmp_path / "m.toml").write_text(
        '["a.1"]\nmodel = "openai:x"\nbase_url = "http://127.0.0.1/v1"\ntemperature = 0.5\n'
        'extra.top_k = 3\n[b]\ncommand = ["draw", "two words"]'
    )
    configured_models = read_models_file(tmp_path / "m.toml")
    first_model, second_model = resolve_model_specs([], configured_models)
    assert (first_model.source, first_model.settings) == ("a.1", {"temperature": 0.5, "top_k": 3})
    assert shlex.split(second_model.name) == ["draw", "two words"]
    (overridden_model,) = resolve_model_specs(["a.1=hf:o/n"], configured_models)
    assert (overridden_model.settings, overridden_model.base_url) == (first_model.settings, None)
    with pytest.raises(ModeltellError, match="two models are called 'x'"):
        resolve_model_specs(["openai:x", "hf:x"], configured_models)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f'api_key = "{FAKE_API_KEY}"', "key_env"),
        (f'key_env = "{FAKE_API_KEY}"', "must name a variable"),
        (f'extra.api_key = "{FAKE_API_KEY}"', "keep keys in the environment"),
        ("temprature = 1", "no setting 'temprature'"),
        ('temperature = "hot"', "must be a number"),
        ("concurrency = 0", "at least 1"),
        ('size = "big"', "WIDTHxHEIGHT"),
        ("extra.n = 4", "set by modeltell"),
        ("oops", "line 3"),
    ],
)
def test_invalid_models_file_raises_error_without_secret(tmp_path, line, message):
    (tmp_path / "m.toml").write_text(f'[a]\nmodel = "openai:x"\n{line}\n')
    with pytest.raises(ModeltellError, match=f"m.toml.*{message}") as error_info:
        read_models_file(tmp_path / "m.toml")
    assert FAKE_API_KEY not in str(error_info.value)
