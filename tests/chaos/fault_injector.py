"""Fault injection. A sustained fault lasts from its `InjectFault` to its `ClearFault`."""

import contextlib
import functools
import random
import resource
import signal
import time
from unittest import mock

import attrs
import trio

from silobuzz.search.engine import SearchEngine
from silobuzz.testing.relay import Quota
from silobuzz.testing.slack import DOCUMENTED, FakeSlack
from tests import process
from tests.chaos.scenario import FAILPOINTS, ClearFault, InjectFault

CAN_LIMIT_FILES = hasattr(resource, "prlimit")

_SERVER_FAULTS = {
    "relay silent": ({"silent": True}, {"silent": True}),
    "frames duplicated": ({"repeat": 0.5}, {"repeat": 0.5}),
    "replays truncated": ({"drop_history": 0.3}, {"shorten_page": 0.5}),
    "reads fail": ({"fail_read": 0.3}, {"fail_read": 0.3, "drop_first_attempt": 0.3}),
    "OK frames lost": ({"drop_ok": 0.5}, {"drop_response": 0.5}),
}
"""The `Faults` of the fake relay, and those of the fake Slack."""
_HIDING_FAULTS = ("relay silent", "reads fail")


class FaultInjector:
    """Injects faults into an in-process agent and its fake services."""

    def __init__(self, harness):
        self._harness, self._workspace = harness, harness.workspace
        self._server = harness.driver.server
        self._is_slack = isinstance(self._server, FakeSlack)
        self._active_faults = {}
        self._one_shot_faults = {
            "kill an actor": self._kill_actor,
            "kill the indexer": self._kill_indexer,
            "kill a channel": self._kill_channel,
            "crash at a point": self._crash_at_point,
            "abort connections": self._abort_connections,
        }
        self._sustained_faults = {
            "agent down": lambda _: _inject_outage(
                self._workspace.stop_agent, self._workspace.launch_agent
            ),
            "indexing slow": _inject_indexing_delay,
            "relay down": lambda _: _inject_outage(self._server.stop, self._server.start),
            **{name: functools.partial(self._inject_server_fault, name) for name in _SERVER_FAULTS},
            "quota": self._inject_quota,
            "model broken": self._inject_model_failure,
        }
        for name, service in (("node", harness.node), ("silo", harness.silo)):
            for fault_name, inject in _SERVICE_INJECTORS.items():
                self._sustained_faults[f"{name} {fault_name}"] = functools.partial(inject, service)

    async def run_steps(self, steps):
        """Run `steps`, then clear the faults that are still active."""
        for step in steps:
            match step:
                case InjectFault(fault, seed) if fault in self._one_shot_faults:
                    await self._one_shot_faults[fault](random.Random(seed))
                case InjectFault(fault, seed):
                    self._active_faults[fault] = stack = contextlib.AsyncExitStack()
                    await stack.enter_async_context(
                        self._sustained_faults[fault](random.Random(seed))
                    )
                case ClearFault(fault):
                    await self._active_faults.pop(fault).aclose()
                case _:
                    await self._harness.run_steps(step)
        while self._active_faults:
            await self._active_faults.popitem()[1].aclose()

    async def _kill_actor(self, rng):
        root = self._workspace.tree.root
        root.kill_child(rng.choice([child.name for child in root.get_status().children]))

    async def _kill_indexer(self, _):
        self._workspace.tree.root.kill_child("Indexer")

    async def _kill_channel(self, rng):
        self._workspace.tree.channels.kill_child(rng.choice(list(self._harness.channels.values())))

    async def _crash_at_point(self, rng):
        self._workspace.armed_failpoints.append(
            rng.choice([*FAILPOINTS, "before the post is scheduled"])
        )

    async def _abort_connections(self, rng):
        if self._is_slack and rng.random() < 0.5:
            self._server.request_disconnect()
        else:
            self._server.abort_connections()

    @contextlib.asynccontextmanager
    async def _inject_server_fault(self, name, _):
        harness, faults = self._harness, _SERVER_FAULTS[name][self._is_slack]
        if name in _HIDING_FAULTS:
            harness.mark_unreceived_late()
            harness.hiding_faults.add(name)
        harness.driver.set_faults(**faults)
        yield
        harness.driver.set_faults(**dict.fromkeys(faults, 0))
        harness.hiding_faults.discard(name)

    @contextlib.asynccontextmanager
    async def _inject_quota(self, rng):
        original, count = self._server.behavior, rng.randint(1, 4)
        if self._is_slack:
            limits = dict.fromkeys(DOCUMENTED.calls_per_window, count)
            changes = {"calls_per_window": limits, "window_seconds": 1}
        else:
            changes = {rng.choice(["request_quota", "event_quota"]): Quota(count, window_seconds=1)}
        self._server.behavior = attrs.evolve(original, **changes)
        yield
        self._server.behavior = original

    @contextlib.asynccontextmanager
    async def _inject_model_failure(self, _):
        self._harness.node.broken.add("compute")
        yield
        self._harness.node.broken.clear()


