"""Escaping of user text in CSV output, against formula injection."""

import re

from modeltell.utils.formatting import escape_control_characters

# In locales with a decimal comma, a spreadsheet also starts a new cell after each semicolon.
FORMULA_START_PATTERN = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')


def escape_for_spreadsheet(text: str) -> str:
    """Insert an apostrophe before anything that a spreadsheet would evaluate as a formula.

    Control characters are escaped too, because CSV output may be printed to a terminal.
    """
    return FORMULA_START_PATTERN.sub(r"\1'", escape_control_characters(text))
