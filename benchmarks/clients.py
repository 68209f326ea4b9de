"""Loopback servers and a raw-socket HTTP client for the web benchmarks.

The client shares CPU cores with the server, so it sends prebuilt requests from a single thread.
Running this module starts the no-op server: python -m benchmarks.clients
"""

import json
import os
import re
import selectors
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

REQUEST_HEADER_TEMPLATE = (
    b"%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
)
MULTIPART_BOUNDARY = b"edge-of-a-file"
PART_HEADER_TEMPLATE = (
    b'--%s\r\nContent-Disposition: form-data; name="files"; filename="%s"\r\n\r\n'
)
CONTENT_LENGTH_PATTERN = re.compile(rb"\r\ncontent-length: (\d+)")
RESPONSE_TIMEOUT_SECONDS = 300

SampleContents = Sequence[str] | Sequence[Path]  # texts, or files to upload


def build_request(
    method_and_path: str, body: bytes = b"", content_type: bytes = b"application/json"
) -> bytes:
    """Serialize an HTTP/1.1 request, such as `build_request("GET /")`."""
    return REQUEST_HEADER_TEMPLATE % (method_and_path.encode(), content_type, len(body)) + body


def build_upload_request(method_and_path: str, paths_by_filename: Mapping[str, Path]) -> bytes:
    """Serialize a multipart request with one `files` part per file."""
    parts = (
        PART_HEADER_TEMPLATE % (MULTIPART_BOUNDARY, filename.encode()) + path.read_bytes() + b"\r\n"
        for filename, path in paths_by_filename.items()
    )
    body = b"".join(parts) + b"--%s--\r\n" % MULTIPART_BOUNDARY
    content_type = b"multipart/form-data; boundary=" + MULTIPART_BOUNDARY
    return build_request(method_and_path, body, content_type)


def build_identify_request(contents: SampleContents) -> bytes:
    """Serialize a request to /api/identify: JSON for texts, multipart for files."""
    if isinstance(contents[0], str):
        return build_request("POST /api/identify", json.dumps({"texts": contents}).encode())
    paths = cast(Sequence[Path], contents)
    return build_upload_request(
        "POST /api/identify", {f"{index}{path.suffix}": path for index, path in enumerate(paths)}
    )


def split_contents(contents: SampleContents, batch_size: int) -> list[SampleContents]:
    """Split `contents` into one batch per request."""
    return [contents[start : start + batch_size] for start in range(0, len(contents), batch_size)]


def parse_response_body(buffer: bytearray) -> bytes | None:
    """Return the body, or None if it is incomplete. A status other than 2xx is an error."""
    body_start = buffer.find(b"\r\n\r\n") + 4
    if body_start <= 4:
        return None
    if not (content_length := CONTENT_LENGTH_PATTERN.search(buffer)):
        raise ConnectionError("the response has no Content-Length header")
    if len(buffer) - body_start != int(content_length[1]):
        return None
    body = bytes(buffer[body_start:])
    if not buffer.startswith(b"HTTP/1.1 2"):
        raise ConnectionError(f"HTTP status {buffer[9:12].decode()}: {body[:200]!r}")
    return body


def send_requests(port: int, requests: Sequence[bytes], client_count: int = 1) -> list[bytes]:
    """Send `requests` over `client_count` keep-alive connections, and return the response bodies.

    Each connection has one request in flight at a time.
    """
    bodies, pending = [b""] * len(requests), enumerate(requests)
    in_flight: dict[socket.socket, tuple[int, bytearray]] = {}  # request index and receive buffer

    def send_next_or_close(connection: socket.socket) -> None:
        if indexed_request := next(pending, None):
            index, request = indexed_request
            in_flight[connection] = index, bytearray()
            connection.sendall(request)
        else:
            in_flight.pop(connection, None)
            selector.unregister(connection)
            connection.close()

    with selectors.DefaultSelector() as selector:
        for _ in range(min(client_count, len(requests))):
            connection = socket.create_connection(("127.0.0.1", port))
            selector.register(connection, selectors.EVENT_READ, data=connection)
            send_next_or_close(connection)
        while in_flight:
            if not (events := selector.select(RESPONSE_TIMEOUT_SECONDS)):
                raise TimeoutError(f"no response within {RESPONSE_TIMEOUT_SECONDS} seconds")
            for key, _ in events:
                connection = key.data
                index, buffer = in_flight[connection]
                if not (chunk := connection.recv(65536)):
                    raise ConnectionError("the server closed the connection")
                buffer += chunk
                if (body := parse_response_body(buffer)) is not None:
                    bodies[index] = body
                    send_next_or_close(connection)
    return bodies


@contextmanager
def start_server(*python_arguments: object) -> Iterator[int]:
    """Run `python` with `python_arguments`, and yield the port once the server responds.

    The server must print its URL as its first line of output.
    """
    command = [sys.executable, *map(str, python_arguments)]
    environment = os.environ | {"MODELTELL_TOKEN": ""}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout and process.stderr
        try:
            if not (port := urlsplit(process.stdout.readline()).port):
                raise ConnectionError(process.stderr.read())
            send_requests(port, [build_request("GET /static/app.css")])
            yield port
        finally:
            process.terminate()


def start_attributor_server(attributor_path: Path, *options: object) -> AbstractContextManager[int]:
    """Run `modeltell serve` on a free port."""
    arguments = attributor_path, "--port=0", "--keep", attributor_path.parent, *options
    return start_server("-m", "modeltell", "serve", *arguments)


def start_noop_server() -> AbstractContextManager[int]:
    """Run `run_noop_server` in a subprocess."""
    return start_server("-m", "benchmarks.clients")


def run_noop_server() -> None:
    """Serve the real application and middleware, with an identify route that only reads the body.

    Its throughput is the upper bound that HTTP handling imposes.
    """
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import Response
    from starlette.routing import Route

    from modeltell.web.server import (
        create_access_policy,
        create_server,
        format_server_url,
        open_listening_socket,
    )
    from modeltell.web.workspace import Workspace

    async def discard_body(request: Request) -> Response:
        await request.body()
        return Response(b"[]", media_type="application/json")

    listener, access = (
        open_listening_socket("127.0.0.1", 0),
        create_access_policy("127.0.0.1", (), 10**9),
    )
    server = create_server(Workspace(Path()), access)
    app = cast(Starlette, server.config.app)
    app.routes.insert(0, Route("/api/identify", discard_body, methods=["POST"]))
    print(format_server_url(listener, access), flush=True)
    server.run([listener])


if __name__ == "__main__":
    run_noop_server()
