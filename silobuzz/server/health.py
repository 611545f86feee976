"""Liveness and readiness. They need no authentication, so they hold no names or message text."""

from collections.abc import Callable

import trio

from actors import ChildState, ChildStatus
from silobuzz.common.errors import OperatorError
from silobuzz.common.health import HealthRegistry
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import meta

REQUIRED_COMPONENTS = ("relay", "channels", "journal")
_PROBE_INTERVAL_SECONDS = 5


class HealthCheck:
    def __init__(
        self,
        journal: Journal,
        health_registry: HealthRegistry,
        get_tree_status: Callable[[], ChildStatus],
    ) -> None:
        self.journal = journal
        self.registry = health_registry
        self.get_tree_status = get_tree_status

    async def watch_journal(self) -> None:
        """Probe with a periodic write, since writers retry on a full disk without reporting it."""
        while True:
            try:
                with trio.fail_after(_PROBE_INTERVAL_SECONDS):
                    await self.journal.write(meta.bump_version, "probed")
            except trio.TooSlowError:
                self.registry.report_status("journal", "The journal takes no writes.", ok=False)
            except OperatorError as error:
                self.registry.report_status(
                    "journal", f"The journal takes no writes. {error}", ok=False
                )
            else:
                self.registry.report_status("journal", "The journal takes writes.")
            await trio.sleep(_PROBE_INTERVAL_SECONDS)

    def is_alive(self) -> bool:
        root = self.get_tree_status()
        return all(
            s.state not in (ChildState.FAILED, ChildState.STOPPED) for s in (root, *root.children)
        )

    def get_readiness(self) -> dict[str, bool]:
        statuses = self.registry.statuses
        return {
            component: component in statuses and statuses[component].ok
            for component in REQUIRED_COMPONENTS
        }
