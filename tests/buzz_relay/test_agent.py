"""The real command against the real relay."""

import json
import os
import shlex
import time
from urllib.parse import urlsplit

import pytest
import trio

from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import create_attestation, get_attested_owner
from silobuzz.transports.buzz.events import sign_event
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from silobuzz.transports.buzz.threads import parse_thread
from tests.buzz_relay.workspace import wait_until
from tests.process import run_command

DECISION = "we decided to ship the payments migration on Friday"
QUESTION = "!recall payments migration"


async def test_a_mention_gets_a_cited_answer_in_its_thread_and_doctor_passes(buzz):
    async with buzz.run_agent("in no channel"):
        eng = await buzz.create_channel("eng", visibility="open")
        source = await buzz.post_message(buzz.alice, eng, DECISION)
        reply = await buzz.post_message(buzz.bob, eng, "sounds reasonable", parent=source)
        question = "@silo when do we ship the payments migration?"
        request = await buzz.post_message(
            buzz.bob, eng, question, parent=reply, tags=[["p", buzz.agent.public]]
        )
        answer = await buzz.wait_for_answer(buzz.bob, request)
        assert "Friday" in answer.content
        assert f"buzz://message?channel={eng}&id={source.id}" in answer.content
        assert parse_thread(answer)[0] == source.id
        doctor = await run_command(buzz.directory, buzz.settings, "doctor")
        assert (doctor.returncode, "eng: open, with the role bot" in doctor.stdout) == (0, True)


async def test_a_closed_workspace_refuses_the_agent_until_it_is_admitted(unadmitted_workspace):
    buzz = unadmitted_workspace
    if not buzz.owner:
        pytest.skip("the workspace is open")
    async with buzz.run_agent("This key is not a member of the workspace"):
        await buzz.admit_key(buzz.agent)
        await buzz.wait_for_log("Connected to")
        assert await buzz.ask_agent(buzz.bob, await buzz.create_channel("eng"), "!help")


async def test_an_attestation_admits_the_agent_and_is_on_its_profile(unadmitted_workspace):
    buzz = unadmitted_workspace
    buzz.settings["BUZZ_AUTH_TAG"] = json.dumps(create_attestation(buzz.alice, buzz.agent.public))
    async with buzz.run_agent():
        assert await buzz.ask_agent(buzz.bob, await buzz.create_channel("eng"), "!help")
        query = {"kinds": [kinds.PROFILE], "authors": [buzz.agent.public]}
        [profile] = await wait_until(lambda: buzz.query_events(buzz.bob, query))
    assert get_attested_owner(profile) == buzz.alice.public


async def test_an_unregistered_host_name_is_explained(buzz):
    address = urlsplit(buzz.url)
    if not (alias := {"localhost": "127.0.0.1", "127.0.0.1": "localhost"}.get(address.hostname)):
        pytest.skip("only a loopback address has a known second name")
    settings = buzz.settings | {"BUZZ_RELAY_URL": buzz.url.replace(address.hostname, alias)}
    doctor = await run_command(buzz.directory, settings, "doctor")
    assert (doctor.returncode, "Traceback" in doctor.stderr) == (1, False)
    assert "HTTP 404. Buzz selects the workspace by host name" in doctor.stdout


async def test_history_is_read_past_a_second_that_holds_more_than_a_page(buzz):
    """The WebSocket cannot page inside one second, so this takes `POST /query`."""
    eng, at = (
        await buzz.create_channel("eng", visibility="open", with_agent=False),
        time.time() - 300,
    )
    await buzz.post_message(buzz.alice, eng, DECISION, at=at - 10)
    old_request = await buzz.post_message(buzz.bob, eng, "!help", at=at - 5)

    async def post_messages(keys):
        await buzz.admit_key(keys)
        async with buzz.open_session(keys) as session:
            for index in range(45):
                text = f"build {keys.public[:8]} number {index} finished"
                event = sign_event(keys, kinds.MESSAGE, text, [["h", eng]], at=at)
                assert (await wait_until(lambda: session.publish_event(event))).accepted  # noqa: B023

    for _ in range(12):
        await post_messages(Keys.generate())
    await buzz.add_member(eng, buzz.agent, "bot")

    async def has_all_messages():
        status = json.loads(
            (await run_command(buzz.directory, buzz.settings, "status", "--json")).stdout
        )
        return status["channels"][0]["memories"] == 12 * 45 + 1

    async with buzz.run_agent():
        await wait_until(has_all_messages)
        await buzz.ask_until_contains(eng, QUESTION, "Friday")
        answers = await buzz.list_answers(buzz.bob, eng)
    assert old_request.id not in [answer.get_tag_value(ANSWERS_TAG) for answer in answers]


