"""Write docs/api.md from the docstrings. Usage: python -m scripts.api_reference"""

from pathlib import Path

from scripts.api_reference.markdown import render_reference

REFERENCE_PATH = Path(__file__).parents[2] / "docs" / "api.md"

if __name__ == "__main__":
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8", newline="\n")
