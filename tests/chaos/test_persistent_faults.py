"""Faults that do not clear by themselves."""

import random

import attrs
import pytest
import structlog

from actors import ChildState
from silobuzz.services.ingest import event_processor
from tests.chaos.checker import Invariant, Room
from tests.chaos.fault_injector import CAN_LIMIT_FILES, ProcessFaultInjector
from tests.chaos.harness import open_harness
from tests.chaos.scenario import USERS, EraseMessage, PostRequest, StepGenerator
from tests.process import read_log

ROOMS = GENERAL, RANDOM = Room("general", "open", USERS), Room("random", "open", USERS)


@pytest.fixture
def generator():
    return StepGenerator(random.Random(0), ROOMS)


@pytest.fixture
async def harness(tmp_path):
    async with open_harness(tmp_path, "embedded", ROOMS) as opened:
        yield opened


@pytest.mark.skipif(not CAN_LIMIT_FILES, reason="needs prlimit")
async def test_a_full_disk_is_logged_and_recovered_from(harness, generator):
    harness.workspace.settings["SILOBUZZ_LOG_LEVEL"] = "info"
    async with ProcessFaultInjector(harness).run_agent() as injector:
        await harness.run_steps(*(generator.generate_step() for _ in range(10)))
        await harness.wait_until_idle()
        # The limit lets the log grow by the error, and blocks journal writes.
        injector.limit_file_size(len(read_log(harness.workspace)) + 8000)
        await harness.run_steps(
            *(generator.generate_post() for _ in range(20)), generator.generate_request()
        )
        await harness.wait_until(
            lambda: "The journal takes no writes" in read_log(harness.workspace)
        )
        injector.limit_file_size(None)

        assert await harness.collect_violations() == []


async def test_a_poison_message_is_dead_lettered_alone_and_can_be_deleted(
    harness, generator, monkeypatch
):
    before, poison, after = (generator.generate_post("decision", GENERAL) for _ in range(3))
    parse_invocation = event_processor.parse_invocation

    def parse_or_raise(event, *arguments, **options):
        if poison.marker in event.text:
            raise ValueError(event.text)
        return parse_invocation(event, *arguments, **options)

    monkeypatch.setattr(event_processor, "parse_invocation", parse_or_raise)
    await harness.workspace.start_agent()
    await harness.run_steps(
        before, poison, after, PostRequest(GENERAL, "bob", "recall", after.topic)
    )

    violations = await harness.collect_violations()
    assert {violation.invariant for violation in violations} == {Invariant.LOST}
    assert all(poison.topic in violation.detail for violation in violations)
    assert harness.query_journal("SELECT count(*) FROM inbox WHERE error IS NOT NULL") == [(1,)]

    await harness.run_steps(EraseMessage(poison.topic, "delete"))
    assert await harness.collect_violations() == []


async def test_a_channel_that_always_crashes_blocks_no_other_and_loses_nothing(harness, generator):
    workspace, crashing_channels = harness.workspace, {harness.channels[RANDOM]}

    def trigger_failpoint(point):
        if (
            point == "before the cut"
            and structlog.contextvars.get_contextvars()["channel"] in crashing_channels
        ):
            raise RuntimeError("injected crash")

    def list_failed_actors():
        return [
            s.name
            for _, s in workspace.tree.root.get_status().walk_tree()
            if s.state is ChildState.FAILED
        ]

    policy = attrs.evolve(workspace.runtime_options.policy, intensity=3, period_seconds=1)
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, trigger_failpoint=trigger_failpoint, policy=policy
    )
    await harness.workspace.start_agent()
    failing, decision = (
        generator.generate_post("decision", RANDOM),
        generator.generate_post("decision", GENERAL),
    )
    await harness.run_steps(failing, PostRequest(RANDOM, "bob", "recall", failing.topic))
    await harness.wait_until(
        lambda: list_failed_actors() == [f"ChannelSegmenter {harness.channels[RANDOM]}"]
    )

    await harness.run_steps(decision, PostRequest(GENERAL, "bob", "recall", decision.topic))
    await harness.wait_until(
        lambda: any(decision.marker in e.content for e in workspace.relay.published)
    )

    crashing_channels.clear()
    assert await harness.collect_violations() == []


@pytest.mark.parametrize("then_deleted", [False, True])
async def test_a_write_that_is_applied_after_its_lookup_leaves_no_duplicate(
    tmp_path, generator, then_deleted
):
    async with open_harness(tmp_path, "local", ROOMS) as harness:
        await harness.workspace.start_agent()
        await harness.run_steps(generator.generate_post("note"))
        await harness.wait_until_idle()
        node, late = harness.node, generator.generate_post("note")
        first = node.hold_request(on="/remember")
        await harness.run_steps(late)
        await harness.wait_until(lambda: not node.pending_fault_count)
        resent = node.hold_request(on="/remember")
        harness.workspace.tree.root.kill_child("StoreWriter")
        await harness.wait_until(lambda: not node.pending_fault_count)
        first.set()
        resent.set()
        await harness.wait_until(lambda: str(node.list_memories()).count(late.marker) == 2)
        if then_deleted:
            await harness.run_steps(EraseMessage(late.topic, "delete"))

        assert await harness.collect_violations() == []
