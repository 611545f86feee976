"""A channel whose ID changed while the agent was offline keeps its tombstones."""

from silobuzz.testing.slack.workspace import get_message_id


async def test_forgotten_message_does_not_return_under_a_new_channel_id(workspace, eng):
    workspace.post_message(workspace.alice, eng, "the kiln lives in the annex")
    forgotten = workspace.post_message(workspace.alice, eng, "the wifi is called zanzibarquux")
    await workspace.ask_agent(workspace.alice, eng, f"!forget {get_message_id(forgotten)[:8]}")
    await workspace.stop_agent()
    new_id = workspace.slack.change_channel_id(eng)
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert "annex" in await workspace.ask_agent(workspace.bob, new_id, "!recall kiln")
    assert "zanzibar" not in await workspace.ask_agent(workspace.bob, new_id, "!recall wifi")
