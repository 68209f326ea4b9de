"""The size check for ods files, in which rows, cells and spaces have repeat counts."""

import re
from typing import IO

from modeltell.corpus.tables.workbook_size.counter import WorkbookSizeCounter, iter_xml_chunks

CONTENT_MEMBER_NAME = "content.xml"
# The groups are the tag name and its attributes.
TAG_PATTERN = re.compile(
    rb"<(?:table:(?:covered-)?|text:)(table|table-row|table-cell|s)(?=[\s/>])([^<>]*)"
)
REPEAT_COUNT_PATTERN = re.compile(rb"""(?:-repeated|text:c)\s*=\s*["'](\d+)""")
TEXT_PATTERN = re.compile(rb">([^<]+)")


def check_ods_size(content_xml: IO[bytes]) -> None:
    """Raise `ModeltellError` if the workbook exceeds a limit of `WorkbookSizeCounter`."""
    counter = WorkbookSizeCounter()
    last_row_number = last_column_number = 0
    row_repeat_count = copy_count = 1  # `copy_count` applies to the current cell's text.
    for chunk in iter_xml_chunks(content_xml):
        continuation, *parts = TAG_PATTERN.split(chunk)
        counter.add_text(copy_count * len(continuation))
        for tag, attributes, content in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            match = REPEAT_COUNT_PATTERN.search(attributes)
            repeat_count = int(match[1]) if match else 1
            if tag == b"s":
                counter.add_text(copy_count * repeat_count)
            elif tag == b"table-cell":
                last_column_number += repeat_count
                has_value = b"value" in attributes
                copy_count = row_repeat_count * repeat_count if has_value else 1
                if has_value:
                    counter.add_cell(last_row_number, last_column_number)
                if b"string-value" in attributes:
                    counter.add_text(copy_count * len(attributes))
            elif tag == b"table-row":
                last_row_number += repeat_count
                row_repeat_count, last_column_number, copy_count = repeat_count, 0, 1
            else:
                counter.start_sheet()
                last_row_number = 0
            counter.add_text(copy_count * sum(map(len, TEXT_PATTERN.findall(content))))
