"""The tensor schemas cover every component and every field."""

import pkgutil
from dataclasses import fields
from importlib import import_module

from modeltell.attribution.methods.custom import define_custom_method
from modeltell.attribution.methods.registry import METHODS, resolve_method
from modeltell.attribution.serialization import schemas
from modeltell.attribution.serialization.schemas.heads import iter_head_schemas
from modeltell.attribution.serialization.validation import ComponentSchema


def test_every_component_field_has_exactly_one_tensor_spec():
    component_schemas = [
        value
        for module in pkgutil.iter_modules(schemas.__path__, f"{schemas.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, ComponentSchema)
    ]
    assert len(component_schemas) >= 5
    for schema in [*component_schemas, *iter_head_schemas()]:
        field_names = sorted(field.name for field in fields(schema.component_class))
        assert sorted(spec.attribute for spec in schema.specs) == field_names
        assert len({spec.key for spec in schema.specs}) == len(field_names)


def test_every_head_class_has_a_schema():
    methods = [*METHODS["text"].values(), *METHODS["image"].values()]
    methods += [resolve_method("image", "default+tiles"), define_custom_method("text")]
    methods += [method.version_1 for method in methods if method.version_1]
    schema_classes = {schema.component_class for schema in iter_head_schemas()}
    assert {method.head_class for method in methods} == schema_classes
