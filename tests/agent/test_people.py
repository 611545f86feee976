"""Mentions of people whose names are shared, or start with the agent's."""

from silobuzz.transports.buzz.keys import encode_npub


async def test_tag_selects_one_of_two_namesakes(workspace):
    first, second = (workspace.relay.create_user("Sam Okafor") for _ in range(2))
    eng = workspace.create_channel("eng", [workspace.bob, workspace.alice, first, second])
    workspace.post_message(first, eng, "I prefer morning meetings")
    workspace.post_message(second, eng, "I prefer afternoon meetings")
    workspace.post_message(
        workspace.alice, eng, "@Sam Okafor prefers remote meetings", tags=[["p", second.public]]
    )
    workspace.post_message(
        workspace.alice, eng, f"nostr:{encode_npub(workspace.bob.public)} keeps the backup tapes"
    )
    await workspace.start_agent()
    await workspace.wait_until_idle()
    question = "@silo which meetings does @Sam Okafor prefer?"
    reply = await workspace.ask_agent(workspace.bob, eng, question, tags=[["p", first.public]])
    assert "morning" in reply
    assert not any(text in reply for text in ("afternoon", "remote", first.public))
    reply = await workspace.ask_agent(workspace.alice, eng, "@silo what does bob keep?")
    assert "`@bob` keeps the backup tapes" in reply
    reply = await workspace.ask_agent(workspace.bob, eng, "@silo what did Ailce say about tapes?")
    assert "backup tapes" in reply


async def test_longer_display_name_is_not_the_agent(workspace):
    other = workspace.relay.create_user("silo copy")
    eng = workspace.create_channel("eng", [workspace.alice, other])
    await workspace.start_agent()
    await workspace.wait_until_idle()
    text = "@Silo Copy can you rebuild the docs?"
    ignored = [
        workspace.post_message(workspace.alice, eng, text, tags=tags)
        for tags in ([["p", other.public]], [])
    ]
    await workspace.ask_agent(workspace.alice, eng, text, tags=[["p", workspace.agent.public]])
    await workspace.wait_until_idle()
    assert not any(map(workspace.list_answers, ignored))
