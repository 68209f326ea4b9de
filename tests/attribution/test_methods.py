"""Consistency of the method table."""

import pytest

from modeltell.attribution.heads.base import SupportsPerPromptFit
from modeltell.attribution.methods.registry import METHODS, resolve_method


@pytest.mark.parametrize("kind", METHODS)
def test_methods_are_listed_under_their_kind(kind):
    assert {method.kind for method in METHODS[kind].values()} == {kind}


@pytest.mark.parametrize(
    ("kind", "name"),
    [*((kind, name) for kind in METHODS for name in METHODS[kind]), ("image", "default+tiles")],
)
def test_head_supports_per_prompt_fit_exactly_if_method_uses_prompts(kind, name):
    method = resolve_method(kind, name)
    assert issubclass(method.head_class, SupportsPerPromptFit) == method.uses_prompts
