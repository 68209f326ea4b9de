"""Tests of text extraction from plain-text, PDF and Word files."""

import gzip
import io
import unicodedata

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from hypothesis import given
from hypothesis import strategies as st

from modeltell import ModeltellError
from modeltell.corpus.documents import read_document
from modeltell.corpus.text_normalization import normalize_text
from tests.helpers.files import write_file
from tests.helpers.pdf_files import encode_pdf
from tests.helpers.synthetic_corpora import make_text


def test_read_document_joins_pdf_pages():
    assert read_document(encode_pdf("First page.", "Second.")) == "First page.\n\nSecond."


def test_read_document_reads_docx_paragraphs_and_tables_in_order():
    document = docx.Document()
    document.add_paragraph("Summary:\tgood").add_run(" work")
    document.add_table(1, 1).cell(0, 0).text = "Score 7"
    document.add_paragraph("Accept.")
    buffer = io.BytesIO()
    document.save(buffer)
    assert read_document(buffer.getvalue()) == "Summary:\tgood work\n\nScore 7\n\nAccept."


def test_read_document_omits_hidden_docx_text():
    document = docx.Document()
    for name, style_type in [("Note", WD_STYLE_TYPE.PARAGRAPH), ("Aside", WD_STYLE_TYPE.CHARACTER)]:
        document.styles.add_style(name, style_type).font.hidden = True
    derived_style = document.styles.add_style("Derived", WD_STYLE_TYPE.PARAGRAPH)
    derived_style.base_style = document.styles["Note"]
    paragraph = document.add_paragraph("Visible")
    paragraph.add_run(" directly hidden").font.hidden = True
    paragraph.add_run(" hidden by its style", "Aside")
    document.add_paragraph("Inherited", "Derived").add_run("Unhidden").font.hidden = False
    document.save(buffer := io.BytesIO())
    assert read_document(buffer.getvalue()) == "Visible\n\nUnhidden"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param("Café".encode("cp1252"), "save it as UTF-8", id="cp1252"),
        pytest.param("Cafe".encode("utf-16-be"), "save it as UTF-8", id="utf-16"),
        pytest.param(encode_pdf(""), "OCR", id="pdf-without-text"),
        pytest.param(encode_pdf("Secret", password="x"), "password", id="encrypted-pdf"),
        pytest.param(encode_pdf("Cut")[:60], "not a readable document", id="truncated-pdf"),
        pytest.param(rb"{\rtf1 Hello}", "save it as .docx or .txt", id="rtf"),
    ],
)
def test_read_document_rejects_unreadable_file(content, expected_message):
    with pytest.raises(ModeltellError, match=expected_message):
        read_document(content)


@given(
    text=st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    line_ending=st.sampled_from(["\n", "\r\n"]),
)
def test_read_document_round_trips_normalized_text(text, line_ending):
    text = normalize_text(text)
    content = unicodedata.normalize("NFD", text).replace("\n", line_ending).encode("utf-8-sig")
    assert normalize_text(read_document(content)) == normalize_text(text)


def test_identify_is_invariant_to_text_serialization(text_attributor, tmp_path):
    text = make_text("alpha", 900).replace(". ", " café.\n")
    variants = [
        text.replace("\n", "\r\n"),
        f"\ufeff{text}\n",
        unicodedata.normalize("NFD", text),
        text.replace(" ", "\xa0"),
    ]
    for index, variant in enumerate(variants):
        write_file(tmp_path, f"{index}.TXT", variant)
    write_file(tmp_path, "compressed.md.gz", gzip.compress(text.encode()))

    expected, *results = text_attributor.identify([text, *variants, tmp_path])

    assert [result.probabilities for result in results] == [expected.probabilities] * 9
