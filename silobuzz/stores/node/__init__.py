"""A onesilo-node: its memory, its model and its health."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from silobuzz.stores.node.address import NodeAddress

if TYPE_CHECKING:
    from silobuzz.stores.node.client import Node

__all__ = ["NodeAddress", "open_node"]


@contextlib.asynccontextmanager
async def open_node(address: NodeAddress, *, timeout_seconds: float = 30) -> AsyncIterator[Node]:
    """Open a client for `address`. No request is sent on entry, so the node may be down."""
    # Imported here so that naming an address does not load httpx.
    from silobuzz.stores.node.api import NodeApi
    from silobuzz.stores.node.client import Node

    async with contextlib.aclosing(NodeApi(address, timeout_seconds)) as api:
        yield Node(api)
