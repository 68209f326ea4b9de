"""The definitions that make up the public API, read from their source code."""

import ast
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from functools import cache
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import get_args, get_type_hints

import modeltell
from modeltell.providers.base import Reply
from scripts.api_reference.docstrings import Docstring

# Methods of public classes that exist for modeltell's other packages.
INTERNAL_METHOD_NAMES = {
    "add_prefix",
    "calibrate_outputs",
    "classify_group",
    "embed_samples",
    "encode_samples",
    "is_claim_refuted",
    "predict_occluded",
    "predict_outputs",
    "set_encoder_threads",
    "with_unsure_verdict",
}
# The modules whose documented aliases and protocols occur in public signatures.
INPUT_TYPE_MODULES = (
    "modeltell.corpus.input_types",
    "modeltell.attribution.attributor",
    "modeltell.encoders.custom.protocol",
    "modeltell.studies.arena.ratings.vote_log",
)


@dataclass(frozen=True)
class Definition:
    """A function, method or class, with its qualified name and its module."""

    name: str
    node: ast.FunctionDef | ast.ClassDef
    module: ModuleType

    @property
    def docstring(self) -> Docstring:
        return Docstring.parse(ast.get_docstring(self.node) or "")

    @property
    def is_property(self) -> bool:
        return any("property" in ast.unparse(node) for node in self.node.decorator_list)

    def list_members(self) -> list["Definition"]:
        """Return a class's public methods and properties."""
        return [
            Definition(f"{self.name}.{node.name}", node, self.module)
            for node in self.node.body
            if isinstance(self.node, ast.ClassDef)
            and isinstance(node, ast.FunctionDef)
            and not node.name.startswith("_")
            and node.name not in INTERNAL_METHOD_NAMES
        ]

    def get_field_types(self) -> dict[str, str]:
        """Return the annotations in a class's body by name."""
        return {
            ast.unparse(node.target): ast.unparse(node.annotation)
            for node in self.node.body
            if isinstance(node, ast.AnnAssign)
        }

    def get_arguments(self) -> ast.arguments | None:
        """Return the parameters of a function or of a class's `__init__`, without `self`."""
        nodes = self.node.body if isinstance(self.node, ast.ClassDef) else [self.node]
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and (node is self.node or node.name == "__init__"):
                fields = dict(ast.iter_fields(node.args))
                for kind in ("posonlyargs", "args"):
                    fields[kind] = [item for item in fields[kind] if item.arg != "self"]
                return ast.arguments(**fields)
        return None


def list_exports() -> list[Definition]:
    """Return the names in `modeltell.__all__`, in alphabetical order."""
    return [_find_definition(getattr(modeltell, name)) for name in sorted(modeltell.__all__)]


def list_result_types() -> list[Definition]:
    """Return the dataclasses that public functions return or `Attribution` holds, if unexported."""
    exports = [getattr(modeltell, name) for name in modeltell.__all__]
    pending = [
        get_type_hints(function)["return"] for function in filter(inspect.isfunction, exports)
    ]
    pending += [Reply, *get_type_hints(modeltell.Attribution).values()]
    classes = set()
    while pending:
        annotation = pending.pop()
        pending += get_args(annotation)
        if is_dataclass(annotation) and annotation not in exports:
            classes.add(annotation)
    return sorted(map(_find_definition, classes), key=lambda definition: definition.name)


def iter_input_types() -> Iterator[tuple[str, str | None, str]]:
    """Yield the name, definition and description of each input type. A protocol's is None."""
    for module_name in INPUT_TYPE_MODULES:
        body = _parse_module(import_module(module_name)).body
        for node, next_node in pairwise([*body, None]):
            match node, next_node:
                case (
                    ast.AnnAssign(target=target, value=value)
                    | ast.Assign(targets=[target], value=value),
                    ast.Expr(value=ast.Constant(value=str(description))),
                ):
                    yield ast.unparse(target), ast.unparse(value), description
                case ast.ClassDef(name=name, bases=[ast.Name(id="Protocol")]), _:
                    if name not in modeltell.__all__:
                        yield name, None, ast.get_docstring(node)


def _find_definition(value: object) -> Definition:
    module, name = sys.modules[value.__module__], value.__name__
    node = next(node for node in _parse_module(module).body if getattr(node, "name", "") == name)
    return Definition(name, node, module)


@cache
def _parse_module(module: ModuleType) -> ast.Module:
    return ast.parse(inspect.getsource(module))
