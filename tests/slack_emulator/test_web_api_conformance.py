"""Runs the same calls of our Web API client against the fake and against npm's `emulate`.

`make test-slack-emulator` installs the emulator and sets `SLACK_EMULATOR_COMMAND`.
"""

import contextlib
import json
import os
import subprocess

import pytest
import trio

from silobuzz.common.errors import Outage
from silobuzz.domain.answers import Answer, RenderedAnswer, ReplyTarget
from silobuzz.testing import WAIT_SECONDS
from silobuzz.testing.slack import serve_slack
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations
from silobuzz.transports.slack.directory import get_role, parse_conversation, parse_user
from silobuzz.transports.slack.links import build_permalink
from silobuzz.transports.slack.markup import MentionNames
from silobuzz.transports.slack.messages import parse_message
from silobuzz.transports.slack.reply_messages import (
    SlackReplyBuilder,
    decode_reply,
    get_answered_request,
)
from silobuzz.transports.slack.web_api import SlackError, open_web_api
from tests.process import find_free_port

TOKEN = "xoxb-emulated"


@contextlib.asynccontextmanager
async def open_emulator(directory):
    """Yield a client, and the ids of a public and a private channel that its user is in."""
    if not (command := os.environ.get("SLACK_EMULATOR_COMMAND")):
        pytest.skip("run `make test-slack-emulator`")
    seed = {"slack": {"users": [{"name": "silo"}], "tokens": [{"token": TOKEN, "user": "silo"}]}}
    (seed_path := directory / "seed.json").write_text(json.dumps(seed))
    port = find_free_port()
    options = [
        "--service",
        "slack",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--seed",
        seed_path,
    ]
    process = await trio.lowlevel.open_process(
        [command, "start", *options], cwd=directory, stdout=subprocess.DEVNULL
    )
    try:
        async with open_web_api(f"http://127.0.0.1:{port}/api/", TOKEN) as api:
            with trio.fail_after(WAIT_SECONDS):
                while True:
                    with contextlib.suppress(Outage):
                        await api.call_method("auth.test")
                        break
            created = [
                await api.call_once("conversations.create", name=name, is_private=name == "board")
                for name in ("eng", "board")
            ]
            yield api, *(response["channel"]["id"] for response in created)
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()


@contextlib.asynccontextmanager
async def open_fake(_directory):
    async with serve_slack() as slack, open_web_api(slack.api_url, slack.bot_token) as api:
        public = slack.create_conversation("eng", [slack.bot])
        yield api, public, slack.create_conversation("board", [slack.bot], "private_channel")


@pytest.fixture(params=[open_fake, open_emulator], ids=["fake", "emulator"])
async def server(request, tmp_path):
    async with request.param(tmp_path) as opened:
        yield opened


async def post_message(api, channel, text, **arguments):
    return (await api.call_once("chat.postMessage", channel=channel, text=text, **arguments))["ts"]


async def test_users_members_and_privacy(server):
    api, public, private = server
    conversations, account = Conversations(api, {}), await api.call_method("auth.test")
    users = await api.fetch_list("users.list", "members", dict, limit=1)
    [listed] = [user for user in users if user["id"] == account["user_id"]]
    described = (await api.call_method("users.info", user=account["user_id"]))["user"]

    assert parse_user(listed, 1) == parse_user(described, 1)
    assert parse_user(listed, 1).name == account["user"] == "silo"
    assert get_role(listed, account["team_id"]) != get_role(listed, "T0OTHER")
    for channel, expected in ((public, ("eng", True)), (private, ("board", False))):
        conversation = await conversations.fetch_info(channel)
        metadata = parse_conversation(conversation)
        assert (metadata.name, metadata.is_open, metadata.is_external) == (*expected, False)
        assert conversation["is_member"] is True
        assert await conversations.fetch_members(channel, background=False) == [account["user_id"]]
    assert await conversations.fetch_info("C0MISSING") is None


async def test_history_is_paged_newest_first_and_threads_are_separate(server):
    api, channel, _ = server
    posted = [await post_message(api, channel, f"message {index}") for index in range(5)]
    replies = [await post_message(api, channel, text, thread_ts=posted[1]) for text in "ab"]

    history = await api.fetch_list(
        "conversations.history", "messages", dict, channel=channel, limit=2
    )
    thread = await Conversations(api, {}).fetch_thread(channel, ids.get_microseconds(posted[1]))

    assert [message["ts"] for message in history] == posted[::-1]
    assert history[3]["reply_count"] == 2
    assert [message["ts"] for message in thread.messages.values()] == [posted[1], *replies]
    parsed = [parse_message(m, channel, MentionNames()).posted for m in thread.messages.values()]
    assert [message.thread for message in parsed] == [None, parsed[0].id, parsed[0].id]


async def test_an_answer_is_found_by_its_metadata_edited_and_deleted(server):
    api, channel, _ = server
    conversations, root_ts = Conversations(api, {}), await post_message(api, channel, "a question")
    request = ids.build_message_id(channel, root_ts)
    flags = dict.fromkeys(("by_bot", "in_forum", "in_dm"), False)
    target = ReplyTarget(request_id=request, channel=channel, thread=None, asker="", **flags)
    reply = SlackReplyBuilder().build_reply(target, RenderedAnswer(Answer([]), "é &amp; b", []))

    async def fetch_replies():
        thread = await conversations.fetch_thread(channel, ids.get_microseconds(root_ts))
        return [message for message in thread.messages.values() if message["ts"] != root_ts]

    ts = await post_message(api, channel, **decode_reply(reply.payload))
    [answer] = await fetch_replies()
    assert (answer["ts"], answer["text"], get_answered_request(answer)) == (
        ts,
        "é &amp; b",
        request,
    )
    await api.call_method("chat.update", channel=channel, ts=ts, text="withdrawn")
    [answer] = await fetch_replies()
    assert parse_message(answer, channel, MentionNames()).edit.text == "withdrawn"
    await api.call_method("chat.delete", channel=channel, ts=ts)
    assert await fetch_replies() == []
    with pytest.raises(SlackError, match="message_not_found"):
        await api.call_method("chat.delete", channel=channel, ts=ts)
    with pytest.raises(SlackError, match="channel_not_found"):
        await post_message(api, "C0MISSING", "a message")


async def test_a_computed_permalink_equals_the_emulators(tmp_path):
    async with open_emulator(tmp_path) as (api, channel, _):
        root_ts = await post_message(api, channel, "a question")
        reply_ts = await post_message(api, channel, "an answer", thread_ts=root_ts)
        root, reply = (ids.build_message_id(channel, ts) for ts in (root_ts, reply_ts))

        for ts, message, thread in ((root_ts, root, None), (reply_ts, reply, root)):
            response = await api.call_method("chat.getPermalink", channel=channel, message_ts=ts)
            base_url = response["permalink"].partition("archives/")[0]
            assert build_permalink(channel, message, thread, base_url) == response["permalink"]
