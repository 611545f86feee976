"""Buzz sends no notice of a deleted channel, so the agent infers the deletion."""

import time

import attrs
import pytest

from silobuzz.journal.tables import channels, departures
from silobuzz.testing.relay import Faults
from silobuzz.testing.relay._store import Store
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.deletions import DeletionDetector, infer_deletion
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.timing import PollIntervals
from tests.shell import Shell
from tests.waiting import wait_until

SECRET = b"quillfeather"


@pytest.fixture
async def deals(workspace):
    """A private channel with one memory, beside `eng`. The grace period is 0."""
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, poll_intervals=PollIntervals(discovery_seconds=0.1)
    )
    workspace.create_channel("eng")
    channel = workspace.create_channel("deals", private=True)
    await workspace.start_agent(CHANNEL_ERASE_GRACE_SECONDS="0")
    workspace.post_message(workspace.alice, channel, "we decided to acquire quillfeather in March")
    await workspace.wait_until_idle()
    return channel


@pytest.fixture
def check_log(monkeypatch):
    """One entry for each finished check that had a departed channel."""
    entries, check_departures = [], DeletionDetector._check_departures

    async def check_and_log(detector):
        departed = await detector._journal.read(departures.list_departures)
        await check_departures(detector)
        if departed:
            entries.append(departed)

    monkeypatch.setattr(DeletionDetector, "_check_departures", check_and_log)
    return entries


def get_missing_since(workspace, channel):
    departure = workspace.tree.journal.read_blocking(departures.list_departures).get(channel)
    return departure and departure.missing_since


@pytest.mark.parametrize("is_running", [True, False])
async def test_a_deleted_channel_is_erased(workspace, deals, is_running):
    if not is_running:
        await workspace.stop_agent()
    workspace.relay.delete_channel(deals)
    if not is_running:
        await workspace.start_agent()
    await workspace.relay.wait_until(lambda: SECRET not in workspace.read_stored_bytes())


async def test_the_default_grace_period_hides_at_once_and_survives_a_restart(workspace):
    eng, deals = workspace.create_channel("eng"), workspace.create_channel("deals")
    await workspace.start_agent()
    workspace.post_message(workspace.alice, deals, "we decided to acquire quillfeather in March")
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    workspace.relay.delete_channel(deals)
    await workspace.start_agent()
    assert "quillfeather" not in await workspace.ask_agent(workspace.bob, eng, "!recall acquire")
    await wait_until(lambda: get_missing_since(workspace, deals))
    status = await Shell(workspace.settings).get_json("status")
    [erase_at] = [channel["erase_at"] for channel in status["channels"] if channel["id"] == deals]
    assert erase_at == pytest.approx(time.time() + 3 * 86_400, abs=100)
    assert SECRET in workspace.read_stored_bytes()

    backdate = "UPDATE channel_departures SET missing_since = missing_since - 3 * 86400"
    await workspace.tree.journal.write(lambda db: db.execute(backdate).rowcount)
    await workspace.restart_agent()
    await workspace.relay.wait_until(lambda: SECRET not in workspace.read_stored_bytes())


@pytest.mark.parametrize("cause", ["removal", "other relay", "same key, empty database", "pinning"])
async def test_absence_for_another_cause_starts_no_grace_period(workspace, deals, check_log, cause):
    await workspace.stop_agent()
    if cause == "removal":
        workspace.relay.remove_member(deals, workspace.agent.public)
    elif cause == "pinning":
        workspace.settings["BUZZ_CHANNEL_IDS"] = workspace.create_channel("only")
    else:
        workspace.relay.store, workspace.relay.channels = Store(), {}
        if cause == "other relay":
            workspace.relay.keys = Keys.generate()
        workspace.create_channel("eng")
    await workspace.launch_agent()
    await wait_until(lambda: check_log)
    assert get_missing_since(workspace, deals) is None
    assert SECRET in workspace.read_stored_bytes()


async def test_a_failed_read_erases_nothing_after_the_grace_period(workspace, deals):
    workspace.settings["CHANNEL_ERASE_GRACE_SECONDS"] = "1000"
    await workspace.restart_agent()
    workspace.relay.delete_channel(deals)
    await wait_until(lambda: get_missing_since(workspace, deals))
    await workspace.stop_agent()
    workspace.relay.faults, workspace.settings["CHANNEL_ERASE_GRACE_SECONDS"] = (
        Faults(fail_read=1),
        "0",
    )
    await workspace.launch_agent()
    await wait_until(
        lambda: "does not answer reads" in workspace.get_component_status("relay").text
    )
    assert SECRET in workspace.read_stored_bytes()
    workspace.relay.faults = Faults()
    await workspace.relay.wait_until(lambda: SECRET not in workspace.read_stored_bytes())


async def test_rejoining_cancels_the_grace_period(workspace, deals):
    workspace.settings["CHANNEL_ERASE_GRACE_SECONDS"] = "1000"
    await workspace.restart_agent()
    workspace.relay.remove_member(deals, workspace.agent.public, notify=False)
    await wait_until(lambda: get_missing_since(workspace, deals))
    workspace.relay.add_member(deals, workspace.agent.public)
    journal = workspace.tree.journal
    await wait_until(lambda: deals in journal.read_blocking(channels.get_joined_channels))
    query = "SELECT * FROM channel_departures"
    assert journal.read_blocking(lambda db: db.execute(query).fetchall()) == []


@pytest.mark.parametrize(
    ("described", "notices", "expected"),
    [
        (set(), {"deals": kinds.MEMBER_ADDED}, True),
        ({"peer"}, {}, True),
        ({"deals"}, {"deals": kinds.MEMBER_ADDED}, False),
        ({"peer"}, {"deals": kinds.MEMBER_REMOVED}, False),
        ({"unrelated"}, {}, None),
        ({"peer"}, {"peer": kinds.MEMBER_ADDED}, None),  # A backup from before its creation.
    ],
)
def test_deletion_needs_evidence_that_this_relay_hosted_the_channel(described, notices, expected):
    assert infer_deletion("deals", {"peer"}, described, notices) is expected