async def test_dms_forums_and_private_channels_keep_their_audiences(buzz):
    async with buzz.run_agent():
        forum = await buzz.create_channel("ideas", visibility="open", type="forum")
        board, dm = await buzz.create_channel("board"), await buzz.open_dm(buzz.bob)
        post = await buzz.post_message(buzz.alice, forum, DECISION, kind=kinds.FORUM_POST)
        await buzz.post_message(buzz.alice, board, "we decided to acquire Quillfeather in March")
        assert "Quillfeather" in (await buzz.ask_agent(buzz.bob, board, "!recall acquire")).content

        as_comment = {"kind": kinds.FORUM_COMMENT, "parent": post}
        comment = await buzz.ask_agent(buzz.bob, forum, QUESTION, **as_comment)
        assert (comment.kind, "Friday" in comment.content) == (kinds.FORUM_COMMENT, True)
        comment = await buzz.ask_agent(buzz.bob, forum, "!recall acquire", **as_comment)
        assert "Quillfeather" not in comment.content

        question, tags = "when do we ship the payments migration?", [["p", buzz.agent.public]]
        assert "Friday" in (await buzz.ask_agent(buzz.bob, dm, question, tags=tags)).content


@pytest.mark.parametrize("deletion_kind", sorted(kinds.DELETIONS))
async def test_an_edit_changes_the_answer_and_a_deletion_erases_it(buzz, deletion_kind):
    eng = await buzz.create_channel("eng")
    async with buzz.run_agent():
        source = await buzz.post_message(
            buzz.alice, eng, "we decided to hold the offsite in Lisbon"
        )
        target = [["e", source.id]]
        text = "we decided to hold the offsite in zanzibar"
        edit = await buzz.post_message(buzz.alice, eng, text, kind=kinds.EDIT, tags=target)
        assert "zanzibar" in (await buzz.ask_agent(buzz.bob, eng, "!recall offsite")).content
        await buzz.post_message(buzz.alice, eng, "", kind=deletion_kind, tags=[["e", edit.id]])
        await buzz.ask_until_contains(eng, "!recall offsite", "Lisbon")
        await buzz.post_message(buzz.alice, eng, "", kind=deletion_kind, tags=target)

        async def are_answers_retracted():
            answers = await buzz.list_answers(buzz.bob, eng)
            return not any("Lisbon" in e.content or "zanzibar" in e.content for e in answers)

        await wait_until(are_answers_retracted)
        await buzz.wait_until_erased("Lisbon")
        await buzz.wait_until_erased("zanzibar")


async def test_a_deleted_channel_is_erased_and_one_that_removed_the_agent_is_not(buzz):
    buzz.settings["CHANNEL_ERASE_GRACE_SECONDS"] = "0"
    deals, board = await buzz.create_channel("deals"), await buzz.create_channel("board")
    async with buzz.run_agent():
        for channel, word in ((deals, "quillfeather"), (board, "marrowgate")):
            await buzz.post_message(buzz.alice, channel, f"we decided to acquire {word} in March")
            assert word in (await buzz.ask_agent(buzz.bob, channel, "!recall acquire")).content
        await buzz.delete_channel(deals)
        await buzz.remove_member(board, buzz.agent)
        await buzz.wait_until_erased("quillfeather")
    assert buzz.is_on_disk("marrowgate")


async def test_requests_beyond_the_quotas_each_get_one_answer(buzz):
    """Buzz allows a key 50 frames in 5 s, and 60 events a minute."""
    eng = await buzz.create_channel("eng", visibility="open")
    askers = [Keys.generate() for _ in range(14)]
    async with buzz.run_agent():
        request_ids = []
        for keys in askers:
            await buzz.admit_key(keys)
            request_ids += [(await buzz.post_message(keys, eng, "!status")).id for _ in range(5)]

        async def list_answered_ids():
            ids = [
                event.get_tag_value(ANSWERS_TAG) for event in await buzz.list_answers(buzz.bob, eng)
            ]
            return set(ids) >= set(request_ids) and ids

        assert sorted(await wait_until(list_answered_ids)) == sorted(request_ids)


async def test_the_agent_survives_a_relay_restart(buzz):
    if not (command := os.environ.get("BUZZ_TEST_RESTART_COMMAND")):
        pytest.skip("BUZZ_TEST_RESTART_COMMAND is not set")
    eng = await buzz.create_channel("eng")
    async with buzz.run_agent():
        await buzz.post_message(buzz.alice, eng, DECISION)
        await buzz.ask_agent(buzz.bob, eng, QUESTION)
        await trio.run_process(shlex.split(command))
        await buzz.wait_for_log("Lost the connection to the relay")
        await buzz.post_message(buzz.alice, eng, "the kiln lives in the annex")
        assert "annex" in (await buzz.ask_agent(buzz.bob, eng, "!recall kiln")).content
        assert "Friday" in (await buzz.ask_agent(buzz.bob, eng, QUESTION)).content
        assert len(await buzz.list_answers(buzz.bob, eng)) == 3
