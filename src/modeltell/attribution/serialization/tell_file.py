"""Saving and loading a .tell file: its JSON settings and its components.

The first part of a tensor's key names its component:

    head      The head.
    new       The decision model for new prompts.
    prompts   The per-prompt classifiers, if there are any.
    known     The decision model for known prompts, if there are per-prompt classifiers.
    routing   The out-of-fold probabilities that the routing test permutes.
    paired    The fingerprints of references, if they have prompts.
    lone      The one-class test of format 1, which is not used.
    network   The backbone's `state_dict`, if the method fine-tunes it.

The `schemas` package defines the rest of each key. These prefixes and the keys of the settings are
part of the format: changing one makes existing files unreadable. Format 2 adds settings and tensors
to those of format 1, so one reader serves both.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from modeltell.attribution.data.references import MAX_SOURCE_COUNT
from modeltell.attribution.heads.base import Head
from modeltell.attribution.methods.custom import CUSTOM_METHOD_NAME, define_custom_method
from modeltell.attribution.methods.registry import METHODS, resolve_method
from modeltell.attribution.methods.spec import CURRENT_METHOD_VERSION, MethodSpec
from modeltell.attribution.per_prompt import PerPromptModel
from modeltell.attribution.serialization.container import read_container, write_container
from modeltell.attribution.serialization.decision_model import (
    export_decision_model,
    read_decision_model,
)
from modeltell.attribution.serialization.schemas.calibration import (
    PER_PROMPT_SCHEMA,
)
from modeltell.attribution.serialization.schemas.dimensions import (
    EMBEDDING,
    EMBEDDING_WITH_BIAS,
    NGRAM_ROWS,
    NGRAMS,
    SCORES,
    infer_dimensions,
)
from modeltell.attribution.serialization.schemas.groups import (
    PAIRED_REFERENCES_SCHEMA,
    REFERENCE_SCORES_SCHEMA,
    get_fingerprint_dimensions,
)
from modeltell.attribution.serialization.schemas.heads import get_head_schema
from modeltell.attribution.serialization.validation import FormatError, TensorReader, Tensors
from modeltell.attribution.state import AttributorState
from modeltell.corpus.sample import Sample, SampleKind
from modeltell.encoders.backbone import Backbone
from modeltell.encoders.base import Encoder, SupportsReferenceFit
from modeltell.encoders.custom.adapter import CustomEncoderAdapter
from modeltell.encoders.custom.protocol import EncoderArgument, get_model_name, is_custom_encoder
from modeltell.encoders.hub_files import HUB_NAME_PATTERN, is_in_hub_cache
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter

BACKBONE_PREFIX = "network."
ONE_CLASS_TEST_PREFIX = "lone."
# The values that format 1 implies for the settings that it lacks.
FORMAT_1_SETTINGS: dict[str, Any] = {"method_version": 1, "families": {}}
CORRUPT_FILE_ERRORS = (SafetensorError, LookupError, RecursionError, TypeError, ValueError)


def save_state(state: AttributorState, path: Path) -> None:
    """Write `state` to the .tell file at `path`.

    Backbone weights are included only if the method fine-tunes them.
    """
    tensors = get_head_schema(type(state.head)).export_tensors(state.head, "head")
    tensors |= export_decision_model(state.decision_model, "new")
    if per_prompt_model := state.per_prompt_model:
        tensors |= PER_PROMPT_SCHEMA.export_tensors(per_prompt_model.classifiers, "prompts")
        tensors |= export_decision_model(per_prompt_model.decision_model, "known")
    if state.reference_scores:
        tensors |= REFERENCE_SCORES_SCHEMA.export_tensors(state.reference_scores, "routing")
    if state.paired_references:
        tensors |= PAIRED_REFERENCES_SCHEMA.export_tensors(state.paired_references, "paired")
    settings: dict[str, Any] = {
        "kind": state.decision_model.kind,
        "method": state.method,
        "method_version": state.method_version,
        "encoder": state.encoder.identity,
        "references": state.references,
        "settings": state.settings,
        "protected": state.decision_model.protected_sources,
        "families": dict(state.decision_model.families),
        "notes": state.notes,
    }
    method = resolve_method(state.decision_model.kind, state.method, version=state.method_version)
    if isinstance(state.encoder, SupportsReferenceFit):
        settings["preprocessing"] = state.encoder.export_settings()
    if isinstance(state.encoder, CustomEncoderAdapter):
        settings["probe_vectors"] = state.encoder.probe_vectors.tolist()
    if backbone := _get_backbone(method, state.encoder):
        name = backbone.model_name
        if name and (Path(name).is_dir() or not HUB_NAME_PATTERN.fullmatch(name)):
            name = Path(name).resolve().name  # The parent directories may be private.
        settings["network"] = {"name": name, "extent": backbone.input_size}
        if method.fine_tunes_encoder:
            tensors |= {
                BACKBONE_PREFIX + key: value for key, value in backbone.export_state().items()
            }
    write_container(path, json.dumps(settings), tensors)


def load_state(path: Path, encoder_argument: EncoderArgument, device: str) -> AttributorState:
    """Read and validate the .tell file at `path`, which may come from an untrusted source.

    Args:
        path: The file to read.
        encoder_argument: The custom encoder, a directory or hub name for the pretrained weights, or
            None for the weights that the file names.
        device: Where the encoder runs: "auto", "cpu" or "cuda".

    Raises:
        ModeltellError: If the file is corrupt, or needs a method or an encoder that is unavailable.
    """
    with open_tell_file(path) as (settings, tensors):
        if settings["method"] != CUSTOM_METHOD_NAME:
            method, encoder = _load_encoder(path, settings, tensors, encoder_argument, device)
            return _build_state(settings, tensors, method, encoder)
    # An exception from the user's encoder must not be reported as a damaged file.
    method, encoder = _create_custom_encoder(path, settings["kind"], encoder_argument, device)
    with _translate_format_errors(path):
        assert isinstance(encoder, CustomEncoderAdapter)
        if not encoder.matches_probe_vectors(settings["probe_vectors"]):
            raise ModeltellError(
                f"{path}: fitted with another encoder, whose vectors differ from this one's",
                hint="pass the encoder that was passed to fit, with the same weights and settings",
            )
        return _build_state(settings, tensors, method, encoder)


@contextmanager
def open_tell_file(path: Path) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Yield a file's validated settings and its tensors, without constructing its encoder.

    Raises:
        ModeltellError: If the file is corrupt, or the block raises one of `CORRUPT_FILE_ERRORS`.
    """
    with _translate_format_errors(path):
        settings_json, tensors = read_container(path)
        settings = FORMAT_1_SETTINGS | json.loads(settings_json)
        _validate_settings(settings)
        yield settings, tensors


