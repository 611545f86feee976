"""What the agent promises on every transport, checked through the real tree of actors."""

import time

import pytest

from silobuzz.domain.memory import Kind, get_memory_id
from silobuzz.journal.tables import channels, rows
from silobuzz.services.catchup import scheduling
from tests.chat import DAY, DECISION, QUESTION
from tests.transports.drivers import TRANSPORTS, open_driver, select_behavior
from tests.waiting import wait_until

RECALL = "!recall payments migration"
SECRET = "we decided to acquire Northwind"


@pytest.fixture(params=TRANSPORTS)
async def chat(request, tmp_path):
    async with open_driver(tmp_path, select_behavior(request.param)) as driver:
        yield driver


@pytest.fixture
async def eng(chat):
    channel = chat.workspace.create_channel("eng")
    await chat.workspace.start_agent()
    return channel


def load_memory(chat, message):
    found = chat.workspace.tree.journal.read_blocking(rows.load_memories, [get_memory_id(message)])
    return found[0] if found else None


def get_joined(chat):
    return chat.workspace.tree.journal.read_blocking(channels.get_joined_channels)


async def test_history_is_recalled_in_threads_and_dms_and_its_requests_are_ignored(chat):
    eng, at = chat.workspace.create_channel("eng"), time.time() - DAY / 2
    root = chat.post_message("bob", eng, "any news on the release?", at=at)
    decision = chat.post_message("alice", eng, DECISION, reply_to=root, at=at + 1)
    chat.post_message("bob", eng, RECALL, at=at + 2)
    await chat.workspace.start_agent()

    question = chat.post_message("bob", eng, QUESTION)
    in_channel = await chat.wait_for_answer(question)
    in_thread = await chat.ask_agent("carol", eng, RECALL, reply_to=root)
    in_dm = await chat.ask_agent("bob", chat.workspace.create_dm(chat.get_user("bob")), RECALL)

    answers = [in_channel, in_thread, in_dm]
    assert [answer.thread for answer in answers] == [question, root, None]
    assert all(decision in answer.text and "alice" in answer.text for answer in answers)
    assert chat.list_answers() == answers


@pytest.mark.parametrize("is_running", [True, False], ids=["live", "during downtime"])
async def test_messages_edits_and_deletions_take_effect(chat, eng, is_running):
    workspace = chat.workspace
    deleted = chat.post_message("alice", eng, SECRET)
    edited = chat.post_message("alice", eng, "the wifi is called Oldname")
    await chat.ask_agent("bob", eng, "!recall Northwind")
    if not is_running:
        await workspace.stop_agent()

    chat.delete_message("alice", deleted)
    chat.edit_message("alice", edited, "the wifi is called Newname")
    decision = chat.post_message("alice", eng, f"{DECISION}, password: hunter2hunter2")
    question = chat.post_message("bob", eng, RECALL)
    if not is_running:
        await workspace.start_agent()
    await workspace.wait_until_idle()

    first_answer, second_answer = chat.list_answers()
    assert not first_answer.is_visible
    assert (second_answer.request, decision in second_answer.text) == (question, True)
    assert load_memory(chat, edited).text == "the wifi is called Newname"
    stored = workspace.read_stored_bytes()
    assert not any(text in stored for text in (b"acquire", b"Oldname", b"hunter2"))


async def test_a_request_gets_one_answer_despite_repeats_crashes_and_a_lost_journal(chat, eng):
    workspace = chat.workspace
    chat.set_faults(repeat=1)
    decision = chat.post_message("alice", eng, DECISION)
    forgotten = chat.post_message("alice", eng, SECRET)
    requests = []
    for failpoint, text in (("before the reply", RECALL), ("after the reply", RECALL)):
        workspace.armed_failpoints.append(failpoint)
        requests.append((await chat.ask_agent("bob", eng, text)).request)
        await workspace.wait_until_idle()
    requests.append((await chat.ask_agent("alice", eng, f"!forget {forgotten[:8]}")).request)

    await workspace.stop_agent()
    workspace.delete_journal()
    (workspace.directory / ".silo/forgotten.json").unlink(missing_ok=True)
    await workspace.start_agent()
    await workspace.wait_until_idle()

    assert [answer.request for answer in chat.list_answers()] == requests
    assert load_memory(chat, decision) and not load_memory(chat, forgotten)
    chat.delete_message("alice", decision)
    await wait_until(lambda: [a.is_visible for a in chat.list_answers()] == [False, False, True])


