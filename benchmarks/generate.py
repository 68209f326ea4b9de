"""Throughput of `generate` against a mock OpenAI endpoint on loopback with a fixed latency.

The result is compared with the upper bound, concurrency divided by latency.

Usage: python -m benchmarks.generate [--calls N]
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from modeltell import generate
from modeltell.providers.model_spec import parse_model_spec

MOCK_MODEL = "openai:slow"
LATENCY_SECONDS = 0.2
CONCURRENCY = 16
TARGET_EFFICIENCY = 0.9


def run_mock_endpoint(listener: socket.socket) -> None:
    """Answer every request with the same chat completion after LATENCY_SECONDS."""
    message = {"role": "assistant", "content": "A reply of ordinary length. " * 60}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
    header = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    response = header % len(body) + body

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while headers := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(re.findall(rb"(?i)content-length: (\d+)", headers)[0]))
                await asyncio.sleep(LATENCY_SECONDS)
                writer.write(response)

    async def serve_forever() -> None:
        server = await asyncio.start_server(handle_connection, sock=listener)
        await server.serve_forever()

    asyncio.run(serve_forever())


def get_base_url(listener: socket.socket) -> str:
    """Return the API base URL of the mock endpoint on `listener`."""
    return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


def format_prompts(count: int) -> str:
    """Return `count` distinct prompts, one per line."""
    return "\n".join(f"prompt {index}" for index in range(count))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.generate", description=__doc__)
    parser.add_argument("--calls", type=int, default=1600, help="number of requests")
    call_count = parser.parse_args().calls
    with socket.create_server(("127.0.0.1", 0)) as listener, TemporaryDirectory() as directory:
        server = multiprocessing.Process(target=run_mock_endpoint, args=(listener,), daemon=True)
        server.start()
        model = replace(parse_model_spec(MOCK_MODEL), base_url=get_base_url(listener))
        prompts_path = Path(directory, "prompts.txt")
        prompts_path.write_text(format_prompts(call_count))
        start_time = perf_counter()
        (summary,) = generate(
            prompts_path, [model], Path(directory, "out"), concurrency=CONCURRENCY
        )
        seconds = perf_counter() - start_time
        server.terminate()
    saved_count = summary.status_counts.get("ok", 0)
    throughput, max_throughput = saved_count / seconds, CONCURRENCY / LATENCY_SECONDS
    print(
        f"generate: {saved_count:,} of {call_count:,} responses saved in {seconds:.1f} s, "
        f"including startup; {throughput:.1f} per second, {throughput / max_throughput:.1%} of "
        f"the upper bound of {max_throughput:g} (target {TARGET_EFFICIENCY:.0%})"
    )


if __name__ == "__main__":
    main()
