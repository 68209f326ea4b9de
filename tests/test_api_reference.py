"""The API reference is current, and the docstrings behind it are complete."""

import ast
import inspect

import pytest

import modeltell
from scripts.api_reference.__main__ import REFERENCE_PATH
from scripts.api_reference.definitions import list_exports
from scripts.api_reference.markdown import render_reference

EXPORTS = list_exports()
METHODS = [member for item in EXPORTS for member in item.list_members() if not member.is_property]


def get_name(definition):
    return definition.name


def test_reference_is_current():
    is_current = REFERENCE_PATH.read_text(encoding="utf-8") == render_reference()
    assert is_current, "docs/api.md is out of date; run python -m scripts.api_reference"


@pytest.mark.parametrize("definition", EXPORTS + METHODS, ids=get_name)
def test_parameters_are_described_and_typed(definition):
    arguments = definition.get_arguments()
    parameters = arguments.posonlyargs + arguments.args + arguments.kwonlyargs if arguments else []
    assert list(definition.docstring.get_entries("Args")) == [item.arg for item in parameters]
    for parameter in parameters:
        assert "Any" not in ast.unparse(parameter.annotation).split(" | "), parameter.arg


@pytest.mark.parametrize("definition", EXPORTS, ids=get_name)
def test_export_has_all_sections(definition):
    sections = definition.docstring.sections
    if isinstance(definition.node, ast.FunctionDef):
        assert "Raises" in sections
        returns_nothing = ast.unparse(definition.node.returns) in ("None", "Iterator[None]")
        assert returns_nothing or {"Returns", "Yields"} & set(sections)
    else:
        attributes = definition.docstring.get_entries("Attributes")
        assert set(definition.get_field_types()) <= set(attributes)


@pytest.mark.parametrize("definition", EXPORTS + METHODS, ids=get_name)
def test_example_matches_the_signatures(definition):
    assert "Example" in definition.docstring.sections
    owners = {"modeltell": modeltell, "attributor": modeltell.Attributor}
    for node in ast.walk(ast.parse(definition.docstring.get_example_code())):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr=name)) if (
                owner in owners
            ):
                arguments = node.args if owner == "modeltell" else ["self", *node.args]
                keywords = {keyword.arg: keyword.value for keyword in node.keywords}
                inspect.signature(getattr(owners[owner], name)).bind(*arguments, **keywords)
