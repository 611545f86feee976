"""The running agent's health: the status of each component, and counters."""

import collections

import attrs
import structlog

log = structlog.get_logger()


@attrs.frozen
class ComponentStatus:
    ok: bool
    text: str


@attrs.define
class HealthRegistry:
    """Written by every actor, for reporting only: no actor may branch on it."""

    statuses: dict[str, ComponentStatus] = attrs.Factory(dict)
    counts: collections.Counter[str] = attrs.Factory(collections.Counter)

    def report_status(self, component: str, text: str, *, ok: bool = True) -> None:
        """Record the status of `component`, and log it if it has changed."""
        status = ComponentStatus(ok, text)
        if self.statuses.get(component) != status:
            self.statuses[component] = status
            (log.info if ok else log.warning)(text, part=component)


def get_workspace_component(workspace_name: str) -> str:
    """Return the key of a workspace in the `statuses` of the process's registry."""
    return f"workspace {workspace_name}"


def get_failure_counter(workspace_name: str) -> str:
    """Return the key of a workspace in the `counts` of the process's registry."""
    return f"failures of {workspace_name}"
