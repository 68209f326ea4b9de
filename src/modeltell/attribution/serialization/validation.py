"""Declarative schemas that map dataclass attributes to stored tensors and validate them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

ComponentT = TypeVar("ComponentT")
Tensors = Mapping[str, NDArray[Any]]

FLOAT16_EXPONENT_MASK = 0x7C00  # all of these bits are set in infinity and NaN

# Per axis: a fixed length, the name of a length that is shared across the file, or None for any.
Shape = tuple[int | str | None, ...]


class FormatError(ValueError):
    """A file violates its schema. The message names the key and the conflicting values."""


@dataclass(frozen=True)
class Constraint:
    """A predicate on a tensor. `description` completes "expected ..." in error messages."""

    description: str
    predicate: Callable[[NDArray[Any]], object]


@dataclass(frozen=True)
class TensorSpec:
    """How one attribute of a component is stored.

    Attributes:
        attribute: The name of the dataclass field.
        key: The stored key, without the component's prefix. It is part of the file format.
        shape: The expected shape. The default is a scalar.
        constraint: A condition on the values in addition to being finite.
        is_optional: Whether the attribute may be None, in which case no tensor is stored. Every
            tensor that format 2 adds to a component of format 1 is optional.
    """

    attribute: str
    key: str
    shape: Shape = ()
    constraint: Constraint | None = None
    is_optional: bool = False


@dataclass(frozen=True)
class ComponentSchema(Generic[ComponentT]):
    """How a dataclass of arrays is stored: one `TensorSpec` per field."""

    component_class: type[ComponentT]
    specs: tuple[TensorSpec, ...]

    def export_tensors(self, component: ComponentT, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the attributes of `component` as C-contiguous arrays, keyed "PREFIX.KEY"."""
        return {
            f"{prefix}.{spec.key}": np.array(value, order="C", copy=None)
            for spec in self.specs
            if (value := getattr(component, spec.attribute)) is not None
        }


class TensorReader:
    """Builds components from a file's tensors, and validates each tensor as it is read.

    Attributes:
        dimensions: The length of each named dimension. The first tensor that has a dimension
            which was not passed to the constructor defines its length.
    """

    def __init__(self, tensors: Tensors, dimensions: Mapping[str, int]) -> None:
        self.dimensions = dict(dimensions)
        self._unread_tensors = dict(tensors)

    def read_component(self, schema: ComponentSchema[ComponentT], prefix: str) -> ComponentT:
        """Construct the component stored under `prefix`, or raise `FormatError`."""
        attributes = {
            spec.attribute: self._read_tensor(f"{prefix}.{spec.key}", spec) for spec in schema.specs
        }
        return schema.component_class(**attributes)

    def has_component(self, prefix: str) -> bool:
        """Return whether an unread tensor is stored under `prefix`."""
        return any(key.startswith(f"{prefix}.") for key in self._unread_tensors)

    def check_dimension(self, name: str, expected: int) -> None:
        """Raise `FormatError` if a tensor had the dimension `name` with another length."""
        if (length := self.dimensions.get(name, expected)) != expected:
            raise FormatError(f"dimension {name} has length {length}, expected {expected}")

    def check_all_read(self) -> None:
        """Raise `FormatError` if the file has a tensor that belongs to no component."""
        if self._unread_tensors:
            raise FormatError(f"unexpected tensor {min(self._unread_tensors)!r:.80}")

    def _read_tensor(self, key: str, spec: TensorSpec) -> Any:
        """Return the validated tensor `key`; a 0-dimensional one as a NumPy scalar."""
        if key not in self._unread_tensors:
            if spec.is_optional:
                return None
            raise FormatError(f"tensor {key!r} is missing")
        tensor = self._unread_tensors.pop(key)
        self._check_shape(key, tensor.shape, spec.shape)
        if not _is_finite(tensor):
            raise FormatError(f"tensor {key!r} contains NaN or infinity, expected finite values")
        if spec.constraint and not spec.constraint.predicate(tensor):
            value_range = f", values from {tensor.min()} to {tensor.max()}" if tensor.size else ""
            raise FormatError(
                f"tensor {key!r} has shape {tensor.shape}, dtype {tensor.dtype}{value_range}, "
                f"expected {spec.constraint.description}"
            )
        return tensor[()]

    def _check_shape(self, key: str, shape: tuple[int, ...], expected_shape: Shape) -> None:
        if len(shape) != len(expected_shape):
            raise FormatError(
                f"tensor {key!r} has shape {shape}, expected {len(expected_shape)} dimensions"
            )
        for axis, (length, dimension) in enumerate(zip(shape, expected_shape, strict=True)):
            is_named = isinstance(dimension, str)
            expected = self.dimensions.setdefault(str(dimension), length) if is_named else dimension
            if expected is not None and length != expected:
                label = f"{dimension} = " if is_named else ""
                raise FormatError(
                    f"tensor {key!r} has length {length} on axis {axis}, expected {label}{expected}"
                )


def _is_finite(tensor: NDArray[Any]) -> bool:
    if tensor.dtype == np.float16:  # Testing the exponent bits is many times faster than isfinite.
        exponents = tensor.view(np.uint16) & FLOAT16_EXPONENT_MASK
        return int(exponents.max(initial=0)) < FLOAT16_EXPONENT_MASK
    return bool(np.isfinite(tensor).all())
