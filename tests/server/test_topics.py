"""The topic tools read what the caller may read, and only an admin edits."""

PUBLIC = "we decided to offer nordvik 12% off the contract price"
PRIVATE = "nordvik wants to buy us for Zentara shares"


async def test_topic_tools_obey_the_audience_and_the_admin_role(workspace, api):
    olga, alice = workspace.olga, workspace.alice
    workspace.post_message(alice, workspace.create_channel("eng"), PUBLIC)
    workspace.post_message(olga, workspace.create_channel("board", [], private=True), PRIVATE)
    await api.start_agent()

    edit = {"action": "rename", "name": "nordvik", "target": "Takeover"}
    assert await api.get_error(alice, "edit_topics", channel="eng", **edit) == (403, "forbidden")
    assert await api.get_error(alice, "edit_topics", channel="board", **edit) == (404, "not_found")
    await api.call_operation(olga, "edit_topics", channel="board", **edit)

    status = await api.call_operation(alice, "topic", name="nordvik")
    assert (status["name"], status["message_count"]) == ("nordvik", 1)
    assert await api.get_error(alice, "topic", name="takeover") == (404, "not_found")
    assert (await api.call_operation(alice, "experts", name="zentara"))["experts"] == []
    status = await api.call_operation(olga, "topic", name="nordvik", channel="board")
    assert (status["name"], status["message_count"]) == ("Takeover", 2)
