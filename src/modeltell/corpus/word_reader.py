"""Extraction of the visible text from a Word file."""

import posixpath
from collections.abc import Iterator
from typing import IO, Any
from zipfile import ZipFile

from docx.oxml import parse_xml
from docx.oxml.ns import qn

from modeltell.corpus.limits import MAX_DOCX_XML_BYTES, MAX_DOCX_XML_NODES
from modeltell.errors import ModeltellError

# Tracked deletions, the old location of moved text, and the fallback copy of each text box.
REMOVED_CONTENT_XPATH = ".//w:del | .//w:moveFrom | .//*[local-name()='Fallback']"
PARAGRAPH_TAG, RUN_TAG, STYLE_TAG, VALUE_ATTRIBUTE = map(qn, ("w:p", "w:r", "w:style", "w:val"))
HIDDEN_PROPERTY_PATH = f"{qn('w:rPr')}/{qn('w:vanish')}"
RUN_STYLE_PATH = f"{qn('w:rPr')}/{qn('w:rStyle')}"
PARAGRAPH_STYLE_PATH = f"{qn('w:pPr')}/{qn('w:pStyle')}"
FALSE_VALUES = ("0", "false", "off")


def iter_word_paragraphs(stream: IO[bytes]) -> Iterator[str]:
    """Yield the paragraphs of the body, tables and text boxes, as Word displays them.

    Tracked changes are accepted, and hidden text is left out.

    Raises:
        ModeltellError: If the archive is not a Word file, or its XML exceeds a limit.
    """
    archive = ZipFile(stream)
    document_name = _find_related_part(archive, "", "officeDocument")
    if not document_name or not document_name.startswith("word/"):
        raise ModeltellError("not a Word document", hint="save it as .docx or .txt")
    hidden_style_ids = _read_hidden_style_ids(archive, document_name)
    document = _parse_part(archive, document_name)
    for element in document.xpath(REMOVED_CONTENT_XPATH):
        element.getparent().remove(element)
    for paragraph in filter(len, document.iter(PARAGRAPH_TAG)):
        has_hidden_style = _get_value(paragraph, PARAGRAPH_STYLE_PATH) in hidden_style_ids
        # The runs of a text box belong to a nested paragraph, which is yielded separately.
        yield "".join(
            run.text
            for run in paragraph.iter(RUN_TAG)
            if next(run.iterancestors(PARAGRAPH_TAG)) is paragraph
            and not _is_run_hidden(run, has_hidden_style, hidden_style_ids)
        )


def _parse_part(archive: ZipFile, name: str) -> Any:
    """Parse an XML member, after checking that its tree, which is far larger, fits in memory."""
    if archive.getinfo(name).file_size <= MAX_DOCX_XML_BYTES:
        xml_bytes = archive.read(name)
        if xml_bytes.count(b"<") + xml_bytes.count(b"=") <= MAX_DOCX_XML_NODES:
            return parse_xml(xml_bytes)
    raise ModeltellError(
        f"larger than the limit of {MAX_DOCX_XML_BYTES // 10**6} MB or {MAX_DOCX_XML_NODES:,} tags "
        "and attributes of XML",
        hint="split it, or save it as .txt",
    )


def _find_related_part(archive: ZipFile, part_name: str, relationship_type: str) -> str | None:
    """Return the member that a part refers to. An empty `part_name` stands for the package."""
    directory, filename = posixpath.split(part_name)
    relationships_name = posixpath.join(directory, "_rels", f"{filename}.rels")
    if relationships_name in archive.namelist():
        for relationship in _parse_part(archive, relationships_name):
            if relationship.get("Type", "").endswith(f"/{relationship_type}"):
                path = posixpath.join("/", directory, relationship.get("Target"))
                name = posixpath.normpath(path).lstrip("/")
                return name if name in archive.namelist() else None
    return None


def _read_hidden_style_ids(archive: ZipFile, document_name: str) -> set[str]:
    """Return the styles that hide text, directly or through the style that they are based on."""
    styles_name = _find_related_part(archive, document_name, "styles")
    if not styles_name:
        return set()
    derived_ids_by_base: dict[str | None, list[str]] = {}
    hidden_ids = []
    for style in _parse_part(archive, styles_name).iter(STYLE_TAG):
        style_id, is_hidden = style.get(qn("w:styleId")), _get_hidden_property(style)
        if is_hidden is None:
            derived_ids_by_base.setdefault(_get_value(style, qn("w:basedOn")), []).append(style_id)
        elif is_hidden and style_id:
            hidden_ids.append(style_id)
    for style_id in hidden_ids:  # The list grows during the loop.
        hidden_ids.extend(derived_ids_by_base.pop(style_id, ()))
    return set(hidden_ids)


def _is_run_hidden(run: Any, has_hidden_paragraph_style: bool, hidden_style_ids: set[str]) -> bool:
    """Apply the run's own property, or else its styles, of which each toggles the property."""
    if (is_hidden := _get_hidden_property(run)) is not None:
        return is_hidden
    return has_hidden_paragraph_style != (_get_value(run, RUN_STYLE_PATH) in hidden_style_ids)


def _get_hidden_property(run_or_style: Any) -> bool | None:
    element = run_or_style.find(HIDDEN_PROPERTY_PATH)
    return None if element is None else element.get(VALUE_ATTRIBUTE) not in FALSE_VALUES


def _get_value(parent: Any, path: str) -> str | None:
    element = parent.find(path)
    return None if element is None else str(element.get(VALUE_ATTRIBUTE))
