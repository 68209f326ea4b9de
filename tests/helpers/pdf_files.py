"""Minimal PDF files with extractable text."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def make_pdf_dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def encode_pdf(*page_texts, password=None):
    writer = PdfWriter()
    font = make_pdf_dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in page_texts:
        content = DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf ({text}) Tj ET".encode())
        page = writer.add_blank_page(200, 200)
        page[NameObject("/Resources")] = make_pdf_dictionary(Font=make_pdf_dictionary(F=font))
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()