class ProcessFaultInjector(FaultInjector):
    """Runs the agent as a subprocess, and adds SIGKILL and full-disk faults."""

    def __init__(self, harness):
        super().__init__(harness)
        self.process = None
        self._process_stack = contextlib.AsyncExitStack()
        self._one_shot_faults["wait until it listens"] = lambda _: (
            self._workspace.wait_until_listening()
        )
        self._sustained_faults["sigkill"] = lambda _: _inject_outage(
            self._process_stack.aclose, self._spawn_agent
        )
        self._sustained_faults["disk full"] = self._inject_full_disk

    @contextlib.asynccontextmanager
    async def run_agent(self):
        async with self._process_stack, trio.open_nursery() as self._watchers:
            await self._spawn_agent()
            await self._workspace.wait_until_listening()
            yield self
            self._watchers.cancel_scope.cancel()

    def limit_file_size(self, size_bytes):
        """Simulate a full disk by setting RLIMIT_FSIZE to `size_bytes`. None lifts the limit."""
        if not CAN_LIMIT_FILES:
            return
        _, hard = resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE)
        soft = hard if size_bytes is None else size_bytes
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (soft, hard))

    async def _spawn_agent(self):
        process_context = process.run_agent_process(self._workspace, listening=False)
        self.process = await self._process_stack.enter_async_context(process_context)
        self._watchers.start_soon(_fail_on_exit, self.process)

    @contextlib.asynccontextmanager
    async def _inject_full_disk(self, _):
        self.limit_file_size(0)
        yield
        self.limit_file_size(None)


async def _fail_on_exit(agent):
    if (code := await agent.wait()) != -signal.SIGKILL:
        raise ChildProcessError(f"the agent exited unexpectedly with status {code}")


@contextlib.asynccontextmanager
async def _inject_outage(stop, start):
    await stop()
    yield
    await start()


@contextlib.asynccontextmanager
async def _inject_indexing_delay(rng):
    """Delay each batch between its encoding and its commit, so that edits and erasures race."""
    encode_pending, delay_seconds = SearchEngine.encode_pending, rng.uniform(0.05, 0.3)

    def encode_and_sleep(*arguments):
        if batch := encode_pending(*arguments):
            time.sleep(delay_seconds)
        return batch

    with mock.patch.object(SearchEngine, "encode_pending", encode_and_sleep):
        yield


@contextlib.asynccontextmanager
async def _inject_delay(service, rng):
    service.delay_seconds = rng.uniform(0.05, 0.4)
    yield
    service.delay_seconds = 0


@contextlib.asynccontextmanager
async def _inject_errors(service, rng):
    service.fail_request(rng.choice([429, 500, 503]), times=rng.randint(1, 3))
    yield
    service._faults.clear()


@contextlib.asynccontextmanager
async def _inject_stall(service, rng):
    """Stall one request, which may have been applied, until its connection is closed."""
    service.stall_request(on=rng.choice(["remember", ""]), is_processed=rng.random() < 0.7)
    yield
    service._faults.clear()
    await service.stop()
    await service.start()


_SERVICE_INJECTORS = {
    "down": lambda service, _: _inject_outage(service.stop, service.start),
    "slow": _inject_delay,
    "failing": _inject_errors,
    "stalling": _inject_stall,
}
