"""Events that are in flight when their channel is left or read again."""

import contextlib

import pytest

from silobuzz.journal.queues import inbox
from silobuzz.journal.tables import channels, rows
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection import reader
from silobuzz.transports.buzz.connection.recorder import PageProgress, Recorder
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.session import Session


@pytest.fixture
async def recorder(workspace, eng):
    """With a channel that has one memory, and has been left."""
    workspace.post_message(workspace.alice, eng, "the zanzibar plan is confidential")
    await workspace.wait_until_idle()
    workspace.relay.remove_member(eng, workspace.agent.public)
    tree = workspace.tree
    await workspace.relay.wait_until(
        lambda: not tree.journal.read_blocking(channels.get_joined_channels)
    )
    return Recorder(
        tree.memory_writer,
        tree.health,
        RelayKeys(workspace.relay.keys.public, is_buzz=True),
        workspace.agent.public,
    )


@pytest.mark.parametrize("is_the_relays", [True, False])
async def test_the_relays_notice_of_deletion_still_erases_it(
    workspace, eng, recorder, is_the_relays
):
    signer, journal = (
        workspace.relay.keys if is_the_relays else workspace.carol,
        workspace.tree.journal,
    )
    notice = sign_event(signer, kinds.SYSTEM, '{"type":"channel_deleted"}', [["h", eng]])
    await journal.write(recorder.record_live, [(eng, notice)])
    assert len(await journal.read(rows.select_memories, "channel = ?", eng)) == (
        0 if is_the_relays else 1
    )


async def test_a_page_that_is_not_kept_moves_no_cursor(workspace, eng, recorder):
    journal, message = (
        workspace.tree.journal,
        workspace.post_message(workspace.alice, eng, "said while it was away"),
    )
    before = await journal.read(channels.get_cursor, eng)
    reached = PageProgress(end_of_gap=True, complete_through=message.created_at + 10**6)
    await journal.write(recorder.record_page, eng, [(eng, message)], reached)
    assert await journal.read(channels.get_cursor, eng) == before
    assert await journal.read(inbox.filter_unseen, [message.id]) == {message.id}


async def test_a_first_page_that_is_read_again_is_not_ordered_before_live_events(
    workspace, monkeypatch
):
    eng, subscribe, original_read = (
        workspace.create_channel("eng"),
        Session.open_subscription,
        reader.read_confirming_empty,
    )

    @contextlib.asynccontextmanager
    async def subscribe_with_empty_page(session, filters, on_live, **options):
        async with subscribe(session, filters, on_live, **options) as (page, closed):
            yield ([] if on_live and "#h" in filters[0] else page), closed

    async def call_after_two_messages(*arguments, **options):
        journal, first = (
            workspace.tree.journal,
            workspace.post_message(workspace.alice, eng, "first"),
        )
        await workspace.relay.wait_until(
            lambda: not journal.read_blocking(inbox.filter_unseen, [first.id])
        )
        second = sign_event(
            workspace.bob, kinds.MESSAGE, "second", [["h", eng]], at=first.created_at + 1
        )
        workspace.relay.accept_event(second, deliver=False)
        return await original_read(*arguments, **options)

    monkeypatch.setattr(Session, "open_subscription", subscribe_with_empty_page)
    monkeypatch.setattr(reader, "read_confirming_empty", call_after_two_messages)
    await workspace.start_agent()
    await workspace.relay.wait_until(lambda: len(workspace.relay.list_events(eng, kinds.CHAT)) == 2)
    await workspace.wait_until_idle()
    stored = await workspace.tree.journal.read(rows.select_memories, "1 ORDER BY seq")
    assert [memory.text for memory in stored] == ["first", "second"]