@contextmanager
def _translate_format_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ModeltellError:
        raise
    except CORRUPT_FILE_ERRORS as error:
        detail = f" ({error})" if isinstance(error, FormatError) else ""
        raise ModeltellError(
            f"{path}: damaged, or not a .tell file{detail}", hint="copy it again, or fit again"
        ) from error


def _get_backbone(method: MethodSpec, encoder: Encoder) -> Backbone | None:
    """Return the transformers or timm backbone in `encoder`, or None if it has none."""
    unwrapped = method.region.unwrap_encoder(encoder)
    return unwrapped if isinstance(unwrapped, Backbone) else None


def _build_state(
    settings: Any, tensors: Tensors, method: MethodSpec, encoder: Encoder
) -> AttributorState:
    """Validate a file's tensors, and construct its components."""
    class_count = len(settings["references"])
    reader = TensorReader(
        {
            key: tensor
            for key, tensor in tensors.items()
            if not key.startswith((BACKBONE_PREFIX, ONE_CLASS_TEST_PREFIX))
        },
        infer_dimensions(tensors, class_count),
    )
    per_prompt_model = reference_scores = paired_references = None
    head = reader.read_component(get_head_schema(method.head_class), "head")
    decision_model = read_decision_model(reader, settings, "new")
    if "prompts.keys" in tensors:
        per_prompt_model = PerPromptModel(
            classifiers=reader.read_component(PER_PROMPT_SCHEMA, "prompts"),
            decision_model=read_decision_model(reader, settings, "known"),
        )
    if reader.has_component("routing"):
        reference_scores = reader.read_component(REFERENCE_SCORES_SCHEMA, "routing")
    if reader.has_component("paired"):
        paired_references = reader.read_component(PAIRED_REFERENCES_SCHEMA, "paired")
    reader.check_all_read()
    _validate_head(reader, head, encoder)
    return AttributorState(
        method=settings["method"],
        method_version=settings["method_version"],
        references=settings["references"],
        settings=settings["settings"],
        notes=tuple(settings["notes"]),
        encoder=encoder,
        region_strategy=method.region,
        head=head,
        decision_model=decision_model,
        per_prompt_model=per_prompt_model,
        reference_scores=reference_scores,
        paired_references=paired_references,
    )


def _create_custom_encoder(
    path: Path, kind: SampleKind, encoder_argument: EncoderArgument, device: str
) -> tuple[MethodSpec, Encoder]:
    if not is_custom_encoder(encoder_argument):
        raise ModeltellError(
            f"{path}: fitted with an encoder object, which a .tell file does not store",
            hint="in Python, pass the same object to modeltell.load as encoder",
        )
    method = define_custom_method(kind, encoder_argument)
    return method, method.create_encoder(None, device)