async def test_an_answer_shows_only_what_its_readers_may_read(chat, eng):
    workspace = chat.workspace
    board = workspace.create_channel("board")
    dm = workspace.create_dm(chat.get_user("bob"))
    await wait_until(lambda: board in get_joined(chat))
    secret = chat.post_message("alice", board, SECRET)
    await workspace.wait_until_idle()

    async def is_recalled(channel):
        return secret in (await chat.ask_agent("bob", channel, "!recall Northwind")).text

    assert await is_recalled(eng)
    chat.set_private(board)
    await wait_until(lambda: not get_joined(chat)[board].is_open)
    assert (await is_recalled(eng), await is_recalled(dm)) == (False, True)
    member_count = len(get_joined(chat)[board].roles)
    chat.remove_member(board, "bob")
    await wait_until(lambda: len(get_joined(chat)[board].roles) < member_count)
    assert not await is_recalled(dm)


async def test_leaving_hides_a_channel_and_deleting_erases_it(chat, eng):
    workspace = chat.workspace
    board = workspace.create_channel("board")
    await wait_until(lambda: board in get_joined(chat))
    secret = chat.post_message("alice", board, SECRET)
    await workspace.wait_until_idle()

    chat.remove_member(board, "agent")
    await wait_until(lambda: board not in get_joined(chat))
    assert secret not in (await chat.ask_agent("bob", eng, "!recall acquire")).text
    missed = chat.post_message("alice", board, DECISION)
    chat.add_member(board, "agent")
    await wait_until(lambda: load_memory(chat, missed))
    assert secret in (await chat.ask_agent("bob", eng, "!recall acquire")).text

    chat.delete_channel(board)
    await wait_until(lambda: not load_memory(chat, secret))
    await workspace.wait_until_idle()
    assert b"Northwind" not in workspace.read_stored_bytes()


async def test_a_reaction_applies_until_it_is_removed_even_during_downtime(chat, eng):
    message = chat.post_message("alice", eng, "that coffee was really good haha")

    async def wait_for_note_state(is_note):
        await wait_until(lambda: (load_memory(chat, message).kind is Kind.EXPLICIT) == is_note)

    await chat.workspace.wait_until_idle()
    for is_running in (True, False):
        for is_note, change in ((True, chat.add_reaction), (False, chat.remove_reaction)):
            if not is_running:
                await chat.workspace.stop_agent()
            change("bob", message, "brain")
            if not is_running:
                await chat.workspace.start_agent()
            await wait_for_note_state(is_note)


async def test_a_subscription_posts_once_outside_any_thread(chat, eng):
    workspace = chat.workspace
    await chat.ask_agent("bob", eng, "!subscribe daily")
    decision = chat.post_message("alice", eng, DECISION)
    workspace.armed_failpoints.append("after the reply")
    rewind = "UPDATE subscriptions SET checked_at = checked_at - ?1, created_at = created_at - ?1"

    def list_due():
        return workspace.tree.journal.read_blocking(scheduling.list_due, time.time())

    for _ in range(2):  # The second time is like a backup from before the post.
        await workspace.wait_until_idle()
        await workspace.tree.journal.write(lambda db: db.execute(rewind, (7 * DAY,)).close())
        await workspace.restart_agent()
        await wait_until(lambda: not list_due())
    await workspace.wait_until_idle()

    _, post = chat.list_answers()
    assert (post.thread, decision in post.text) == (None, True)
