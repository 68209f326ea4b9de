"""Parsers for the standard XMP, IPTC and EXIF fields that describe an image's origin."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from PIL import Image, ImageFile, IptcImagePlugin
from PIL.ExifTags import Base

from modeltell.provenance.declaration import (
    CONTENT_CREDENTIALS_LABEL,
    Declaration,
    parse_digital_source_type,
    sanitize_name,
)
from modeltell.provenance.model_names import find_family_indices

RDF_NAMESPACE = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
GROK_SIGNATURE_PATTERN = re.compile(r"Signature: [\w+/]{64}")
AI_CREDIT_PATTERN = re.compile(
    r"(?:made|generated|imagined|created) (?:with|by) (?:\w+ )?AI\b", re.IGNORECASE
)
# ComfyUI stores its node graph in the EXIF tags for the camera's make and model.
COMFYUI_EXIF_PREFIXES = ("prompt:", "workflow:")
IPTC_PROGRAM_TAG = (2, 65)
IPTC_CREDIT_TAG = (2, 110)


def parse_xmp_declarations(packet: bytes) -> Iterator[Declaration]:
    """Yield the declarations of an XMP packet, including a reference to a remote C2PA manifest."""
    properties = _parse_xmp_properties(packet)
    if properties.get("provenance", "").startswith(("http://", "https://")):
        yield Declaration(where=CONTENT_CREDENTIALS_LABEL, validation="remote")
    claim = parse_digital_source_type(
        properties.get("DigitalSourceType") or properties.get("DigitalSourceFileType")
    )
    generator = sanitize_name(properties.get("AISystemUsed"))
    tool = sanitize_name(properties.get("CreatorTool"))
    if claim != "neither":
        yield Declaration(where="XMP", says=claim, generator=generator, tool=tool)
    elif generator:
        yield Declaration(where="XMP", says="ai", generator=generator, tool=tool)
    else:
        yield from _parse_program_and_credit("XMP", tool, sanitize_name(properties.get("Credit")))


def parse_iptc_declarations(image: Image.Image) -> Iterator[Declaration]:
    """Yield the declaration in the IPTC fields Originating Program and Credit, if any."""
    if not isinstance(image, ImageFile.ImageFile):
        return
    fields = IptcImagePlugin.getiptcinfo(image) or {}
    program = _decode_iptc_value(fields.get(IPTC_PROGRAM_TAG))
    credit = _decode_iptc_value(fields.get(IPTC_CREDIT_TAG))
    yield from _parse_program_and_credit("IPTC", program, credit)


def parse_exif_declarations(tags: Mapping[int, Any]) -> Iterator[Declaration]:
    """Yield the declaration of a generator, a camera or a program in EXIF tags, if any."""
    make, model, software, artist, description = (
        sanitize_name(tags.get(tag)) or ""
        for tag in (Base.Make, Base.Model, Base.Software, Base.Artist, Base.ImageDescription)
    )
    # A camera's name can resemble a model's, but only a camera records an exposure time.
    generator = None if Base.ExposureTime in tags else _find_generator_name(software, make)
    if GROK_SIGNATURE_PATTERN.match(description) and re.fullmatch(UUID_PATTERN, artist):
        yield Declaration(where="EXIF", says="ai", generator="Grok")
    elif generator:
        yield Declaration(where="EXIF", says="ai", generator=generator)
    elif make and model and not model.startswith(COMFYUI_EXIF_PREFIXES):
        yield Declaration(where="EXIF", says="camera", tool=_format_camera_name(make, model))
    elif software:
        yield Declaration(where="EXIF", tool=software)


def _find_generator_name(*names: str) -> str | None:
    """Return the first name that belongs to a known model family."""
    return next((name for name in names if find_family_indices(name)), None)


def _format_camera_name(make: str, model: str) -> str | None:
    """Join the make and the model, unless the model already starts with the brand."""
    brand = make.lower().split()[0]
    return model if model.lower().startswith(brand) else sanitize_name(f"{make} {model}")


def _decode_iptc_value(value: object) -> str | None:
    return sanitize_name(value.decode("utf-8", "replace")) if isinstance(value, bytes) else None


def _parse_program_and_credit(
    block_name: str, program: str | None, credit: str | None
) -> Iterator[Declaration]:
    """Declare AI for a known model or a credit such as "Made with AI", or else just the program."""
    if program and find_family_indices(program):
        yield Declaration(where=block_name, says="ai", generator=program)
    elif credit and AI_CREDIT_PATTERN.match(credit):
        yield Declaration(where=block_name, says="ai", tool=credit)
    elif program:
        yield Declaration(where=block_name, tool=program)


def _parse_xmp_properties(packet: bytes) -> dict[str, str]:
    """Return the top-level properties by local name, which excludes those of ingredients."""
    from xml.etree import ElementTree

    xml_text = packet.decode("utf-8", "replace").replace("\0", "")
    # Valid XMP has no document type, and entity expansion could multiply its size a hundredfold.
    if "<!DOCTYPE" in xml_text:
        return {}
    descriptions = next(ElementTree.fromstring(xml_text).iter(f"{RDF_NAMESPACE}RDF"), ())
    properties: dict[str, str] = {}
    for description in descriptions:
        properties |= description.attrib
        for element in description:
            resource_uri = element.get(f"{RDF_NAMESPACE}resource")
            properties[element.tag] = resource_uri or "".join(element.itertext()).strip()
    return {name.rpartition("}")[2]: value for name, value in properties.items()}