def _load_encoder(
    path: Path, settings: Any, tensors: Tensors, encoder_argument: EncoderArgument, device: str
) -> tuple[MethodSpec, Encoder]:
    """Construct the file's method and encoder, and check the encoder's identity.

    A file never triggers a download: a non-default backbone that it names must already be cached.
    """
    if settings["method"].partition("+")[0] not in METHODS[settings["kind"]]:
        raise ModeltellError(f"{path}: fitted with an unknown method", hint="upgrade modeltell")
    if is_custom_encoder(encoder_argument):
        raise ModeltellError(
            f"{path}: fitted without an encoder object", hint=("omit ", Parameter("encoder"))
        )
    model_name = get_model_name(encoder_argument)
    backbone_settings = settings.get("network")
    training_overrides = None
    if backbone_settings:
        size_key = "tokens" if settings["kind"] == "text" else "side"
        training_overrides = {size_key: backbone_settings["extent"]}
    method = resolve_method(
        settings["kind"], settings["method"], None, training_overrides, settings["method_version"]
    )

    custom_backbone = None
    if backbone_settings and backbone_settings["name"] != method.default_backbone:
        custom_backbone = backbone_settings["name"]
        if not model_name and (
            Path(custom_backbone).exists() or not is_in_hub_cache(custom_backbone)
        ):
            raise ModeltellError(
                f"{path}: fitted on the backbone {custom_backbone}",
                hint=("pass its directory or hub name as ", Parameter("encoder")),
            )
    encoder = method.create_encoder(model_name or custom_backbone, device)
    if isinstance(encoder, SupportsReferenceFit):
        encoder.load_settings(settings["preprocessing"])
    if method.fine_tunes_encoder and (backbone := _get_backbone(method, encoder)):
        backbone.load_state(
            {
                key.removeprefix(BACKBONE_PREFIX): tensor
                for key, tensor in tensors.items()
                if key.startswith(BACKBONE_PREFIX)
            }
        )
    if encoder.identity != settings["encoder"]:
        raise ModeltellError(
            f"{path}: fitted with another encoder",
            hint=(
                "use the modeltell version that fitted it, and pass the same weights as ",
                Parameter("encoder", custom_backbone),
            ),
        )
    return method, encoder


def _validate_settings(settings: Any) -> None:
    """Check the types and ranges of the JSON settings. Raises one of `CORRUPT_FILE_ERRORS`."""
    if settings["kind"] not in METHODS or not isinstance(settings["method"], str):
        raise FormatError("setting 'kind' or 'method' is invalid")
    for key in ("references", "settings", "families"):
        if not isinstance(settings[key], dict):
            raise FormatError(f"setting {key!r} is {settings[key]!r:.80}, expected an object")
    if (method_version := settings["method_version"]) not in (1, CURRENT_METHOD_VERSION):
        raise FormatError(
            f"setting 'method_version' is {method_version!r:.80}, expected 1 or "
            f"{CURRENT_METHOD_VERSION}"
        )
    references = settings["references"]
    if not 0 < len(references) <= MAX_SOURCE_COUNT:
        raise FormatError(
            f"setting 'references' has {len(references)} sources, expected 1 to {MAX_SOURCE_COUNT}"
        )
    for source, count in references.items():
        if type(count) is not int:
            raise FormatError(
                f"setting 'references' has {count!r:.80} for {source!r:.80}, expected an integer"
            )
    if unknown_sources := set(settings["protected"]) - set(references):
        raise FormatError(
            f"setting 'protected' has {unknown_sources.pop()!r:.80}, which is not in 'references'"
        )
    # Joining rejects values that are not strings, and encoding rejects lone surrogates.
    texts = [*settings["settings"].values(), *settings["families"].values(), *settings["notes"]]
    if not "".join([*texts, *references]).encode():
        raise FormatError("settings 'references', 'settings' and 'notes' contain no text")


def _validate_head(reader: TensorReader, head: Head, encoder: Encoder) -> None:
    """Check that `head` accepts the vectors of `encoder` and that its outputs fit the file."""
    reader.check_dimension(NGRAM_ROWS, reader.dimensions.get(NGRAMS, 0) + 1)
    blank_batch = encoder.encode([Sample("", "", problem="blank")])
    shape = head.predict_outputs(blank_batch).scores.shape
    expected_shape = (1, reader.dimensions[SCORES])
    if shape != expected_shape:
        raise FormatError(f"'head' returns scores of shape {shape}, expected {expected_shape}")
    embedding_size = head.compute_embeddings(blank_batch).shape[1]
    reader.check_dimension(EMBEDDING, embedding_size)
    reader.check_dimension(EMBEDDING_WITH_BIAS, embedding_size + 1)
    for name, length in get_fingerprint_dimensions(encoder.kind, embedding_size).items():
        reader.check_dimension(name, length)
