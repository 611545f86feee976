import time

import pytest

from silobuzz.journal.tables import rows
from silobuzz.transports.buzz import kinds
from tests.chat import DAY, QUESTION
from tests.shell import Shell


async def test_old_talk_expires_and_durable_memories_keep_their_support(workspace):
    eng, then = workspace.create_channel("eng"), time.time() - 40 * DAY
    retained = [
        (workspace.alice, "we decided to ship the payments migration on Friday"),
        (workspace.alice, "actually, the payments migration ships on Monday instead"),
        (workspace.bob, "shall we use Postgres for the ledger?"),
        (workspace.carol, "agreed"),
        (workspace.bob, "TODO: renew the certificate"),
    ]
    expiring = [
        (workspace.bob, "what a lovely marmalade morning"),
        (workspace.bob, "the staging port is 8081"),
    ]
    for index, (person, text) in enumerate(expiring + retained):
        workspace.post_message(person, eng, text, at=then + 20 * index)
    workspace.post_message(workspace.alice, eng, "the roof plan", kind=kinds.CANVAS, at=then)
    await workspace.start_agent()
    workspace.post_message(workspace.bob, eng, "fresh chatter")
    assert "marmalade" in await workspace.ask_agent(workspace.bob, eng, "!recall marmalade")
    await workspace.wait_until_idle()
    await workspace.stop_agent()

    await workspace.start_agent(RETENTION_DAYS="30")
    journal = workspace.tree.journal
    await workspace.relay.wait_until(
        lambda: not journal.read_blocking(rows.select_memories, "text LIKE '%marmalade%'")
    )
    await workspace.wait_until_idle()
    stored_texts = {memory.text for memory in await journal.read(rows.select_memories, "1")}
    assert stored_texts == {text for _, text in retained} | {"the roof plan", "fresh chatter"}
    assert b"lovely" not in workspace.read_stored_bytes()
    assert "Monday" in (await Shell(workspace.settings).recall_texts(QUESTION))[0]
    assert not [event for event in workspace.relay.published if event.kind == kinds.DELETION]


@pytest.mark.parametrize("erasure_method", ["deletion", "forget me"])
async def test_an_answer_that_quotes_expired_talk_can_still_be_retracted_by_its_author(
    workspace, erasure_method
):
    eng = workspace.create_channel("eng")
    old = workspace.post_message(
        workspace.bob, eng, "what a lovely marmalade morning", at=time.time() - 40 * DAY
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(
        workspace.post_message(workspace.alice, eng, "!recall marmalade")
    )
    await workspace.stop_agent()
    await workspace.start_agent(RETENTION_DAYS="30")
    journal = workspace.tree.journal
    await workspace.relay.wait_until(lambda: not journal.read_blocking(rows.select_memories, "1"))

    workspace.delete_message(workspace.carol, old)
    await workspace.wait_until_idle()
    assert answer in workspace.relay.list_events(eng)
    if erasure_method == "deletion":
        workspace.delete_message(workspace.bob, old)
    else:
        await workspace.ask_agent(workspace.bob, eng, "!forget me")
        await workspace.ask_agent(workspace.bob, eng, "!forget me confirm")
    await workspace.wait_until_idle()
    assert answer not in workspace.relay.list_events(eng)


async def test_an_edit_of_expired_talk_expires_too(workspace):
    eng, then = workspace.create_channel("eng"), time.time() - 40 * DAY
    workspace.post_message(
        workspace.bob, eng, "a lovely quince", kind=kinds.EDIT, tags=[["e", "a" * 64]], at=then
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    assert b"quince" in workspace.read_stored_bytes()
    await workspace.start_agent(RETENTION_DAYS="30")
    await workspace.relay.wait_until(lambda: b"quince" not in workspace.read_stored_bytes())
