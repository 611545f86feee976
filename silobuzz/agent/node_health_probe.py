"""NodeHealthProbe: reports the node's readiness. It is advisory, and never blocks work."""

from collections.abc import Awaitable, Callable
from typing import Never

import attrs
import trio

from actors import AddressGroup, Inbox
from silobuzz.agent.messages import NodeStatusChanged
from silobuzz.common.health import HealthRegistry

_HEALTHY_INTERVAL_SECONDS = 15
_UNHEALTHY_INTERVAL_SECONDS = 1


@attrs.frozen
class NodeHealthProbe:
    _health: HealthRegistry
    _subscribers: AddressGroup[NodeStatusChanged]
    _check_readiness: Callable[[], Awaitable[str | None]]
    """Returns why the node lacks a capability that the mode needs, or None."""

    async def run(self, _: Inbox[Never]) -> None:
        was_healthy = True
        while True:
            if error := await self._check_readiness():
                self._health.report_status(
                    "node", f"The node is not ready, so its work waits on disk: {error}", ok=False
                )
            else:
                self._health.report_status("node", "The node is ready.")
            if (is_healthy := not error) != was_healthy:
                self._subscribers.try_send(NodeStatusChanged(is_healthy))
            was_healthy = is_healthy
            await trio.sleep(
                _HEALTHY_INTERVAL_SECONDS if was_healthy else _UNHEALTHY_INTERVAL_SECONDS
            )
