"""Capability checks for a node, whose /healthz says only that the process is up."""

from collections.abc import Collection
from typing import Any

from silobuzz.common.errors import Outage
from silobuzz.stores.node.api import NodeApi

# The path and expected HTTP status of each running capability. The gateway returns 403 for a path
# that it does not relay only if it is running, so the probe stays on the machine.
_LAN_PROBES = {"memory": ("/v1/memory/silos", 200), "gateway": ("/v1/cloud/ready", 403)}


class CapabilityDisabled(Outage):
    """Waiting will not help until someone changes the node's configuration."""


async def require_capabilities(api: NodeApi, required: Collection[str]) -> None:
    """Raise `Outage` unless each capability in `required` is running and healthy."""
    lan_capabilities = [name for name in _LAN_PROBES if name in required]
    try:
        status = await api.get_status()
    except Outage:
        # There may be no admin token, and a tunnel never reaches the admin port.
        if not lan_capabilities or "compute" in required:
            raise
        for name in lan_capabilities:
            await _probe_capability(api, name)
    else:
        for name in [*sorted(required), *(["lan"] if lan_capabilities else [])]:
            _check_capability(name, status.get("capabilities"))


async def _probe_capability(api: NodeApi, name: str) -> None:
    path, expected_status = _LAN_PROBES[name]
    if (await api.call_lan("GET", path)).status != expected_status:
        raise Outage(f"the node's {name} capability is not running")


def _check_capability(name: str, capabilities: Any) -> None:
    states = capabilities if isinstance(capabilities, list) else []
    state = next((c for c in states if isinstance(c, dict) and c.get("name") == name), {})
    if state.get("running") and state.get("healthy"):
        return
    if not state.get("enabled"):
        raise CapabilityDisabled(
            f"the node's {name} capability is switched off in its configuration"
        )
    problem = "not healthy" if state.get("running") else "not running"
    detail = " ".join(str(state.get("detail") or "").split())[:200]
    raise Outage(f"the node's {name} capability is {problem}" + (f" ({detail})" if detail else ""))
