"""Serving an ASGI application on a loopback port, as a context manager."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import hypercorn
import hypercorn.trio
import trio


@contextlib.asynccontextmanager
async def serve_http(app: Callable[[Any, Any, Any], Awaitable[None]]) -> AsyncIterator[str]:
    """Yield the base URL, with no trailing slash. Exiting closes every connection."""
    config = hypercorn.Config()
    config.bind = ["127.0.0.1:0"]
    config.errorlog = logging.getLogger(__name__)  # Its own logger would print the port.
    config.keep_alive_timeout = math.inf  # Or a connection may close just as it is used again.
    async with trio.open_nursery() as nursery:
        [url] = await nursery.start(hypercorn.trio.serve, app, config)
        yield url
        nursery.cancel_scope.cancel()
