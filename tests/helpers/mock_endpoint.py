"""A scriptable OpenAI-compatible server on loopback, which can produce errors on demand.

A response is a tuple of the HTTP status, the body (bytes, or a JSON value) and extra headers.
"""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

FAKE_API_KEY = "sk-made-up-0123456789"


def make_chat_response(text, finish_reason="stop", **message):
    choice = {
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish_reason,
    }
    return 200, {"model": "served-1", "choices": [choice]}, {}


def make_image_response(image):
    return 200, {"data": [{"b64_json": base64.b64encode(image).decode()}]}, {}


def make_error_response(status, message="no", code=None, retry_after="0.001"):
    return status, {"error": {"message": message, "code": code}}, {"Retry-After": retry_after}


class MockEndpointHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(raw) if "json" in self.headers.get("Content-Type", "") else {}
        prompt = body["messages"][-1]["content"] if "messages" in body else body.get("prompt")
        request = SimpleNamespace(
            path=self.path, headers=self.headers, raw=raw, body=body, prompt=prompt
        )
        self.server.requests.append(request)
        status, response_body, headers = self.server.script(request)
        is_binary = isinstance(response_body, bytes)
        content = response_body if is_binary else json.dumps(response_body).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content), **headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


class MockEndpointServer(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """Ignore the broken pipes that a killed client causes."""


@pytest.fixture
def endpoint(monkeypatch):
    """Start a mock endpoint, and point `OPENAI_BASE_URL` at it.

    The server has the attributes `url`, `requests` (all requests received so far) and `script`
    (a function from a request to its response, which a test can replace). A request has the
    attributes `path`, `headers`, `raw` (the body's bytes), `body` (its JSON) and `prompt`.
    """
    server = MockEndpointServer(("127.0.0.1", 0), MockEndpointHandler)
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.requests = []
    server.script = lambda request: make_chat_response(
        f"{request.body['model']} on {request.prompt}"
    )
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", FAKE_API_KEY)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
