"""The OAuth redirect: received on a loopback port, or pasted as a URL by the silo's owner."""

import contextlib
import logging
import os
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

import hypercorn
import hypercorn.trio
import trio
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from silobuzz.common.errors import OperatorError

ReadPasted = Callable[[], Awaitable[str]]

_TIMEOUT_MINUTES = 10
_PASTES_MAX = 20  # Input that has ended may read as blank lines for ever.


def open_listener(port: int) -> socket.socket:
    """Listen on `port`, or on a free port if it is in use: 8765 is also a node's LAN port."""
    # On macOS binding would succeed beside a node that listens on every interface, and take its
    # traffic, so try to connect first.
    with socket.socket() as probe:
        probe.settimeout(1)
        is_in_use = port != 0 and probe.connect_ex(("127.0.0.1", port)) == 0
    if not is_in_use:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    return socket.create_server(("127.0.0.1", 0))


async def wait_for_redirect(
    listener: socket.socket, state: str, show: Callable[[str], None], read_pasted: ReadPasted | None
) -> dict[str, str]:
    """Return the query of the first redirect that has `state`. Other requests are ignored."""
    queries: list[dict[str, str]] = []
    redirect_received = trio.Event()

    def accept_query(query: Mapping[str, str]) -> bool:
        is_valid = query.get("state") == state and bool(query.get("code") or query.get("error"))
        if is_valid:
            queries.append(dict(query))
        return is_valid

    async def signal_completion() -> None:
        redirect_received.set()

    async def handle_callback(request: Request) -> Response:
        if not accept_query(request.query_params):
            return PlainTextResponse("This is not the pairing that silobuzz is waiting for.", 400)
        page = "silobuzz has your answer. Close this tab and go back to the terminal."
        return PlainTextResponse(page, background=BackgroundTask(signal_completion))

    async def read_pasted_urls(read: ReadPasted) -> None:
        with contextlib.suppress(EOFError):
            for _ in range(_PASTES_MAX):
                pasted = (await read()).strip(" \t\r\n\"'<>")
                if accept_query(dict(parse_qsl(pasted.rpartition("?")[2].partition("#")[0]))):
                    redirect_received.set()
                    return
                if pasted:
                    show("That is not this pairing's address. Paste all of it, from http on.")

    config = hypercorn.Config()
    config.bind = [f"fd://{os.dup(listener.fileno())}"]  # Hypercorn closes its copy.
    config.errorlog = logging.getLogger(__name__)  # Its own logger would announce the port.
    app: Any = Starlette(routes=[Route("/callback", handle_callback)])
    async with trio.open_nursery() as nursery:
        await nursery.start(hypercorn.trio.serve, app, config)
        if read_pasted:
            nursery.start_soon(read_pasted_urls, read_pasted)
        with trio.move_on_after(_TIMEOUT_MINUTES * 60):
            await redirect_received.wait()
        nursery.cancel_scope.cancel()
    if not queries:
        raise OperatorError(f"Nobody approved the pairing within {_TIMEOUT_MINUTES} minutes.")
    return queries[0]
