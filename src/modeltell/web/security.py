"""Access control: checks the Host header, origin, token and size of every request."""

import secrets
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# The limit for JSON bodies and form fields, which are held in memory, unlike uploaded files.
MAX_IN_MEMORY_BYTES = 50_000_000
BYTES_PER_MEGABYTE = 10**6
HOST_CACHE_SIZE = 16
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
SECURITY_HEADERS = [
    (b"content-security-policy", CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class AccessPolicy:
    """Which requests the server accepts.

    Attributes:
        token: The secret that every request must present, or None if none is required.
        allowed_host_names: The lowercase host names to accept besides localhost.
        max_request_bytes: The maximum size of a request body.
    """

    token: str | None
    allowed_host_names: frozenset[str]
    max_request_bytes: int

    def is_host_allowed(self, host_header: str) -> bool:
        """Check a Host header. An IP address other than loopback is allowed only with a token."""
        try:
            host_name = urlsplit(f"//{host_header}").hostname or ""
            if host_name == "localhost" or host_name in self.allowed_host_names:
                return True
            return ip_address(host_name).is_loopback or self.token is not None
        except ValueError:
            return False

    def is_token_valid(self, token: str) -> bool:
        """Compare `token` in constant time. Any value is valid if no token is required."""
        return self.token is None or secrets.compare_digest(token.encode(), self.token.encode())


class SecurityMiddleware:
    """ASGI middleware that enforces an `AccessPolicy` and adds `SECURITY_HEADERS`."""

    def __init__(self, app: ASGIApp, access_policy: AccessPolicy) -> None:
        self.app = app
        self.access_policy = access_policy
        self._is_host_allowed = lru_cache(HOST_CACHE_SIZE)(access_policy.is_host_allowed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        max_bytes = self.access_policy.max_request_bytes
        if not is_multipart_request(request):
            max_bytes = min(max_bytes, MAX_IN_MEMORY_BYTES)
        received_bytes = 0

        async def receive_with_size_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:
                raise HTTPException(413, _format_size_limit_message(max_bytes))
            return message

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        handler = self._intercept_request(request, max_bytes) or self.app
        await handler(scope, receive_with_size_limit, send_with_security_headers)

    def _intercept_request(self, request: Request, max_bytes: int) -> Response | None:
        """Return a rejection or the sign-in redirect, or None to pass the request to the app."""
        host = request.headers.get("host", "").lower()
        if not self._is_host_allowed(host):
            return _make_error_response(
                403, "that host name is not allowed; start the server with --allow-host"
            )
        if _is_cross_origin_request(request, host):
            return _make_error_response(403, "requests from other sites are refused")
        if self.access_policy.token and (response := self._authenticate_request(request)):
            return response
        if int(request.headers.get("content-length", 0)) > max_bytes:
            return _make_error_response(413, _format_size_limit_message(max_bytes))
        return None

    def _authenticate_request(self, request: Request) -> Response | None:
        """Return None if the bearer token or the cookie is valid, and otherwise a response.

        A valid token in the query is exchanged for a cookie by a redirect, which also removes it
        from the address bar.
        """
        policy = self.access_policy
        # Browsers share cookies across ports, so the name includes the port.
        cookie_name = f"modeltell-{request.scope['server'][1]}"
        if request.method == "GET" and policy.is_token_valid(request.query_params.get("token", "")):
            redirect = RedirectResponse("/", 303)
            is_https = request.url.scheme == "https"
            redirect.set_cookie(cookie_name, policy.token or "", httponly=True, secure=is_https)
            return redirect
        bearer_token = request.headers.get("authorization", "").partition(" ")[2]
        if policy.is_token_valid(bearer_token):
            return None
        if policy.is_token_valid(request.cookies.get(cookie_name, "")):
            return None
        rejection = _make_error_response(
            401, "open the address that the server printed, or send 'Authorization: Bearer TOKEN'"
        )
        rejection.headers["www-authenticate"] = "Bearer"
        return rejection


def is_multipart_request(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _is_cross_origin_request(request: Request, host: str) -> bool:
    """Return whether another origin sent `request`, other than by a link to a page."""
    headers = request.headers
    origin = headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return True
    is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_navigation


def _make_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"error": message}, status_code)


def _format_size_limit_message(max_bytes: int) -> str:
    max_megabytes = max_bytes // BYTES_PER_MEGABYTE
    return f"the request exceeds the limit of {max_megabytes:,} MB; send less at a time"
