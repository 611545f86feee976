"""A message that needs no scan is skipped, and a lost message costs only time."""

import functools
import math

import trio
import trio.testing

from actors import Mailbox
from silobuzz.agent import store_writer
from silobuzz.agent.worker_loop import wait_for_work


async def test_wait_for_work_returns_only_for_a_message_that_needs_a_scan():
    mailbox, finished = Mailbox(), trio.Event()

    async def wait_for_scan():
        await wait_for_work(mailbox.inbox, lambda message: message == "scan", math.inf)
        finished.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait_for_scan)
        mailbox.address.try_send("skip")
        await trio.testing.wait_all_tasks_blocked()
        assert not finished.is_set()
        mailbox.address.try_send("scan")
    assert mailbox.depth == 0


async def test_a_full_mailbox_causes_a_scan(autojump_clock):
    mailbox = Mailbox(capacity=2)
    for message in ("skip", "skip", "scan"):
        mailbox.address.try_send(message)
    await wait_for_work(mailbox.inbox, lambda message: message == "scan", 5)
    assert trio.current_time() == 0


async def test_skipped_messages_do_not_extend_the_timeout(autojump_clock):
    mailbox = Mailbox()

    async def send_repeatedly():
        while True:
            await trio.sleep(2)
            mailbox.address.try_send("skip")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send_repeatedly)
        await wait_for_work(mailbox.inbox, lambda _: False, 5)
        assert trio.current_time() == 5
        nursery.cancel_scope.cancel()


async def test_a_rejected_event_is_scrubbed_without_a_poll(workspace, monkeypatch):
    wait_without_polling = functools.partial(wait_for_work, timeout_seconds=math.inf)
    monkeypatch.setattr(store_writer, "wait_for_work", wait_without_polling)
    channel = workspace.create_channel("eng")
    await workspace.start_agent()
    await workspace.ask_agent(workspace.alice, channel, "!optout")
    await workspace.wait_until_idle()
    workspace.post_message(workspace.alice, channel, "my gecko is called zanzibarquux")
    await workspace.wait_until_idle()
    assert b"zanzibar" not in workspace.read_stored_bytes()
