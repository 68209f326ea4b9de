"""Rendering of the API reference as Markdown."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from functools import partial

from scripts.api_reference.definitions import (
    Definition,
    iter_input_types,
    list_exports,
    list_result_types,
)

MAX_SIGNATURE_LENGTH = 100
USER_CONSTRUCTED_DATACLASSES = {"Corpus", "Sample"}
INTRODUCTION = """# API reference

This page lists every name that `import modeltell` provides. [Python](python.md) introduces them by
task. The page is generated from the docstrings by `python -m scripts.api_reference`."""


def render_reference() -> str:
    """Return the entire page."""
    exports = list_exports()
    definitions_by_title = {
        "Functions": [item for item in exports if isinstance(item.node, ast.FunctionDef)],
        "Classes": [item for item in exports if isinstance(item.node, ast.ClassDef)],
    }
    summaries = {
        f"[`{item.name}`](#{item.name.lower()})": item.docstring.description.partition("\n")[0]
        for definitions in definitions_by_title.values()
        for item in definitions
    }
    blocks = [INTRODUCTION, _render_table("Name", summaries)]
    definitions_by_title["Other result types"] = list_result_types()
    for title, definitions in definitions_by_title.items():
        blocks.append(f"## {title}")
        for definition in definitions:
            blocks += _render_definition(definition, heading_level=3)
    input_types = {
        f"`{name}`": f"{description} It is `{value}`." if value else description
        for name, value, description in iter_input_types()
    }
    blocks += ["## Input types", _render_table("Type", input_types)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_definition(definition: Definition, heading_level: int) -> Iterator[str]:
    docstring = definition.docstring
    yield f"{'#' * heading_level} `{definition.name}`"
    yield _render_code(_render_signature(definition))
    yield docstring.description
    parameters = {f"`{name}`": text for name, text in docstring.get_entries("Args").items()}
    yield _render_table("Parameter", parameters)
    yield _render_table("Attribute", _describe_attributes(definition))
    for title in ("Returns", "Yields"):
        if title in docstring.sections:
            yield f"**{title}:** {docstring.sections[title]}"
    for exception, condition in docstring.get_entries("Raises").items():
        yield f"**Raises** `{exception}`: {condition}"
    if code := docstring.get_example_code():
        yield "**Example:**"
        yield _render_code(code)
    for member in definition.list_members():
        if not member.is_property:
            yield from _render_definition(member, heading_level + 1)


def _render_signature(definition: Definition) -> str:
    node, arguments = definition.node, definition.get_arguments()
    if isinstance(node, ast.FunctionDef):
        return _render_call(definition, arguments, f" -> {ast.unparse(node.returns)}")
    bases = ", ".join(map(ast.unparse, node.bases))
    header = f"class {definition.name}({bases})" if bases else f"class {definition.name}"
    if definition.name in USER_CONSTRUCTED_DATACLASSES:
        signature = inspect.signature(getattr(definition.module, definition.name))
        parameters = [item.replace(annotation=item.empty) for item in signature.parameters.values()]
        return f"{header}\n{definition.name}{inspect.Signature(parameters)}"
    return f"{header}\n{_render_call(definition, arguments)}" if arguments else header


def _render_call(definition: Definition, arguments: ast.arguments, suffix: str = "") -> str:
    """Format a signature on one line, or with one parameter per line if it is too long."""
    name, render = definition.name, partial(_render_parameter, definition)
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = list(map(render, positional, defaults))
    if arguments.kwonlyargs:
        parameters += ["*", *map(render, arguments.kwonlyargs, arguments.kw_defaults)]
    line = f"{name}({', '.join(parameters)}){suffix}"
    if len(line) <= MAX_SIGNATURE_LENGTH:
        return line
    return "\n".join([f"{name}(", *(f"    {item}," for item in parameters), f"){suffix}"])


def _render_parameter(definition: Definition, parameter: ast.arg, default: ast.expr | None) -> str:
    if isinstance(default, ast.Name):
        default = ast.Constant(getattr(definition.module, default.id))
    return ast.unparse(parameter) + (f" = {ast.unparse(default)}" if default else "")


def _describe_attributes(definition: Definition) -> dict[str, str]:
    """Return the descriptions of a class's attributes and properties, by name and type."""
    descriptions = definition.docstring.get_entries("Attributes")
    types = definition.get_field_types()
    for member in definition.list_members():
        if member.is_property:
            descriptions[member.node.name] = " ".join(member.docstring.description.split())
            types[member.node.name] = ast.unparse(member.node.returns)
    return {
        f"`{name}: {types[name]}`" if name in types else f"`{name}`": description
        for name, description in descriptions.items()
    }


def _render_table(header: str, descriptions: Mapping[str, str]) -> str:
    rows = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        for cells in descriptions.items()
    ]
    return "\n".join([f"| {header} | Description |", "|---|---|", *rows]) if rows else ""


def _render_code(code: str) -> str:
    return f"```python\n{code}\n```"
