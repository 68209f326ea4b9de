"""Download of an image that an endpoint returned as a link. No credentials are sent."""

import ipaddress
import socket
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from modeltell.providers.base import CallError
from modeltell.providers.endpoint_errors import TransientError

MAX_IMAGE_BYTES = 64 << 20
# Some content delivery networks reject the default user agent of urllib.
REQUEST_HEADERS = {"User-Agent": "modeltell"}


class ValidatingRedirectHandler(HTTPRedirectHandler):
    """Applies `check_image_url` to the target of each redirect."""

    def __init__(self, endpoint_host: str) -> None:
        self.endpoint_host = endpoint_host

    def redirect_request(self, *arguments: Any, **options: Any) -> Request | None:
        request = super().redirect_request(*arguments, **options)
        if request:
            check_image_url(request.full_url, self.endpoint_host)
        return request


def download_image(url: str, endpoint_host: str, timeout: float) -> bytes:
    """Return the content at `url`.

    Raises:
        CallError: If `url` is not allowed, the download fails, or it exceeds `MAX_IMAGE_BYTES`.
    """
    check_image_url(url, endpoint_host)
    prefix = f"cannot download the image from {urlsplit(url).hostname}"
    opener = build_opener(ValidatingRedirectHandler(endpoint_host))
    try:
        with opener.open(Request(url, headers=REQUEST_HEADERS), timeout=timeout) as response:
            content: bytes = response.read(MAX_IMAGE_BYTES + 1)
            missing_byte_count = response.length
    except HTTPError as error:
        is_transient = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
        error_type = TransientError if is_transient else CallError
        raise error_type(f"{prefix}: HTTP {error.code}") from error
    except (OSError, HTTPException) as error:
        raise TransientError(f"{prefix}: {error}") from error
    if len(content) > MAX_IMAGE_BYTES:
        raise CallError(f"{prefix}: it exceeds {MAX_IMAGE_BYTES >> 20} MiB")
    if missing_byte_count:
        raise TransientError(f"{prefix}: the connection closed early")
    return content


def check_image_url(url: str, endpoint_host: str) -> None:
    """Keep a remote endpoint from directing requests to local files or to the private network.

    Raises:
        CallError: Unless `url` is on the endpoint's machine, or is HTTPS with no private address.
    """
    parts = urlsplit(url)
    if parts.scheme in ("http", "https") and parts.hostname:
        if parts.hostname == endpoint_host:
            return
        addresses = _resolve_addresses(parts.hostname)
        if addresses & _resolve_addresses(endpoint_host):
            return
        is_public = all(ipaddress.ip_address(address).is_global for address in addresses)
        if parts.scheme == "https" and is_public:
            return
    raise CallError(
        f"{endpoint_host} sent an image link that is neither public HTTPS nor on its own host",
        hint="call it through a command: program",
        fatal=True,
    )


def _resolve_addresses(hostname: str) -> set[str]:
    """Return the IP addresses of a host. Behind a proxy, there may be none."""
    try:
        return {str(entry[4][0]) for entry in socket.getaddrinfo(hostname, None)}
    except OSError:
        return set()
