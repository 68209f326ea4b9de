"""The Jinja environment of HTML reports, and the layout that all pages share."""

import platform
import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from modeltell.messages import Message, format_with_flags
from modeltell.report.charts.types import ReportFigures
from modeltell.report.document import ATTRIBUTION_DISCLAIMER, ReportDocument
from modeltell.report.redaction import format_redacted_command, redact_paths
from modeltell.utils.formatting import format_probability

MAX_LEADING_NOTE_COUNT = 3
VERSIONED_PACKAGES = ("modeltell", "numpy", "scipy", "scikit-learn", "onnxruntime", "pillow")
# Control characters other than whitespace, bidirectional overrides and lone surrogates.
UNPRINTABLE_PATTERN = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


@cache
def load_stylesheet() -> str:
    """Return the CSS of reports and attribution cards."""
    return files("modeltell.report").joinpath("templates/report.css").read_text("utf-8")


def render_template(template_name: str, **context: Any) -> str:
    """Render a template, and replace unprintable characters with their escape sequences."""
    html = _get_template_environment().get_template(template_name).render(context)
    return UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], html)


def render_document(
    template_name: str,
    *,
    document: ReportDocument,
    figures: ReportFigures,
    arguments: Sequence[str],
    notes: Sequence[str],
    **context: Any,
) -> str:
    """Render a complete page.

    Args:
        template_name: A template that extends `page.html`.
        document: The findings, tables and paragraphs.
        figures: The content that only the HTML page shows.
        arguments: The command-line arguments to show, if any.
        notes: Caveats. The first few are shown directly below the findings, which they may
            qualify, and are removed from the document's paragraphs.
        **context: Additional template variables.
    """
    leading_notes = notes[:MAX_LEADING_NOTE_COUNT]
    return render_template(
        template_name,
        document=document,
        leading_notes=leading_notes,
        blocks=[block for block in document.blocks if block not in leading_notes],
        report_figures=figures,
        metadata=[*figures.metadata, ("Versions", _format_versions())],
        command=format_redacted_command(arguments) if arguments else "",
        report_date=date.today().isoformat(),
        disclaimer=ATTRIBUTION_DISCLAIMER,
        stylesheet=load_stylesheet(),
        **context,
    )


def _format_versions() -> str:
    versions = [f"{package} {version(package)}" for package in VERSIONED_PACKAGES]
    return ", ".join([*versions, f"Python {platform.python_version()}"])


def _redact_template_value(value: Any) -> Any:
    """Redact the paths in a string that a template outputs.

    The `e` and `safe` filters return `Markup`, which is not redacted. Templates use `e` for text
    that must be shown verbatim, such as a sample.
    """
    if type(value) is str or isinstance(value, Message):
        return redact_paths(format_with_flags(value))
    return value


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("modeltell.report"),
        autoescape=True,
        finalize=_redact_template_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_probability"] = format_probability
    return environment
