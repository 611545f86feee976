"""An ended huddle's transcript is recalled by those who heard it, and by nobody else."""

import time

import attrs

from silobuzz.journal.database import Journal
from silobuzz.journal.queues.inbox import InboxQueue, InboxRow, add_entries
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import select_memories
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import BuzzCodec, encode_event
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.timing import PollIntervals
from tests.chat import UNKNOWN
from tests.waiting import wait_for_result

EARLY, LATE = "the okapi launch is on 4 March", "the narwhal merger is cancelled"


async def wait_for_statuses(workspace, channel, expected):
    """Wait until `expected` are the membership statuses of `channel` and its segments."""
    await wait_for_result(
        lambda: workspace.tree.journal.read(channels.get_channels),
        lambda known: {c.membership for c in known.values() if channel in c.id} == expected,
    )


async def test_participant_recalls_what_was_said_before_they_left(workspace, api):
    alice, bob, carol, relay = workspace.alice, workspace.bob, workspace.carol, workspace.relay
    eng, huddle = workspace.create_channel("eng"), workspace.create_huddle(alice, bob)
    alice_dm, bob_dm, carol_dm = map(workspace.create_dm, (alice, bob, carol))
    group_dm, now = workspace.create_dm(alice, carol), time.time()
    await api.start_agent()
    early = workspace.post_message(alice, huddle, EARLY, at=now - 30)
    relay.leave_channel(huddle, bob.public, at=now - 20)
    workspace.post_message(alice, huddle, LATE, at=now - 10)
    await workspace.wait_until_idle()
    relay.remove_member(huddle, workspace.agent.public)
    await wait_for_statuses(workspace, huddle, {"left", "ended"})

    answer = await workspace.ask_agent(bob, bob_dm, "!recall okapi launch")
    assert f"buzz://message?channel={huddle}&id={early.id}" in answer
    assert LATE in await workspace.ask_agent(alice, alice_dm, "!recall narwhal merger")
    assert await workspace.ask_agent(bob, bob_dm, "!recall narwhal merger") == UNKNOWN
    for asker, channel in ((carol, carol_dm), (alice, group_dm), (alice, eng)):
        assert await workspace.ask_agent(asker, channel, "!recall okapi launch") == UNKNOWN
    assert set(await api.recall_texts(alice, None, channel="eng huddle")) == {EARLY, LATE}
    assert await api.recall_texts(bob, None, channel=huddle) == [EARLY]
    assert await api.get_error(carol, "recall", channel=huddle) == (404, "not_found")

    await workspace.ask_agent(alice, alice_dm, f"!forget {early.id}")
    assert await api.recall_texts(bob, None, channel=huddle) == []
    relay.add_member(huddle, workspace.agent.public, "bot")
    await wait_for_statuses(workspace, huddle, {"joined"})
    assert LATE in await workspace.ask_agent(alice, huddle, "!recall narwhal merger")


async def test_deleted_huddle_and_other_expiring_channel_are_hidden(workspace):
    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, poll_intervals=PollIntervals(discovery_seconds=0.3)
    )
    alice, relay = workspace.alice, workspace.relay
    huddle, dm = workspace.create_huddle(alice), workspace.create_dm(alice)
    expiring = workspace.create_channel("offsite", private=True, ttl_seconds=86400)
    workspace.post_message(alice, huddle, EARLY)
    workspace.post_message(alice, expiring, LATE)
    await workspace.start_agent(CHANNEL_ERASE_GRACE_SECONDS="0")
    await workspace.wait_until_idle()
    relay.remove_member(expiring, workspace.agent.public)
    relay.delete_channel(huddle)
    await relay.wait_until(lambda: EARLY.encode() not in workspace.read_stored_bytes())
    assert await workspace.ask_agent(alice, dm, "!recall narwhal merger") == UNKNOWN


async def test_edits_and_deletions_reach_a_transcript_that_was_split(workspace):
    alice, bob, relay, now = workspace.alice, workspace.bob, workspace.relay, time.time()
    huddle = workspace.create_huddle(alice, bob)
    await workspace.start_agent()
    deleted, edited, corrected = (
        workspace.post_message(alice, huddle, text, at=now - 30) for text in (EARLY, "tbd", "typo")
    )
    workspace.edit_message(alice, corrected, "fixed", at=now - 25)
    relay.leave_channel(huddle, bob.public, at=now - 20)
    await workspace.wait_until_idle()
    relay.remove_member(huddle, workspace.agent.public)
    await wait_for_statuses(workspace, huddle, {"left", "ended"})
    journal = workspace.tree.journal

    async def apply_queued_event(kind, target, content=""):
        """As if the event was still in the inbox when the huddle ended."""
        event = sign_event(alice, kind, content, [["h", huddle], ["e", target.id]])
        row = InboxRow(huddle, InboxQueue.LIVE, 0, alice.public, encode_event(event), now)
        with Journal(journal.path) as other_journal:
            await other_journal.write(add_entries, [row])
        await workspace.wait_until_idle()
        memories = await journal.read(select_memories, "origin = 'message'")
        known = await journal.read(channels.get_channels)
        return {m.text: bob.public in known[m.channel].roles for m in memories}

    assert await apply_queued_event(kinds.DELETION, deleted) == {"tbd": True, "fixed": True}
    await journal.write(
        MemoryWriter(codec=BuzzCodec()).reconcile_messages, [corrected.id[:16]], now
    )
    assert await apply_queued_event(kinds.EDIT, edited, LATE) == {LATE: False, "fixed": True}
