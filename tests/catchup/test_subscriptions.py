"""Subscriptions through the running agent. A test makes a slot due by moving a row's times back."""

import re
import time

import attrs
import pytest

from silobuzz.journal.database import Journal
from silobuzz.journal.deletion_log import read_from_file
from silobuzz.journal.queues import progress
from silobuzz.journal.queues.requests import Request, add_request, count_recent_requests
from silobuzz.journal.tables import subscriptions
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.services.catchup import digests, scheduling
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.reply_events import ANSWERS_TAG
from tests.chat import DAY, DECISION, extract_citations
from tests.shell import Shell
from tests.waiting import wait_until

SECRET = "we decided to acquire Northwind"


def list_posts(workspace):
    return [
        e
        for e in workspace.relay.published
        if e.has_tag(ANSWERS_TAG) and "0" * 32 in e.get_tag_value(ANSWERS_TAG)
    ]


def rewind_subscriptions(db, seconds):
    db.execute(
        "UPDATE subscriptions SET checked_at = checked_at - ?1, created_at = created_at - ?1",
        (seconds,),
    )


async def run_due_posts(workspace, seconds=7 * DAY):
    """Restart the agent as if it had been down for `seconds`, and wait for what is due."""
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    with Journal(workspace.directory / ".silo/journal.db") as journal:
        await journal.write(rewind_subscriptions, seconds)
    await workspace.start_agent()
    await wait_until(
        lambda: not workspace.tree.journal.read_blocking(scheduling.list_due, time.time())
    )
    await workspace.wait_until_idle()


async def load_subscriptions(workspace):
    return await workspace.tree.journal.read(subscriptions.list_subscriptions)


@pytest.mark.parametrize(
    "failpoint", ["before the post is scheduled", "after the answer is stored", "after the reply"]
)
async def test_a_digest_is_posted_once_across_crashes_and_restarts(workspace, eng, failpoint):
    await workspace.ask_agent(workspace.bob, eng, "!subscribe daily")
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    workspace.armed_failpoints.append(failpoint)

    await run_due_posts(workspace)
    await run_due_posts(workspace)  # Like a backup from before the post.

    (post,) = {post.id: post for post in list_posts(workspace)}.values()
    assert not workspace.armed_failpoints
    assert extract_citations(post.content) == [decision.id]
    assert not post.has_tag("e")
    workspace.delete_message(workspace.alice, decision)
    await workspace.relay.wait_until(
        lambda: any(
            e.kind == kinds.DELETION and e.get_tag_value("e") == post.id
            for e in workspace.relay.published
        )
    )


async def test_the_audience_is_that_of_the_send_time_and_nothing_empty_is_posted(workspace):
    board = workspace.create_channel("board", [workspace.alice, workspace.bob], private=True)
    dms = [workspace.create_dm(person) for person in (workspace.alice, workspace.bob)]
    await workspace.start_agent()
    for person, dm in zip((workspace.alice, workspace.bob), dms, strict=True):
        assert "of board" in await workspace.ask_agent(person, dm, "!subscribe weekly #board")
    secret = workspace.post_message(workspace.alice, board, SECRET)
    workspace.relay.remove_member(board, workspace.bob.public)

    await run_due_posts(workspace)

    (post,) = list_posts(workspace)
    assert (post.get_tag_value("h"), extract_citations(post.content)) == (dms[0], [secret.id])
    assert "board" not in await workspace.ask_agent(workspace.bob, dms[1], "!subscriptions")


async def test_a_watch_reports_only_its_topic_and_is_erased_with_its_request(workspace, eng):
    request = workspace.post_message(workspace.bob, eng, "!watch payments migration")
    await workspace.wait_for_answer(request)
    workspace.post_message(workspace.alice, eng, "we decided to close the Oslo office")
    decision = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() + 5)

    await run_due_posts(workspace, 120)

    (post,) = list_posts(workspace)
    assert extract_citations(post.content)[0] == decision.id
    assert "Oslo" not in post.content
    other = workspace.post_message(workspace.carol, eng, "!watch zebrafish")
    await workspace.wait_for_answer(other)
    workspace.delete_message(workspace.carol, other)
    for text in ("!forget me", "!forget me confirm"):
        await workspace.ask_agent(workspace.bob, eng, text)
    await workspace.wait_until_idle()
    assert await load_subscriptions(workspace) == []
    assert b"zebrafish" not in workspace.read_stored_bytes()


