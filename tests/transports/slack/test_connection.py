"""Socket Mode, posting and audiences, through the running agent."""

import contextlib
import io
import sqlite3

import attrs
import structlog
import trio_websocket

from silobuzz.common.logs import configure_logging
from silobuzz.domain.channels import RESTRICTED_ROLE
from silobuzz.journal.queues import inbox, progress
from silobuzz.journal.tables import channels, workspace_members
from silobuzz.testing.slack.workspace import get_message_id, get_user_id
from silobuzz.transports.slack.web_api import open_web_api
from silobuzz.transports.timing import PollIntervals, Timeouts
from tests.chat import DECISION
from tests.waiting import wait_until

RECALL = "!recall payments migration"
SHORT_INTERVALS = PollIntervals(0.2, timeouts=Timeouts(response_seconds=1, ping_seconds=0.1))


def set_faults(workspace, **faults):
    workspace.slack.faults = attrs.evolve(workspace.slack.faults, **faults)


def count_calls(workspace, method):
    return sum(called == method for called, _ in workspace.slack.calls)


def query_journal(workspace, query):
    return workspace.tree.journal.read_blocking(lambda db: db.execute(query).fetchall())


def get_channel(workspace, channel):
    return workspace.tree.journal.read_blocking(channels.get_channels)[channel]


async def is_recalled(workspace, person, channel):
    return "on Friday" in await workspace.ask_agent(person, channel, RECALL)


async def test_an_event_is_committed_before_its_acknowledgement_even_as_a_retry(workspace, eng):
    slack, committed = workspace.slack, []
    with contextlib.closing(sqlite3.connect(workspace.directory / ".silo/journal.db")) as db:
        slack.on_acknowledged = lambda _: committed.append(
            not inbox.filter_unseen(db, [get_message_id(message)])
        )
        for faults in ({}, {"drop_first_attempt": 1}):
            set_faults(workspace, **faults)
            message = workspace.post_message(workspace.alice, eng, "the build is green")
            await slack.wait_until(lambda: not slack.unacknowledged_count)

    assert committed == [True, True]


async def test_events_in_the_wrong_order_leave_the_latest_text(workspace, eng):
    set_faults(workspace, drop_first_attempt=1)
    edited = workspace.post_message(workspace.alice, eng, "the wifi is called First")
    deleted = workspace.post_message(workspace.alice, eng, "the door code is Mistake")
    workspace.edit_message(edited, "the wifi is called Second")
    set_faults(workspace, drop_first_attempt=0)
    workspace.edit_message(edited, "the wifi is called Third")
    workspace.delete_message(deleted)
    workspace.slack.update_message(edited, attachments=[{"from_url": "x", "text": "Unfurled"}])
    await workspace.wait_until_idle()

    assert query_journal(workspace, "SELECT text FROM memories") == [("the wifi is called Third",)]


async def test_malformed_frames_are_acknowledged_and_ignored(workspace, eng):
    slack, message = workspace.slack, {"type": "message", "channel": eng, "ts": "1.000001"}
    for text in ("", "[]", '{"type": "interactive", "envelope_id": "1", "payload": 2}'):
        slack.sockets[0].send_text(text)
    for event in (
        {"type": ["message"], "channel": {}},
        {"type": "user_change", "user": "U1"},
        {"type": "reaction_added", "item": {"channel": eng, "ts": 1.5}},
        {"type": "channel_id_changed", "old_channel_id": eng, "new_channel_id": 7},
        message | {"ts": 1.5},
        message | {"channel": "\ud800"},
        message | {"subtype": "message_changed", "message": {"ts": None}},
        message | {"subtype": "message_deleted"},
        message | {"subtype": {}, "text": 5, "user": [], "thread_ts": "x"},
    ):
        slack.send_event(event)

    await workspace.ask_agent(workspace.bob, eng, "!help")
    await workspace.wait_until_idle()
    assert len(slack.tickets) == 1


async def test_a_connection_is_replaced_without_a_gap(workspace, eng):
    slack = workspace.slack
    await workspace.ask_agent(workspace.bob, eng, "!help")
    read_count = count_calls(workspace, "conversations.history")

    [old] = slack.request_disconnect("warning")
    slack.request_disconnect("refresh_requested")
    await slack.wait_until(lambda: len(slack.list_open_sockets()) == 2)
    for _ in range(2):  # One on each connection.
        await workspace.ask_agent(workspace.bob, eng, "!help")
    old.close()
    await slack.wait_until(lambda: old not in slack.sockets)
    await workspace.ask_agent(workspace.bob, eng, "!help")

    assert (len(slack.tickets), count_calls(workspace, "conversations.history")) == (2, read_count)
    assert workspace.get_component_status("socket mode").ok


