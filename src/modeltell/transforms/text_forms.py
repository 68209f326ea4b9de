"""Transforms that give a text the forms in which samples arrive: retyped, pasted or typeset."""

import io
import re
import textwrap

from modeltell.corpus.documents import read_document
from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.transforms.texts import strip_markdown

FOOTER = (
    "\n\n--\nSent from my phone. This message is confidential; if it is not for you, delete it."
)
ZERO_WIDTH_SPACE = "\u200b"
CYRILLIC_HOMOGLYPHS = str.maketrans(
    "aceopxyABCEHKMOPTX",
    "\u0430\u0441\u0435\u043e\u0440\u0445\u0443"
    "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425",
)
LIGATURES = {"fi": "\ufb01", "fl": "\ufb02"}
BULLET_PATTERN = re.compile(r"^([ \t]*)[-*+](?=[ \t])", re.MULTILINE)
OPENING_QUOTE_PATTERN = re.compile(r"(?<![^\s(\[])['\"]")
OPENING_QUOTES = {"'": "\u2018", '"': "\u201c"}
CLOSING_QUOTES = str.maketrans("'\"", "\u2019\u201d")
SENTENCE_SPACE_PATTERN = re.compile(r"(?<=[.!?]) +")
SYLLABLE_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z]{2}[aeiou])(?=[b-df-hj-np-tv-z][a-z]{2})")
# The control characters that XML, and therefore a Word file, cannot hold.
XML_ILLEGAL_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
PDF_LINE_WIDTH = 90
PDF_LINES_PER_PAGE = 50
PDF_PAGE_SIZE = (612, 792)


def wrap_lines(text: str, width: float) -> str:
    """Break each line at spaces and hyphens, so that it has at most `width` characters."""
    wrapper = textwrap.TextWrapper(int(width), break_long_words=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def hyphenate_lines(text: str, width: float) -> str:
    """Wrap lines like `wrap_lines`, but also within words, with a hyphen at the end of the line."""
    # A soft hyphen and a space mark each possible break. The unused ones are then removed.
    wrapped = wrap_lines(SYLLABLE_BOUNDARY_PATTERN.sub("\xad ", text), width)
    return wrapped.replace("\xad\n", "-\n").replace("\xad ", "")


def curl_quotes(text: str) -> str:
    """Replace straight quotation marks and apostrophes with typographic ones."""
    text = OPENING_QUOTE_PATTERN.sub(lambda match: OPENING_QUOTES[match[0]], text)
    return text.translate(CLOSING_QUOTES)


def double_sentence_spaces(text: str) -> str:
    """Put two spaces after each sentence."""
    return SENTENCE_SPACE_PATTERN.sub("  ", text)


def insert_zero_width_spaces(text: str) -> str:
    """Put a zero-width space between all characters."""
    return ZERO_WIDTH_SPACE.join(text)


def substitute_homoglyphs(text: str) -> str:
    """Replace Latin letters with the Cyrillic letters that look the same."""
    return text.translate(CYRILLIC_HOMOGLYPHS)


def append_footer(text: str) -> str:
    """Append an email signature."""
    return text + FOOTER


def paste_as_plain_text(text: str) -> str:
    """Return what a clipboard holds of rendered Markdown: no syntax, and typographic bullets."""
    # The zero-width space keeps `strip_markdown` from removing the bullet.
    marked_text = BULLET_PATTERN.sub(rf"\1{ZERO_WIDTH_SPACE}•", text)
    return strip_markdown(marked_text).replace(f"{ZERO_WIDTH_SPACE}•", "•")


def round_trip_docx(text: str) -> str:
    """Save the text as a Word file, without Markdown and with a paragraph per line, and read it."""
    from docx import Document

    document = Document()
    for line in curl_quotes(strip_markdown(escape_surrogates(text))).split("\n"):
        document.add_paragraph(XML_ILLEGAL_PATTERN.sub(" ", line))
    buffer = io.BytesIO()
    document.save(buffer)
    return read_document(buffer.getvalue())


def round_trip_pdf(text: str) -> str:
    """Typeset the rendered text as a PDF, with hyphenation and ligatures, and read it."""
    text = hyphenate_lines(curl_quotes(paste_as_plain_text(text)), PDF_LINE_WIDTH)
    for letters, ligature in LIGATURES.items():
        text = text.replace(letters, ligature)
    lines = [line for line in escape_surrogates(text).split("\n") if line.strip()]
    return read_document(_encode_pdf(lines)) if lines else ""


def _encode_pdf(lines: list[str]) -> bytes:
    """Return a PDF whose text can be extracted. It has no font file, so it is not for display."""
    from pypdf import PdfWriter
    from pypdf.generic import ArrayObject, ContentStream, DictionaryObject, NameObject

    def make_dictionary(**entries: object) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = make_dictionary(
        Subtype=NameObject("/Type0"),
        BaseFont=NameObject("/Text"),
        Encoding=NameObject("/UniJIS-UTF16-H"),
        DescendantFonts=ArrayObject([make_dictionary(Subtype=NameObject("/CIDFontType2"))]),
    )
    writer = PdfWriter()
    for start in range(0, len(lines), PDF_LINES_PER_PAGE):
        operators = (
            f"<{line.encode('utf-16-be').hex()}> Tj T*"
            for line in lines[start : start + PDF_LINES_PER_PAGE]
        )
        content = ContentStream(None, None)
        content.set_data(f"BT /F 10 Tf 13 TL 72 720 Td {' '.join(operators)} ET".encode())
        page = writer.add_blank_page(*PDF_PAGE_SIZE)
        page[NameObject("/Resources")] = make_dictionary(Font=make_dictionary(F=font))
        page.replace_contents(content)
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()
