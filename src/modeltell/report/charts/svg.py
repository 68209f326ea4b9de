"""Rendering of Vega-Lite specifications as static SVG that can be inlined in a page."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from modeltell.report.redaction import redact_paths
from modeltell.utils.formatting import escape_control_characters

Spec = dict[str, Any]

SVG_NAMESPACE = "http://www.w3.org/2000/svg"
# These fonts have the same character widths as the font that the layout is computed with.
FONT_FAMILY = "Arial, Liberation Sans, Helvetica, sans-serif"
TEXT_COLOR = "#1c2430"
MUTED_COLOR = "#5b6573"
GRID_COLOR = "#e4e7ec"
MAX_LABEL_WIDTH_PIXELS = 280
GUIDE_STYLE = {
    "labelFontSize": 12,
    "labelColor": TEXT_COLOR,
    "labelLimit": MAX_LABEL_WIDTH_PIXELS,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
    "titleColor": MUTED_COLOR,
}
THEME = {
    "font": FONT_FAMILY,
    "background": "white",
    "padding": 4,
    "view": {"stroke": None},
    "axis": GUIDE_STYLE
    | {"gridColor": GRID_COLOR, "domain": False, "ticks": False, "labelPadding": 6},
    "axisQuantitative": {"labelColor": MUTED_COLOR, "tickCount": 5, "labelFlush": False},
    "axisX": {"titlePadding": 8, "labelSeparation": 6},
    "legend": GUIDE_STYLE | {"orient": "top", "offset": 18, "symbolOpacity": 1},
    "text": {"fontSize": 12, "color": TEXT_COLOR, "aria": False},
}
INVALID_XML_CHARACTER_PATTERN = re.compile("[\ufffe\uffff]")
REMOVED_ATTRIBUTES = ("class", "role", "aria-label", "aria-roledescription", "pointer-events")


def render_svg(spec: Spec) -> str:
    """Render `spec` without network access, redact its paths and add tooltips to its marks."""
    from vl_convert import vegalite_to_svg

    svg = vegalite_to_svg(_sanitize_spec(spec | {"config": THEME}), allowed_base_urls=[])
    root = ElementTree.fromstring(svg)
    # The charts of a page share one ID namespace.
    id_prefix = "c" + hashlib.sha256(svg.encode()).hexdigest()[:8]
    for element in list(root.iter()):
        element.tag = element.tag.removeprefix(f"{{{SVG_NAMESPACE}}}")
        if element.text:
            element.text = redact_paths(element.text)
        _add_id_prefix(element, id_prefix)
        if element.tag != "g" and "aria-label" in element.attrib:
            tooltip = ElementTree.SubElement(element, "title")
            tooltip.text = redact_paths(element.attrib["aria-label"])
        for name in REMOVED_ATTRIBUTES:
            element.attrib.pop(name, None)
    root.set("xmlns", SVG_NAMESPACE)
    return ElementTree.tostring(root, "unicode")


def sanitize_svg_text(text: str) -> str:
    """Escape control characters, and replace the other characters that XML forbids."""
    return INVALID_XML_CHARACTER_PATTERN.sub("\ufffd", escape_control_characters(text))


def _add_id_prefix(element: ElementTree.Element, prefix: str) -> None:
    """Prefix the element's ID and its references to other IDs."""
    attributes = element.attrib
    if "id" in attributes:
        attributes["id"] = prefix + attributes["id"]
    for name in ("fill", "clip-path"):
        if name in attributes:
            attributes[name] = attributes[name].replace("url(#", f"url(#{prefix}")


def _sanitize_spec(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _sanitize_spec(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_sanitize_spec(item) for item in value]
    return sanitize_svg_text(value) if isinstance(value, str) else value