async def test_a_second_process_is_reported_until_it_has_gone(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    workspace.set_poll_intervals(SHORT_INTERVALS)
    async with open_web_api(slack.api_url, slack.app_token) as api:
        url = (await api.call_method("apps.connections.open"))["url"]

    async with trio_websocket.open_websocket_url(url, message_queue_size=100):
        await workspace.start_agent()
        assert "Another process" in workspace.get_component_status("socket mode").text
        for _ in range(2):
            await workspace.ask_agent(workspace.bob, eng, "!help")
        slack.sockets[0].abort_connection()

    await wait_until(lambda: workspace.get_component_status("socket mode").ok)


async def test_outages_are_explained_and_no_secret_is_logged(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    workspace.set_poll_intervals(SHORT_INTERVALS)
    secrets, log, log_config = (
        [slack.bot_token, slack.app_token],
        io.StringIO(),
        structlog.get_config(),
    )

    async def wait_for_log(text):
        await wait_until(lambda: text in log.getvalue())

    configure_logging("debug", "json", log)
    try:
        await workspace.start_agent()
        set_faults(workspace, silent=True, upgrade_status=503)
        question = workspace.post_message(workspace.bob, eng, "!help")
        await wait_for_log("Lost the connection to Slack")
        await wait_for_log("Cannot open a Socket Mode connection to Slack (HTTP 503)")
        set_faults(workspace, silent=False, upgrade_status=None)
        await workspace.wait_for_answer(question)
        slack.request_disconnect("link_disabled")
        await wait_for_log("Socket Mode was switched off")
        slack.revoke_tokens()
        await wait_for_log("Slack refuses SLACK_")
        assert "Slack refuses SLACK_" in workspace.get_component_status("relay").text
        await workspace.stop_agent()
    finally:
        structlog.configure(**log_config)

    assert not [secret for secret in secrets + slack.tickets if secret in log.getvalue()]


async def test_a_post_without_a_response_is_looked_up_and_a_refused_one_is_not_repeated(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    dm = workspace.create_dm(workspace.bob)
    slack.behavior = attrs.evolve(slack.behavior, events_have_metadata=False)
    workspace.set_poll_intervals(SHORT_INTERVALS)
    await workspace.start_agent()

    set_faults(workspace, drop_response=1)
    questions = [workspace.post_message(workspace.bob, channel, "!help") for channel in (eng, dm)]
    await workspace.wait_until_idle()
    set_faults(workspace, drop_response=0, method_errors={"chat.postMessage": "restricted_action"})
    workspace.post_message(workspace.bob, eng, "!help")
    await workspace.wait_until_idle()

    assert [len(workspace.list_answers(question)) for question in questions] == [1, 1]
    assert count_calls(workspace, "chat.postMessage") == 3
    [dead_letter] = await workspace.tree.journal.read(progress.list_dead_letters)
    assert dead_letter.error == "restricted_action"


async def test_only_the_agents_own_metadata_counts_and_a_duplicate_is_deleted(workspace, eng):
    slack = workspace.slack
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, eng, "!help"))
    await workspace.wait_until_idle()
    metadata = answer.fields["metadata"]
    payload = metadata["event_payload"] | {"request": "0" * 64}
    payload["forgot"] = [get_message_id(decision)[:16]]

    slack.post_message(workspace.bob, eng, "hi", metadata=metadata | {"event_payload": payload})
    duplicate = slack.post_message(slack.bot, eng, answer.text, metadata=metadata)

    await slack.wait_until(lambda: duplicate.is_deleted)
    assert not answer.is_deleted
    assert await is_recalled(workspace, workspace.bob, eng)


async def test_a_retraction_waits_for_an_archived_channel_and_falls_back_to_an_edit(workspace, eng):
    slack, random = workspace.slack, workspace.create_channel("random")
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    answer = await workspace.wait_for_answer(workspace.post_message(workspace.bob, random, RECALL))

    slack.set_archived(random)
    workspace.delete_message(decision)
    await wait_until(lambda: query_journal(workspace, "SELECT to_retract FROM answers") == [(3,)])
    set_faults(workspace, method_errors={"chat.delete": "cant_delete_message"})
    slack.set_archived(random, False)

    await slack.wait_until(lambda: answer.text == "This answer was withdrawn.")


async def test_guests_and_other_organisations_narrow_the_audience(workspace, eng):
    slack, bob = workspace.slack, workspace.bob
    dave = slack.create_user("dave")
    guest = slack.create_user("gus", is_restricted=True)
    external = slack.create_user("eve", team_id="T0OTHER")
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    assert not await is_recalled(workspace, guest, workspace.create_dm(guest))
    assert not await is_recalled(workspace, external, workspace.create_dm(external))

    for narrow_audience in (
        lambda channel: slack.add_member(channel, guest),
        slack.set_shared,
        lambda _: slack.update_user(dave, is_restricted=True),
    ):
        channel = workspace.create_channel("project", [bob, dave])
        assert await is_recalled(workspace, bob, channel)
        narrow_audience(channel)
        assert not await is_recalled(workspace, bob, channel)

    slack.update_user(dave, is_restricted=False)
    await wait_until(lambda: RESTRICTED_ROLE not in get_channel(workspace, channel).roles.values())
    slack.update_user(dave, deleted=True)
    await wait_until(lambda: get_user_id(dave) not in get_channel(workspace, channel).roles)
    assert get_user_id(dave) not in await workspace.tree.journal.read(workspace_members.get_members)


async def test_an_author_whose_joining_was_missed_narrows_the_next_answer(workspace):
    slack, alice, bob = workspace.slack, workspace.alice, workspace.bob
    guest = slack.create_user("gus", is_restricted=True)
    eng, ops, sales, support = map(workspace.create_channel, ("eng", "ops", "sales", "support"))
    board = workspace.create_channel("board", [alice, bob], private=True)
    group = workspace.create_dm(alice, bob)
    workspace.post_message(alice, eng, DECISION)
    workspace.post_message(alice, board, "we decided to acquire Northwind")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    set_faults(workspace, drop_live=1)
    for channel in (ops, sales, support):
        slack.add_member(channel, guest)
    slack.add_member(group, workspace.carol)
    missed_question = workspace.post_message(guest, sales, RECALL)
    set_faults(workspace, drop_live=0, method_errors={"conversations.info": "internal_error"})
    info_count = count_calls(workspace, "conversations.info")
    group_question = workspace.post_message(workspace.carol, group, "!recall acquire Northwind")
    await slack.wait_until(lambda: count_calls(workspace, "conversations.info") > info_count + 1)
    set_faults(workspace, method_errors={})

    assert "we decided" not in (await workspace.wait_for_answer(group_question)).text
    assert not await is_recalled(workspace, guest, ops)
    assert "Guests" in await workspace.ask_agent(guest, support, "!status")
    slack.send_event({"type": "channel_history_changed"})
    assert "on Friday" not in (await workspace.wait_for_answer(missed_question)).text


async def test_unannounced_changes_are_found_by_polling(workspace):
    slack, eng = workspace.slack, workspace.create_channel("eng")
    group = workspace.create_dm(workspace.alice, workspace.bob)
    workspace.set_poll_intervals(SHORT_INTERVALS)
    await workspace.start_agent()

    set_faults(workspace, drop_live=1)
    slack.set_private(eng, workspace.olga)
    slack.remove_member(group, workspace.bob)
    slack.update_user(workspace.carol, is_restricted=True)

    await wait_until(lambda: not get_channel(workspace, eng).is_open)
    await wait_until(lambda: get_user_id(workspace.bob) not in get_channel(workspace, group).roles)
    await wait_until(lambda: RESTRICTED_ROLE in get_channel(workspace, eng).roles.values())


async def test_a_channel_keeps_its_memory_and_tombstones_under_a_new_id(workspace, eng):
    decision = workspace.post_message(workspace.alice, eng, DECISION)
    forgotten = workspace.post_message(workspace.alice, eng, "the wifi is called Mistake")
    await workspace.ask_agent(workspace.alice, eng, f"!forget {get_message_id(forgotten)[:8]}")
    decision_id = get_message_id(decision)

    new_id = workspace.slack.change_channel_id(eng)
    await workspace.slack.wait_until(lambda: not workspace.slack.unacknowledged_count)
    await workspace.restart_agent()

    assert await is_recalled(workspace, workspace.bob, new_id)
    assert query_journal(workspace, "SELECT event FROM memories") == [(decision_id,)]
