"""The supervision tree of a process that runs `[[workspace]]` tables, each as a subtree."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Never

import attrs
import structlog

from actors import ChildSpec, CrashReport, Escalation, Inbox, RestartPolicy, Supervisor
from silobuzz.agent.monitor import Monitor
from silobuzz.app import directory_lock
from silobuzz.app.core_actors import build_actor_spec
from silobuzz.app.shared_resources import SharedResources
from silobuzz.app.startup import open_agent
from silobuzz.app.supervision_tree import RuntimeOptions
from silobuzz.common.errors import OperatorError, Outage, describe_failure
from silobuzz.common.health import HealthRegistry, get_failure_counter, get_workspace_component
from silobuzz.settings.identity import load_identity
from silobuzz.settings.model import Settings

log = structlog.get_logger()

_WORKSPACE_STOP_SECONDS = 30


class WorkspaceFailed(Exception):
    """A workspace could not start, or has given up. It is retried without limit."""


RETRY_POLICY = RestartPolicy(
    backoff_min_seconds=1, backoff_max_seconds=30, outages=(WorkspaceFailed,)
)


@contextlib.contextmanager
def open_process_tree(
    process_settings: Settings,
    settings_loaders: Mapping[str, Callable[[], Settings]],
    runtime_options: RuntimeOptions,
    policy: RestartPolicy = RETRY_POLICY,
) -> Iterator[Supervisor]:
    """Yield the root. `settings_loaders` has a function for each workspace's name.

    The caller holds the lock of the data directory in `process_settings`, and runs the root.
    """
    health_registry = HealthRegistry()
    monitor = Monitor(
        process_settings.silobuzz_data_dir, health_registry, lambda: root.get_status()
    )
    process_actors: list[ChildSpec[Any]] = [build_actor_spec("Monitor", monitor.run)]
    with contextlib.ExitStack() as stack:
        port = None
        if address := process_settings.silobuzz_listen:
            from silobuzz.server.listening import open_listening_socket
            from silobuzz.server.shared_port import SharedPort

            listening = stack.enter_context(open_listening_socket(address))
            port = SharedPort(listening, address[0], tuple(settings_loaders), health_registry)
            process_actors.append(build_actor_spec("Server", port.run))
        options = attrs.evolve(runtime_options, shared=SharedResources(port), retries_sign_in=False)
        workspaces: list[ChildSpec[Any]] = [
            ChildSpec(
                f"Workspace {name}",
                _WorkspaceRunner(name, load_settings, options, health_registry).run,
                stop_seconds=_WORKSPACE_STOP_SECONDS,
            )
            for name, load_settings in settings_loaders.items()
        ]
        root: Supervisor = Supervisor("process", workspaces + process_actors, policy, _report_crash)
        yield root


@attrs.frozen
class _WorkspaceRunner:
    _name: str
    _load_settings: Callable[[], Settings]
    """Called at each attempt, so that a corrected setting takes effect without a restart."""
    _runtime_options: RuntimeOptions
    _health_registry: HealthRegistry

    async def run(self, _: Inbox[Never]) -> None:
        structlog.contextvars.bind_contextvars(workspace=self._name)
        try:
            await self._run_agent()
        except* Exception as failures:
            cause = _describe_cause(failures)
            self._health_registry.counts[get_failure_counter(self._name)] += 1
            self._report_status(f"Down, and retried: {cause}", ok=False)
            raise WorkspaceFailed(cause) from failures

    async def _run_agent(self) -> None:
        settings = self._load_settings()
        # Released between attempts, so that `silobuzz restore` can replace a corrupt journal.
        with directory_lock.acquire_lock(settings.silobuzz_data_dir):
            identity = load_identity(settings, create=True)
            async with open_agent(settings, identity, self._runtime_options) as tree:
                self._report_status("Running.", ok=True)
                await tree.root.run()

    def _report_status(self, text: str, *, ok: bool) -> None:
        self._health_registry.report_status(get_workspace_component(self._name), text, ok=ok)


def _describe_cause(failure: BaseException) -> str:
    """Return the message of an expected failure. That of any other may hold chat text."""
    match failure:
        case BaseExceptionGroup():
            return _describe_cause(failure.exceptions[0])
        case Escalation(__cause__=BaseException() as cause):
            return f"{failure}: {_describe_cause(cause)}"
        case OperatorError() | Outage():
            return str(failure)
        case OSError(filename=str() as filename):
            return f"Cannot access {filename!r}: {failure.strerror}."
    return describe_failure(failure)


def _report_crash(crash: CrashReport) -> None:
    if not crash.is_outage:
        log.error(
            "An actor failed",
            supervisor=crash.supervisor,
            child=crash.child,
            phase=crash.phase,
            exc_info=crash.reason,
        )
