"""Parsers for the generation parameters that tools embed in PNG text chunks and EXIF tags.

Only the names of the tool and the model are extracted. Prompts are never reported.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from PIL.ExifTags import Base

from modeltell.provenance.comfyui_graph import (
    classify_graph,
    find_diffusion_models,
    parse_graph_nodes,
)
from modeltell.provenance.declaration import (
    AI_CLAIMS,
    Declaration,
    OriginClaim,
    is_input_regenerated,
    sanitize_name,
)
from modeltell.provenance.metadata_tags import UUID_PATTERN

INVOKEAI_CHUNK_KEYWORDS = ("invokeai_metadata", "sd-metadata", "invokeai_graph")
WEBUI_CHUNK_KEYWORDS = ("parameters", "Comment")
# With these fields, the denoising strength applies to an image that the same run generated.
WEBUI_HIRES_FIELD_PREFIXES = ("Hires ", "First pass size")
NOVELAI_INPAINTING_REQUEST_TYPE = "NativeInfillingRequest"


def parse_png_parameters(text_chunks: Mapping[str, str]) -> Iterator[Declaration]:
    """Yield a declaration for each tool whose parameters are in the text chunks, by keyword."""
    if text_chunks.get("Software") == "NovelAI":
        request_type = _parse_json_object(text_chunks.get("Comment", "")).get("request_type")
        claim = _classify_diffusion_run(is_masked=request_type == NOVELAI_INPAINTING_REQUEST_TYPE)
        yield _make_declaration("NovelAI", text_chunks.get("Source"), claim=claim)
    for keyword in INVOKEAI_CHUNK_KEYWORDS:
        if keyword in text_chunks:
            yield _parse_invokeai_metadata(text_chunks[keyword])
            break
    for keyword in WEBUI_CHUNK_KEYWORDS:
        yield from _parse_webui_parameters(text_chunks.get(keyword, ""))
    yield from _parse_comfyui_graph(text_chunks.get("prompt", ""))
    yield from _parse_midjourney_description(text_chunks.get("Description", ""))


def parse_exif_parameters(tags: Mapping[int, Any]) -> Iterator[Declaration]:
    """Yield a declaration for each tool whose parameters are in the EXIF tags."""
    comment = tags.get(Base.UserComment, "")
    if isinstance(comment, bytes):
        # The keys of interest are ASCII, so removing the null bytes also decodes them from UTF-16.
        comment = comment.replace(b"\0", b"").decode("utf-8", "replace")
    # A user comment starts with the name of its character code.
    yield from _parse_webui_parameters(str(comment).removeprefix("UNICODE").removeprefix("ASCII"))
    yield from _parse_comfyui_graph(str(tags.get(Base.Model, "")).removeprefix("prompt:"))
    yield from _parse_midjourney_description(str(tags.get(Base.ImageDescription, "")))


def _parse_webui_parameters(text: str) -> Iterator[Declaration]:
    """Parse Fooocus's JSON, or AUTOMATIC1111's settings line, which Fooocus can also write."""
    settings = _parse_json_object(text)
    if "base_model" in settings and "fooocus" in text.lower():
        yield _make_declaration("Fooocus", settings["base_model"])
        return
    settings_lines = re.findall(r"^Steps: \d+, .*", text, re.MULTILINE)
    if not settings_lines:
        return
    fields = {}
    for field in settings_lines[-1].split(", "):
        key, _, value = field.partition(": ")
        fields[key] = value
    if "Sampler" in fields:
        tool = "Fooocus" if fields.get("Version", "").startswith("Fooocus") else "AUTOMATIC1111"
        yield _make_declaration(tool, fields.get("Model"), claim=_classify_webui_run(fields))


def _classify_webui_run(fields: Mapping[str, str]) -> OriginClaim:
    strength = fields.get("Denoising strength", "")
    has_hires_pass = any(key.startswith(WEBUI_HIRES_FIELD_PREFIXES) for key in fields)
    has_input_image = re.fullmatch(r"\d+(\.\d+)?", strength) and not has_hires_pass
    return _classify_diffusion_run(
        is_masked="Mask blur" in fields,
        denoising_strength=float(strength) if has_input_image else 1,
    )


def _parse_comfyui_graph(text: str) -> Iterator[Declaration]:
    nodes = parse_graph_nodes(_parse_json_object(text))
    if not nodes:
        return
    claim = classify_graph(nodes)
    model_names = find_diffusion_models(nodes) if claim in AI_CLAIMS else []
    yield _make_declaration("ComfyUI", *model_names, claim=claim)


def _parse_invokeai_metadata(text: str) -> Declaration:
    settings = _parse_json_object(text)
    model = settings.get("model_weights") or settings.get("model")
    if isinstance(model, dict):
        model = model.get("model_name") or model.get("name")
    mode = str(settings.get("generation_mode"))
    claim = _classify_diffusion_run(
        is_masked=mode.endswith(("inpaint", "outpaint")),
        denoising_strength=settings.get("strength") if mode.endswith("img2img") else 1,
    )
    return _make_declaration("InvokeAI", model, claim=claim)


def _parse_midjourney_description(description: str) -> Iterator[Declaration]:
    if re.search(f"Job ID: {UUID_PATTERN}", description):
        version_match = re.search(r"--v (\d[\d.]{0,4})", description)
        model = f"Midjourney {version_match[1]}" if version_match else "Midjourney"
        yield _make_declaration("Midjourney", model)


def _classify_diffusion_run(is_masked: bool, denoising_strength: object = 1) -> OriginClaim:
    """Return "ai-edited" if a mask or a low strength preserved an input image, and else "ai"."""
    return "ai" if is_input_regenerated(denoising_strength) and not is_masked else "ai-edited"


def _make_declaration(tool: str, *models: object, claim: OriginClaim = "ai") -> Declaration:
    """Declare `claim` for `tool`, with those of `models` that are strings."""
    # The directories in a model's path are dropped, because they can contain a user name.
    model_names = [re.split(r"[\\/]", model)[-1] for model in models if isinstance(model, str)]
    generator = sanitize_name(" + ".join(model_names))
    return Declaration(where=f"{tool} parameters", says=claim, generator=generator, tool=tool)


def _parse_json_object(text: str) -> dict[str, Any]:
    """Decode a JSON object. Any other text gives an empty dict."""
    try:
        return dict(json.loads(text)) if text.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