async def test_listing_ending_and_leaving(workspace):
    eng, ops = workspace.create_channel("eng"), workspace.create_channel("ops")
    workspace.create_channel("board", private=True)
    await workspace.start_agent()

    async def ask_in_eng(person, text):
        return await workspace.ask_agent(person, eng, text)

    await ask_in_eng(workspace.bob, "!timezone Asia/Tokyo")
    reply = await ask_in_eng(workspace.bob, "!subscribe weekly fri 4pm #ops")
    assert "Fridays at 16:00 (Asia/Tokyo)" in reply
    subscription_id = re.search(r"!unsubscribe (\w+)", reply)[1]
    assert "Usage" in await ask_in_eng(workspace.bob, "!subscribe hourly")
    hidden, absent = [
        await ask_in_eng(workspace.bob, f"!subscribe daily #{n}") for n in ("board", "x")
    ]
    assert hidden.replace("board", "x") == absent
    assert subscription_id in await ask_in_eng(workspace.carol, "!subscriptions")
    assert "Only its subscriber" in await ask_in_eng(
        workspace.carol, f"!unsubscribe {subscription_id}"
    )
    assert "no such subscription" in await ask_in_eng(workspace.carol, "!unsubscribe")
    assert "Ended" in await ask_in_eng(workspace.olga, f"!unsubscribe {subscription_id}")

    await ask_in_eng(workspace.carol, "!watch Nordvik")
    assert "Ended" in await ask_in_eng(workspace.carol, "!unwatch nordvik")
    await ask_in_eng(workspace.alice, "!watch pricing")
    await ask_in_eng(workspace.carol, "!subscribe daily")
    await workspace.ask_agent(workspace.bob, ops, "!subscribe daily")
    workspace.relay.remove_member(eng, workspace.carol.public)
    workspace.relay.remove_member(ops, workspace.agent.public)
    await wait_until(
        lambda: len(workspace.tree.journal.read_blocking(subscriptions.list_subscriptions)) == 1
    )

    shell = Shell(workspace.settings)
    (entry,) = await shell.get_json("subscriptions")
    assert (entry["topic"], entry["subscriber_name"]) == ("pricing", "alice")
    assert await shell.get_json("subscriptions", "--end", entry["id"]) == []


async def test_a_rebuilt_journal_has_the_subscriptions_that_were_not_ended(workspace, eng):
    for age_seconds, text in ((30, "!subscribe daily"), (20, "!watch pricing"), (10, "!unwatch")):
        await workspace.ask_agent(workspace.bob, eng, text, at=time.time() - age_seconds)
    await workspace.wait_until_idle()
    await workspace.stop_agent()
    workspace.delete_journal()

    await workspace.start_agent()
    await workspace.wait_until_idle()

    assert [s.schedule.frequency for s in await load_subscriptions(workspace)] == ["daily"]


async def test_a_rebuild_revives_no_subscription_that_was_ended_outside_chat(workspace, eng):
    requests = ("!subscribe daily", "!subscribe daily 8am", "!watch pricing", "!watch pricing")
    for age_seconds, text in zip((40, 30, 20, 10), requests, strict=True):
        await workspace.ask_agent(workspace.bob, eng, text, at=time.time() - age_seconds)
    await workspace.ask_agent(workspace.carol, eng, "!subscribe weekly")
    daily, *_ = await load_subscriptions(workspace)
    await Shell(workspace.settings).run_command("subscriptions", "--end", daily.id)
    workspace.relay.remove_member(eng, workspace.carol.public)
    journal_path = workspace.tree.journal.path
    await wait_until(lambda: len(read_from_file(journal_path).ended_subscriptions) == 4)
    await workspace.stop_agent()
    workspace.relay.add_member(eng, workspace.carol.public)
    workspace.delete_journal()

    await workspace.start_agent()
    await workspace.wait_until_idle()

    assert [s.topic for s in await load_subscriptions(workspace)] == ["pricing"]


