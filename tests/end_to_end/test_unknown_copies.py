"""Erasure covers remote memories that the journal did not send or no longer records."""

import time

import httpx
import pytest

from silobuzz.testing.node.rows import Row
from tests.chat import DAY, UNKNOWN

NOTE = "the kiln lives in the annex"


def list_stored_texts(remote):
    return [text.splitlines()[0] for store in remote for text in store.list_memories()]


async def store_as_onesilo_buzz(remote, mode, text, source):
    silo, node = remote
    content = (
        f"{text}\n\n[buzz kind=fact salience=0.9 channel={source.get_tag_value('h')}"
        f" author={source.pubkey} event={source.id} ts={source.created_at}]"
    )
    if mode == "hybrid":
        silo.tools.get_rows("default").append(Row(content))
        return
    async with httpx.AsyncClient(
        headers={"X-Silo-Node-Key": node.node_key}, trust_env=False
    ) as web:
        await web.post(f"{node.lan_url}/v1/memory/default/remember", json={"content": content})


async def erase_source(workspace, erasure_method, source):
    if erasure_method == "deletion":
        workspace.delete_message(workspace.alice, source)
    else:
        for argument in [source.id] if erasure_method == "id" else ["me", "me confirm"]:
            await workspace.ask_agent(
                workspace.alice, source.get_tag_value("h"), f"!forget {argument}"
            )
    await workspace.wait_until_idle()


@pytest.mark.parametrize("mode", ["hybrid", "local"])
@pytest.mark.parametrize("erasure_method", ["id", "me", "deletion"])
async def test_memories_that_onesilo_buzz_derived_are_erased_with_their_message(
    workspace, remote, mode, erasure_method
):
    eng, then = workspace.create_channel("eng"), time.time() - 5 * DAY
    source = workspace.post_message(workspace.alice, eng, "Dana is away until March", at=then)
    other = workspace.post_message(workspace.bob, eng, "the calendar is on the wiki", at=then)
    await store_as_onesilo_buzz(remote, mode, "Dana is on leave.", source)
    await store_as_onesilo_buzz(remote, mode, "The wiki has the calendar.", other)
    await workspace.start_agent(MEMORY_MODE=mode)
    await workspace.wait_until_idle()
    await erase_source(workspace, erasure_method, source)
    assert list_stored_texts(remote) == ["The wiki has the calendar."]


async def test_a_deleted_message_that_only_the_silo_holds_is_not_quoted(workspace, remote):
    eng = workspace.create_channel("eng")
    command = workspace.post_message(
        workspace.alice, eng, f"!remember {NOTE}", at=time.time() - 5 * DAY
    )
    await store_as_onesilo_buzz(remote, "hybrid", NOTE, command)
    await workspace.start_agent(MEMORY_MODE="hybrid")
    await erase_source(workspace, "deletion", command)
    assert await workspace.ask_agent(workspace.bob, eng, "!recall kiln") == UNKNOWN
    await workspace.wait_until_idle()
    assert list_stored_texts(remote) == []


@pytest.mark.parametrize("mode", ["hybrid", "local"])
async def test_the_duplicate_that_a_rebuilt_journal_sent_is_erased_too(workspace, remote, mode):
    remote[0].tools.reports_stored = True
    eng = workspace.create_channel("eng")
    await workspace.start_agent(MEMORY_MODE=mode)
    note = workspace.post_message(workspace.alice, eng, f"!remember {NOTE}", at=time.time() + 60)
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    workspace.delete_journal()
    await workspace.start_agent()
    await workspace.relay.wait_until(lambda: list_stored_texts(remote) == [NOTE, NOTE])
    await workspace.wait_until_idle()
    await erase_source(workspace, "id", note)
    assert list_stored_texts(remote) == []


@pytest.mark.parametrize("erasure_method", ["me", "deletion"])
async def test_talk_that_has_expired_here_leaves_its_transcript(workspace, remote, erasure_method):
    silo, eng = remote[0], workspace.create_channel("eng")
    source = workspace.post_message(
        workspace.alice, eng, "ugh, my hearing clashes with it", at=time.time() - 40 * DAY
    )
    await workspace.start_agent(MEMORY_MODE="cloud")
    await workspace.wait_until_idle()
    assert "hearing" in str(silo.list_memories())
    await workspace.stop_agent()
    await workspace.start_agent(RETENTION_DAYS="30")
    await workspace.relay.wait_until(lambda: b"hearing" not in workspace.read_stored_bytes())
    await erase_source(workspace, erasure_method, source)
    assert silo.list_memories() == []
    assert "may still hold 1 forgotten item" in await workspace.ask_agent(
        workspace.bob, eng, "!status"
    )


async def test_each_statement_of_a_message_is_erased_by_its_id_where_no_search_finds_it(
    workspace, remote
):
    silo, eng = remote[0], workspace.create_channel("eng")
    silo.tools.reports_stored = True
    await workspace.start_agent(MEMORY_MODE="hybrid", DISTILL_MODE="rules")
    source = workspace.post_message(
        workspace.alice, eng, "we decided to drop IE11\nwe decided to hire a designer"
    )
    await workspace.wait_until_idle()
    assert len(list_stored_texts(remote)) == 2
    silo.tools.absent |= {"silo_search_memories", "silo_recall"}
    await erase_source(workspace, "id", source)
    assert list_stored_texts(remote) == []


@pytest.mark.parametrize("mode", ["hybrid", "local"])
async def test_event_id_of_private_channel_is_not_searched_for(
    workspace, remote, mode, monkeypatch
):
    request_bodies, send = [], httpx.AsyncClient.send

    async def record_request(client, request, **options):
        request_bodies.append(f"{request.url} {request.content}")
        return await send(client, request, **options)

    board = workspace.create_channel("board", private=True)
    source = workspace.post_message(
        workspace.alice, board, "Dana is away until March", at=time.time() - 5 * DAY
    )
    if mode == "local":
        await store_as_onesilo_buzz(remote, mode, "Dana is on leave.", source)
    monkeypatch.setattr(httpx.AsyncClient, "send", record_request)
    await workspace.start_agent(MEMORY_MODE=mode)
    await workspace.wait_until_idle()
    await erase_source(workspace, "id", source)
    assert [body for body in request_bodies if source.id[:16] in body] == []
    assert list_stored_texts(remote) == []
