"""Rendering of a study's report as a self-contained HTML page."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from modeltell.report.document import ReportDocument
from modeltell.report.registry import build_document, build_report_figures
from modeltell.studies.base import Report
from modeltell.utils.files import atomic_write


def render_html(
    report: Report, document: ReportDocument | None = None, arguments: Sequence[str] = ()
) -> str:
    """Render `report` as a page that has no scripts and loads no external resources.

    Args:
        report: The study's result.
        document: The report's text and tables, if they have been built already.
        arguments: The command-line arguments that produced the report, to show on the page.
    """
    # Every study command imports this module, but only those that write HTML need Jinja.
    from modeltell.report.renderers.templating import render_document

    return render_document(
        "study.html",
        document=document or build_document(report),
        figures=build_report_figures(report),
        arguments=arguments,
        notes=report.notes,
    )


def write_html(
    report: Report,
    path: Path,
    document: ReportDocument | None = None,
    arguments: Sequence[str] = (),
) -> None:
    """Write the result of `render_html` to `path`."""
    html = render_html(report, document, arguments)
    with atomic_write(path) as file:
        file.write(html.encode())


def render_iframe(report: Report) -> str:
    """Embed the page in an iframe, which isolates its styles from those of a notebook."""
    return (
        f'<iframe sandbox title="modeltell report" srcdoc="{escape(render_html(report))}" '
        'style="width: 100%; height: 48rem; border: 0; resize: vertical"></iframe>'
    )
