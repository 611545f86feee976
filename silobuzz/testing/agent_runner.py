"""Runs the real supervision tree in this process, for a test workspace on any transport."""

import abc
import sqlite3
import subprocess
from pathlib import Path

import trio

from actors import RestartPolicy
from silobuzz.app.startup import open_agent
from silobuzz.app.supervision_tree import RuntimeOptions, SupervisionTree
from silobuzz.common.errors import Outage
from silobuzz.common.health import ComponentStatus
from silobuzz.settings import model
from silobuzz.settings.identity import load_identity
from silobuzz.testing import WAIT_SECONDS
from silobuzz.transports.timing import PollIntervals

QUICK_RESTARTS = RestartPolicy(backoff_min_seconds=0.01, backoff_max_seconds=0.2, outages=(Outage,))
PENDING_WORK_TABLES = {
    "events": "inbox WHERE error IS NULL",
    "encodings": "encoding_queue",
    "episodes": "episodes WHERE is_cut AND error IS NULL",
    "copies": "copies WHERE due_at IS NOT NULL AND error IS NULL",
    "requests": "requests WHERE state != 'settled' AND error IS NULL",
    "retractions": "answers WHERE to_retract = 1",
    "version fetches": "version_fetches WHERE attempts = 0",
    "scrubs": "meta WHERE key = 'scrub owed' AND value IS NOT NULL",
}
"""The `FROM` clause that selects each kind of pending work in the journal."""


class InjectedCrash(Exception):
    """Raised at a failpoint to crash the actor that reaches it."""


class AgentRunner(abc.ABC):
    def __init__(self, directory: Path, nursery: trio.Nursery) -> None:
        self.directory = directory
        self.settings = {
            "SILOBUZZ_DATA_DIR": str(directory / ".silo"),
            "SILO_TOKEN_PATH": str(directory / ".silo/oauth.json"),
            "SILO_LOCAL_PATH": str(directory / ".silo/memories.json"),
        }
        """Read at each start, and usable as a subprocess's environment."""
        self.runtime_options = RuntimeOptions(
            PollIntervals(), QUICK_RESTARTS, self._trigger_failpoint
        )
        self.armed_failpoints: list[str] = []
        """Armed failpoints. Each crashes the next actor that reaches it, and is then removed."""
        self.tree: SupervisionTree
        self._nursery = nursery
        self._cancel_scope = trio.CancelScope()
        self._stopped = trio.Event()

    @abc.abstractmethod
    async def wait_until_listening(self, seconds: float = WAIT_SECONDS) -> None:
        """Wait until the agent receives the live events of each of its channels."""

    @abc.abstractmethod
    async def wait_until_disconnected(self) -> None:
        """Wait until the server has noticed that the agent has stopped."""

    async def start_agent(self, **settings: str) -> None:
        """Start the agent in this process, and wait until it listens in each of its channels."""
        self.settings |= settings
        await self.launch_agent()
        await self.wait_until_listening()

    async def launch_agent(self) -> None:
        self._cancel_scope, self._stopped = trio.CancelScope(), trio.Event()
        await self._nursery.start(self._run_agent)

    async def stop_agent(self) -> None:
        self._cancel_scope.cancel()
        await self._stopped.wait()
        await self.wait_until_disconnected()

    async def restart_agent(self) -> None:
        await self.stop_agent()
        await self.start_agent()

    def get_component_status(self, component: str) -> ComponentStatus:
        """Return the last status reported for `component`, or an empty one."""
        return self.tree.health.statuses.get(component, ComponentStatus(True, ""))

    def delete_journal(self) -> None:
        for path in (self.directory / ".silo").glob("journal.db*"):
            path.unlink()

    def read_stored_bytes(self) -> bytes:
        """Return the concatenated contents of the files in the data directory."""
        files = [path for path in (self.directory / ".silo").iterdir() if path.is_file()]
        # Closing a file here would drop this process's SQLite locks on it.
        return subprocess.run(["cat", *files], capture_output=True, check=False).stdout

    def _trigger_failpoint(self, failpoint: str) -> None:
        if failpoint in self.armed_failpoints:
            self.armed_failpoints.remove(failpoint)
            raise InjectedCrash(failpoint)

    async def _run_agent(self, task_status: trio.TaskStatus[None]) -> None:
        settings, stopped = model.parse_settings(self.settings), self._stopped
        try:
            with self._cancel_scope:
                async with open_agent(
                    settings, load_identity(settings, create=False), self.runtime_options
                ) as self.tree:
                    await self.tree.root.run(task_status=task_status)
        finally:
            stopped.set()


def has_pending_work(db: sqlite3.Connection) -> bool:
    condition = " OR ".join(
        f"EXISTS (SELECT 1 FROM {rows})" for rows in PENDING_WORK_TABLES.values()
    )
    return bool(db.execute(f"SELECT {condition}").fetchall()[0][0])
