"""Parsing of Google-style docstrings."""

import re
from dataclasses import dataclass
from textwrap import dedent

SECTION_PATTERN = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Example):$\n", re.MULTILINE)
ENTRY_PATTERN = re.compile(r"^(\w+): (.*(?:\n .*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Docstring:
    """The text before the first section, and each section's dedented body by its title."""

    description: str
    sections: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Docstring":
        """Split a docstring whose common indentation has been removed."""
        description, *parts = SECTION_PATTERN.split(text)
        bodies = [dedent(body).strip() for body in parts[1::2]]
        return cls(description.strip(), dict(zip(parts[::2], bodies, strict=True)))

    def get_entries(self, title: str) -> dict[str, str]:
        """Return the descriptions in a section such as `Args` by name, each as one line."""
        entries = ENTRY_PATTERN.findall(self.sections.get(title, ""))
        return {name: " ".join(description.split()) for name, description in entries}

    def get_example_code(self) -> str:
        """Return the `Example` section without its prompts."""
        return re.sub(r"^(>>>|\.\.\.) ?", "", self.sections.get("Example", ""), flags=re.MULTILINE)
