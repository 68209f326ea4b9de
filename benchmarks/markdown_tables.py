"""Markdown table output, printed row by row as results arrive."""


def format_row(*cells: object) -> str:
    """Format one table row."""
    return "| " + " | ".join(map(str, cells)) + " |"


def format_header(*column_names: str) -> str:
    """Format a blank line, the header row and the delimiter row."""
    return f"\n{format_row(*column_names)}\n{'|---' * len(column_names)}|"


def print_row(*cells: object) -> None:
    """Print one table row, unbuffered."""
    print(format_row(*cells), flush=True)


def print_header(*column_names: str) -> None:
    """Start a new table."""
    print(format_header(*column_names), flush=True)