@pytest.mark.parametrize("erasure", ["delete", "edit", "forget"])
async def test_erasing_a_request_retracts_every_reply_that_repeats_its_topic(
    workspace, eng, erasure
):
    bob = workspace.bob
    for number in range(8):
        workspace.post_message(workspace.alice, eng, f"!remember shelf{number} holds a crate")
    await workspace.wait_until_idle()
    requests = []
    for text, follow_up in (
        ("!watch Payments  Migration", "!subscriptions"),
        ("!recall what did ALICE say", "!more"),
    ):
        requests.append(workspace.post_message(bob, eng, text))
        await workspace.wait_for_answer(requests[-1])
        await workspace.ask_agent(workspace.carol, eng, follow_up)
    workspace.post_message(workspace.alice, eng, DECISION, at=time.time() + 5)
    await run_due_posts(workspace, 120)
    words = ("Payments Migration", "ALICE")
    reply_ids = {
        e.id
        for e in workspace.relay.published
        if e.has_tag(ANSWERS_TAG) and any(word in e.content for word in words)
    }
    assert len(reply_ids) == 5

    for request, confirmation in zip(requests, ("", " confirm"), strict=True):
        if erasure == "delete":
            workspace.delete_message(bob, request)
        elif erasure == "edit":
            workspace.edit_message(bob, request, "never mind")
        else:
            await workspace.ask_agent(bob, eng, f"!forget me{confirmation}")
    await workspace.wait_until_idle()

    deletions = (e for e in workspace.relay.published if e.kind == kinds.DELETION)
    assert reply_ids <= {e.get_tag_value("e") for e in deletions}
    assert not any(word.encode() in workspace.read_stored_bytes() for word in words)


async def test_scheduled_posts_do_not_count_toward_a_loop_limit(journal):
    command = Command(CommandName.DIGEST, "0")
    post = Request("a", "eng", "bot", True, False, None, 100, command, 100, is_scheduled=True)
    await journal.write(add_request, post, needs_answer=True)
    assert await journal.read(count_recent_requests, post, 600) == (0, 0)


@pytest.mark.parametrize("failure_count", [1, 2])
async def test_a_post_that_fails_to_compose_is_sent_later(
    workspace, eng, monkeypatch, failure_count
):
    """After the last attempt the slot is given up, and the next one covers its period."""
    await workspace.ask_agent(workspace.bob, eng, "!subscribe daily")
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    (subscription,) = await load_subscriptions(workspace)
    build_digest, failures = digests.build_digest, [ValueError()] * failure_count

    async def build_after_failures(*arguments, **options):
        if failures:
            raise failures.pop()
        return await build_digest(*arguments, **options)

    monkeypatch.setattr(digests, "build_digest", build_after_failures)
    monkeypatch.setattr(subscriptions, "_RETRY_BASE_SECONDS", 0)
    monkeypatch.setattr(scheduling, "_POST_ATTEMPTS_MAX", 2)
    options = workspace.runtime_options
    intervals = attrs.evolve(options.poll_intervals, discovery_seconds=0.3)
    workspace.runtime_options = attrs.evolve(options, poll_intervals=intervals)
    await run_due_posts(workspace)
    await wait_until(lambda: not failures)
    if failure_count == 2:
        await workspace.wait_until_idle()
        (rewound,) = await load_subscriptions(workspace)
        assert not list_posts(workspace)
        assert rewound.covered_through == subscription.covered_through
    else:
        await wait_until(lambda: list_posts(workspace))
        assert extract_citations(list_posts(workspace)[0].content) == [decision.id]
    assert await workspace.tree.journal.read(progress.list_dead_letters) == []
