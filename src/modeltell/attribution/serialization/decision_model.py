"""The tensors of a `DecisionModel` in a .tell file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from modeltell.attribution.decision.authorship_test import AuthorshipTest
from modeltell.attribution.decision.family_test import FamilyTest, encode_families
from modeltell.attribution.decision.model import DecisionModel
from modeltell.attribution.serialization.schemas.calibration import CALIBRATOR_SCHEMA
from modeltell.attribution.serialization.schemas.decision import (
    AUTHORSHIP_RULE_SCHEMA,
    CLASS_GAUSSIANS_SCHEMA,
    FAMILY_TEST_SCHEMA,
    NULL_DISTRIBUTION_SCHEMA,
    THRESHOLDS_SCHEMA,
)
from modeltell.attribution.serialization.schemas.groups import GROUP_NULL_MODEL_SCHEMA
from modeltell.attribution.serialization.validation import FormatError, TensorReader


def export_decision_model(model: DecisionModel, prefix: str) -> dict[str, NDArray[Any]]:
    """Return the tensors of `model`, with keys that start with `prefix`."""
    tensors = (
        CALIBRATOR_SCHEMA.export_tensors(model.calibrator, f"{prefix}.calibration")
        | CLASS_GAUSSIANS_SCHEMA.export_tensors(model.class_gaussians, f"{prefix}.profiles")
        | THRESHOLDS_SCHEMA.export_tensors(model.thresholds, f"{prefix}.rule")
        | GROUP_NULL_MODEL_SCHEMA.export_tensors(model.group_null_model, f"{prefix}.sets")
    )
    if model.family_test:
        tensors |= FAMILY_TEST_SCHEMA.export_tensors(model.family_test, f"{prefix}.family")
    if test := model.authorship_test:
        prefix = f"{prefix}.authorship"
        tensors |= AUTHORSHIP_RULE_SCHEMA.export_tensors(test.rule, prefix)
        tensors |= NULL_DISTRIBUTION_SCHEMA.export_tensors(test.human_null, f"{prefix}.human")
        tensors |= NULL_DISTRIBUTION_SCHEMA.export_tensors(test.model_null, f"{prefix}.model")
    return tensors


def read_decision_model(reader: TensorReader, settings: Any, prefix: str) -> DecisionModel:
    """Construct the model that is stored under `prefix`, or raise `FormatError`."""
    return DecisionModel(
        kind=settings["kind"],
        sources=tuple(settings["references"]),
        protected_sources=tuple(settings["protected"]),
        calibrator=reader.read_component(CALIBRATOR_SCHEMA, f"{prefix}.calibration"),
        class_gaussians=reader.read_component(CLASS_GAUSSIANS_SCHEMA, f"{prefix}.profiles"),
        thresholds=reader.read_component(THRESHOLDS_SCHEMA, f"{prefix}.rule"),
        group_null_model=reader.read_component(GROUP_NULL_MODEL_SCHEMA, f"{prefix}.sets"),
        families=settings["families"],
        family_test=_read_family_test(reader, settings, f"{prefix}.family"),
        authorship_test=_read_authorship_test(reader, f"{prefix}.authorship"),
    )


def _read_family_test(reader: TensorReader, settings: Any, prefix: str) -> FamilyTest | None:
    if not reader.has_component(prefix):
        return None
    test = reader.read_component(FAMILY_TEST_SCHEMA, prefix)
    families = settings["families"]
    names, family_ids = encode_families([families.get(source) for source in settings["references"]])
    if (
        test.family_ids.dtype.kind != "i"
        or not np.array_equal(test.family_ids, family_ids)
        or set(names) != set(families.values())
        or test.merged_pairs.max(initial=0) >= len(names)
        or len(test.merged_pairs) > len(names)
    ):
        raise FormatError(f"the tensors {prefix!r} do not agree with the setting 'families'")
    return test


def _read_authorship_test(reader: TensorReader, prefix: str) -> AuthorshipTest | None:
    if not reader.has_component(prefix):
        return None
    return AuthorshipTest(
        rule=reader.read_component(AUTHORSHIP_RULE_SCHEMA, prefix),
        human_null=reader.read_component(NULL_DISTRIBUTION_SCHEMA, f"{prefix}.human"),
        model_null=reader.read_component(NULL_DISTRIBUTION_SCHEMA, f"{prefix}.model"),
    )
