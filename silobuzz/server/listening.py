"""The listening socket, and the URLs at which it is reached."""

import os
import socket

from silobuzz.common.errors import OperatorError

_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def open_listening_socket(address: tuple[str, int]) -> socket.socket:
    host, port = address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server(address, family=family)
    except OSError as error:
        code = error.errno or 0
        cause = os.strerror(code) if code > 0 else "unknown host"
        raise OperatorError(
            f"Cannot listen on {host}:{port} ({cause}). Change SILOBUZZ_LISTEN."
        ) from None


def format_origin(host: str, listening: socket.socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"


def format_local_origin(host: str, listening: socket.socket) -> str:
    """Return the origin that a client on this machine uses, since `host` may be a wildcard."""
    return format_origin(_LOOPBACK_BY_WILDCARD.get(host, host), listening)
