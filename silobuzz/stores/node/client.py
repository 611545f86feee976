"""`Node`: the store, model and credentials of one node."""

from collections.abc import Collection

from silobuzz.common.errors import Outage
from silobuzz.stores.node.api import NodeApi
from silobuzz.stores.node.health import require_capabilities
from silobuzz.stores.node.model import NodeModel
from silobuzz.stores.node.store import NodeStore
from silobuzz.stores.onesilo.auth import Credentials


class Node:
    def __init__(self, api: NodeApi) -> None:
        self.api = api
        self.store = NodeStore(api)
        self.model = NodeModel(api)

    @property
    def credentials(self) -> Credentials:
        """The credentials for calling One Silo through this node."""
        return self.api

    async def check_readiness(self, capabilities: Collection[str]) -> str | None:
        """Return why one of `capabilities` (`compute`, `memory`, `gateway`) is down, or None."""
        try:
            await require_capabilities(self.api, capabilities)
        except Outage as outage:
            return str(outage)
        return None
