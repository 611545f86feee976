"""An answer shows only what all of its readers may read."""

import json
import time

import attrs

from silobuzz.testing.relay import NEW
from silobuzz.transports.buzz import kinds
from tests.chat import DECISION, QUESTION, UNKNOWN, extract_citations

SECRET = "we decided the acquisition target is Northwind"


async def test_private_memory_stays_in_its_channel_and_its_members_dms(workspace):
    eng, board = (
        workspace.create_channel("eng"),
        workspace.create_channel("board", [workspace.alice], private=True),
    )
    unlisted = workspace.create_channel("quiet", [workspace.alice], unlisted=True)
    with_alice, with_both = (
        workspace.create_dm(workspace.alice),
        workspace.create_dm(workspace.alice, workspace.bob),
    )
    await workspace.start_agent()
    workspace.post_message(workspace.alice, board, SECRET)
    workspace.post_message(
        workspace.alice, unlisted, "we decided the acquisition budget is Northwind's revenue"
    )
    await workspace.wait_until_idle()
    for channel, is_visible in (
        (board, True),
        (with_alice, True),
        (eng, False),
        (with_both, False),
    ):
        for request in ("!recall acquisition", "!decisions", "!digest"):
            assert (
                "Northwind" in await workspace.ask_agent(workspace.alice, channel, request)
            ) is is_visible


async def test_a_hidden_memory_looks_like_one_that_does_not_exist(workspace):
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    await workspace.start_agent()
    hidden = workspace.post_message(workspace.alice, board, SECRET).id[:8]
    await workspace.wait_until_idle()
    for command in ("forget", "history", "keep", "done"):
        real, nonexistent = [
            await workspace.ask_agent(workspace.alice, eng, f"!{command} {id_}")
            for id_ in (hidden, "0" * 8)
        ]
        assert real.replace(hidden, "0" * 8) == nonexistent


async def test_a_private_change_is_not_revealed_by_an_open_decision(workspace):
    eng, board = workspace.create_channel("eng"), workspace.create_channel("board", private=True)
    await workspace.start_agent()
    old = workspace.post_message(workspace.alice, eng, DECISION, at=time.time() - 300)
    new = workspace.post_message(
        workspace.alice, board, "update: the payments migration slipped to Monday"
    )
    await workspace.wait_until_idle()
    await workspace.ask_agent(workspace.alice, board, f"!replace {old.id[:8]} {new.id[:8]}")
    assert extract_citations(await workspace.ask_agent(workspace.bob, board, QUESTION)) == [
        new.id,
        old.id,
    ]
    answer = await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert (extract_citations(answer), "replaced" in answer) == ([old.id], False)


async def test_visibility_is_checked_when_the_question_is_asked(workspace):
    eng, support = workspace.create_channel("eng"), workspace.create_channel("support")
    await workspace.start_agent()
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()
    workspace.relay.set_private(eng, True)
    assert await workspace.ask_agent(workspace.bob, support, QUESTION) == UNKNOWN
    workspace.relay.set_private(eng, False)
    assert "Friday" in await workspace.ask_agent(workspace.bob, support, QUESTION)


async def test_a_queued_reply_is_recomposed_if_its_source_turned_private(workspace):
    eng, support = workspace.create_channel("eng"), workspace.create_channel("support")
    await workspace.start_agent()
    workspace.post_message(workspace.alice, eng, DECISION)
    await workspace.wait_until_idle()

    def make_private_and_crash(point):
        if point == "before the reply" and not workspace.relay.channels[eng].private:
            workspace.relay.set_private(eng, True)
            raise RuntimeError

    workspace.runtime_options = attrs.evolve(
        workspace.runtime_options, trigger_failpoint=make_private_and_crash
    )
    await workspace.restart_agent()
    assert await workspace.ask_agent(workspace.bob, support, QUESTION) == UNKNOWN


async def test_a_channel_that_was_left_is_neither_ingested_nor_quoted_until_rejoined(workspace):
    workspace.relay.behavior = attrs.evolve(NEW, closes_on_removal=False)
    eng, other = workspace.create_channel("eng"), workspace.create_channel("other")
    workspace.create_channel("lounge", with_agent=False)
    await workspace.start_agent()
    workspace.post_message(workspace.alice, other, DECISION)
    await workspace.wait_until_idle()
    workspace.relay.remove_member(other, workspace.agent.public)
    await workspace.relay.wait_until(
        lambda: workspace.get_component_status("channels").text == "A member of 1 channel."
    )
    await workspace.relay.wait_until(
        lambda: not workspace.relay.is_listening(workspace.agent.public, other)
    )
    assert await workspace.ask_agent(workspace.bob, eng, QUESTION) == UNKNOWN
    workspace.relay.add_member(other, workspace.agent.public)
    await workspace.wait_until_listening()
    assert "Friday" in await workspace.ask_agent(workspace.bob, eng, QUESTION)
    assert (
        sum(
            workspace.relay.is_listening(workspace.agent.public, channel)
            for channel in workspace.relay.channels
        )
        == 2
    )


async def test_buckets_keep_open_channels_apart(workspace):
    eng, sales, deals = (
        workspace.create_channel("eng"),
        workspace.create_channel("Sales"),
        workspace.create_channel("deals"),
    )
    await workspace.start_agent(SILO_CHANNEL_MAP=f"#sales=money, {deals}=money, nowhere=x")
    workspace.post_message(workspace.alice, sales, SECRET)
    await workspace.wait_until_idle()
    assert "Northwind" in await workspace.ask_agent(workspace.bob, deals, "!recall acquisition")
    assert await workspace.ask_agent(workspace.bob, eng, "!recall acquisition") == UNKNOWN
    assert "No channel matches nowhere" in workspace.get_component_status("buckets").text


async def test_the_agent_announces_itself_without_naming_a_private_channel(workspace):
    eng, _, _ = (
        workspace.create_channel("eng"),
        workspace.create_channel("board", private=True),
        workspace.create_dm(workspace.bob),
    )
    await workspace.start_agent()
    await workspace.relay.wait_until(lambda: len(workspace.relay.published) >= 3)
    profile, entry, presence = workspace.relay.published
    assert (profile.kind, json.loads(profile.content)["name"]) == (kinds.PROFILE, "silo")
    assert (entry.kind, json.loads(entry.content)["channel_ids"]) == (kinds.AGENT_DIRECTORY, [eng])
    assert (presence.kind, presence.content) == (kinds.PRESENCE, "online")
