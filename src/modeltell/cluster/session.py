"""Connects to a Ray cluster or starts a local one, with Ray's other network traffic disabled."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from modeltell.errors import ModeltellError, require_extra
from modeltell.messages import Parameter

LOOPBACK_ADDRESS = "127.0.0.1"
# If Ray detects a TPU, it queries the cloud provider's metadata service about it.
NO_TPU_RESOURCES = {"TPU": 0}
CONNECT_TIMEOUT_SECONDS = 10
MAX_PORT = 65535


def require_ray() -> None:
    """Raise `ModeltellError` unless the `ray` extra is installed."""
    for module in ("ray", "pyarrow"):
        require_extra("ray", module, Parameter("address"))


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connect to Ray for the duration of the block. An open connection is reused and left open.

    Args:
        address: "local" to start a cluster on the loopback interface, "auto" to find a running
            cluster, or the head node's HOST:PORT.

    Raises:
        ModeltellError: The `ray` extra is missing, or `address` is invalid or unreachable.
    """
    require_ray()
    with patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"):
        import ray

        if ray.is_initialized():
            yield
        elif address == "local":
            local_options = {
                "include_dashboard": False,
                "resources": NO_TPU_RESOURCES,
                "_node_ip_address": LOOPBACK_ADDRESS,
            }
            with restrict_to_loopback(), _open_ray_session(address, **local_options):
                yield
        else:
            if address != "auto":
                _check_reachable(address)
            with _open_ray_session(address):
                yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Confine the Ray nodes that are started within the block to the loopback interface.

    This patches Ray's internals, because Ray has no public setting for two behaviors:

    - It replaces 127.0.0.1 with the address of the interface that routes to a public DNS server,
      unless it assumes an operating system on which it does not support clusters.
    - Even with the dashboard and usage statistics disabled, it starts their process, which probes
      three cloud metadata addresses.
    """
    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _check_reachable(address: str) -> None:
    """Fail fast if HOST:PORT is malformed or unreachable. Ray would retry for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > MAX_PORT:
        raise ModeltellError(
            (Parameter("address", address), " is invalid"),
            hint="pass the head node's HOST:PORT, 'auto' or 'local'",
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise ModeltellError(
            f"no Ray cluster at {address} ({error.strerror or error})",
            hint=("start one with 'ray start --head', or use ", Parameter("address", "local")),
        ) from error


@contextmanager
def _open_ray_session(address: str, **options: Any) -> Iterator[None]:
    import ray

    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            first_line = str(error).strip().partition("\n")[0]
            raise ModeltellError(f"cannot use the Ray cluster '{address}': {first_line}") from error
        yield
    finally:
        ray.shutdown()
