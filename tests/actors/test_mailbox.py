import pytest
import trio

from actors import Mailbox


async def test_a_full_mailbox_blocks_send_and_makes_try_send_drop(autojump_clock):
    mailbox = Mailbox(capacity=1)
    await mailbox.address.send("first")
    mailbox.address.try_send("dropped")
    with pytest.raises(trio.TooSlowError), trio.fail_after(1):
        await mailbox.address.send("held up")
    assert mailbox.depth == 1
    assert await mailbox.inbox.receive_all() == ["first"]


async def test_receive_all_returns_queued_messages_in_order_or_times_out(autojump_clock):
    mailbox = Mailbox()
    for n in range(3):
        mailbox.address.try_send(n)
    assert await mailbox.inbox.receive_all(timeout_seconds=0) == [0, 1, 2]
    assert await mailbox.inbox.receive_all(timeout_seconds=7) == []
    assert trio.current_time() == 7


async def test_a_request_gets_its_reply(nursery, autojump_clock):
    mailbox = Mailbox()

    async def reply_with_double():
        number, reply = await mailbox.inbox.receive()
        reply.send(2 * number)

    nursery.start_soon(reply_with_double)
    assert await mailbox.address.request(lambda reply: (21, reply), timeout_seconds=1) == 42


async def test_a_request_has_a_timeout_and_a_late_reply_is_harmless(autojump_clock):
    mailbox = Mailbox()
    with pytest.raises(trio.TooSlowError):
        await mailbox.address.request(lambda reply: reply, timeout_seconds=3)
    assert trio.current_time() == 3
    (await mailbox.inbox.receive()).send("late")
