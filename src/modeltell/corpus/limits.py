"""Size limits on a single input.

The limits lie above the sizes that occur in practice. The readers check each one before the
decoding or allocation that it bounds.
"""

MAX_TEXT_CHARACTERS = 5_000_000
MAX_IMAGE_PIXELS = 210_000_000
MAX_SAMPLE_BYTES = 500_000_000  # The size of an image file or a document file.
MAX_TABLE_BYTES = 2_000_000_000  # The size after decompression.
MAX_TABLE_CELLS = 100_000_000
MAX_TABLE_ROWS = 10_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_WORKBOOK_TEXT_BYTES = 500_000_000  # A shared string counts once for each cell that has it.
MAX_DOCX_XML_BYTES = 100_000_000
MAX_DOCX_XML_NODES = 2_000_000
