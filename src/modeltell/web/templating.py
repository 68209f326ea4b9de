"""The Jinja environment of the web app, and the rendering of its pages."""

from importlib.metadata import version
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from modeltell.corpus.text_normalization import normalize_text
from modeltell.report.charts.thumbnails import make_thumbnail_url
from modeltell.report.document import ATTRIBUTION_DISCLAIMER
from modeltell.report.renderers.templating import load_stylesheet
from modeltell.utils.formatting import format_count, format_truncated_list
from modeltell.web.error_messages import format_fit_note
from modeltell.web.jobs import BackgroundJob

# A job that ends within this time gets no progress page.
JOB_WAIT_TIMEOUT_SECONDS = 0.7
PROGRESS_REFRESH_SECONDS = 1

TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("modeltell.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATE_ENVIRONMENT.globals |= {
    "version": version("modeltell"),
    "disclaimer": ATTRIBUTION_DISCLAIMER,
    "progress_refresh_seconds": PROGRESS_REFRESH_SECONDS,
    "load_stylesheet": load_stylesheet,
    "make_thumbnail_url": make_thumbnail_url,
}
TEMPLATE_ENVIRONMENT.filters |= {
    "normalize_text": normalize_text,  # Pages show a text as the attributor receives it.
    "format_fit_note": format_fit_note,
    "format_integer": "{:,}".format,
    "format_percent": "{:.0%}".format,
    "format_count": format_count,
    "format_list": format_truncated_list,
    "format_time": "{:%Y-%m-%d %H:%M}".format,
}


def accepts_html(request: Request) -> bool:
    """Return whether `request` is a browser's navigation, and not a call by a program."""
    return "text/html" in request.headers.get("accept", "")


def render_page(
    request: Request, template_name: str, status_code: int = 200, /, **context: Any
) -> Response:
    """Render `templates/{template_name}.html`.

    Besides `context`, a template receives `workspace`, `active_attributor` and
    `request_path`.
    """
    workspace = request.app.state.workspace
    base_context = {
        "workspace": workspace,
        "active_attributor": workspace.active_attributor,
        "request_path": request.url.path,
    }
    html = TEMPLATE_ENVIRONMENT.get_template(f"{template_name}.html").render(base_context | context)
    # File names and texts can contain lone surrogates, which UTF-8 cannot encode.
    return HTMLResponse(html.encode(errors="backslashreplace"), status_code)


def render_progress_page(
    request: Request, job: BackgroundJob[Any], title: str, stop_url: str = ""
) -> Response | None:
    """Wait briefly for `job`. Return a progress page, or None if the job has ended.

    The page polls the job, and reloads when it ends. If `stop_url` is given, the page has a button
    that posts to it.
    """
    job.thread.join(JOB_WAIT_TIMEOUT_SECONDS)
    if not job.is_running:
        return None
    request.app.state.workspace.polled_jobs[job.id] = job
    response = render_page(request, "progress", title=title, job=job, stop_url=stop_url)
    if not accepts_html(request):  # In a browser, each reload would reset the keyboard focus.
        response.headers["refresh"] = str(PROGRESS_REFRESH_SECONDS)
    return response
