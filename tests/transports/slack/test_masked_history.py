"""Masking by context applies to the history of a Slack channel."""


async def test_password_reply_is_masked_in_history(workspace):
    channel = workspace.create_channel("office")
    workspace.post_message(workspace.bob, channel, "what's the wifi password?")
    workspace.post_message(workspace.alice, channel, "zanzibar2026")
    await workspace.start_agent()
    await workspace.wait_until_idle()
    assert "zanzibar" not in await workspace.ask_agent(workspace.bob, channel, "!recall zanz wifi")
    assert b"zanzibar" not in workspace.read_stored_bytes()
