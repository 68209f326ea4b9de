"""Creates the FastAPI application, its listening socket and its Uvicorn server."""

import os
import re
import secrets
import socket
from collections.abc import Iterable
from importlib.metadata import version
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from modeltell.corpus.text_normalization import escape_surrogates
from modeltell.errors import ModeltellError
from modeltell.messages import Parameter
from modeltell.web.error_messages import format_for_web
from modeltell.web.routes import (
    api,
    api_docs,
    build,
    drafts,
    identify,
    jobs,
    quiz,
    reports,
    results,
    saved,
    sources,
)
from modeltell.web.security import AccessPolicy, SecurityMiddleware
from modeltell.web.study_jobs import StudyNotReadyError
from modeltell.web.templating import accepts_html, render_page
from modeltell.web.workspace import Workspace

TOKEN_PATTERN = re.compile(r"[A-Za-z0-9._~-]{16,}")
RANDOM_TOKEN_BYTES = 24
SHUTDOWN_TIMEOUT_SECONDS = 3
HANDLED_EXCEPTION_TYPES = (
    HTTPException,
    RequestValidationError,
    ClientDisconnect,
    ModeltellError,
    OSError,
    StudyNotReadyError,
)


def create_app(workspace: Workspace, access_policy: AccessPolicy) -> FastAPI:
    """Create the application. If `workspace.is_quiz_only`, it has only the quiz routes."""
    app = FastAPI(
        title="modeltell",
        version=version("modeltell"),
        docs_url=None,  # FastAPI's documentation pages load scripts from other sites.
        redoc_url=None,
        openapi_url=None if workspace.is_quiz_only else "/openapi.json",
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.workspace = workspace
    if workspace.is_quiz_only:
        app.add_api_route("/", lambda: RedirectResponse("/quiz"))
    else:
        # A plain Starlette route that matches first, because FastAPI's dispatch is a large
        # fraction of the latency for a short text. The router's route provides the schema.
        app.add_route("/api/identify", api.identify_samples, ["POST"], include_in_schema=False)
        app.include_router(api.router)
        for module in (identify, results, reports, drafts, build, saved, sources, api_docs):
            app.include_router(module.router, include_in_schema=False)
    for module in (quiz, jobs):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for exception_type in HANDLED_EXCEPTION_TYPES:
        app.add_exception_handler(exception_type, _handle_error)
    app.add_middleware(SecurityMiddleware, access_policy)
    return app


def create_server(workspace: Workspace, access_policy: AccessPolicy) -> uvicorn.Server:
    """Create the server. Pass a socket from `open_listening_socket` to its `run` method."""
    config = uvicorn.Config(
        create_app(workspace, access_policy),
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # It would record the token in the sign-in URL.
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def open_listening_socket(host: str, port: int) -> socket.socket:
    """Bind a TCP socket to `host` and `port`. Port 0 selects a free port.

    Raises:
        ModeltellError: If the host does not resolve, or the address cannot be bound.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]  # The remainder repeats the address.
        raise ModeltellError(
            f"cannot listen on {host}, port {port}: {cause}",
            hint=("choose another ", Parameter("port"), " or ", Parameter("host")),
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_access_policy(
    bound_address: str, host_names: Iterable[str], max_request_bytes: int
) -> AccessPolicy:
    """Create a policy that requires a token if other computers may reach the server.

    That is the case for a non-loopback address, and for any additional host name. The token is
    `MODELTELL_TOKEN`, which is always required if set, and is otherwise random.

    Args:
        bound_address: The IP address on which the server listens.
        host_names: Additional host names to accept, such as that of a proxy.
        max_request_bytes: The maximum size of a request body.

    Raises:
        ModeltellError: If `MODELTELL_TOKEN` is too short or is not URL-safe.
    """
    allowed_host_names = {name.lower() for name in host_names}
    if not ip_address(bound_address).is_loopback:
        allowed_host_names.add(socket.gethostname().lower())
    token = os.environ.get("MODELTELL_TOKEN") or None
    if token and not TOKEN_PATTERN.fullmatch(token):
        raise ModeltellError(
            "MODELTELL_TOKEN must have 16 or more characters, each a letter, a digit or one of ._~-"
        )
    if token is None and allowed_host_names:
        token = secrets.token_urlsafe(RANDOM_TOKEN_BYTES)
    return AccessPolicy(
        token=token,
        allowed_host_names=frozenset(allowed_host_names),
        max_request_bytes=max_request_bytes,
    )


def format_server_url(listener: socket.socket, access_policy: AccessPolicy) -> str:
    """Return the URL to open in a browser, including the token if one is required."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = socket.gethostname()
    if ":" in host:  # An IPv6 address.
        host = f"[{host}]"
    query = f"?token={access_policy.token}" if access_policy.token else ""
    return f"http://{host}:{port}/{query}"


def _handle_error(request: Request, error: Exception) -> Response:
    """Convert an exception to an error page for a browser, or to JSON for other clients."""
    if isinstance(error, StudyNotReadyError):
        return error.response
    if isinstance(error, HTTPException):
        status_code, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status_code, message = 400, "this address or form is incomplete; go back and try again"
    elif isinstance(error, OSError):
        status_code, message = 500, f"the server could not read or save a file: {error.strerror}"
    else:
        status_code, message = 400, escape_surrogates(format_for_web(str(error)))
    if accepts_html(request):
        return render_page(request, "error", status_code, message=message)
    return JSONResponse({"error": message}, status_code)
