"""Monitor: reports the tree's status to `silobuzz status` and systemd, without opening a port."""

import contextlib
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Never

import attrs
import orjson
import trio

from actors import ChildStatus, Inbox
from silobuzz.common.health import HealthRegistry

STATUS_FILE = "status.json"

_POLL_SECONDS = 2
_REWRITE_SECONDS = 10


@attrs.frozen
class Monitor:
    _directory: Path
    _health_registry: HealthRegistry
    _get_tree_status: Callable[[], ChildStatus]
    _notifies_systemd: bool = True
    """False for one of several workspaces: the process has a Monitor of its own."""

    async def run(self, _: Inbox[Never]) -> None:
        # Ready means running: the relay may be down for longer than systemd waits for a start.
        self._report_to_systemd("READY=1")
        last_state, written_at = None, 0.0
        while True:
            state = (
                self._get_tree_status(),
                dict(self._health_registry.statuses),
                dict(self._health_registry.counts),
            )
            if state != last_state or trio.current_time() - written_at >= _REWRITE_SECONDS:
                last_state, written_at = state, trio.current_time()
                failures = [status.text for status in state[1].values() if not status.ok]
                summary = " ".join(failures[0].split()) if failures else "Listening."
                self._report_to_systemd(f"WATCHDOG=1\nSTATUS={summary}")
                report = dict(zip(("tree", "conditions", "counts"), state, strict=True))
                await trio.to_thread.run_sync(
                    self._write_status_file, report | {"pid": os.getpid()}
                )
            await trio.sleep(_POLL_SECONDS)

    def _report_to_systemd(self, message: str) -> None:
        if self._notifies_systemd:
            _notify_systemd(message)

    def _write_status_file(self, report: dict[str, object]) -> None:
        temporary_path = self._directory / f".{STATUS_FILE}"
        with contextlib.suppress(OSError):  # The journal reports a full disk.
            temporary_path.touch(0o600)
            temporary_path.write_bytes(
                orjson.dumps(report, default=lambda value: attrs.asdict(value, recurse=False))
            )
            temporary_path.replace(self._directory / STATUS_FILE)


def _notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            contextlib.suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        ):
            systemd.setblocking(False)
            systemd.sendto(
                message.encode(), address.replace("@", "\0", 1) if address[0] == "@" else address
            )
